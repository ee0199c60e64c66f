"""A lab of simulators, and a real MCP client that walks through it."""
