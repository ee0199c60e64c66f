"""Keeping a text link in step: knowing which command the next line answers, and finding out again.

Instruments answer in order. So a reply that nobody waits for any more is counted off when it comes. Once the
count is in doubt, the `discovery` question is put, and every line before its answer, the marker, is dropped.
"""

from collections.abc import Callable

from hardware_mcp.driver.interface import LinkError
from hardware_mcp.driver.wire import Wire
from hardware_mcp.model.errors import quoted

MAX_SILENCES = 3
Test = Callable[[str], bool]


class Unexpected(LinkError):
    """What came back is not a reply to the command."""


class Overtaken(LinkError):
    """A halt was written in the middle of this exchange."""


class Synchroniser:
    """Only whoever holds the link's lock may wait in here."""

    def __init__(
        self, wire: Wire, question: bytes | None, timeout_s: float, gap_s: float, last_line: Test | None
    ) -> None:
        self.wire = wire
        self.marker: str | None = None
        self.markers_out = 0
        """Markers that may still arrive."""
        self.markers_needed = 0
        """Above zero, the link is out of step."""
        self.due: list[Test] = []
        """The replies still expected, whether or not anyone waits for them."""
        self.due_by = self.clear_at = 0.0
        self.unanswered = False
        """Where there is no marker: a reply was given up, and has not been seen since."""
        self.overtaken = False
        self._question, self._last_line = question, last_line
        self._timeout_s, self._gap_s = timeout_s, gap_s
        self._out_of_step_at = 0.0
        self._silences = 0

    def write(self, data: bytes, gap_s: float | None) -> None:
        """Nothing that has arrived or begun so far can answer this command."""
        self.wire.lines.clear()
        self.wire.framer.discard_partial()
        self.wire.write(data)
        self.pause(gap_s)

    def pause(self, gap_s: float | None) -> None:
        if gap_s := self._gap_s if gap_s is None else gap_s:
            self.clear_at = max(self.clear_at, self.wire.loop.time() + gap_s)

    def mark_out_of_step(self) -> None:
        """Only a marker that is asked for from now on shows that every earlier reply has passed."""
        self.due.clear()
        self.markers_needed = self.markers_out + 1
        self._out_of_step_at = self.wire.loop.time()

    def silence(self, message: str) -> LinkError:
        if not self.markers_needed:
            self.mark_out_of_step()
        self.unanswered = self.marker is None
        self._silences += 1
        if self._silences >= MAX_SILENCES:
            self.wire.drop(message)
        return LinkError(message, lost=self.wire.gone is not None)

    async def reply(self, deadline: float, accept: Test, marks: bool = False) -> str | None:
        """The next line, but for late markers and blanks. With `marks`, the reply may be the marker."""
        while (line := await self._line(deadline)) is not None:
            if line == self.marker:
                self.markers_out = max(0, self.markers_out - 1)
                if not marks:
                    await self._finish_answer(line, deadline)
                    continue
            elif not line and not accept(line):
                continue
            elif self.markers_out and not marks and accept(line):
                self.markers_out = 0  # They would have come before this reply, so they were lost.
            self._silences = 0
            return line
        return None

    async def wait_until_ready(self) -> None:
        """Wait until a command may be written."""
        wire = self.wire
        if self.due:
            await self.catch_up()
        # A stray line may mean that an earlier one passed for a reply, so that another is still to come.
        if wire.framer.in_line or (self.marker is not None and (wire.strays or any(wire.lines))):
            self.mark_out_of_step()
        if self.markers_needed:
            await self.resynchronise()
        await self._wait_out_gap()

    async def catch_up(self) -> str | None:
        """Take the replies to exchanges that were left. Gives the last one if all came as expected."""
        reply = None
        while self.due:
            reply = await self.reply(self.due_by, self.due[0])
            if reply is None or not self.due.pop(0)(reply):
                self.unanswered |= reply is None and self.marker is None
                self.mark_out_of_step()
                return None
        return reply

    async def read_remaining(self) -> list[str]:
        """Every line that is still on its way."""
        self.mark_out_of_step()
        return await self.resynchronise()

    async def resynchronise(self) -> list[str]:
        """Get back in step, and give the lines that were passed over."""
        wire = self.wire
        wire.listening = True
        passed: list[str] = []
        if self._question is None:
            await self._drain(passed)
        while self._question and self.markers_needed:
            await self._wait_out_gap()
            wire.write(self._question)
            self.markers_out += 1
            self.pause(None)
            # The start of a line that never ended may stand in front of the marker.
            if await self.pass_until(lambda line: line.endswith(self.marker or ""), passed) is None:
                question = quoted(self._question.decode("latin-1").strip())
                raise self.silence(f"No reply to {question}, so no other reply can be trusted.")
            self.markers_out -= 1
            self.markers_needed -= 1
            self._silences = 0
        self.markers_needed = 0
        wire.strays = False
        return passed

    async def pass_until(self, wanted: Test, passed: list[str]) -> str | None:
        """Read to the end of the answer that holds a wanted line, and give that line."""
        deadline = self.wire.loop.time() + self._timeout_s
        while (line := await self._line(deadline)) is not None:
            if line and wanted(line):
                return line if await self._finish_answer(line, deadline) else None
            if line:
                passed.append(line)
        return None

    async def _finish_answer(self, line: str | None, deadline: float) -> bool:
        while line is not None and self._last_line and not self._last_line(line):
            line = await self._line(deadline)
        return line is not None

    async def _drain(self, passed: list[str]) -> None:
        wire = self.wire
        give_up = wire.loop.time() + 3 * self._timeout_s
        while True:
            line = await self._line(max(wire.heard_at, self._out_of_step_at) + self._timeout_s)
            if line is None:
                break
            if line:
                passed.append(line)
            if wire.loop.time() > give_up:
                raise self.silence("The instrument does not stop talking, so no reply can be trusted.")
        if wire.heard_at > self._out_of_step_at:
            self.unanswered = False
        wire.framer.clear()

    async def _line(self, deadline: float) -> str | None:
        wire = self.wire
        while not self.overtaken:
            if wire.lines:
                return wire.lines.popleft()
            if wire.loop.time() >= deadline:
                return None
            await wire.wait(deadline)
        raise Overtaken("A halt interrupted the exchange.")

    async def _wait_out_gap(self) -> None:
        while not self.overtaken:
            if self.wire.loop.time() >= self.clear_at:
                return
            await self.wire.wait(self.clear_at)
        raise Overtaken("A halt interrupted the exchange.")
