"""A text link over TCP or serial: one exchange at a time, and no reply believed while it is out of step."""

import asyncio
import contextlib
import functools
from collections.abc import AsyncIterator

from hardware_mcp.driver.address import connect
from hardware_mcp.driver.framing import Framer, frame
from hardware_mcp.driver.instrument import about_to_command
from hardware_mcp.driver.interface import LinkError, OpenFailed, Setup
from hardware_mcp.driver.pattern import Pattern
from hardware_mcp.driver.priority_lock import PriorityLock
from hardware_mcp.driver.synchroniser import Overtaken, Synchroniser, Test, Unexpected
from hardware_mcp.driver.wire import Wire
from hardware_mcp.model.errors import DeviceFault, Refused, quoted


class Answer:
    """The lines that follow the command of an `exchange`."""

    def __init__(self, sync: Synchroniser, command: str, timeout_s: float, marks: bool) -> None:
        self._sync, self._command, self._timeout_s, self._marks = sync, command, timeout_s, marks

    async def line(self, timeout_s: float | None = None) -> str:
        """The next line that is not blank. `timeout_s` is real time."""
        timeout_s = self._timeout_s if timeout_s is None else timeout_s
        line = await self._sync.reply(self._sync.wire.loop.time() + timeout_s, bool, self._marks)
        if line is None:
            raise self._sync.silence(f"The answer to {quoted(self._command)} stalled for {timeout_s:g} s.")
        return line


