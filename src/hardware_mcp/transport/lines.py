"""One connection to the local socket: lines in and out, and a bound on what it makes the daemon hold."""

import asyncio
from collections.abc import Coroutine
from typing import Any

from hardware_mcp.api.messages import MAX_REQUEST_BYTES, encode, encode_in_chunks
from hardware_mcp.model.errors import Json, Refused

MAX_IN_FLIGHT = 256
_ENDS_BYTES = 512


def check_room(in_flight: int, operation: object) -> None:
    """A connection that is full is refused, not left unread: a stop may be next in line."""
    if in_flight >= MAX_IN_FLIGHT * (2 if operation == "stop" else 1):
        raise Refused(
            "rate_limited",
            f"This connection has {in_flight} requests in flight; the limit is {MAX_IN_FLIGHT}.",
            hint="Wait for answers before you send more.",
        )


class LineConnection:
    def __init__(self, reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        self._reader = reader
        self._writer = writer
        self.calls: set[asyncio.Task[None]] = set()
        self.unanswered: dict[int | str, object] = {}
        """The id and method of each request that the MCP SDK is working on."""

    @property
    def in_flight(self) -> int:
        return len(self.calls) + len(self.unanswered)

    @property
    def has_unsent_answers(self) -> bool:
        """A stream of notifications is never answered: the pipe takes it up again with the next daemon."""
        asked = any(method != "subscriptions/listen" for method in self.unanswered.values())
        return asked or bool(self.calls) or self._writer.transport.get_write_buffer_size() > 0

    async def read(self) -> bytes | None:
        """The next line that is not blank, or None at the end. An overlong one loses its middle."""
        try:
            while True:
                # Other connections get a turn after each line, and one that reads no answers is not read.
                await asyncio.sleep(0)
                await self._writer.drain()
                line = await self._next()
                if not line.isspace():
                    return line
        except (asyncio.IncompleteReadError, OSError):
            return None

    async def _next(self) -> bytes:
        kept = b""
        while True:
            try:
                return kept + await self._reader.readuntil()
            except asyncio.LimitOverrunError as overrun:
                kept += await self._reader.readexactly(overrun.consumed)
                kept = kept[: MAX_REQUEST_BYTES + 1] + kept[MAX_REQUEST_BYTES + 1 :][-_ENDS_BYTES:]

    def write(self, message: object) -> None:
        if not self._writer.is_closing():
            self._writer.write(encode(message) + b"\n")

    async def answer(self, message: Json) -> None:
        """For a message that may be long."""
        line = await encode_in_chunks(message)
        if not self._writer.is_closing():
            self._writer.write(line + b"\n")

    async def drain(self) -> None:
        await self._writer.drain()

    def start(self, call: Coroutine[Any, Any, None]) -> asyncio.Task[None]:
        """Run `call` until it is done or the connection closes."""
        task = asyncio.create_task(call)
        self.calls.add(task)
        task.add_done_callback(self.calls.discard)
        return task

    def close(self) -> None:
        for task in self.calls:
            task.cancel()
        self._writer.close()

    def abort(self) -> None:
        self._writer.transport.abort()
