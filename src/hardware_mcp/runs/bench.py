"""All that a run needs of a lab. It is the only way in which a run reaches a device."""

from collections.abc import Awaitable, Callable, Collection, Iterable, Mapping
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Protocol

from hardware_mcp.journal.events import Event
from hardware_mcp.kernel.job import Command
from hardware_mcp.kernel.supervision.supervisor import RunEnd
from hardware_mcp.model.access import Caller
from hardware_mcp.model.clock import Clock
from hardware_mcp.model.conditions import Condition
from hardware_mcp.model.errors import Json, Refused
from hardware_mcp.model.policy import LabPolicy
from hardware_mcp.plans.compiled import CompiledPlan, Place
from hardware_mcp.runs.state import Cursor, Part

if TYPE_CHECKING:
    from hardware_mcp.runs.run import Run


@dataclass(frozen=True)
class Checked:
    plan: CompiledPlan
    report: Json
    """What the check says of it, for the operator."""
    digests: dict[str, str]
    """The policy of each device that it may use."""
    cursor: Cursor
    """What happens after this was not part of the check."""
    homes: dict[str, Json] = field(default_factory=dict)
    """Of each device that is on a bench: where it is, and what the run must know of it."""


class Lab(Protocol):
    performers: dict[str, Callable[..., Awaitable[Json]]]
    """By kind, what carries out a run's step that is no device's, and gives a record like an action's."""

    @property
    def clock(self) -> Clock:
        """People's time."""

    @property
    def policy(self) -> LabPolicy: ...

    def of(self, run: "Run") -> "Lab":
        """The lab as that run knows it, by the names that its devices had when its plan was checked."""

    async def follow(self) -> None:
        """For as long as the run lasts, tell it what disturbs it where `subscribe` does not reach."""

    async def require_unused(self, run_id: str, first_step: int) -> None:
        """Refuse if steps from there on have been sent under this id, which was then another run's."""

    def outdated(self, part: Part) -> bool:
        """Whether the policy has changed since it was proposed."""

    async def check(
        self,
        caller: Caller,
        plan: Json | str,
        twins: bool,
        earlier: CompiledPlan | None,
        done: Collection[int],
    ) -> Checked:
        """Raises `Refused` unless the plan is valid."""

    async def perform(self, caller: Caller, command: Command) -> Json:
        """The final record of a request through the pipeline."""

    async def outcome(self, action_id: str) -> Json | None:
        """The final record of the request that used the id up, if any did."""

    async def obstacle(self, caller: Caller, command: Command) -> Refused | None: ...

    async def preparation(self, caller: Caller, command: Command) -> tuple[str, str] | None:
        """The device and the action, such as `home`, that a check would now put before the command."""

    async def halt(self, caller: Caller, action_id: str) -> None: ...

    async def read(self, caller: Caller, device: str, names: Collection[str] | None) -> dict[str, Json]: ...

    async def lots(self, caller: Caller, device: str, place: Place, twins: bool) -> list[Json]:
        """The `substance` and `lot` of what is in a well, by the books of that device's lab."""

    def condition(self, device: str, text: str) -> Condition: ...

    def speed(self, caller: Caller, device: str | None, twins: bool) -> float:
        """How fast physical time runs there."""

    async def require_not_stopped(self, caller: Caller, devices: Iterable[str]) -> None: ...

    async def still_on(self, caller: Caller, switched_on: Mapping[str, Collection[str]]) -> list[Json]:
        """Whatever of these devices is not in its safe state, or is among those properties and true."""

    async def lease(self, caller: Caller, devices: Collection[str], queued: Callable[[str], None]) -> None:
        """Return once the caller holds them all. `queued` is told who is in the way."""

    async def reserve(self, caller: Caller, items: Collection[str], *, paused: bool) -> None:
        """In place of what the caller had. Refuses if another run has one of them."""

    async def renew(self, caller: Caller) -> None: ...

    async def release(self, caller: Caller, which: Callable[[str], bool]) -> None: ...

    async def leave(self, caller: Caller, run_id: str, end: RunEnd) -> None:
        """The run is over: see to what it has on, and free all that it holds."""

    def briefs(self) -> dict[str, Json]:
        """The latest `brief` of every run."""

    async def enter(self, kind: str, agent: str, brief: Json, data: Json) -> None:
        """Put an event of a run into the audit trail, or raise `Refused`."""

    def note(self, kind: str, agent: str, brief: Json, data: Json) -> None:
        """The same for what has happened whether or not it can be written now."""

    def forget(self, run_id: str) -> None: ...

    def cursor(self) -> Cursor: ...

    def events(self, after: Cursor, kinds: Collection[str]) -> Iterable[Event]: ...

    def subscribe(self, callback: Callable[[Event], None]) -> Callable[[], None]: ...
