"""`driver: ros2`: topics as properties, and services and actions as actions."""

from hardware_mcp.bridges.mapping.info import bridge_info
from hardware_mcp.bridges.ros2.check import check_halt, check_topics, check_writes
from hardware_mcp.bridges.ros2.driver import Ros2Driver
from hardware_mcp.bridges.ros2.options import Ros2Connection, Ros2Options

INFO = bridge_info(
    Ros2Options,
    Ros2Connection,
    Ros2Driver,
    check_topics,
    check_writes,
    check_halt,
    timeout_s=lambda files: files.options.longest_read_ms / 1000,
)
