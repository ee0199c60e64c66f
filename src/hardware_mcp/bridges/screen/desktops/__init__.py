"""What a window system must offer. Every call blocks."""

from typing import NamedTuple, Protocol

from PIL.Image import Image

from hardware_mcp.bridges.screen.ocr import Box


class Obstructed(Exception):
    """For now, the panel cannot be seen or worked."""


class Pane(NamedTuple):
    """A top-level window. Places are pixels of the whole desktop."""

    id: int
    title: str
    """Empty for a menu or a tooltip."""
    program: int
    """The same for all windows of one program."""
    inside: Box
    outside: Box
    """With its frame."""
    minimised: bool = False


class Desktop(Protocol):
    def bounds(self) -> Box: ...

    def panes(self) -> list[Pane]:
        """From the top down."""

    def focused(self) -> int | None: ...

    def bring_forward(self, pane: Pane) -> None: ...

    def grab(self, box: Box) -> Image: ...

    def click(self, x: int, y: int) -> None: ...

    def press(self, key: str) -> None:
        """One character, or a name such as `enter` or `ctrl+a`."""

    def close(self) -> None: ...
