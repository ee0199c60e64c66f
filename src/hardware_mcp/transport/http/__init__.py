"""The HTTP API and streamable MCP."""
