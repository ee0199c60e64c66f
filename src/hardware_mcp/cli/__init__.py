"""The `hwmcp` command: parse, call the SDK, print."""

from hardware_mcp.cli.app import main

__all__ = ["main"]
