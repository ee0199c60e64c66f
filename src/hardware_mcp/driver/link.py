"""A text link over TCP or serial: one exchange at a time, and no reply believed while it is out of step."""

import asyncio
import contextlib
from collections.abc import AsyncIterator, Callable

from hardware_mcp.driver.address import connect
from hardware_mcp.driver.framing import Framer, frame
from hardware_mcp.driver.interface import LinkError, Setup
from hardware_mcp.driver.pattern import Pattern
from hardware_mcp.driver.turns import Turns
from hardware_mcp.driver.wire import Wire
from hardware_mcp.model.errors import DeviceFault, Refused, quoted

MAX_SILENCES = 3
Test = Callable[[str], bool]


class Unexpected(LinkError):
    """What came back is not a reply to the command."""


class _Overtaken(LinkError):
    """A halt was written in the middle of this exchange."""


class Link:
    """`unsolicited` sees every line first, and takes it out by returning true.

    `last_line` is for instruments whose answers have several lines: it knows the line that ends one.
    """

    _wire: Wire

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
        self._terminator, self._encoding = terminator, encoding
        self._timeout_s, self._gap_s = timeout_s, gap_s
        self._framer = Framer(reply_terminator.encode(encoding) if reply_terminator else None)
        self._unsolicited, self._last_line = unsolicited, last_line
        self._discovery = setup.files.protocol.discovery
        self._turns = Turns()
        self._made = self._opened = False
        self.identity: str | None = None
        """The answer to the `discovery` question. It is also the marker that ends a resynchronisation."""
        self._markers_out = 0  # Markers that may still arrive.
        self._markers_needed = 0  # Above zero, the link is out of step.
        self._due: list[Test] = []  # Replies still expected, in order, whether or not anyone waits for them.
        self._due_by = self._clear_at = self._doubted_at = 0.0
        self._unanswered = False  # Without a marker: a reply was given up and has not been seen since.
        self._silences = self._halts = self._halts_at_turn = 0

    async def open(self) -> None:
        """Connect, wait out the start-up and check the unit's identity."""
        where = self._setup.connection
        self._wire = Wire(self._framer, self._encoding, self._unsolicited, self._report_lost)
        self._made = True
        try:
            self._wire.transport = await connect(where, self._wire)
            if where.startup_ms:
                await asyncio.sleep(where.startup_ms / 1000)
                self._framer.clear()
            if self._discovery:
                await self._identify(self._discovery.send, Pattern(self._discovery.expect))
            elif not where.is_tcp:
                self._doubt()  # A serial line may still carry the answer to its last user.
        except BaseException as error:
            await self.close()
            if isinstance(error, LinkError):
                raise LinkError(str(error), sent=False, lost=True) from None
            raise
        self._opened = True

    async def close(self) -> None:
        if self._made:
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
            except _Overtaken:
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
        await self._take_turn()
        try:
            self._write(data, gap_s)
            return await self._hear_out(listen)
        finally:
            self._end_turn()

    @contextlib.asynccontextmanager
    async def exchange(self, command: str) -> AsyncIterator["Answer"]:
        """Send a command once, and hold the link while the block reads the whole answer."""
        data = self._frame(command)
        await self._take_turn()
        try:
            marks = self._is_discovery(command)
            self._write(data, None)
            self._markers_out += marks
            yield Answer(self, command, marks)
        except (DeviceFault, Refused):
            raise
        except BaseException:
            self._doubt()
            raise
        finally:
            self._end_turn()

    async def halt(
        self, command: str, *, accept: Test | None = bool, gap_s: float | None = None
    ) -> str | None:
        """Write a stop command at once, ahead of everything, and give its reply (None: it has none).

        If its reply cannot be told from another, the link is resynchronised and it is sent a second time.
        """
        data = self._frame(command)
        wire = self._open_wire()
        idle = not self._turns.taken and not self._due
        countable = not self._markers_needed and (idle or bool(self._due))
        undisturbed = idle and countable and wire.loop.time() >= self._clear_at
        marks = accept is not None and self.identity is not None and accept(self.identity)
        if idle:
            wire.lines.clear()
            self._framer.disown()
        wire.write(data)
        self._pause(gap_s)
        wire.listening = True
        self._halts += 1
        mine = self._halts
        wire.wake()
        if accept and countable and not marks:
            self._due.append(accept)
            self._due_by = wire.loop.time() + self._timeout_s
        else:
            self._doubt()
            self._markers_out += marks
        await self._turns.take(first=True)
        try:
            while True:
                self._halts_at_turn = self._halts
                with contextlib.suppress(_Overtaken):
                    reply = await self._catch_up()
                    if accept and reply is not None and accept(reply):
                        return reply
                    if accept is None and undisturbed and mine == self._halts:
                        await self._hear_out(listen=False)
                        return None
                    await self._get_in_step()
                    if accept:
                        return await self._exchange(command, data, accept, None, gap_s, marks)
                    self._write(data, gap_s)
                    await self._hear_out(listen=False)
                    return None
        finally:
            self._end_turn()

    async def _ask(
        self, command: str, accept: Test, timeout_s: float | None, gap_s: float | None, *, query: bool
    ) -> str:
        data = self._frame(command)
        marks = self._is_discovery(command) or (
            not query and self.identity is not None and accept is not bool and accept(self.identity)
        )
        await self._take_turn()
        try:
            reply = await self._exchange(command, data, accept, timeout_s, gap_s, marks)
            if self._unanswered:
                # An instrument that was only slow gives the late reply first, and this one's behind it.
                self._doubt()
                self._unanswered = False
                self._wire.lines.extend(await self._resynchronise())
            if query and any(line and line != self.identity and accept(line) for line in self._wire.lines):
                self._doubt()
                raise Unexpected(f"The instrument answered {quoted(command)} more than once.")
            return reply
        finally:
            self._end_turn()

    async def _exchange(
        self,
        command: str,
        data: bytes,
        accept: Test,
        timeout_s: float | None,
        gap_s: float | None,
        marks: bool,
    ) -> str:
        timeout_s = timeout_s or self._timeout_s
        self._write(data, gap_s)
        self._due_by = self._wire.loop.time() + timeout_s
        if marks:
            self._doubt()  # Until it has come, its reply must not pass for a later marker.
            self._markers_out += 1
        else:
            self._due.append(accept)
        reply = await self._reply(self._due_by, accept, marks)
        self._due.clear()
        if reply is None:
            raise self._silence(f"No reply to {quoted(command)} within {timeout_s:g} s.")
        if not accept(reply):
            self._doubt()
            raise Unexpected(f"The instrument answered {quoted(command)} with {quoted(reply)}.")
        self._markers_needed = 0
        self._pause(gap_s)
        return reply

    async def _reply(self, deadline: float, accept: Test, marks: bool = False) -> str | None:
        """The next line that is neither a late marker nor a blank that nobody expects."""
        while (line := await self._line(deadline)) is not None:
            if line == self.identity:
                self._markers_out = max(0, self._markers_out - 1)
                if not marks:
                    continue
            elif not line and not accept(line):
                continue
            elif accept(line) and not marks:
                self._markers_out = 0  # Replies come in order, so the missing markers were lost.
            self._silences = 0
            return line
        return None

    async def _line(self, deadline: float) -> str | None:
        wire = self._wire
        while True:
            if self._halts != self._halts_at_turn:
                raise _Overtaken("A halt interrupted the exchange.")
            if wire.lines:
                return wire.lines.popleft()
            if wire.loop.time() >= deadline:
                return None
            await wire.wait(deadline)

    async def _take_turn(self) -> None:
        """Hold the link, in step and with nothing sent."""
        self._open_wire()
        while True:
            await self._turns.take()
            self._halts_at_turn = self._halts
            try:
                await self._get_in_step()
                return
            except _Overtaken:
                self._end_turn()
            except BaseException as error:
                self._end_turn()
                if isinstance(error, LinkError):
                    raise LinkError(str(error), sent=False, lost=error.lost) from None
                raise

    def _end_turn(self) -> None:
        wire = self._wire
        if not self._due and not self._markers_needed:
            wire.strays |= any(wire.lines)
            wire.lines.clear()
        wire.listening = bool(self._due)
        self._turns.pass_on()

    async def _get_in_step(self) -> None:
        wire = self._open_wire()
        if self._due:
            await self._catch_up()
        # A stray line may mean that an earlier one passed for a reply, so that another is still to come.
        if self._framer.in_line or (wire.strays and self.identity is not None):
            self._doubt()
        if self._markers_needed:
            await self._resynchronise()
        await self._wait_out_gap()

    async def _catch_up(self) -> str | None:
        """Take the replies to exchanges that were left. Gives the last one if all came as expected."""
        reply = None
        while self._due:
            reply = await self._reply(self._due_by, self._due[0])
            if reply is None or not self._due or not self._due.pop(0)(reply):
                self._unanswered |= reply is None and self.identity is None
                self._doubt()
                return None
        return reply

    async def _hear_out(self, listen: bool) -> list[str]:
        if self.identity is None and not listen:
            return []
        self._doubt()
        return await self._resynchronise()

    def _doubt(self) -> None:
        """Only a marker that is asked for from now on shows that every earlier reply has passed."""
        self._due.clear()
        self._markers_needed = self._markers_out + 1
        self._doubted_at = self._wire.loop.time()

    async def _resynchronise(self) -> list[str]:
        """Get back in step, and give the lines that were passed over."""
        wire = self._wire
        wire.listening = True
        passed: list[str] = []
        if self._discovery is None:
            await self._drain(passed)
        while self._discovery and self._markers_needed:
            await self._wait_out_gap()
            if wire.loop.time() - wire.heard_at > self._timeout_s:
                self._framer.clear()
            wire.write(self._frame(self._discovery.send))
            self._markers_out += 1
            self._pause(None)
            # The start of a line that never ended may stand in front of the marker.
            if await self._pass_until(lambda line: line.endswith(self.identity or ""), passed) is None:
                raise self._silence(
                    f"No reply to {quoted(self._discovery.send)}, so no other can be trusted."
                )
            self._markers_out -= 1
            self._markers_needed -= 1
            self._silences = 0
        self._markers_needed = 0
        wire.strays = False
        return passed

    async def _drain(self, passed: list[str]) -> None:
        wire = self._wire
        give_up = wire.loop.time() + 3 * self._timeout_s
        while (line := await self._line(max(wire.heard_at, self._doubted_at) + self._timeout_s)) is not None:
            passed.append(line)
            if wire.loop.time() > give_up:
                raise self._silence("The instrument does not stop talking, so no reply can be trusted.")
        if wire.heard_at > self._doubted_at:
            self._unanswered = False
        self._framer.clear()

    async def _pass_until(self, wanted: Test, passed: list[str]) -> str | None:
        """Read to the end of the answer that holds a wanted line, and give that line."""
        deadline = self._wire.loop.time() + self._timeout_s
        found = None
        while (line := await self._line(deadline)) is not None:
            if found is None and line and wanted(line):
                found = line
            elif found is None and line:
                passed.append(line)
            if found is not None and (self._last_line is None or self._last_line(line)):
                return found
        return None

    async def _identify(self, question: str, expect: Pattern) -> None:
        passed: list[str] = []
        self._write(self._frame(question), None)
        line = await self._pass_until(lambda line: expect.match(line) is not None, passed)
        if line is None:
            heard = f"with {quoted(passed[-1])}" if passed else "with nothing"
            raise LinkError(f"The instrument answered {quoted(question)} {heard}, not {quoted(expect.text)}.")
        serial, wanted = (expect.match(line) or {}).get("serial"), self._setup.serial
        if serial is not None and wanted is not None and serial != wanted:
            raise LinkError(f"This is the unit {quoted(serial)}, and instance.md names {quoted(wanted)}.")
        self.identity = line
        self._wire.strays = False
        self._end_turn()

    def _write(self, data: bytes, gap_s: float | None) -> None:
        wire = self._wire
        wire.lines.clear()
        self._framer.disown()
        wire.write(data)
        wire.listening = True
        self._pause(gap_s)

    def _pause(self, gap_s: float | None) -> None:
        if gap_s := self._gap_s if gap_s is None else gap_s:
            self._clear_at = self._wire.loop.time() + gap_s

    async def _wait_out_gap(self) -> None:
        while self._halts == self._halts_at_turn:
            if self._wire.loop.time() >= self._clear_at:
                return
            await self._wire.wait(self._clear_at)
        raise _Overtaken("A halt interrupted the exchange.")

    def _silence(self, message: str) -> LinkError:
        if not self._markers_needed:
            self._doubt()
        self._unanswered = self.identity is None
        self._silences += 1
        if self._silences >= MAX_SILENCES:
            self._wire.drop(message)
        return LinkError(message, lost=self._wire.gone is not None)

    def _is_discovery(self, command: str) -> bool:
        return self._discovery is not None and command == self._discovery.send

    def _frame(self, command: str) -> bytes:
        return frame(command, self._terminator, self._encoding)

    def _open_wire(self) -> Wire:
        if not self._opened or self._wire.gone:
            raise LinkError(
                (self._made and self._wire.gone) or "The link is not open.", sent=False, lost=True
            )
        return self._wire

    def _report_lost(self, reason: str) -> None:
        if self._opened:
            self._setup.report.lost(reason)


class Answer:
    """The lines that follow the command of an `exchange`."""

    def __init__(self, link: Link, command: str, marks: bool) -> None:
        self._link, self._command, self._marks = link, command, marks

    async def line(self, timeout_s: float | None = None) -> str:
        """The next line that is not blank. `timeout_s` is real time."""
        link = self._link
        timeout_s = timeout_s or link._timeout_s
        line = await link._reply(link._wire.loop.time() + timeout_s, bool, self._marks)
        if line is None:
            raise link._silence(f"The answer to {quoted(self._command)} stalled for {timeout_s:g} s.")
        return line
