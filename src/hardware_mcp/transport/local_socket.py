"""The local socket: loopback TCP for processes that can read the secret in `.hwmcp/`."""

import asyncio
import contextlib
import hmac
import logging
import os
import re
from collections.abc import AsyncIterator
from typing import Any, Literal

from pydantic import BaseModel, ConfigDict, ValidationError

from hardware_mcp.api.messages import MAX_REQUEST_BYTES, decode, id_of, malformed
from hardware_mcp.api.service import Service
from hardware_mcp.kernel.event_loop import urgently
from hardware_mcp.model.access import Caller, Credentials
from hardware_mcp.model.errors import Json, Refused, quoted
from hardware_mcp.model.protocol import Via
from hardware_mcp.transport.lines import LineConnection, check_room
from hardware_mcp.transport.mcp.endpoint import Endpoint
from hardware_mcp.transport.mcp.stream import serve_mcp

log = logging.getLogger(__name__)

_HELLO_WAIT_S = 30
_STOP = re.compile(rb'"(?:operation|name)": ?"stop"')


class _Hello(BaseModel):
    """A connection's first line. An unknown key is refused: it may have been meant to narrow access."""

    model_config = ConfigDict(extra="forbid", strict=True)

    secret: str
    protocol: Literal["api", "mcp"]
    via: Via | None = None
    token: str | None = None
    agent: str | None = None
    read_only: bool | None = None
    allow: list[str] | None = None

    def credentials(self) -> Credentials:
        return Credentials(
            via="mcp" if self.protocol == "mcp" else self.via or "sdk",
            local=True,
            token=self.token,
            agent=self.agent,
            read_only=bool(self.read_only),
            allow=None if self.allow is None else tuple(self.allow),
        )


class _Reader(asyncio.StreamReader):
    def feed_data(self, data: Any) -> None:
        # A false match only has its request begun a moment sooner.
        with urgently() if _STOP.search(data) else contextlib.nullcontext():
            super().feed_data(data)


def _read_hello(line: bytes, secret: str) -> _Hello:
    message = decode(line)
    if not hmac.compare_digest(str(message.get("secret")).encode(), secret.encode()):
        raise Refused(
            "not_permitted",
            "That is not this daemon's secret.",
            hint="Read .hwmcp/daemon.json again: each start has a new one.",
        )
    try:
        return _Hello.model_validate(message)
    except ValidationError as error:
        first = error.errors()[0]
        raise malformed(
            f"has a wrong {quoted(first['loc'][0])}: {first['msg']}",
            "Use a client of the same version as the daemon.",
        ) from None


@contextlib.asynccontextmanager
async def serving_locally(
    service: Service, endpoint: Endpoint, secret: str, grace_s: float
) -> AsyncIterator[int]:
    """Listens, and gives the port."""
    connections: dict[asyncio.Task[None], LineConnection] = {}

    def accept(reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        lines = LineConnection(reader, writer)
        task = asyncio.create_task(_serve_connection(service, endpoint, secret, lines))
        connections[task] = lines
        task.add_done_callback(connections.pop)

    def protocol() -> asyncio.Protocol:
        return asyncio.StreamReaderProtocol(_Reader(MAX_REQUEST_BYTES), accept)

    server = await asyncio.get_running_loop().create_server(protocol, "127.0.0.1", 0, backlog=1024)
    try:
        yield server.sockets[0].getsockname()[1]
    finally:
        server.close()
        with contextlib.suppress(TimeoutError):
            async with asyncio.timeout(grace_s):
                while any(lines.has_unsent_answers for lines in connections.values()):
                    await asyncio.sleep(0.01)
        for lines in connections.values():
            lines.abort()
        await asyncio.gather(*connections)


async def _serve_connection(service: Service, endpoint: Endpoint, secret: str, lines: LineConnection) -> None:
    try:
        async with asyncio.timeout(_HELLO_WAIT_S):
            line = await lines.read()
        if line is None:
            return
        hello = _read_hello(line, secret)
        caller = service.identify(hello.credentials())
        lines.write({"agent": caller.name, "role": caller.role, "pid": os.getpid()})
        if hello.protocol == "api":
            await _serve_api(service, caller, lines)
        else:
            with service.attached(caller):
                await serve_mcp(endpoint, caller, lines)
    except Refused as refusal:
        lines.write(refusal.answer())
    except TimeoutError:
        pass
    except Exception:
        log.exception("A local connection failed.")
    finally:
        lines.close()


async def _serve_api(service: Service, caller: Caller, lines: LineConnection) -> None:
    async def answer(request_id: Any, operation: str, params: Json) -> None:
        await lines.answer(
            {"id": request_id, "result": await service.call(caller, operation, params, local=True)}
        )

    while (line := await lines.read()) is not None:
        message: Json = {}
        try:
            message = decode(line)
            operation, params = _request(message)
            check_room(lines.in_flight, operation)
        except Refused as refusal:
            lines.write({"id": message.get("id", id_of(line)), "result": refusal.answer()})
        else:
            lines.start(answer(message.get("id"), operation, params))


def _request(message: Json) -> tuple[str, Json]:
    match message:
        case {"operation": str(operation)} if message.keys() <= {"id", "operation", "params"}:
            params = message.get("params")
            if isinstance(params, dict | None):
                return operation, params or {}
    raise malformed("has the wrong form", 'Send {"id": …, "operation": "NAME", "params": {…}}.')
