"""Connecting to an instrument's MCP server, and listing its tools."""

import contextlib
from collections.abc import AsyncIterator
from pathlib import Path
from typing import TYPE_CHECKING

from hardware_mcp.bridges.mcp.options import McpConnection

if TYPE_CHECKING:
    from mcp import Client
    from mcp.types import Tool

MAX_TOOL_PAGES = 100


@contextlib.asynccontextmanager
async def connect(
    where: McpConnection, lab: Path, *, cwd: Path | None = None, read_timeout_s: float | None = None
) -> AsyncIterator["Client"]:
    import httpx2
    from mcp import Client, StdioServerParameters
    from mcp.client.streamable_http import streamable_http_client

    if where.url is None:
        program, *arguments = where.command_line(lab)
        server = StdioServerParameters(command=program, args=arguments, env=where.variables(lab), cwd=cwd)
        async with Client(server) as client:
            yield client
        return
    headers = {"Authorization": f"Bearer {where.token.reveal(lab)}"} if where.token else {}
    timeout = httpx2.Timeout(read_timeout_s or 10, read=read_timeout_s)
    async with (
        httpx2.AsyncClient(headers=headers, timeout=timeout, trust_env=False) as http,
        Client(streamable_http_client(where.url, http_client=http)) as client,
    ):
        yield client


async def list_tools(client: "Client") -> list["Tool"] | None:
    """None if they fill more than `MAX_TOOL_PAGES`."""
    tools, cursor = [], None
    for _ in range(MAX_TOOL_PAGES):
        page = await client.list_tools(cursor=cursor)
        tools += page.tools
        cursor = page.next_cursor
        if cursor is None:
            return tools
    return None


def first_cause(error: BaseException) -> BaseException:
    """The SDK wraps an error in one group for each of its tasks."""
    return first_cause(error.exceptions[0]) if isinstance(error, BaseExceptionGroup) else error
