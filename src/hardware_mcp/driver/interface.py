"""What a driver is, and what the daemon gives it."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Literal, Protocol, Self, runtime_checkable

from hardware_mcp.model.clock import Clock
from hardware_mcp.model.instructions import Confirmation, Wanted
from hardware_mcp.model.protocol import TypeFiles
from hardware_mcp.model.secrets import Secret

Value = bool | int | float | str | None
Args = Mapping[str, Any]


class LinkError(Exception):
    """The instrument could not be reached or understood.

    `sent` says whether the failed exchange may have reached it. `lost` says that the link is gone: the
    daemon then closes the driver, and opens a new one until that works.
    """

    def __init__(self, message: str, *, sent: bool = True, lost: bool = False) -> None:
        super().__init__(message)
        self.sent = sent
        self.lost = lost

    @classmethod
    def unreachable(cls, message: str) -> Self:
        """Nothing was sent, and nothing can be until the driver is opened anew."""
        return cls(message, sent=False, lost=True)


class OpenFailed(LinkError):
    """The port or socket itself could not be opened."""


@dataclass(frozen=True)
class Result:
    """An action has physically finished. For a `set` the daemon reads the value back itself."""

    data: Mapping[str, Any] = field(default_factory=dict)
    confirmed_by: Literal["readback", "signal", "acknowledgement"] = "acknowledgement"
    """Say `signal` if the instrument reported its end. The daemon does if `Context.until` saw a change."""


class Reporter(Protocol):
    """How a driver tells the daemon what it was not asked. Call it on the event loop."""

    def readings(self, values: Mapping[str, Value]) -> None: ...

    def alarm(self, code: str, message: str, *, fault: bool = True) -> None:
        """A fault halts the device, which is FAILED until an operator resets it. A warning is only shown."""

    def clear(self, code: str) -> None:
        """Withdraw a warning."""

    def lost(self, reason: str) -> None:
        """The link has gone."""


@dataclass(frozen=True)
class Setup:
    """What a driver is made from."""

    name: str
    serial: str | None
    files: TypeFiles
    connection: Any
    """An instance of the driver's `DriverInfo.connection`."""
    lab: Path
    """For `Secret.reveal` and relative paths."""
    clock: Clock
    """For physical time. A link's own timeouts are real time."""
    report: Reporter
    relations: Mapping[str, Any] = field(default_factory=dict)
    """A robot's relations.yaml, with every slot's pose and approach in the frame `base`."""

    @property
    def settings(self) -> dict[str, Any]:
        """The free-form `settings` of connection.yaml, and its `secret_ref` as `secret`, all revealed."""
        settings = getattr(self.connection, "settings", {})
        if reference := getattr(self.connection, "secret_ref", None):
            settings = {"secret": Secret(secret_ref=reference), **settings}
        return {
            key: each.reveal(self.lab) if isinstance(each, Secret) else each for key, each in settings.items()
        }


class Context(Protocol):
    """What one running action may use."""

    @property
    def clock(self) -> Clock: ...

    @property
    def remaining_s(self) -> float:
        """Time to the deadline, which the daemon enforces."""

    @property
    def inventory(self) -> Mapping[str, Any]:
        """What is in the device's `slots` and on its `tips`, and the action's `steps` with names resolved."""

    def report_steps(self, done: int, under_way: int = 0) -> None:
        """The first `done` of `inventory["steps"]` are done, and the next `under_way` are being sent.

        If the action then fails or is stopped, only the steps that were under way are uncertain.
        """

    def progress(self, fraction: float | None = None, message: str = "") -> None: ...

    def checkpoint(self) -> None:
        """Raise if a halt was asked for. An action that cannot be interrupted calls it between commands."""

    async def until(self, condition: str, *, stable_s: float = 0, lag_s: float | None = None) -> None:
        """Read until a CEL condition over the properties and `args` holds, and has for `stable_s`.

        One that was never seen false proves nothing, and is watched for `lag_s` in case the status lags.
        """

    async def delegate(self, task: str) -> str | None:
        """Have the robot whose relations.yaml has this task do it. Gives its name, or None if there is none.

        Raises `Refused` if it did not begin.
        """

    async def instruct(self, text: str, wanted: Mapping[str, Wanted] | None = None) -> Confirmation:
        """Wait until an operator has done this and entered the readings. Raises `Refused` if they decline."""

    def bounds(self, key: str) -> tuple[float, float]:
        """What this unit's hard and soft limits leave of `action.parameter`, for a driver that searches."""

    @property
    def folder(self) -> Path:
        """For large files on their way to `store`. It is removed when the action ends."""

    async def store(
        self,
        name: str,
        content: bytes | str | Path,
        *,
        media_type: str | None = None,
        preview: bytes | Path | None = None,
    ) -> str:
        """Keep an artifact of this action, and give its id. A file in `folder` is moved, any other copied.

        `preview` is a small image that `view` shows in its place.
        """


class Driver(Protocol):
    """One connection to one instrument. After `close` the daemon makes a new one."""

    async def open(self) -> None:
        """Connect and check the unit's identity. Never moves anything."""

    async def read(self, names: Sequence[str]) -> Mapping[str, Value]:
        """Ask the instrument, also while `act` runs. None, or a missing name, is no reading."""

    async def act(self, name: str, args: Args, ctx: Context) -> Result:
        """Do an action, or set the property `name` to `args["value"]`. Never repeat a write.

        Raise `Refused` only if nothing was sent, and `DeviceFault` if the instrument said that it failed.
        Any other exception means that the outcome is unknown. To interrupt it the daemon cancels this
        call, which must then write nothing more, and calls `halt`.
        """

    async def halt(self) -> None:
        """Stop all motion, ahead of any queue. Return once at rest, or raise. Repeatable."""

    async def close(self) -> None: ...


@runtime_checkable
class Awaits(Protocol):
    """For a driver that calls `Context.until`."""

    def awaited_properties(self, write: str) -> Collection[str]:
        """What the conditions of a set or an action read. The daemon reads them before it too."""


@runtime_checkable
class FeedsWatchdog(Protocol):
    """For a type whose safety.yaml has a `watchdog`."""

    async def feed(self) -> None: ...
