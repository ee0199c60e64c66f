"""`driver: ros2`: topics as properties, and services and actions as actions."""

from hardware_mcp.bridges.ros2.check import check
from hardware_mcp.bridges.ros2.driver import Ros2Driver
from hardware_mcp.bridges.ros2.options import Ros2Connection, Ros2Options
from hardware_mcp.model.protocol import DriverInfo

INFO = DriverInfo(
    options=Ros2Options,
    connection=Ros2Connection,
    create=Ros2Driver,
    check=check,
    can_halt=lambda files: files.options.halt is not None,
    timeout_s=lambda files: files.options.longest_read_ms / 1000,
)
