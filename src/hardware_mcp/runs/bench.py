"""The port through which a run reaches its devices, be they this daemon's or on benches behind a gateway."""

import json
from collections.abc import Callable, Collection, Iterable, Mapping
from dataclasses import dataclass
from typing import Protocol

from hardware_mcp.kernel.job import Command
from hardware_mcp.kernel.supervision.supervisor import RunEnd
from hardware_mcp.model.access import Caller
from hardware_mcp.model.capabilities import ValueSpec
from hardware_mcp.model.devices import Reading
from hardware_mcp.model.errors import Json, Refused
from hardware_mcp.model.schema import Scalar
from hardware_mcp.plans.compiled import CompiledPlan, Place
from hardware_mcp.plans.report import Report
from hardware_mcp.runs.entries import CheckedPlan, CheckSummary, Cursor, PlanEntry
from hardware_mcp.runs.records import StepProgress, WellLot

OnWait = Callable[[str, bool], None]
"""Is told who holds the devices that a run queues for, and whether another run is among them."""


@dataclass(frozen=True)
class PlanRequest:
    source: Json | str
    twins: bool
    earlier: CompiledPlan | None = None
    """It replaces all of this plan but the steps `done`."""
    done: Collection[int] = ()

    def passed(self, report: Report) -> CheckedPlan:
        """Raises `Refused` unless it is valid. The `Bench` adds what it knows of the devices."""
        if report.plan is None:
            raise report.refusal()
        shown = CheckSummary.model_validate(report.result(), from_attributes=True)
        text = json.dumps(self.source)
        return CheckedPlan(source_text=text, plan=report.plan, report=shown, digests={}, cursor=0)


@dataclass(frozen=True)
class DeviceTraits:
    properties: Mapping[str, ValueSpec]
    safe_state: Mapping[str, Scalar]


class Bench(Protocol):
    """The devices of one run, by the names that they had when its plan was checked."""

    async def check(self, caller: Caller, request: PlanRequest) -> CheckedPlan:
        """Raises `Refused` unless the plan is valid."""

    def policy_changed(self, since: PlanEntry) -> bool: ...

    def cursor(self) -> Cursor: ...

    async def keep_alive(self) -> None:
        """For as long as the run lasts, renew its leases and bring it the events of other machines."""

    async def require_unused(self, first_step: int) -> None:
        """Refuse if steps from there on have been sent under the run's id, which was then another run's."""

    async def require_not_stopped(self, devices: Iterable[str]) -> None: ...

    async def perform(self, command: Command) -> StepProgress:
        """Send it through the device's pipeline, and wait for its end."""

    async def outcome(self, action_id: str) -> StepProgress | None:
        """How the run's action with this id ended. None if it was not sent, and then it never will be."""

    async def obstacle(self, command: Command) -> Refused | None: ...

    async def preparation(self, command: Command) -> tuple[str, str] | None:
        """The device and the action, such as `home`, that a check would now put before the command."""

    async def halt(self, action_id: str) -> None: ...

    async def read(self, device: str, names: Collection[str] | None) -> dict[str, Reading]: ...

    async def lots(self, device: str, place: Place) -> list[WellLot]:
        """What is in a well, by the inventory of that device's lab."""

    def traits(self, device: str) -> DeviceTraits:
        """Raises `Refused` if the lab no longer has the device."""

    def speed(self, device: str | None) -> float:
        """How fast physical time runs there."""

    async def lease(self, devices: Collection[str], on_wait: OnWait) -> None:
        """Return once the run holds them all."""

    async def release(self, which: Callable[[str], bool]) -> None: ...

    async def reserve(self, items: Collection[str], *, paused: bool) -> None:
        """Labware and stock, in place of what the run had. Refuses if another run has one of them."""

    async def leave(self, end: RunEnd) -> None:
        """The run is over: see to what it has on, and free all that it holds."""
