"""`driver: command`: a vendor's command-line program, run with a list of arguments and never a shell."""

from hardware_mcp.bridges.command.check import check
from hardware_mcp.bridges.command.driver import CommandDriver
from hardware_mcp.bridges.command.options import CommandOptions
from hardware_mcp.bridges.mapping.program import ProgramConnection
from hardware_mcp.model.protocol import DriverInfo

INFO = DriverInfo(
    options=CommandOptions,
    connection=ProgramConnection,
    create=CommandDriver,
    check=check,
    can_halt=lambda files: files.options.halt is not None,
    timeout_s=lambda files: files.options.timeout_ms / 1000,
)
