"""The `line` section of protocol.yaml."""

from typing import Literal

from pydantic import Field

from hardware_mcp.bridges.mapping.options import Ends
from hardware_mcp.model.schema import Millis, Name, Scalar, Section

ValueMap = dict[str | int, Scalar | None]


class Query(Section):
    send: str
    expect: str
    """The reply, with `{value}` where the reading stands and `{}` for any other text."""
    map: ValueMap = {}
    """Wire text to value. Null is no reading."""
    timeout_ms: Millis | None = None


class Command(Section):
    send: str
    expect: str | None
    """The reply that acknowledges it: "" for an empty line, null for none at all."""
    gap_ms: int | None = Field(default=None, ge=0)
    """How long the instrument needs after this command."""


class Halt(Command, Ends):
    pass


class Write(Command, Ends):
    timeout_ms: Millis | None = None
    """How long its reply may take."""


class Setter(Write):
    map: ValueMap = {}
    """Wire text to value."""

    @property
    def maps(self) -> dict[str, ValueMap]:
        return {"value": self.map}


class Action(Write):
    maps: dict[Name, ValueMap] = {}
    """For a parameter or a field of the reply: wire text to value."""


class Alarm(Section):
    code: str
    when: str
    """A CEL condition over one property. It is judged whenever that is read."""
    message: str
    fault: bool = True
    """False for a warning, which goes away with its condition."""


class LineOptions(Section):
    terminator: str = Field(default="\r\n", min_length=1, max_length=16)
    """What ends a command."""
    reply_terminator: str | None = Field(default=None, min_length=1, max_length=16)
    """What ends a reply. The default is a line break of any kind, or `terminator` if that has none."""
    encoding: Literal["ascii", "latin-1", "utf-8", "gbk", "shift_jis"] = "ascii"
    timeout_ms: Millis = 2000
    """How long a reply may take."""
    gap_ms: int = Field(default=0, ge=0)
    """The least time between two commands."""
    reserved: str = ';"'
    """Characters that a text value must not hold, since they would end it or start another command."""
    unsolicited: list[str] = []
    """Lines that the instrument sends on its own. They are passed over."""
    error: str | list[str] = []
    """The replies that report an error, with `{code}` and `{message}`."""
    error_codes: dict[str | int, str] = {}
    """What each code means."""
    halt: Halt | None = None
    """Without it, the instrument has no remote stop."""
    feed: Command | None = None
    """Feeds the instrument's own watchdog."""
    get: dict[Name, Query] = {}
    set: dict[Name, Setter] = {}
    actions: dict[Name, Action] = {}
    alarms: list[Alarm] = []

    @property
    def errors(self) -> list[str]:
        return [self.error] if isinstance(self.error, str) else self.error

    @property
    def reply_end(self) -> str | None:
        breaks_line = self.terminator[-1] in "\r\n"
        return self.reply_terminator or (None if breaks_line else self.terminator)

    @property
    def longest_read_ms(self) -> int:
        return max([self.timeout_ms, *(query.timeout_ms or 0 for query in self.get.values())])
