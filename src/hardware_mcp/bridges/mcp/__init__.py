"""`driver: mcp`: an instrument that has an MCP server of its own. Only the declared tools can be reached."""

from hardware_mcp.bridges.mcp.check import check
from hardware_mcp.bridges.mcp.driver import McpDriver
from hardware_mcp.bridges.mcp.options import McpConnection, McpOptions
from hardware_mcp.model.protocol import DriverInfo

INFO = DriverInfo(
    options=McpOptions,
    connection=McpConnection,
    create=McpDriver,
    check=check,
    can_halt=lambda files: files.options.halt is not None,
    timeout_s=lambda files: files.options.timeout_ms / 1000,
)
