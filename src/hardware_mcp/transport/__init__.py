"""The interfaces to the API: MCP, HTTP, the local socket and the console."""
