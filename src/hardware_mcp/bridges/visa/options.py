"""The `visa` section of protocol.yaml, and a VISA instrument's connection.yaml."""

import re
from collections.abc import Iterable
from typing import Annotated, Literal

from pydantic import Field

from hardware_mcp.bridges.line.options import ValueMap
from hardware_mcp.bridges.mapping.options import Ends
from hardware_mcp.driver.address import LinkConnection
from hardware_mcp.model.schema import Millis, Name, Section

Opc = Literal["query", "poll", "none"]


class Query(Section):
    send: str
    expect: str = "{value}"
    """The reply, with `{value}` where the reading stands and `{}` for any other text."""
    map: ValueMap = {}
    """Wire text to value. Null is no reading."""


class Commands(Section):
    send: str | Annotated[list[str], Field(min_length=1)]
    """One command, or several, of which the one that starts the work comes last."""

    @property
    def commands(self) -> list[str]:
        return [self.send] if isinstance(self.send, str) else self.send


class Halt(Commands, Ends):
    pass


class Write(Commands, Ends):
    opc: Opc | None = None
    timeout_ms: Millis | None = None
    """How long `*OPC?` or its own reply may take."""


class Setter(Write):
    map: ValueMap = {}
    """Wire text to value."""

    @property
    def maps(self) -> dict[str, ValueMap]:
        return {"value": self.map}


class Action(Write):
    fetch: str | None = None
    """A query that is put once the operation is complete."""
    expect: str | None = None
    """The reply to `fetch` or else to the last command. Its named fields become the result."""
    maps: dict[Name, ValueMap] = {}
    """For a parameter or a field of the reply: wire text to value."""


class VisaOptions(Section):
    terminator: Literal["\n", "\r\n", "\r"] = "\n"
    """What ends a command."""
    reply_terminator: Literal["\n", "\r"] = "\n"
    """The last character of a reply."""
    timeout_ms: Millis = 2000
    """How long a reply may take."""
    error_query: str | None = "SYST:ERR?"
    """Takes one entry from the error queue. Null if the instrument has none."""
    opc: Opc = "query"
    """What marks completion: `query` asks `*OPC?`, and `poll` sends `*OPC` and watches `*ESR?`."""
    halt: Halt | None = None
    """Without it, the instrument has no remote stop."""
    feed: Commands | None = None
    """Feeds the instrument's own watchdog."""
    get: dict[Name, Query] = {}
    set: dict[Name, Setter] = {}
    actions: dict[Name, Action] = {}


class VisaConnection(LinkConnection):
    resource: str | None = None
    """Such as GPIB0::22::INSTR, or an alias. A raw socket or a serial port may be named as for any link."""
    library: str = ""
    """`@py`, `@ivi`, or the path of a VISA library. The default is the installed one, and else `@py`."""
    interpreter: str | None = None
    """The Python that runs PyVISA. The default is the daemon's."""

    @property
    def address(self) -> str:
        """A link's keys come first, so that a simulator's address overrides a type's `resource`."""
        if self.is_tcp:
            return f"TCPIP::{self.host}::{self.port}::SOCKET"
        if self.port is None:
            return self.resource or ""
        return f"ASRL{re.sub('(?i)^COM', '', str(self.port))}::INSTR"

    def endpoint(self) -> str | None:
        if self.resource is None or self.is_tcp:
            return super().endpoint()
        if socket := re.fullmatch(r"(?i)TCPIP\d*::(.+)::(\d+)::SOCKET", self.resource):
            return LinkConnection(host=socket[1], port=socket[2]).endpoint()
        if serial := re.fullmatch(r"(?i)ASRL(.+?)(::INSTR)?", self.resource):
            return LinkConnection(port="COM" * serial[1].isdecimal() + serial[1]).endpoint()
        return "visa:" + re.sub(r"(?<=[A-Z])0(?=::)|(::INST0)?(::INSTR)?$", "", self.resource.upper())

    def mistakes(self) -> Iterable[tuple[str, str]]:
        if not (self.host or self.usb_serial or isinstance(self.port, str)):
            if not self.resource:
                yield "resource", "It needs a `resource` such as GPIB0::22::INSTR, or a host and a port."
        elif self.resource:
            yield "resource", "Give either a `resource` or a link's host and port."
        else:
            yield from super().mistakes()
