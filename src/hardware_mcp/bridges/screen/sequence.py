"""One run through the steps of a write or a halt: each is placed by what shows, and checked afterwards."""

import asyncio
import time
from collections.abc import Awaitable, Callable

from hardware_mcp.bridges.line.values import Template
from hardware_mcp.bridges.screen.capture import Screen, find, part
from hardware_mcp.bridges.screen.desktops import Obstructed
from hardware_mcp.bridges.screen.options import Click, Step, Typed
from hardware_mcp.driver import Args
from hardware_mcp.driver.polling import wait_for_signal
from hardware_mcp.model.clock import Clock
from hardware_mcp.model.errors import quoted

POLL_S = 0.1
Holds = Callable[[str], Awaitable[bool | None]]


class Unmet(Exception):
    """The screen does not show what a step needs, or what it should have brought about."""


def keystrokes(step: Step, args: Args) -> list[str]:
    """Raises Refused if a value cannot be typed unaltered."""
    return [
        key
        for each in step.keys
        for key in (Template(each.type).fill(args, {}) if isinstance(each, Typed) else [each])
    ]


class Sequence:
    def __init__(self, screen: Screen, args: Args, holds: Holds, clock: Clock, lag_s: float = 0) -> None:
        self.begun = False
        """Something may have reached the instrument."""
        self.dialog: str | None = None
        """The one in which the next step acts."""
        self._screen, self._args, self._holds = screen, args, holds
        self._clock, self.lag_s = clock, lag_s

    async def perform(self, step: Step) -> None:
        screen, window, dialog = self._screen, self._screen.window, self.dialog
        point = await self._locate(step.click, step.within_ms) if step.click else None
        await screen.call(window.require_focus, dialog)
        window.expected = tuple(filter(None, (dialog, step.opens)))
        self.begun = True
        if point:
            await screen.call(window.click, *point, dialog)
        for key in keystrokes(step, self._args):
            await screen.call(window.press, key, dialog)

    async def baseline(self, step: Step) -> bool | None:
        """Whether its check is true before the step. What lies behind a dialog cannot be told."""
        if not (step.shows or step.until) or (step.shows and step.opens):
            return False
        return None if self.dialog else (await self._look(step))[0]

    async def check(self, step: Step, before: bool | None = None) -> bool:
        """Whether it was seen to come true. The last look is begun after the deadline, however slow it is."""
        screen, left = self._screen, self.dialog if self.dialog != step.opens else None
        deadline = time.monotonic() + step.within_ms / 1000

        async def is_open(dialog: str) -> bool:
            return await screen.call(screen.window.is_open, dialog)

        async def look() -> tuple[bool | None, str]:
            if left and await is_open(left):
                return None, f"The dialog {quoted(left)} stayed open."
            if step.opens and not await is_open(step.opens):
                return None, f"The dialog {quoted(step.opens)} did not open."
            return await self._look(step)

        async def judge() -> bool | None:
            overdue = time.monotonic() > deadline
            verdict, problem = await look()
            if overdue and not verdict:
                raise Unmet(problem)
            return verdict

        changed = await wait_for_signal(self._clock, judge, before=before, lag_s=self.lag_s, pause_s=POLL_S)
        if left or step.opens:
            screen.window.expected, self.dialog = (step.opens,) if step.opens else (), step.opens
            await screen.call(screen.window.take_focus, self.dialog)
        return changed

    async def _look(self, step: Step) -> tuple[bool | None, str]:
        """Whether its `shows` and `until` are true, and what to say if not."""
        if step.shows and not await find(await self._screen.picture(step.opens), step.shows):
            return False, f"The screen does not show {quoted(step.shows.text)}."
        verdict = await self._holds(step.until) if step.until else True
        return verdict, f"The screen does not show that {step.until}."

    async def _locate(self, click: Click, within_ms: int) -> tuple[int, int]:
        """The last look is begun after the deadline, however slow a look is."""
        deadline = time.monotonic() + within_ms / 1000
        while True:
            overdue = time.monotonic() > deadline
            picture = await self._screen.picture(self.dialog)
            found = await find(picture, click)
            if len(found) != 1:
                problem = f"{quoted(click.text)} is on the screen {len(found)} times, and not once."
            # Reading takes a while, in which the program may have drawn something else there.
            elif part(await self._screen.picture(self.dialog), found[0].box) != part(picture, found[0].box):
                problem = f"{quoted(click.text)} keeps changing."
            else:
                break
            if overdue:
                raise Unmet(problem)
            await asyncio.sleep(POLL_S)
        x, y = found[0].centre
        point = x + click.offset[0], y + click.offset[1]
        if not (0 <= point[0] < picture.width and 0 <= point[1] < picture.height):
            raise Obstructed(f"The point {point} is outside the window.")
        return point
