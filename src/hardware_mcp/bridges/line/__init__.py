"""`driver: line`: an instrument that speaks lines of text, described in YAML alone."""

from hardware_mcp.bridges.line.check import (
    check_alarms,
    check_discovery,
    check_queries,
    check_replies,
    check_writes,
)
from hardware_mcp.bridges.line.driver import LineDriver
from hardware_mcp.bridges.line.options import LineOptions
from hardware_mcp.bridges.mapping.check import fault_inputs
from hardware_mcp.bridges.mapping.info import bridge_info
from hardware_mcp.driver.address import LinkConnection

INFO = bridge_info(
    LineOptions,
    LinkConnection,
    LineDriver,
    check_replies,
    check_queries,
    check_writes,
    check_alarms,
    check_discovery=check_discovery,
    timeout_s=lambda files: files.options.longest_read_ms / 1000,
    fault_inputs=fault_inputs,
)
