"""One link to Modbus units, shared by all that are on it. No request but a halt is ever repeated."""

import asyncio
import itertools
from collections.abc import Callable
from typing import cast

from hardware_mcp.bridges.modbus.options import ModbusConnection
from hardware_mcp.driver import LinkError
from hardware_mcp.driver.address import connect
from hardware_mcp.driver.endpoint import standard_names
from hardware_mcp.driver.priority_lock import PriorityLock
from hardware_mcp.driver.worker_transport import missing_module

MAX_SILENCES = 3
_MAX_BUFFER = 2048
_ANSWERED_IN_KIND = (5, 6)
"""The functions whose reply is the request itself, and so looks like an adapter's echo."""
_buses: set["Bus"] = set()


class Bus(asyncio.Protocol):
    def __init__(self, where: ModbusConnection, names: set[str]) -> None:
        try:
            from pymodbus.framer import FramerRTU, FramerSocket
            from pymodbus.pdu import DecodePDU
        except ModuleNotFoundError as error:
            raise LinkError.unreachable(missing_module(error.name, "modbus")) from None
        self._where, self._loop = where, asyncio.get_running_loop()
        # Kept, since a port's symbolic link is gone by the time that its adapter is found unplugged.
        self._names = names
        self._framer = (FramerRTU if where.is_rtu else FramerSocket)(DecodePDU(is_server=False))
        # RTU frames are set apart by 3.5 characters of silence.
        self._gap_s = 0 if where.is_tcp or not where.is_rtu else max(3.5 * 11 / where.baud, 0.00175)
        self._connecting = asyncio.ensure_future(connect(where, self))
        self._transport: asyncio.Transport | None = None
        self._users: list[Callable[[str], None]] = []
        self._lock, self._ids = PriorityLock(), itertools.cycle(range(1, 0x10000))
        self._waiting: dict[tuple[int, int, int], asyncio.Future[bytes | None]] = {}
        self._late: dict[int, set[int]] = {}
        """Per RTU unit, the functions whose replies may still come."""
        self._silences: dict[int, int] = {}
        self._buffer, self._heard_at = b"", 0.0
        self._echoes: bool | None = None if where.is_rtu else False
        """Whether the adapter hands back what is sent, as some for RS-485 do. The first read shows it."""
        self._echo = b""
        """The frame that may yet come back."""
        self._gone: str | None = None

    @classmethod
    async def join(cls, where: ModbusConnection, lost: Callable[[str], None]) -> "Bus":
        loop, names = asyncio.get_running_loop(), set(await standard_names(where.endpoint() or ""))
        known = (each for each in _buses if each._loop is loop and each._names & names)
        bus = next(known, None) or cls(where, names)
        _buses.add(bus)
        bus._users.append(lost)
        try:
            if _settings(where) != _settings(bus._where):
                raise LinkError.unreachable("Another unit on this bus has other link settings.")
            await asyncio.shield(bus._connecting)
        except BaseException:
            bus.leave(lost)
            raise
        return bus

    def leave(self, lost: Callable[[str], None]) -> None:
        self._users.remove(lost)
        if not self._users:
            self._connecting.cancel()
            self._drop("The link was closed.")

    async def ask(
        self,
        unit: int,
        request: bytes,
        timeout_s: float,
        *,
        urgent: bool = False,
        before: Callable[[], None] | None = None,
    ) -> bytes:
        """The reply's PDU. An urgent request goes first, over TCP waits for nothing, and must bear repeating.

        `before` is called at the last moment, and can raise to hold the request back.
        """
        if urgent and not self._where.is_rtu:
            return self._answer(unit, await asyncio.shield(self._send(unit, request, timeout_s)))
        await self._lock.acquire(first=urgent)
        reply = None
        try:
            if urgent and self._is_unclear(unit, request):
                # A unit whose replies get lost may still hear a halt. Only its repeat can be confirmed.
                await self._quiet()
                reply = self._send(unit, request, timeout_s)
                await asyncio.shield(reply)
            while self._is_unclear(unit, request):
                # A unit answers in order, so once a harmless read is answered no late reply is left.
                function = min({1, 2, 3, 4} - self._late.get(unit, set()), key=(2, 1, 4, 3).index)
                await self._quiet()
                reply = self._send(unit, bytes([function, 0, 0, 0, 1]), timeout_s)
                self._answer(unit, await asyncio.shield(reply), sent=urgent)
                self._late.pop(unit, None)
            await self._quiet()
            if before:
                before()
            reply = self._send(unit, request, timeout_s)
            return self._answer(unit, await asyncio.shield(reply))
        finally:
            # Also for a caller who has left, the line is not free until the reply has come or is overdue.
            if reply is None or reply.done():
                self._lock.release()
            else:
                reply.add_done_callback(lambda _: self._lock.release())

    def _is_unclear(self, unit: int, request: bytes) -> bool:
        """Whether a late reply or an echo could pass for the reply to this request."""
        return bool(self._late.get(unit)) or (self._echoes is None and request[0] in _ANSWERED_IN_KIND)

    async def _quiet(self) -> None:
        if self._gap_s and (wait_s := self._heard_at + self._gap_s - self._loop.time()) > 0:
            await asyncio.sleep(wait_s)

    def _send(self, unit: int, request: bytes, timeout_s: float) -> asyncio.Future[bytes | None]:
        if self._gone or self._transport is None:
            raise LinkError.unreachable(self._gone or "The link is not open.")
        key = (unit, 0 if self._where.is_rtu else next(self._ids), request[0])
        reply = self._waiting[key] = self._loop.create_future()
        timer = self._loop.call_later(timeout_s, self._overdue, key)
        reply.add_done_callback(lambda _: timer.cancel())
        frame = self._framer.encode(request, unit, key[1])
        if self._where.is_rtu:
            self._buffer = b""
            self._echo = frame if self._echoes or request[0] not in _ANSWERED_IN_KIND else b""
        self._transport.write(frame)
        return reply

    def _overdue(self, key: tuple[int, int, int]) -> None:
        unit, _, function = key
        if reply := self._waiting.pop(key, None):
            self._silences[unit] = self._silences.get(unit, 0) + 1
            if self._where.is_rtu:
                late = self._late.setdefault(unit, set())
                # After so long a silence old replies are given up, which leaves a function to ask with.
                self._late[unit] = {function} | (late if len(late) < MAX_SILENCES else set())
            reply.set_result(None)

    def _answer(self, unit: int, reply: bytes | None, *, sent: bool = True) -> bytes:
        if reply is None:
            lost = bool(self._gone) or self._silences.get(unit, 0) >= MAX_SILENCES
            raise LinkError(self._gone or f"Unit {unit} did not answer in time.", sent=sent, lost=lost)
        self._silences[unit] = 0
        return reply

    def connection_made(self, transport: asyncio.BaseTransport) -> None:
        self._transport = cast(asyncio.Transport, transport)

    def connection_lost(self, exc: Exception | None) -> None:
        self._drop(f"The connection was closed: {exc}." if exc else "The instrument closed the connection.")

    def data_received(self, data: bytes) -> None:
        self._buffer += data
        self._heard_at = self._loop.time()
        if len(self._buffer) > _MAX_BUFFER:
            self._drop("The link is flooded with data that nobody asked for.")
        if self._echo and self._echo in self._buffer:
            self._buffer, self._echo, self._echoes = self._buffer.partition(self._echo)[2], b"", True
        elif self._echo and (self._echoes or (self._echoes is None and self._echo.startswith(self._buffer))):
            return
        while self._buffer and not self._gone:
            used, unit, transaction, pdu = self._framer.decode(self._buffer)
            if not used:
                return
            self._buffer = self._buffer[used:]
            if pdu and (reply := self._waiting.pop((unit, transaction, pdu[0] & 0x7F), None)):
                if self._echo:
                    self._echo, self._echoes = b"", False
                reply.set_result(pdu)

    def _drop(self, reason: str) -> None:
        if self._gone:
            return
        self._gone = reason
        _buses.remove(self)
        if self._transport:
            self._transport.abort()
        while self._waiting:
            self._waiting.popitem()[1].set_result(None)
        for lost in list(self._users):
            lost(reason)


def _settings(where: ModbusConnection) -> object:
    return where.is_rtu, where.is_tcp or (where.baud, where.data_bits, where.parity, where.stop_bits)
