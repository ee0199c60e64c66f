"""The `command` section of protocol.yaml."""

from typing import Literal

from hardware_mcp.bridges.line.options import ValueMap
from hardware_mcp.bridges.mapping.options import Ends, WholeKey
from hardware_mcp.model.schema import Millis, Name, Section


class Query(Section):
    args: list[str]
    expect: str | None = None
    """A line of the output, with `{value}` where the reading stands."""
    field: str | None = None
    """In place of `expect`: where the reading stands in JSON output, such as `plate.celsius`."""
    map: ValueMap = {}
    """Output text to value. Null is no reading."""


class Write(Ends):
    args: list[str]
    """Each is one argument, with fields such as `{volume_ul:.1f}`."""
    expect: str | None = None
    """A line that the output must have. Its fields are the result."""
    maps: dict[Name, ValueMap] = {}
    """For a parameter or a field of the output: text to value."""
    waits: bool = False
    """True if the program ends only once the instrument has physically finished."""


class Halt(Ends):
    args: list[str] | None
    """Run once any running program has been killed. Null if killing it stops the instrument."""


class CommandOptions(Section):
    timeout_ms: Millis = 5000
    """For a reading. A write has its action's deadline."""
    encoding: Literal["utf-8", "latin-1", "gbk", "shift_jis", "utf-16"] = "utf-8"
    exit_codes: dict[WholeKey, str] = {}
    """What each code other than 0 means."""
    unreachable_codes: list[int] = []
    """The exit codes by which it says that it did not reach the instrument at all."""
    serial: Query | None = None
    """Gives the unit's serial number, which is compared with the instance's."""
    halt: Halt | None = None
    """Without it, the instrument has no remote stop."""
    get: dict[Name, Query] = {}
    set: dict[Name, Write] = {}
    actions: dict[Name, Write] = {}
