"""One program's window: it is looked at only while all of it shows, and worked only while it has the focus.

Every call blocks. `dialog` is the title of an expected dialog, which is then meant instead of the window.
"""

import re
import time

from PIL.Image import Image

from hardware_mcp.bridges.screen.desktops import Desktop, Obstructed, Pane
from hardware_mcp.bridges.screen.ocr import Box
from hardware_mcp.bridges.screen.options import ScreenOptions
from hardware_mcp.driver import LinkError
from hardware_mcp.model.errors import quoted

_FOCUS_S = 5.0
_TRIES = 3


class Window:
    def __init__(self, desktop: Desktop, title: str, options: ScreenOptions) -> None:
        self.expected: tuple[str, ...] = ()
        """The dialogs that the running action has opened on purpose."""
        self._desktop, self._title, self._options = desktop, title, options
        self._id: int | None = None

    def open(self) -> None:
        self._id = self._survey(None)[0].id

    def close(self) -> None:
        self._desktop.close()

    def picture(self, dialog: str | None = None) -> Image:
        for _ in range(_TRIES):
            pane = self._in_full_view(dialog)
            image = self._desktop.grab(pane.inside)
            if self._in_full_view(dialog).inside == pane.inside:
                return image
        raise Obstructed("The window keeps moving.")

    def evidence(self) -> Image:
        """Whatever is in the window's place."""
        for pane in self._desktop.panes():
            if pane.id == self._id and not pane.minimised:
                return self._desktop.grab(pane.inside)
        raise Obstructed("The window is not on the screen.")

    def is_open(self, dialog: str) -> bool:
        own, panes = self._survey(None)
        return any(each.program == own.program and _fits(each, dialog) for each in panes if each is not own)

    def take_focus(self, dialog: str | None = None, *, uncover: bool = False) -> None:
        """Only a halt uncovers it: whatever lies on top may be somebody's work, or a warning."""
        pane = self._survey(dialog)[0] if uncover else self._in_full_view(dialog)
        if uncover or self._desktop.focused() != pane.id:
            self._desktop.bring_forward(pane)
        deadline = time.monotonic() + _FOCUS_S
        while True:
            try:
                self.require_focus(dialog)
                return
            except Obstructed:
                if time.monotonic() > deadline:
                    raise
            time.sleep(0.02)

    def click(self, x: int, y: int, dialog: str | None = None) -> None:
        left, top, width, height = self.require_focus(dialog).inside
        if not (0 <= x < width and 0 <= y < height):
            raise Obstructed(f"The point ({x}, {y}) is outside the window.")
        self._desktop.click(left + x, top + y)

    def press(self, key: str, dialog: str | None = None) -> None:
        self.require_focus(dialog)
        self._desktop.press(key)

    def require_focus(self, dialog: str | None) -> Pane:
        pane = self._in_full_view(dialog)
        if self._desktop.focused() != pane.id:
            raise Obstructed("The window has lost the focus.")
        return pane

    def _in_full_view(self, dialog: str | None) -> Pane:
        pane, panes = self._survey(dialog)
        if pane.minimised:
            raise Obstructed("The window is minimised.")
        if _shared(pane.inside, self._desktop.bounds()) != pane.inside[2] * pane.inside[3]:
            raise Obstructed("The window is partly off the screen.")
        for other in panes[: panes.index(pane)]:
            if not other.minimised and _shared(pane.inside, other.outside):
                raise Obstructed(
                    f"The window is covered by {quoted(other.title) if other.title else 'another'}."
                )
        return pane

    def _survey(self, dialog: str | None) -> tuple[Pane, list[Pane]]:
        """What only a person can put right takes the device offline, until they have."""
        panes = self._desktop.panes()
        # Once it is known, by its id: a dialog often has its program's title.
        found = [p for p in panes if (p.id == self._id if self._id else _fits(p, self._title))]
        if len(found) != 1:
            count = f"{len(found)} windows have" if found else "No window has"
            raise LinkError.unreachable(f"{count} the title {quoted(self._title)}.")
        (own,) = found
        size = tuple(self._options.size)
        if not own.minimised and own.inside[2:] != size:
            message = "The window is {} by {} pixels, and its type was made for {} by {}."
            raise LinkError.unreachable(message.format(*own.inside[2:], *size))
        further = [each for each in panes if each.program == own.program and each.title and each is not own]
        for each in further:
            if not any(_fits(each, title) for title in (*self._options.other_windows, *self.expected)):
                raise LinkError.unreachable(
                    f"The program has an unexpected dialog open: {quoted(each.title)}."
                )
        if dialog is None:
            return own, panes
        for each in further:
            if _fits(each, dialog):
                return each, panes
        raise Obstructed(f"The dialog {quoted(dialog)} is not open.")


def _fits(pane: Pane, title: str) -> bool:
    return bool(pane.title and re.fullmatch(".*".join(map(re.escape, title.split("*"))), pane.title))


def _shared(one: Box, other: Box) -> int:
    """The area that they have in common."""
    width, height = (
        min(one[axis] + one[axis + 2], other[axis] + other[axis + 2]) - max(one[axis], other[axis])
        for axis in (0, 1)
    )
    return max(0, width) * max(0, height)
