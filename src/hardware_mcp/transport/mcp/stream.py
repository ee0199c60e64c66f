"""MCP on one connection of the local socket, behind `hwmcp mcp`."""

import asyncio
import contextlib
from dataclasses import dataclass
from typing import Self

import anyio
import mcp_types as types
from mcp.shared.message import ServerMessageMetadata, SessionMessage
from pydantic import ValidationError

from hardware_mcp.api.messages import decode, id_of, malformed
from hardware_mcp.kernel.tasks import ahead
from hardware_mcp.model.access import Caller
from hardware_mcp.model.errors import Json, Refused
from hardware_mcp.transport.lines import Lines, check_room
from hardware_mcp.transport.mcp.endpoint import Endpoint, Peer, local_peer
from hardware_mcp.transport.mcp.tools import Tools, as_result


async def serve_mcp(endpoint: Endpoint, caller: Caller, lines: Lines) -> None:
    stream = _Stream(endpoint.tools, caller, lines)
    local_peer.set(Peer(caller, stream))
    await endpoint.server.run(stream, stream, endpoint.server.create_initialization_options())


def unreadable(raw: bytes, refusal: Refused) -> Json:
    """A batch is JSON, but no request: MCP has none."""
    if raw.lstrip().startswith(b"["):
        return _protocol_error(None, types.INVALID_REQUEST, refusal)
    return _protocol_error(id_of(raw), types.PARSE_ERROR, refusal)


def _protocol_error(request_id: object, code: int, refusal: Refused) -> Json:
    error = {"code": code, "message": f"{refusal.message} {refusal.hint}", "data": refusal.answer()}
    return {"jsonrpc": "2.0", "id": request_id, "error": error}


@dataclass(frozen=True)
class _Precedent:
    """A tool call that the SDK served: the `_meta` that it accepted, and how it wrapped the result."""

    meta: object
    envelope: Json


class _Stream:
    """The SDK's read and write streams.

    The SDK's share of a call costs more than reading an instrument. So once it has served a tool call,
    later ones with the same `_meta` go straight to the tools. The handshake, the revision and the form
    of a result remain the SDK's to decide.
    """

    def __init__(self, tools: Tools, caller: Caller, lines: Lines) -> None:
        self._tools = tools
        self._caller = caller
        self._lines = lines
        self._trial: tuple[int | str, object] | None = None
        self._precedent: _Precedent | None = None
        self._direct: dict[int | str, asyncio.Task[None]] = {}

    async def receive(self) -> SessionMessage:
        while (line := await self._lines.read()) is not None:
            try:
                message = decode(line)
            except Refused as refusal:
                self._lines.write(unreadable(line, refusal))
                continue
            try:
                if (for_sdk := self._route(message)) is not None:
                    return for_sdk
            except Refused as refusal:
                self._lines.write(_protocol_error(_id(message), types.INVALID_REQUEST, refusal))
        # The SDK would answer what is in flight with errors. The pipe has better words for that.
        self._lines.close()
        raise anyio.ClosedResourceError

    def _route(self, message: Json) -> SessionMessage | None:
        request_id = _id(message)
        if request_id is None or "method" not in message:
            return self._pass_on(message)
        if request_id in self._direct or request_id in self._lines.unanswered:
            raise malformed("has the id of one that is in flight", "Give each request its own id.")
        call = _plain_call(message)
        params = message.get("params")
        is_call = message["method"] == "tools/call" and isinstance(params, dict)
        check_room(self._lines.in_flight, message["params"].get("name") if is_call else None)
        if call is not None:
            name, arguments, meta = call
            if self._precedent and self._precedent.meta == meta:
                answer = self._answer(request_id, name, arguments, self._precedent.envelope)
                with ahead(name == "stop"):
                    self._direct[request_id] = self._lines.start(answer)
                return None
            self._trial = (request_id, meta)
        request = _parsed(message)

        async def cancelled() -> None:
            self._settled(request_id)

        self._lines.unanswered[request_id] = message["method"]
        return SessionMessage(request, ServerMessageMetadata(on_request_unanswered=cancelled))

    def _pass_on(self, message: Json) -> SessionMessage | None:
        match message:
            case {"method": "notifications/cancelled", "params": {"requestId": int() | str() as cancelled}}:
                if task := self._direct.pop(cancelled, None):
                    task.cancel()
                    return None
            case {"id": _, "method": str(method)} if not method.startswith("notifications/"):
                raise malformed("has an id that is neither text nor a whole number", "Use one of those.")
        return SessionMessage(_parsed(message))

    async def _answer(self, request_id: int | str, name: str, arguments: Json, envelope: Json) -> None:
        result = await self._tools.call(self._caller, name, arguments)
        if self._direct.pop(request_id, None):
            self._lines.write({"jsonrpc": "2.0", "id": request_id, "result": result | envelope})

    async def send(self, item: SessionMessage) -> None:
        message = item.message.model_dump(by_alias=True, exclude_unset=True, mode="json")
        self._lines.write(message)
        if "method" in message:
            # Nothing that the client sends holds notifications back, so its reading has to.
            with contextlib.suppress(OSError):
                await self._lines.drain()
            return
        if self._trial and self._trial[0] == message["id"] and "result" in message:
            own = await as_result({})
            envelope = {key: each for key, each in message["result"].items() if key not in own}
            self._precedent = _Precedent(self._trial[1], envelope)
        self._settled(message["id"])

    def _settled(self, request_id: int | str) -> None:
        self._lines.unanswered.pop(request_id, None)
        if self._trial and self._trial[0] == request_id:
            self._trial = None

    def __aiter__(self) -> Self:
        return self

    async def __anext__(self) -> SessionMessage:
        return await self.receive()

    async def aclose(self) -> None:
        """The connection is its acceptor's to close."""

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *_: object) -> None:
        return None


def _id(message: Json) -> int | str | None:
    request_id = message.get("id")
    return request_id if type(request_id) in (int, str) else None


def _parsed(message: Json) -> types.JSONRPCMessage:
    try:
        return types.jsonrpc_message_adapter.validate_python(message, by_name=False)
    except ValidationError:
        raise malformed("is not a JSON-RPC 2.0 message", "Send jsonrpc, id, method and params.") from None


def _plain_call(message: Json) -> tuple[str, Json, object] | None:
    """The name, arguments and `_meta` of a tool call that asks for nothing more, such as progress."""
    match message:
        case {"jsonrpc": "2.0", "method": "tools/call", "params": {"name": str(name), **rest}}:
            arguments, meta = rest.pop("arguments", {}), rest.pop("_meta", {})
            if not rest and type(arguments) is type(meta) is dict and "progressToken" not in meta:
                return name, arguments, meta
    return None
