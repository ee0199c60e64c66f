"""The daemon: wiring, authentication, the HTTP API and MCP."""
