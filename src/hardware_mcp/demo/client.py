"""The demo's agent: the official MCP client on `hwmcp mcp`, with a script where a model would be."""

import json
import os
import sys
from collections.abc import AsyncIterator, Callable
from contextlib import asynccontextmanager
from pathlib import Path
from typing import Any

from mcp import Client, StdioServerParameters
from mcp.types import TextContent

from hardware_mcp.model.errors import Json, LabError

Tell = Callable[[str, str], None]
"""Takes the kind of a line (`heading`, `call` or `answer`) and its text."""


class Agent:
    def __init__(self, client: Client, tell: Tell) -> None:
        self._client, self.tell = client, tell

    async def call(self, tool: str, /, **arguments: Any) -> Json:
        """One tool call, shown. Work that outlasts the call is waited for."""
        self.tell("call", f"{tool} {json.dumps(arguments, ensure_ascii=False) if arguments else ''}".strip())
        answer = await self.quietly(tool, **arguments)
        while answer.get("status") == "running" and "action_id" in answer:
            answer = await self.quietly("wait", action_id=answer["action_id"])
        return answer

    async def quietly(self, tool: str, /, **arguments: Any) -> Json:
        first = (await self._client.call_tool(tool, arguments)).content[0]
        return dict(json.loads(first.text)) if isinstance(first, TextContent) else {}

    def says(self, text: str) -> None:
        self.tell("answer", text)


@asynccontextmanager
async def connect(lab: Path, name: str, tell: Tell, token: str | None = None) -> AsyncIterator[Agent]:
    server = StdioServerParameters(
        command=sys.executable,
        args=["-P", "-m", "hardware_mcp", "mcp", "--lab", str(lab), "--agent", name],
        env={
            key: value for key, value in os.environ.items() if not key.startswith(("HWMCP_", "LABGRID_MCP_"))
        }
        | ({"HWMCP_TOKEN": token} if token else {}),
    )
    async with Client(server) as client:
        try:
            yield Agent(client, tell)
            return
        except LabError as error:
            failure = error  # The client's task group would wrap it in an exception group.
    raise failure


def expect(answer: Json, status: str = "succeeded") -> Json:
    """The demo shows what really happens, so it ends if that is not what it was about to say."""
    if answer.get("status") != status:
        message = f"The demo expected {status}, but got {answer.get('error') or answer.get('status')}."
        raise LabError("unavailable", message, hint="Run it with --dir, and see .hwmcp/daemon.log there.")
    return answer
