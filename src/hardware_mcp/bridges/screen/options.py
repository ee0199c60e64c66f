"""The `screen` section of protocol.yaml, and its connection keys."""

import re
from collections.abc import Iterable
from typing import Annotated, Literal

from pydantic import Field, field_validator

from hardware_mcp.bridges.line.options import Alarm
from hardware_mcp.bridges.manual import options as manual
from hardware_mcp.bridges.mapping.options import Ends
from hardware_mcp.model.schema import Millis, Name, Scalar, Section

MAX_SIDE = 8192
LOOK, GESTURE = "screen_look", "screen_gesture"
KEY = (
    r"^((ctrl\+)?(shift\+)?(enter|tab|backspace|delete|space|home|end|up|down|left|right|f[1-9]|f1[0-2])"
    r"|escape|(ctrl|alt)\+[a-z0-9])$"
)
"""None of these switches to another program."""
_FORMAT = re.compile(r"([^{}]*)\{value(?::(d|\.[1-9]f))?\}([^{}]*)")
_Pixels = Annotated[int, Field(ge=0, le=MAX_SIDE)]
Region = Annotated[list[_Pixels], Field(min_length=4, max_length=4)]
"""x, y, width and height, from the top left corner inside the window's frame."""
Pair = Annotated[list[int], Field(min_length=2, max_length=2)]
_Text = Annotated[str, Field(min_length=1, max_length=256)]


class ScreenConnection(manual.HandsConnection):
    window: _Text | None = None
    """The title of the program's window. `*` stands for any text."""
    display: str | None = None
    """On Linux: the X display, such as `:0`. The default is the daemon's DISPLAY."""
    camera: int | str | None = None
    """In place of `window`: a camera's number, or its device or stream."""
    picture: str | None = None
    """In place of `window`: an image file that a camera keeps writing, by a path from the lab folder."""
    max_age_ms: Millis = 5000
    """An older `picture` is no reading."""
    corners: Annotated[list[Pair], Field(min_length=4, max_length=4)] | None = None
    """Where the panel is in a camera's image: top left, top right, bottom right and bottom left."""
    learning: bool = False
    """Adds the actions `screen_look` and `screen_gesture`, which `hwmcp screen learn` needs."""

    @property
    def by_camera(self) -> bool:
        return self.camera is not None or self.picture is not None

    def endpoint(self) -> str | None:
        return None if self.simulator_port or self.by_camera else f"window:{self.display or ''}:{self.window}"

    def mistakes(self) -> Iterable[tuple[str, str]]:
        yield from super().mistakes()
        if not (self.window or self.by_camera or self.simulator_port):
            yield "window", "It needs the `window` to operate, or a `camera` or `picture` to read."
        if self.camera is not None and self.picture is not None:
            yield "picture", "Give a `camera` or a `picture`, not both."
        if self.corners and not self.by_camera:
            yield "corners", "Only a `camera` or a `picture` has corners."


class Reading(manual.Entered):
    """Without a `region`, it is a constant or is entered by a person."""

    region: Region | None = None
    """One line of text on a plain ground, with a margin all round."""
    format: str = "{value}"
    """All that the region says, such as `{value:d} rpm` or `T = {value:.1f}`."""
    decimal_mark: Literal[".", ","] = "."
    map: dict[str, Scalar | None] = {}
    """Text to value. The empty text is a blank region, and null is no reading."""

    @field_validator("format")
    @classmethod
    def _has_value(cls, text: str) -> str:
        if not _FORMAT.fullmatch(text):
            raise ValueError("It needs one {value}, {value:d} or, with so many decimals, {value:.1f}.")
        return text

    @property
    def parts(self) -> tuple[str, str, str]:
        """What stands before the value, the value's own format, and what stands after it."""
        match = _FORMAT.fullmatch(self.format)
        assert match
        return match[1], match[2] or "", match[3]


class Sight(Section):
    text: _Text
    within: Region | None = None
    """Where to look. The default is the whole window, which is slower."""


class Click(Sight):
    """On a text that is there exactly once."""

    offset: Pair = [0, 0]
    """From the middle of that text, as for a field beside its label."""


class Typed(Section):
    type: _Text
    """With the parameters, such as `{speed_rpm:d}`."""


class Step(manual.Step):
    """A click, then keys, or else an `ask`. Then a check: `shows`, `until` or `opens`."""

    click: Click | None = None
    keys: list[str | Typed] = Field(default=[], max_length=50)
    """Names such as `enter`, `tab`, `f5` or `ctrl+a`, and texts to type."""
    shows: Sight | None = None
    """A text that is on the screen afterwards."""
    until: str | None = None
    """A CEL condition over the properties and `args` that holds afterwards."""
    opens: _Text | None = None
    """The title of a dialog that this step opens. The next step acts in that."""
    within_ms: Millis = 5000
    """How long the check may take to come true."""


class Write(Ends):
    steps: list[Step] = Field(min_length=1, max_length=manual.MAX_STEPS)


class ScreenOptions(Section):
    size: Annotated[list[Annotated[int, Field(ge=16, le=MAX_SIDE)]], Field(min_length=2, max_length=2)]
    """Width and height inside the window's frame. At another size nothing is read or clicked."""
    other_windows: list[_Text] = []
    """The titles of the program's further windows. Any other is an unexpected dialog."""
    timeout_ms: Millis = 5000
    """The longest that one reading takes."""
    halt: Write | None = None
    """Without it, the instrument has no remote stop."""
    get: dict[Name, Reading] = {}
    set: dict[Name, Write] = {}
    actions: dict[Name, Write] = {}
    alarms: list[Alarm] = []
