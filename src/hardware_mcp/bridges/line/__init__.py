"""`driver: line`: an instrument that speaks lines of text, described in YAML alone."""

from hardware_mcp.bridges.line.check import check
from hardware_mcp.bridges.line.driver import LineDriver
from hardware_mcp.bridges.line.options import LineOptions
from hardware_mcp.bridges.mapping.check import fault_inputs
from hardware_mcp.driver.address import LinkConnection
from hardware_mcp.model.protocol import DriverInfo

INFO = DriverInfo(
    options=LineOptions,
    connection=LinkConnection,
    create=LineDriver,
    check=check,
    can_halt=lambda files: files.options.halt is not None,
    timeout_s=lambda files: files.options.longest_read_ms / 1000,
    fault_inputs=fault_inputs,
)
