"""`driver: mcp`: an instrument that has an MCP server of its own. Only the declared tools can be reached."""

from hardware_mcp.bridges.mapping.check import Problems, arguments, bridge_info, check_calls
from hardware_mcp.bridges.mapping.values import parameters_in
from hardware_mcp.bridges.mcp.driver import McpDriver
from hardware_mcp.bridges.mcp.options import McpConnection, McpOptions
from hardware_mcp.model.protocol import TypeFiles


def _check(options: McpOptions, files: TypeFiles) -> Problems:
    for key, query in options.get.items():
        yield from arguments(("get", key, "arguments"), parameters_in(query.arguments), ())
    yield from check_calls(options, files, "arguments")


INFO = bridge_info(McpOptions, McpConnection, McpDriver, _check)
