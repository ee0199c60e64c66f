"""The driver that an `mcp` section describes."""

import asyncio
import json
from collections.abc import Iterator, Mapping, Sequence
from typing import TYPE_CHECKING, Any

from hardware_mcp.bridges.mapping.driver import MappedDriver, require_serial
from hardware_mcp.bridges.mapping.values import filled, pick
from hardware_mcp.bridges.mcp.client import MAX_TOOL_PAGES, connect, first_cause, list_tools
from hardware_mcp.bridges.mcp.options import Call, Halt, McpOptions, Query, Switch, Write
from hardware_mcp.driver import Args, Context, DeviceFault, LinkError, Result, Setup, Value
from hardware_mcp.model.errors import quoted

if TYPE_CHECKING:
    from mcp import Client, ClientSession


class McpDriver(MappedDriver):
    def __init__(self, setup: Setup) -> None:
        super().__init__(setup)
        self._options: McpOptions = setup.files.options
        self._client: Client | None = None
        self._closing = asyncio.Event()
        self._keeper: asyncio.Task[None] | None = None

    async def open(self) -> None:
        opened = asyncio.Future[None]()
        self._keeper = asyncio.create_task(self._keep(opened))
        await asyncio.shield(opened)
        if (query := self._options.serial) and self.setup.serial is not None:
            require_serial(pick(await self._query(query), query.field), self.setup)

    async def close(self) -> None:
        self._closing.set()
        if self._keeper:
            if self._client is None:
                self._keeper.cancel()
            await asyncio.wait([self._keeper])

    async def read(self, names: Sequence[str]) -> Mapping[str, Value]:
        answers: dict[str, object] = {}
        values = {}
        for name in names:
            query = self._options.get[name]
            if (key := repr((query.tool, query.arguments))) not in answers:
                answers[key] = await self._query(query)
            values[name] = pick(answers[key], query.field)
        return values

    async def write(self, name: str, args: Args, ctx: Context) -> Result:
        write = self._options.set.get(name) or self._options.actions[name]
        call = (
            (write.when_true if args["value"] else write.when_false) if isinstance(write, Switch) else write
        )
        await self._touch()
        ctx.checkpoint()
        answer = await self._call(call, args, ctx)
        if isinstance(write, Write) and write.require and pick(answer, write.require) is not True:
            message = f"{call.tool} returned, but not with {write.require}: {quoted(answer, 300)}"
            raise DeviceFault(message, code="not_confirmed", partial=True)
        data = answer if isinstance(answer, dict) else {} if answer is None else {"answer": answer}
        return Result(data, "signal" if isinstance(write, Write) and write.waits else "acknowledgement")

    async def write_halt(self, halt: Halt) -> None:
        await self._call(halt, {})

    async def _touch(self) -> None:
        """The SDK cannot say whether a call that failed had left, so a harmless request goes first."""
        from mcp import MCPError

        try:
            async with asyncio.timeout(self._options.timeout_ms / 1000):
                await self._session.list_tools()
        except (MCPError, TimeoutError) as error:
            message = f"The server does not answer: {str(error) or 'it took too long'}."
            raise LinkError(message, sent=False, lost=isinstance(error, MCPError)) from None

    @property
    def _session(self) -> "ClientSession":
        if self._client is None:
            raise LinkError.unreachable("The server is not connected.")
        return self._client.session

    async def _query(self, query: Query) -> Any:
        try:
            async with asyncio.timeout(self._options.timeout_ms / 1000):
                return await self._call(query, {})
        except (DeviceFault, RuntimeError):  # The SDK's word for a result that breaks the tool's own schema.
            return None
        except TimeoutError:
            raise LinkError("The server did not answer in time.") from None

    async def _call(self, call: Call, args: Args, ctx: Context | None = None) -> Any:
        from mcp import MCPError
        from mcp.types import CONNECTION_CLOSED, INVALID_PARAMS, METHOD_NOT_FOUND, CallToolResult, TextContent

        async def show(progress: float, total: float | None, message: str | None) -> None:
            if ctx:
                ctx.progress(progress / total if total else None, message or "")

        try:
            # The session sends a call once. The client would call again if the server asked for input.
            result: CallToolResult = await self._session.call_tool(
                call.tool, filled(call.arguments, args), progress_callback=show if ctx else None
            )
        except MCPError as error:
            if error.code in (INVALID_PARAMS, METHOD_NOT_FOUND):
                raise DeviceFault(f"The server rejected {call.tool}: {error.message}") from None
            raise LinkError(
                f"{call.tool} got no result: {error.message}", lost=error.code == CONNECTION_CLOSED
            ) from None
        text = "\n".join(block.text for block in result.content if isinstance(block, TextContent))
        if result.is_error:
            raise DeviceFault(f"{call.tool} failed: {text[:500]}", partial=True)
        if result.structured_content is not None:
            return result.structured_content
        try:
            return json.loads(text)
        except (ValueError, RecursionError):
            return text or None

    async def _keep(self, opened: asyncio.Future[None]) -> None:
        """The SDK's client must be entered and left by one task."""
        try:
            async with connect(self.setup.connection, self.setup.lab, cwd=self.setup.lab) as client:
                if missing := await self._missing(client):
                    opened.set_exception(LinkError.unreachable(f"The server has no {', '.join(missing)}."))
                    return
                self._client = client
                opened.set_result(None)
                await self._closing.wait()
        except Exception as error:
            cause = first_cause(error)
            reason = f"The server cannot be reached: {str(cause) or type(cause).__name__}"
            if opened.done():
                self.setup.report.lost(reason)
            else:
                opened.set_exception(LinkError.unreachable(reason))
        finally:
            self._client = None

    async def _missing(self, client: "Client") -> list[str]:
        """A server may ignore an argument that it does not know, and act without it."""
        tools = await list_tools(client)
        if tools is None:
            raise ValueError(f"its list of tools has more than {MAX_TOOL_PAGES} pages.")
        schemas = {tool.name: tool.input_schema for tool in tools}
        missing = []
        for name, call in self._calls():
            if call.tool not in schemas:
                missing.append(f"tool {call.tool} (for {name})")
            elif (known := schemas[call.tool].get("properties")) is not None:
                unknown = (key for key in call.arguments if key not in known)
                missing += [f"argument {key} of {call.tool} (for {name})" for key in unknown]
        return missing

    def _calls(self) -> Iterator[tuple[str, Call]]:
        options = self._options
        singles = {"the halt": options.halt, "the serial number": options.serial}
        for section in (options.get, options.set, options.actions, singles):
            for name, each in section.items():
                calls = (each.when_true, each.when_false) if isinstance(each, Switch) else (each,)
                yield from ((name, call) for call in calls if call)