class Link:
    """`unsolicited` sees every line first, and takes it out by returning true.

    `last_line` is for instruments whose answers have several lines: it knows the line that ends one.
    """

    def __init__(
        self,
        setup: Setup,
        *,
        terminator: str = "\r\n",
        reply_terminator: str | None = None,
        timeout_s: float = 2.0,
        gap_s: float = 0.0,
        encoding: str = "ascii",
        unsolicited: Test = lambda line: False,
        last_line: Test | None = None,
    ) -> None:
        self._setup = setup
        self._terminator, self._encoding, self._timeout_s = terminator, encoding, timeout_s
        discovery = setup.files.protocol.question
        self._question = self._frame(discovery.send) if discovery else None
        framer = Framer(reply_terminator.encode(encoding) if reply_terminator else None)
        self._wire = Wire(framer, encoding, unsolicited, self._report_lost)
        self._sync = Synchroniser(self._wire, self._question, timeout_s, gap_s, last_line)
        self._lock = PriorityLock()
        self._opened = False
        self._streaming = False
        self._halts = 0  # Those that have been written and not yet confirmed.

    @property
    def identity(self) -> str | None:
        """The unit's answer to the `discovery` question."""
        return self._sync.marker

    async def open(self) -> None:
        """Connect, wait out the start-up and check the unit's identity."""
        where, discovery = self._setup.connection, self._setup.files.protocol.question
        try:
            self._wire.transport = await connect(where, self._wire)
            if where.startup_ms:
                await asyncio.sleep(where.startup_ms / 1000)
                self._wire.framer.clear()
            if discovery:
                await self._identify(discovery.send, Pattern(discovery.expect))
            elif not where.is_tcp:
                await (
                    self._sync.read_remaining()
                )  # A serial line may still carry the answer to its last user.
            if self._wire.gone:
                raise LinkError(self._wire.gone)
        except BaseException as error:
            await self.close()
            if isinstance(error, LinkError) and not isinstance(error, OpenFailed):
                raise LinkError.unreachable(str(error)) from None
            raise
        self._wire.listening = self._wire.strays = False
        self._wire.lines.clear()
        self._opened = True

    async def close(self) -> None:
        self._wire.drop("The link was closed.", report=False)
        if self._wire.transport:
            with contextlib.suppress(TimeoutError):
                await asyncio.wait_for(self._wire.closed.wait(), 2)

    async def query(self, command: str, *, accept: Test = bool, timeout_s: float | None = None) -> str:
        """Like `ask`, for a question that changes nothing: it is put again if its exchange was disturbed."""
        may_repeat = self.identity is not None
        while True:
            try:
                return await self._ask(command, accept, timeout_s, None, query=True)
            except Overtaken:
                continue
            except Unexpected:
                if not may_repeat:
                    raise
                may_repeat = False

    async def ask(
        self, command: str, *, accept: Test = bool, timeout_s: float | None = None, gap_s: float | None = None
    ) -> str:
        """Send a command once, and give its one line of reply. A line that `accept` rejects is an error."""
        return await self._ask(command, accept, timeout_s, gap_s, query=False)

    async def tell(self, command: str, *, listen: bool = False, gap_s: float | None = None) -> list[str]:
        """Send a command that has no reply, and give the lines that came all the same.

        Where there is no marker to end the wait for them, it waits only with `listen`.
        """
        data = self._frame(command)
        await self._acquire()
        try:
            about_to_command(data)
            self._sync.write(data, gap_s)
            return await self._sync.read_remaining() if listen or self._question else []
        finally:
            self._release()

    @contextlib.asynccontextmanager
    async def exchange(self, command: str) -> AsyncIterator[Answer]:
        """Send a command once, and hold the link while the block reads the whole answer."""
        data = self._frame(command)
        marks = data == self._question
        await self._acquire()
        self._streaming = True
        try:
            about_to_command(data)
            self._sync.write(data, None)
            self._sync.markers_out += marks
            yield Answer(self._sync, command, self._timeout_s, marks)
        except (DeviceFault, Refused):
            raise
        except BaseException:
            self._sync.mark_out_of_step()
            raise
        finally:
            self._streaming = False
            self._release()

    async def halt(
        self, command: str, *, accept: Test | None = bool, gap_s: float | None = None
    ) -> str | None:
        """Write a stop command at once, ahead of everything, and give its reply. `accept=None`: it has none.

        If its reply cannot be told from another, the link is resynchronised and it is sent a second time.
        """
        data, sync = self._frame(command), self._sync
        self._require_open()
        marks = accept is not None and self._fits_marker(accept)
        in_step = not sync.markers_needed and not self._streaming and not self._halts
        undisturbed = in_step and not sync.due and self._wire.loop.time() >= sync.clear_at
        if in_step and not sync.due:
            sync.write(data, gap_s)
        else:
            self._wire.write(data)
            sync.pause(gap_s)
        sync.overtaken = True
        self._wire.wake()
        own = None
        if accept and in_step and not marks:
            own = functools.partial(accept)  # Other commands may have the very same test.
            sync.due.append(own)
            sync.due_by = self._wire.loop.time() + self._timeout_s
        elif accept or self._question or not undisturbed:
            sync.mark_out_of_step()
            sync.markers_out += marks
        self._halts += 1
        try:
            await self._lock.acquire(first=True)
            try:
                while True:
                    sync.overtaken = False
                    with contextlib.suppress(Overtaken):
                        if sync.due and sync.due[-1] is own and (reply := await sync.catch_up()) is not None:
                            return reply
                        return await self._confirm_halt(command, accept, gap_s, undisturbed)
            finally:
                self._release()
        finally:
            self._halts -= 1

    async def _confirm_halt(
        self, command: str, accept: Test | None, gap_s: float | None, undisturbed: bool
    ) -> str | None:
        data, sync = self._frame(command), self._sync
        if accept is None:
            if not undisturbed:
                await sync.wait_until_ready()
                sync.write(data, gap_s)
            if self._question:
                await sync.read_remaining()
            return None
        await sync.wait_until_ready()
        return await self._exchange(command, data, accept, None, gap_s, self._fits_marker(accept))

    async def _ask(
        self, command: str, accept: Test, timeout_s: float | None, gap_s: float | None, *, query: bool
    ) -> str:
        data, sync = self._frame(command), self._sync
        marks = data == self._question or (not query and self._fits_marker(accept))
        await self._acquire()
        try:
            if not query:
                about_to_command(data)
            reply = await self._exchange(command, data, accept, timeout_s, gap_s, marks)
            if sync.unanswered:
                # An instrument that was only slow gives the late reply first, and this one's behind it.
                sync.unanswered = False
                ambiguous = bool(await sync.read_remaining())
            else:
                ambiguous = query and any(line != sync.marker and accept(line) for line in self._wire.lines)
            if ambiguous:
                sync.mark_out_of_step()
                raise Unexpected(f"The instrument gave more than one reply to {quoted(command)}.")
            return reply
        finally:
            self._release()

    async def _exchange(
        self,
        command: str,
        data: bytes,
        accept: Test,
        timeout_s: float | None,
        gap_s: float | None,
        marks: bool,
    ) -> str:
        sync, timeout_s = self._sync, timeout_s or self._timeout_s
        sync.write(data, gap_s)
        sync.due_by = self._wire.loop.time() + timeout_s
        if marks:
            sync.mark_out_of_step()  # If it is left, its reply is counted among the markers.
            sync.markers_out += 1
        else:
            sync.due.append(accept)
        reply = await sync.reply(sync.due_by, accept, marks)
        sync.due.clear()
        if reply is None:
            raise sync.silence(f"No reply to {quoted(command)} within {timeout_s:g} s.")
        if not accept(reply):
            sync.mark_out_of_step()
            raise Unexpected(f"The instrument answered {quoted(command)} with {quoted(reply)}.")
        sync.markers_needed = 0
        sync.pause(gap_s)
        return reply

    async def _acquire(self) -> None:
        """Hold the link, in step and with nothing sent."""
        while True:
            self._require_open()
            await self._lock.acquire()
            self._sync.overtaken = self._halts > 0
            try:
                self._require_open()
                await self._sync.wait_until_ready()
                return
            except Overtaken:
                self._release()
                await asyncio.sleep(0)  # A halt that was cancelled in the queue has yet to leave.
            except BaseException as error:
                self._release()
                if isinstance(error, LinkError):
                    raise LinkError(str(error), sent=False, lost=error.lost) from None
                raise

    def _release(self) -> None:
        wire, sync = self._wire, self._sync
        if not sync.due and not sync.markers_needed:
            wire.strays |= any(wire.lines)
            wire.lines.clear()
        wire.listening = bool(sync.due)
        self._lock.release()

    async def _identify(self, question: str, expect: Pattern) -> None:
        passed: list[str] = []
        self._sync.write(self._frame(question), None)
        line = await self._sync.pass_until(lambda line: expect.match(line) is not None, passed)
        if line is None:
            heard = quoted(passed[-1]) if passed else "nothing"
            raise LinkError(
                f"The instrument answered {quoted(question)} with {heard}, not {quoted(expect.text)}."
            )
        serial, wanted = (expect.match(line) or {}).get("serial"), self._setup.serial
        if serial is not None and wanted is not None and serial != wanted:
            raise LinkError(f"This is the unit {quoted(serial)}, and instance.md names {quoted(wanted)}.")
        self._sync.marker = line

    def _fits_marker(self, accept: Test) -> bool:
        """Such as a reset that answers with the serial number."""
        return accept is not bool and self.identity is not None and accept(self.identity)

    def _frame(self, command: str) -> bytes:
        return frame(command, self._terminator, self._encoding)

    def _require_open(self) -> None:
        if not self._opened or self._wire.gone:
            raise LinkError.unreachable(self._wire.gone or "The link is not open.")

    def _report_lost(self, reason: str) -> None:
        if self._opened:
            self._setup.report.lost(reason)
