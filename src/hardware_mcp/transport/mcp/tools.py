"""Operations as MCP tools."""

import asyncio
import inspect
from collections.abc import Awaitable, Callable

import mcp_types as types

from hardware_mcp.api.messages import encode_in_chunks
from hardware_mcp.api.operation import AnyOperation, Tool
from hardware_mcp.api.service import Service
from hardware_mcp.model.access import Caller
from hardware_mcp.model.actions import ActionStatus
from hardware_mcp.model.errors import Json, Refused, quoted, suggest
from hardware_mcp.transport.mcp.schemas import input_schema, one_line

Report = Callable[[float, float | None, str | None], Awaitable[None]]

PROGRESS_EVERY_S = 0.5
_ERRORS = (ActionStatus.REFUSED, ActionStatus.FAILED, ActionStatus.UNKNOWN)


def definition(operation: AnyOperation, tool: Tool) -> types.Tool:
    # A hint that is left out means the worst, so each is stated where it has a meaning.
    hints = types.ToolAnnotations(read_only_hint=tool.read_only, open_world_hint=False)
    if not tool.read_only:
        hints.destructive_hint, hints.idempotent_hint = tool.destructive, tool.idempotent
    return types.Tool(
        name=operation.name,
        description=one_line(inspect.getdoc(operation.request) or ""),
        input_schema=input_schema(operation.request),
        annotations=hints,
    )


async def as_result(answer: Json) -> types.CallToolResult:
    """There is no `structuredContent`: some clients would show the model both, and others drop the text."""
    pictures = []
    if image := answer.get("image"):
        pictures = [types.ImageContent(mime_type=image["media_type"], data=image["data"])]
        answer = answer | {"image": {key: value for key, value in image.items() if key != "data"}}
    text = types.TextContent(text=(await encode_in_chunks(answer)).decode())
    return types.CallToolResult(content=[text, *pictures], is_error=answer.get("status") in _ERRORS)


class Tools:
    def __init__(self, service: Service) -> None:
        self._service = service
        self._definitions = {
            name: definition(each, each.tool) for name, each in service.operations.items() if each.tool
        }

    def offered(self, caller: Caller) -> list[types.Tool]:
        return [self._definitions[each.name] for each in self._service.offered(caller) if each.tool]

    async def call(
        self, caller: Caller, name: str, arguments: Json, report: Report | None = None
    ) -> types.CallToolResult:
        if name not in self._definitions:
            return await as_result(self._no_such_tool(caller, name).answer())
        action_id = arguments.get("action_id")
        if report is None or not isinstance(action_id, str):
            return await as_result(await self._service.call(caller, name, arguments))
        reporting = asyncio.create_task(self._report_progress(caller, action_id, report))
        try:
            return await as_result(await self._service.call(caller, name, arguments))
        finally:
            reporting.cancel()

    def _no_such_tool(self, caller: Caller, name: str) -> Refused:
        if name in self._service.operations:
            return Refused(
                "not_permitted",
                f"{name} is not offered over MCP.",
                hint="Ask a person to do it with the hwmcp command.",
            )
        names = (each.name for each in self.offered(caller))
        return Refused("not_found", f"There is no tool {quoted(name)}.", hint=suggest(name, names))

    async def _report_progress(self, caller: Caller, action_id: str, report: Report) -> None:
        percent = 0.0
        while True:
            await asyncio.sleep(PROGRESS_EVERY_S)
            record = await self._service.call(caller, "wait", {"action_id": action_id, "wait_s": 0})
            if record.get("status") not in (ActionStatus.RUNNING, ActionStatus.AWAITING_APPROVAL):
                continue
            progress = record.get("progress") or {}
            fraction = progress.get("fraction")
            # MCP demands a number that grows, and clients put off their timeout at each one.
            percent = round(max(percent + 0.001, 99 * (fraction or 0)), 3)
            message = progress.get("message") or f"{record['device']} {record['action']}: {record['status']}"
            await report(percent, None if fraction is None else 100, message)
