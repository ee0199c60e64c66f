"""A simulator that speaks lines of text on a loopback port."""

import asyncio
import re
from abc import abstractmethod
from collections.abc import Coroutine, Mapping
from contextlib import suppress
from contextvars import ContextVar
from dataclasses import dataclass
from typing import Any, ClassVar

from hardware_mcp.model.clock import Clock
from hardware_mcp.sim.simulator import Simulator, fault

LOOPBACK = "127.0.0.1"
MAX_LINE = 65_536
NOISE = "\x15#?\x7f~"


@dataclass(frozen=True)
class _ReplyFault:
    """What becomes of the reply to the next command that starts with `to`."""

    to: str = ""
    delay_s: float = 0
    silent: bool = False
    instead: str | None = None
    hang_up: bool = False


# Tasks inherit it, so a lost reply takes along what the command would have said later.
_silenced: ContextVar[bool] = ContextVar("silenced", default=False)


class LineSimulator(Simulator):
    """Passes `handle` one line at a time. It ends in CR, LF or both, or in a `terminator` such as `;`."""

    terminator: ClassVar[str] = "\r\n"

    def __init__(self, name: str, serial: str | None, clock: Clock) -> None:
        super().__init__(name, serial, clock)
        self._peers: set[asyncio.StreamWriter] = set()
        self._reply_faults: list[_ReplyFault] = []
        self._plugged = True

    @abstractmethod
    def handle(self, line: str) -> str | None:
        """Carry out one command and give its reply, if any. More lines go out through `send`."""

    def send(self, line: str, *, end: str | None = None) -> None:
        """Say something to whoever is connected."""
        if not _silenced.get():
            self._write(line + (self.terminator if end is None else end))

    async def start(self) -> Mapping[str, Any]:
        return {"kind": "tcp", "host": LOOPBACK, "port": await self.serve_tcp(self._accept)}

    async def stop(self) -> None:
        self.unplug()
        await super().stop()

    @fault
    def drop_reply(self, to: str = "") -> None:
        """Carry out the next command that starts with `to`, and say nothing about it."""
        self._reply_faults.append(_ReplyFault(to, silent=True))

    @fault
    def delay_reply(self, delay_s: float, to: str = "") -> None:
        """Stall before that command, in real time, since that is what a link's timeouts run on."""
        self._reply_faults.append(_ReplyFault(to, delay_s=delay_s))

    @fault
    def garble_reply(self, to: str = "", text: str = NOISE) -> None:
        """Carry out that command and say `text` in place of its reply."""
        self._reply_faults.append(_ReplyFault(to, silent=True, instead=text))

    @fault
    def disconnect(self, after: str | None = None) -> None:
        """Drop the connection: now, or unanswered after carrying out a command that starts with `after`."""
        if after is not None:
            self._reply_faults.append(_ReplyFault(after, silent=True, hang_up=True))
            return
        for peer in self._peers:
            peer.transport.abort()

    @fault
    def unplug(self) -> None:
        """Drop the connection, and every new one until `plug_in`."""
        self._plugged = False
        self.disconnect()

    @fault
    def plug_in(self) -> None:
        self._plugged = True

    @fault
    def say(self, text: str) -> None:
        """Send a line that nobody asked for."""
        self.send(text)

    def _write(self, text: str) -> None:
        for peer in self._peers:
            if not peer.is_closing():
                peer.write(text.encode())

    def _accept(
        self, reader: asyncio.StreamReader, writer: asyncio.StreamWriter
    ) -> Coroutine[Any, Any, None]:
        """It is a peer at once, and not only when its task begins."""
        if self._plugged:
            self._peers.add(writer)
        else:
            writer.transport.abort()
        return self._serve(reader, writer)

    async def _serve(self, reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        rest = b""
        try:
            with suppress(OSError):
                while len(rest) <= MAX_LINE and (data := await reader.read(MAX_LINE)):
                    *lines, rest = self._split(rest + data)
                    for line in filter(None, lines):
                        await self._take(line.decode(errors="replace"))
                    await writer.drain()
        finally:
            self._peers.discard(writer)

    def _split(self, data: bytes) -> list[bytes]:
        if self.terminator[-1:] not in ("", "\r", "\n"):
            data = data.replace(self.terminator.encode(), b"\n")
        return re.split(rb"[\r\n]", data)

    async def _take(self, line: str) -> None:
        self.received.append(line)
        pending = next((each for each in self._reply_faults if line.startswith(each.to)), None)
        if pending:
            self._reply_faults.remove(pending)
            await asyncio.sleep(pending.delay_s)
        pending = pending or _ReplyFault()
        token = _silenced.set(pending.silent)
        try:
            if (reply := self.handle(line)) is not None:
                self.send(reply)
        finally:
            _silenced.reset(token)
        if pending.instead is not None:
            self.send(pending.instead)
        if pending.hang_up:
            self.disconnect()
