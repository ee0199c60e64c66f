"""The demo's agent: the official MCP client on `hwmcp mcp`, with a script where a model would be."""

import json
import os
import sys
from collections.abc import AsyncIterator, Callable, Mapping
from contextlib import asynccontextmanager
from pathlib import Path
from typing import TypeVar

from mcp import Client, StdioServerParameters
from mcp.types import TextContent

from hardware_mcp.client.record import Record, parse
from hardware_mcp.client.result_types import ActionRecord, ErrorInfo, async_typed_by_operation
from hardware_mcp.model.errors import LabError

Tell = Callable[[str, str], None]
"""Takes the kind of a line (`heading`, `call` or `answer`) and its text."""
Answer = TypeVar("Answer", bound=Mapping[str, object])


class Agent:
    def __init__(self, client: Client, tell: Tell) -> None:
        self._client, self.tell = client, tell

    @async_typed_by_operation
    async def call(self, tool: str, /, **arguments: object) -> object:
        """One tool call, shown. Work that outlasts the call is waited for."""
        self.tell("call", f"{tool} {json.dumps(arguments, ensure_ascii=False) if arguments else ''}".strip())
        answer = await self.quietly(tool, **arguments)
        while answer.get("status") == "running" and "action_id" in answer:
            answer = await self.quietly("wait", action_id=answer["action_id"])
        return answer

    @async_typed_by_operation
    async def quietly(self, tool: str, /, **arguments: object) -> Record:
        first = (await self._client.call_tool(tool, arguments)).content[0]
        return parse(first.text.encode()) if isinstance(first, TextContent) else Record()

    def says(self, text: str) -> None:
        self.tell("answer", text)


@asynccontextmanager
async def connect(lab: Path, name: str, tell: Tell, token: str | None = None) -> AsyncIterator[Agent]:
    args = ["-P", "-m", "hardware_mcp", "mcp", "--lab", str(lab), "--agent", name]
    env = {key: value for key, value in os.environ.items() if not key.startswith(("HWMCP_", "LABGRID_MCP_"))}
    if token:
        env["HWMCP_TOKEN"] = token
    async with Client(StdioServerParameters(command=sys.executable, args=args, env=env)) as client:
        try:
            yield Agent(client, tell)
            return
        except LabError as error:
            failure = error  # The client's task group would wrap it in an exception group.
    raise failure


def expect(answer: Answer, status: str = "succeeded") -> Answer:
    """The demo shows what really happens, so it ends if that is not what it was about to say."""
    if answer.get("status") != status:
        message = f"The demo expected {status}, but got {answer.get('error') or answer.get('status')}."
        raise LabError("unavailable", message, hint="Run it with --dir, and see .hwmcp/daemon.log there.")
    return answer


def refusal_in(record: ActionRecord) -> ErrorInfo:
    error = expect(record, "refused")["error"]
    assert error is not None
    return error
