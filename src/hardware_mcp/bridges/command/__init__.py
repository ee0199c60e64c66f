"""`driver: command`: a vendor's command-line program, run with a list of arguments and never a shell."""

from hardware_mcp.bridges.command.check import check_queries, check_writes
from hardware_mcp.bridges.command.driver import CommandDriver
from hardware_mcp.bridges.command.options import CommandOptions
from hardware_mcp.bridges.mapping.info import bridge_info
from hardware_mcp.bridges.mapping.program import ProgramConnection

INFO = bridge_info(CommandOptions, ProgramConnection, CommandDriver, check_queries, check_writes)
