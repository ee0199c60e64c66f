"""MCP on one connection of the local socket, behind `hwmcp mcp`."""

import contextlib
from typing import Self

import anyio
import mcp_types as types
from mcp.server.runner import serve_loop
from mcp.shared.message import ServerMessageMetadata, SessionMessage
from pydantic import ValidationError

from hardware_mcp.api.messages import decode, id_of, malformed
from hardware_mcp.model.access import Caller
from hardware_mcp.model.errors import Json, Refused
from hardware_mcp.transport.lines import LineConnection, check_room
from hardware_mcp.transport.mcp.endpoint import Endpoint, Peer, local_peer


async def serve_mcp(endpoint: Endpoint, caller: Caller, lines: LineConnection) -> None:
    stream = _Stream(lines)
    local_peer.set(Peer(caller, stream))
    try:
        await stream.peek()
    except anyio.ClosedResourceError:
        return
    options = endpoint.server.create_initialization_options()
    if stream.has_handshake:
        # `Server.run` serves both kinds of client, but passes each message through one more task and queue.
        await serve_loop(endpoint.server, stream, stream, lifespan_state={}, init_options=options)
    else:
        await endpoint.server.run(stream, stream, options)


def unreadable(raw: bytes, refusal: Refused) -> Json:
    """A batch is JSON, but no request: MCP has none."""
    if raw.lstrip().startswith(b"["):
        return _protocol_error(None, types.INVALID_REQUEST, refusal)
    return _protocol_error(id_of(raw), types.PARSE_ERROR, refusal)


def _protocol_error(request_id: object, code: int, refusal: Refused) -> Json:
    error = {"code": code, "message": f"{refusal.message} {refusal.hint}", "data": refusal.answer()}
    return {"jsonrpc": "2.0", "id": request_id, "error": error}


class _Stream:
    """The SDK's read and write streams. A line that is no message, or one too many, is answered here."""

    def __init__(self, lines: LineConnection) -> None:
        self._lines = lines
        self._peeked: list[SessionMessage] = []
        self.has_handshake = False
        """The client began with `initialize`, as those of the revisions before 2026-07-28 do."""

    async def peek(self) -> None:
        first = await self.receive()
        self._peeked.append(first)
        self.has_handshake = getattr(first.message, "method", None) == "initialize"

    async def receive(self) -> SessionMessage:
        if self._peeked:
            return self._peeked.pop()
        while (line := await self._lines.read()) is not None:
            try:
                message = decode(line)
            except Refused as refusal:
                self._lines.write(unreadable(line, refusal))
                continue
            try:
                return self._admit(message)
            except Refused as refusal:
                self._lines.write(_protocol_error(_id(message), types.INVALID_REQUEST, refusal))
        # The SDK would answer what is in flight with errors. The pipe has better words for that.
        self._lines.close()
        raise anyio.ClosedResourceError

    def _admit(self, message: Json) -> SessionMessage:
        request_id, method, unanswered = _id(message), message.get("method"), self._lines.unanswered
        if request_id is None or method is None:
            if "id" in message and isinstance(method, str) and not method.startswith("notifications/"):
                raise malformed("has an id that is neither text nor a whole number", "Use one of those.")
            return SessionMessage(_parsed(message))
        if request_id in unanswered:
            raise malformed("has the id of one that is in flight", "Give each request its own id.")
        params = message["params"] if isinstance(message.get("params"), dict) else {}
        match params.get("_meta"):
            case {types.PROTOCOL_VERSION_META_KEY: _} if self.has_handshake and method != "initialize":
                raise malformed("names a revision of MCP, after a handshake", "Keep to one revision.")
        check_room(self._lines.in_flight, params.get("name") if method == "tools/call" else None)
        request = _parsed(message)

        async def cancelled() -> None:
            unanswered.pop(request_id, None)

        unanswered[request_id] = method
        return SessionMessage(request, ServerMessageMetadata(on_request_unanswered=cancelled))

    async def send(self, item: SessionMessage) -> None:
        message = item.message.model_dump(by_alias=True, exclude_unset=True, mode="json")
        self._lines.write(message)
        if "method" not in message:
            self._lines.unanswered.pop(message["id"], None)
            return
        # Nothing that the client sends holds notifications back, so its reading has to.
        with contextlib.suppress(OSError):
            await self._lines.drain()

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
