"""The lab as an MCP server."""
