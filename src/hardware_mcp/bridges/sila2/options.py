"""The `sila2` section of protocol.yaml, and a SiLA 2 server's connection.yaml."""

from collections.abc import Iterable
from typing import Annotated, Any

from pydantic import Field, StringConstraints

from hardware_mcp.bridges.mapping.options import Ends
from hardware_mcp.model.protocol import Connection
from hardware_mcp.model.schema import Millis, Name, Section

Member = Annotated[str, StringConstraints(pattern=r"^([\w.]+/[\w.]+/\w+/v\d+|\w+)/\w+$")]


class Query(Section):
    property: Member
    """`Feature/Property`. The feature may be fully qualified."""
    field: str = ""
    """Where the reading stands in a structure or list, such as `Zones.0.Celsius`."""


class Call(Section):
    command: Member
    """`Feature/Command`. The feature may be fully qualified."""
    parameters: dict[str, Any] = {}
    """Constants and `args.<parameter>`."""


class Write(Call, Ends):
    waits: bool = False
    """True if an unobservable command returns only once the instrument has physically finished."""


class Switch(Ends):
    """For a boolean that the server sets with two commands."""

    when_true: Call
    when_false: Call


class Halt(Call, Ends):
    pass


class SilaOptions(Section):
    timeout_ms: Millis = 4000
    """For a reading. A command has its action's deadline."""
    serial: Query | None = None
    """Gives the unit's serial number, such as SiLAService/ServerUUID. It is compared with the instance's."""
    halt: Halt | None = None
    """Such as CancelController/CancelAll. Without it, the instrument has no remote stop."""
    feed: Call | None = None
    """Feeds the instrument's own watchdog."""
    get: dict[Name, Query] = {}
    set: dict[Name, Write | Switch] = {}
    actions: dict[Name, Write] = {}


class SilaConnection(Connection):
    host: str | None = None
    port: int = Field(default=50052, ge=1, le=65535)
    tls: bool = True
    server_fingerprint: str | None = Field(default=None, pattern=r"^([0-9A-Fa-f]{2}:?){32}$")
    """The SHA-256 of the one self-signed server certificate that is trusted."""
    ca_file: str | None = None
    """A file with the authority that signed the server's certificate. The default is the system's."""
    lock: bool = True
    """Lock the server against other clients, if it has the LockController feature."""

    def endpoint(self) -> str | None:
        return self.host and f"sila2:{self.host.lower()}:{self.port}"

    def mistakes(self) -> Iterable[tuple[str, str]]:
        if not self.host:
            yield "host", "It needs the server's `host`."
        if self.server_fingerprint and self.ca_file:
            yield "ca_file", "Give either `ca_file` or `server_fingerprint`."
        elif not self.tls and (self.server_fingerprint or self.ca_file):
            yield "tls", "Without TLS no certificate is checked."
