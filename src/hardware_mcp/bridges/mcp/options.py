"""The `mcp` section of protocol.yaml, and the connection.yaml of an instrument's MCP server."""

from collections.abc import Iterable
from typing import Any

from hardware_mcp.bridges.mapping.options import Ends, is_loopback
from hardware_mcp.bridges.mapping.program import ProgramConnection
from hardware_mcp.model.schema import Millis, Name, Section
from hardware_mcp.model.secrets import Secret


class Call(Section):
    tool: str
    arguments: dict[str, Any] = {}
    """Constants and, in a write, `args.<parameter>`."""


class Query(Call):
    field: str = ""
    """Where the reading stands in the result, such as `plate.celsius`. The default is the whole result."""


class Write(Call, Ends):
    waits: bool = False
    """True if the tool returns only once the instrument has physically finished."""
    require: str | None = None
    """A field of the result that must be true, for a tool that reports failure there."""


class Switch(Ends):
    """For a boolean that the server sets with two tools."""

    when_true: Call
    when_false: Call


class Halt(Call, Ends):
    pass


class McpOptions(Section):
    timeout_ms: Millis = 5000
    """For a reading. A write has its action's deadline."""
    serial: Query | None = None
    """Gives the unit's serial number, which is compared with the instance's."""
    halt: Halt | None = None
    """Without it, the instrument has no remote stop: a cancelled call need not stop anything."""
    get: dict[Name, Query] = {}
    set: dict[Name, Write | Switch] = {}
    actions: dict[Name, Write] = {}


class McpConnection(ProgramConnection):
    url: str | None = None
    """In place of a `program` on stdio: the address of a server on streamable HTTP."""
    token: Secret | None = None
    """Its bearer token."""

    def mistakes(self) -> Iterable[tuple[str, str]]:
        if (self.url is None) == (self.program is None):
            yield "program", "Give either the `program` that is the server, or its `url`."
        elif self.url is not None:
            if not self.url.startswith(("http://", "https://")):
                yield "url", "It must start with http:// or https://."
            elif self.token and self.url.startswith("http:") and not is_loopback(self.url):
                yield "url", "A token goes to another machine only over https."
