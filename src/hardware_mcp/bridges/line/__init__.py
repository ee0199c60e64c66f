"""`driver: line`: an instrument that speaks lines of text, described in YAML alone."""

from hardware_mcp.bridges.line.check import check_discovery, check_section
from hardware_mcp.bridges.line.driver import LineDriver
from hardware_mcp.bridges.line.options import LineOptions
from hardware_mcp.bridges.mapping.check import bridge_info, fault_inputs
from hardware_mcp.driver.address import LinkConnection

INFO = bridge_info(
    LineOptions,
    LinkConnection,
    LineDriver,
    check_section,
    check_discovery=check_discovery,
    fault_inputs=fault_inputs,
)
