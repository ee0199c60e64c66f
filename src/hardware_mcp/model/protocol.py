"""protocol.yaml and connection.yaml, and what a driver tells the catalog about itself."""

from collections.abc import Callable, Collection, Iterable
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated, Any, Literal, Self

from pydantic import Field, model_validator

from hardware_mcp.model.capabilities import CapabilitiesFile
from hardware_mcp.model.safety import SafetyFile
from hardware_mcp.model.schema import File, Section
from hardware_mcp.model.secrets import REFERENCE

Via = Literal["mcp", "cli", "sdk"]
DRIVERS_GROUP = "hardware_mcp.drivers"


class Discovery(Section):
    """How a unit of this type is recognised."""

    send: str = ""
    """The question that identifies a unit."""
    expect: str = ""
    """Its answer. `{serial}` in it is compared with the instance's."""
    usb: list[Annotated[str, Field(pattern="^[0-9A-Fa-f]{4}:[0-9A-Fa-f]{4}$")]] = []
    """For `hwmcp scan`: the vendor and product ids of the unit's own USB port, such as "0403:6001"."""
    mdns: str | None = Field(default=None, min_length=1)
    """For `hwmcp scan`: text in the name under which the unit's server announces itself."""

    @model_validator(mode="after")
    def _paired(self) -> Self:
        if bool(self.send) != bool(self.expect):
            raise ValueError("`send` and `expect` go together.")
        return self


class ProtocolFile(File):
    """Beside these keys stands one section, named like the driver, with that driver's options."""

    driver: str
    transport: dict[str, Any] = {}
    """Defaults for every instance's connection.yaml."""
    bindings: list[Via] = ["mcp", "cli", "sdk"]
    discovery: Discovery | None = None

    @property
    def question(self) -> Discovery | None:
        """The `discovery`, if it has a question."""
        return self.discovery if self.discovery and self.discovery.send else None


class Connection(File):
    """connection.yaml, laid over the type's `transport`. Each driver adds its own keys."""

    simulated: bool | Literal["external"] = False
    """True: the daemon starts the type's simulator. `external`: the address is somebody else's simulator."""
    simulator: dict[str, Any] = {}
    """The state that this device's simulator and twins start with."""
    startup_ms: int = Field(default=0, ge=0)
    """How long a unit that restarts when its port is opened stays deaf. It is opened at first use only."""
    secret_ref: str | None = Field(default=None, pattern=REFERENCE)
    """The unit's password or key, for a Python driver: `env:NAME`, `file:PATH` or `keyring:SERVICE/USER`."""

    def located(self) -> Self:
        """With the address at which the unit is now. It may block, and raise `LinkError`."""
        return self

    def endpoint(self) -> str | None:
        """What only one process may hold open, such as `tcp:host:port`. None if there is no such thing."""
        return None

    def supplied_as(self) -> str | None:
        """What it reaches, where a driver could supply the same thing as a device. It then does not."""
        return None

    def mistakes(self) -> Iterable[tuple[str, str]]:
        """The key and the message for each thing that is missing before a real unit can be reached."""
        return ()


@dataclass(frozen=True)
class TypeFiles:
    """The parsed files of one HardwareType folder."""

    folder: Path
    protocol: ProtocolFile
    options: Any
    """The driver's section of protocol.yaml, as an instance of its `DriverInfo.options`."""
    capabilities: CapabilitiesFile
    safety: SafetyFile


@dataclass(frozen=True)
class Mismatch:
    """A place where a type's driver and its other files disagree."""

    file: str
    keys: tuple[str | int, ...]
    message: str


@dataclass(frozen=True)
class DriverInfo:
    """What an entry point in `hardware_mcp.drivers` names. Loading it imports no heavy library."""

    options: type[Section]
    connection: type[Connection]
    create: Callable[[Any], Any]
    """Takes a `Setup` and gives a `Driver`, not yet opened. It may be `async`, to load a slow library."""
    check: Callable[[TypeFiles], Iterable[Mismatch]]
    """Never runs a type's own code."""
    can_halt: Callable[[TypeFiles], bool] = lambda files: True
    timeout_s: Callable[[TypeFiles], float] = lambda files: 2.0
    """The longest that the instrument takes to give one reading."""
    extra: str | None = None
    """The extra of this package that the driver needs."""
    tailor: Callable[[Any], Any] = lambda device: device
    """Takes a `DevicePolicy`, and gives it with the capabilities that its connection calls for."""
    tasks: Callable[[TypeFiles], Collection[str] | None] = lambda files: None
    """Those that a type's actions ask of robots. None if that cannot be told."""
    caveat: str = ""
    """For `describe`: how this driver's readings and confirmations are weaker than an instrument's own."""
    fault_inputs: Callable[[TypeFiles], Collection[str]] = lambda files: ()
    """The properties that can show a fault. They are read before each write, and while it is on."""
