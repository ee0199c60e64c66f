"""The `opcua` section of protocol.yaml, and an OPC UA server's connection.yaml.

A node is named by its id, or by a path of browse names from the connection's `root`.
"""

import re
from collections.abc import Iterable
from typing import Literal
from urllib.parse import urlsplit

from pydantic import Field

from hardware_mcp.bridges.mapping.options import Ends, is_loopback
from hardware_mcp.model.protocol import Connection
from hardware_mcp.model.schema import Millis, Name, Scalar, Section
from hardware_mcp.model.secrets import Secret


class Reading(Section):
    node: str | None = None
    """A variable."""
    state_of: str | None = None
    """In place of `node`: a LADS device, unit or function, or any state machine. Gives its state's name."""
    map: dict[str, Scalar | None] = {}
    """What the server's values mean. Null, or a value that is not listed, is no reading."""
    max_age_ms: Millis | None = None
    """A value whose source timestamp is older, by the server's clock, is no reading."""
    subscribe: bool = False
    """Have the server push each change of `node`."""


class Write(Section):
    node: str
    value: Scalar
    """A constant, or `args.<parameter>`."""


class Command(Section):
    writes: list[Write] = []
    """Sent in this order, before the method is called."""
    method: str | None = None
    arguments: dict[str, Scalar | list[Scalar]] = {}
    """Each input argument of the method, by name: a constant or `args.<parameter>`."""


class Setter(Command, Ends):
    node: str | None = None
    """The variable that takes the value."""
    runs: str | None = None
    """For a boolean: a LADS unit or control function, which true starts and false stops."""


class Sample(Section):
    container_id: str = ""
    sample_id: str = ""
    position: str = ""
    custom_data: str = ""


class Program(Section):
    """LADS's StartProgram. Each value is a constant or `args.<parameter>`."""

    unit: str
    template: str
    properties: dict[str, Scalar] = {}
    job: str = ""
    task: str = ""
    samples: list[Sample] = []


class Action(Command, Ends):
    program: Program | None = None
    """In place of `method`: run a LADS program to its end."""
    waits: bool = False
    """True if the method returns only once the instrument has physically finished."""


class Halt(Command, Ends):
    stop: list[str] = []
    """LADS units and control functions to stop."""


class OpcUaOptions(Section):
    timeout_ms: Millis = 4000
    """For an answer. A method that `waits` has its action's deadline."""
    serial: Reading | None = None
    """The unit's serial number, which is compared with the instance's."""
    halt: Halt | None = None
    """Without it, the instrument has no remote stop."""
    feed: Command | None = None
    """Feeds the instrument's own watchdog."""
    get: dict[Name, Reading] = {}
    set: dict[Name, Setter] = {}
    actions: dict[Name, Action] = {}


class OpcUaConnection(Connection):
    url: str | None = None
    """Such as opc.tcp://oven.lab.example:4840."""
    root: str = "/"
    """The node at which paths start. `/` is the Objects folder."""
    security: Literal["Basic256Sha256", "Aes128Sha256RsaOaep", "Aes256Sha256RsaPss", "none"] = (
        "Basic256Sha256"
    )
    """With any policy but `none`, messages are signed and encrypted."""
    server_fingerprint: str | None = Field(default=None, pattern=r"^([0-9A-Fa-f]{2}:?){32}$")
    """The SHA-256 of the one server certificate that is trusted."""
    certificate: str | None = None
    """A PEM or DER file with the daemon's own certificate. The default is one that it makes for the lab."""
    private_key: Secret | None = None
    """That certificate's key, as PEM."""
    username: str | None = None
    password: Secret | None = None

    def endpoint(self) -> str | None:
        """One server can stand for several instruments, each under its own `root`."""
        if self.url is None:
            return None
        server = re.split("[/?]", self.url.partition("://")[2].rpartition("@")[2])[0]
        return f"opcua:{server.lower()}/{self.root.strip('/')}"

    def mistakes(self) -> Iterable[tuple[str, str]]:
        try:
            parts = urlsplit(self.url or "")
            usable = parts.scheme == "opc.tcp" and parts.hostname and parts.port
        except ValueError:
            usable = False
        if not usable:
            yield "url", "It needs a `url` such as opc.tcp://oven.lab.example:4840."
        elif "@" in parts.netloc:
            yield "url", "It must not hold a user or password. Give `username` and `password`."
        elif self.security == "none" and self.password and not is_loopback(self.url or ""):
            yield "security", "A password goes to another machine only over a secure channel."
        if self.security == "none" and self.server_fingerprint:
            yield "server_fingerprint", "With `security: none` no certificate is checked."
        if (self.certificate is None) != (self.private_key is None):
            yield "certificate", "Give both `certificate` and `private_key`, or neither."
        if self.password and not self.username:
            yield "password", "It needs a `username`."
