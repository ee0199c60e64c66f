"""The lower half of a text link: lines in, bytes out, and knowing when the peer has gone."""

import asyncio
import logging
from collections import deque
from collections.abc import Callable
from functools import cached_property
from typing import cast

from hardware_mcp.driver.framing import Framer
from hardware_mcp.driver.interface import LinkError

MAX_BURST_LINES = 2000
MAX_BURST_BYTES = 128 * 1024
"""The most that may arrive within one second with no command in between. Lines held unread count too."""
_log = logging.getLogger(__name__)


class Wire(asyncio.Protocol):
    def __init__(
        self, framer: Framer, encoding: str, unsolicited: Callable[[str], bool], lost: Callable[[str], None]
    ) -> None:
        self.framer = framer
        self.lines: deque[str] = deque()
        self.listening = False
        """While false, lines are dropped, and `strays` is set."""
        self.strays = False
        self.gone: str | None = None
        self.heard_at = 0.0
        self.closed = asyncio.Event()
        self._encoding = encoding
        self._unsolicited = unsolicited
        self._lost = lost
        self._waiter: asyncio.Future[None] | None = None
        self._burst_at = self.heard_at
        self._burst_lines = self._burst_bytes = 0
        self.transport: asyncio.Transport | None = None

    @cached_property
    def loop(self) -> asyncio.AbstractEventLoop:
        return asyncio.get_running_loop()

    def connection_made(self, transport: asyncio.BaseTransport) -> None:
        self.transport = cast(asyncio.Transport, transport)

    def connection_lost(self, exc: Exception | None) -> None:
        self.drop(f"The connection was closed: {exc}." if exc else "The instrument closed the connection.")
        self.closed.set()

    def pause_writing(self) -> None:
        self.drop("The instrument takes no more input.")

    def data_received(self, data: bytes) -> None:
        now = self.loop.time()
        if now - self._burst_at > 1:
            self._burst_at, self._burst_lines, self._burst_bytes = now, 0, 0
        self._burst_bytes += len(data)
        lines = self.framer.feed(data) if self._burst_bytes <= MAX_BURST_BYTES else None
        self._burst_lines += len(lines or ())
        if lines is None or max(self._burst_lines, len(self.lines) + len(lines)) > MAX_BURST_LINES:
            self.drop("The instrument floods the link with text that nobody asked for.")
            return
        for raw in lines:
            # A line that was too long still stands for a reply, but for none that can be understood.
            line = "\ufffd" if raw is None else raw.decode(self._encoding, "replace").strip()
            if self._is_unsolicited(line):
                continue
            self.heard_at = now
            if self.listening:
                self.lines.append(line)
            elif line:
                self.strays = True
        if self.lines:
            self.wake()

    def _is_unsolicited(self, line: str) -> bool:
        try:
            return self._unsolicited(line)
        except Exception:
            _log.exception("A driver failed on the line %r", line)
            self.drop("The driver failed on a line from the instrument.")
            return True

    def write(self, data: bytes) -> None:
        if self.gone or self.transport is None:
            raise LinkError.unreachable(self.gone or "The link is not open.")
        self._burst_lines = self._burst_bytes = 0
        self.listening = True
        try:
            self.transport.write(data)
        except OSError as error:
            self.drop(f"The connection was closed: {error}.")
            raise LinkError(str(self.gone), lost=True) from None

    async def wait(self, deadline: float) -> None:
        """Until a line arrives, `wake` is called or the deadline passes."""
        if self.gone:
            raise LinkError(self.gone, lost=True)
        self._waiter = self.loop.create_future()
        timer = self.loop.call_at(deadline, self.wake)
        try:
            await self._waiter
        finally:
            timer.cancel()

    def wake(self) -> None:
        if self._waiter and not self._waiter.done():
            self._waiter.set_result(None)

    def drop(self, reason: str, *, report: bool = True) -> None:
        if self.gone:
            return
        self.gone = reason
        if self.transport:
            self.transport.abort()
        self.wake()
        if report:
            self._lost(reason)
