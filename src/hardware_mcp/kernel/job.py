"""One request to set or invoke, from its arrival to its final record."""

import asyncio
from collections.abc import Callable, Mapping, Sequence, Set
from dataclasses import dataclass, field
from typing import Any, Protocol, Self

from hardware_mcp.driver.interface import Args
from hardware_mcp.kernel.action_files import ActionFiles
from hardware_mcp.model.access import Caller
from hardware_mcp.model.actions import ActionRecord, ActionStatus, Progress
from hardware_mcp.model.errors import LabError, Refused
from hardware_mcp.model.instructions import Confirmation, Wanted
from hardware_mcp.model.inventory import Key, Writes
from hardware_mcp.model.policy import Action, Arguments, LabPolicy
from hardware_mcp.model.secrets import sanitize, scrub
from hardware_mcp.safety.inventory_transaction import Change


@dataclass(frozen=True)
class RunStep:
    """Makes a command a step of a run. Its caller is then the run, which holds leases under its own name."""

    run_id: str
    number: int
    agent: str
    """Who started the run."""
    admit: Callable[[], None]
    """Raises `Refused` while the run is paused. It is called up to the moment of sending."""
    approved_by: str | None = None
    approved: Sequence[str] = ()
    """The reasons for an approval that the operator was shown, under the device's policy `policy_hash`."""
    policy_hash: str | None = None


@dataclass(frozen=True)
class Command:
    """A caller's request, before any of it has been checked."""

    device: str
    name: str
    args: Args
    action_id: str
    is_set: bool = False
    reason: str | None = None
    dry_run: bool = False
    run: RunStep | None = None
    unreadable: Refused | None = None
    """Why its arguments could not be read. A used id and an unknown device or action come first."""
    serves: "Job | None" = None
    """The running action that asked a robot for this."""


@dataclass(frozen=True)
class Outcome:
    status: ActionStatus
    error: LabError | None = None
    confirmed_by: str | None = None
    result: Mapping[str, object] = field(default_factory=dict)

    @classmethod
    def accepted(cls, reasons: list[str]) -> Self:
        """Of a dry run, with the reasons for which it would need approval."""
        return cls(ActionStatus.ACCEPTED, result={"needs_approval": reasons} if reasons else {})


class Assistance(Protocol):
    """What a running action can ask of a robot or a person."""

    waits_for: str | None

    async def instruct(self, text: str, wanted: Mapping[str, Wanted], within_s: float) -> Confirmation: ...

    async def delegate(self, task: str) -> str | None: ...


@dataclass(eq=False)
class Job:
    """A command that is under way. `record` is what callers and the journal see of it."""

    number: int
    caller: Caller
    record: ActionRecord
    action: Action | None = None
    """None until the command's names have been resolved, or if the policy no longer has the action."""
    run: RunStep | None = None
    serves: "Job | None" = None
    """The action that waits for this one, and so does not keep it out of its device."""
    assistance: Assistance | None = None
    files: ActionFiles | None = None
    inventory: Args = field(default_factory=dict)
    """The labware as its driver sees it."""
    evaluated: tuple[LabPolicy, Change] | None = None
    """What it would do to the inventory, as last worked out, and by which policy."""
    steps_under_way: range | None = None
    """Of the inventory's steps, if its driver tells. Those before are done, and those after not begun."""
    relies_on: Set[Key] = frozenset()
    """The labware that it heats, shakes or spins, and the slots of that."""
    cooling: Writes = field(default_factory=dict)
    progress: Progress | None = None
    work: asyncio.Task[Any] | None = None
    """The driver's call. Once it is set, something may have been sent."""
    interruption: Outcome | None = None
    """How it ends if the halt that was requested is confirmed."""
    halt: asyncio.Task[str | None] | None = None
    work_ended: asyncio.Event = field(default_factory=asyncio.Event)
    """The driver's call has returned or has been abandoned."""
    checked: asyncio.Event = field(default_factory=asyncio.Event)
    """It has been refused, dispatched or handed to a person."""
    answered: asyncio.Event = field(default_factory=asyncio.Event)
    """It has ended, or waits for a person."""
    ended: asyncio.Event = field(default_factory=asyncio.Event)

    @classmethod
    def of(cls, command: Command, caller: Caller, number: int, now: str) -> Self:
        return cls(number, caller, new_record(command, caller, now), run=command.run, serves=command.serves)

    @property
    def action_id(self) -> str:
        return str(self.record.action_id)

    @property
    def args(self) -> Arguments:
        return self.record.args

    @property
    def sent_args(self) -> Arguments:
        """As the driver got them and conditions judge them: with a pose in the base frame."""
        return self.record.args_in_base or self.record.args

    @property
    def concurrent(self) -> bool:
        return self.action is not None and self.action.concurrent

    @property
    def working(self) -> bool:
        """Its driver has been called, and is still waited for."""
        return self.work is not None and not self.work_ended.is_set()

    def end_work(self, outcome: Outcome) -> None:
        """Stop waiting for the driver's call, with this outcome and no halt."""
        if not self.work_ended.is_set():
            self.interruption = outcome
            self.work_ended.set()

    def snapshot(self) -> ActionRecord:
        record = self.record.model_copy()
        if record.status is ActionStatus.RUNNING:
            record.progress = self.progress
        return record


def cut_short(message: str) -> Refused:
    return Refused("stopped", message, hint="Read the device's state before you go on.")


def new_record(command: Command, caller: Caller, now: str) -> ActionRecord:
    run = command.run
    return ActionRecord(
        action_id=command.action_id,
        device=scrub(command.device),
        action=scrub(command.name),
        args=sanitize(command.args, width=20),
        agent=run.agent if run else caller.name,
        via=caller.via,
        reason=scrub(command.reason),
        run_id=run.run_id if run else None,
        step=run.number if run else None,
        status=ActionStatus.RUNNING,
        requested_at=now,
        gateway=caller.gateway or None,
    )
