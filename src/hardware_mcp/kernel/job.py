"""One request to set or invoke, from its arrival to its final record."""

import asyncio
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any

from hardware_mcp.kernel.action_files import Files
from hardware_mcp.model.access import Caller
from hardware_mcp.model.errors import Json, LabError, Refused
from hardware_mcp.model.policy import Action
from hardware_mcp.model.secrets import sanitize, scrub

if TYPE_CHECKING:
    from hardware_mcp.kernel.actions.assistance import Helping

UNSETTLED = ("awaiting_approval", "running", "unknown")
HOLDER_MARK = "#run-"
"""A run holds leases under its starter's name, then this, then its id."""


@dataclass(frozen=True)
class RunStep:
    """Makes a command a step of a run. Its caller is then the run, which holds leases under its own name."""

    run_id: str
    number: int
    agent: str
    """Who started the run."""
    admit: Callable[[], None]
    """Raises `Refused` while the run is held. It is asked up to the moment of sending."""
    approved_by: str | None = None
    approved: Sequence[str] = ()
    """The reasons for an approval that the operator was shown, under the device's policy `policy_hash`."""
    policy_hash: str | None = None


@dataclass(frozen=True)
class Command:
    """What a caller asked for, as it was given."""

    device: str
    name: str
    args: Mapping[str, Any]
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
    status: str
    error: LabError | None = None
    confirmed_by: str | None = None
    result: Mapping[str, Any] = field(default_factory=dict)


@dataclass(eq=False)
class Job:
    number: int
    caller: Caller
    record: Json
    action: Action | None = None
    """None until the request has been understood, or if the policy no longer has it."""
    run: RunStep | None = None
    serves: "Job | None" = None
    """The action that waits for this one, and so does not keep it out of its device."""
    helping: "Helping | None" = None
    files: Files | None = None
    inventory: Json = field(default_factory=dict)
    """What its driver is told of the labware."""
    work: asyncio.Task[Any] | None = None
    """The driver's call. Once it is set, something may have been sent."""
    interruption: Outcome | None = None
    """How it ends if the halt that was asked for is confirmed."""
    halt: asyncio.Task[str | None] | None = None
    woken: asyncio.Event = field(default_factory=asyncio.Event)
    """Its work has ended or has been given up."""
    progress: Json | None = None
    judged: asyncio.Event = field(default_factory=asyncio.Event)
    """It has been refused, dispatched or handed to a person."""
    answered: asyncio.Event = field(default_factory=asyncio.Event)
    """It has ended, or waits for a person."""
    ended: asyncio.Event = field(default_factory=asyncio.Event)

    @property
    def action_id(self) -> str:
        return str(self.record["action_id"])

    @property
    def args(self) -> Json:
        return dict(self.record["args"])

    @property
    def sent_args(self) -> Json:
        """As the driver got them and conditions judge them: with a pose in the base frame."""
        return dict(self.record.get("args_in_base", self.args))

    @property
    def concurrent(self) -> bool:
        return self.action is not None and self.action.concurrent

    def wake(self, outcome: Outcome) -> None:
        """End the wait for its work, with this outcome and no halt."""
        if not self.woken.is_set():
            self.interruption = outcome
            self.woken.set()

    def snapshot(self) -> Json:
        running = self.record["status"] == "running"
        return {**self.record, "progress": self.progress} if running else dict(self.record)


def new_record(command: Command, caller: Caller, now: str) -> Json:
    return {
        "action_id": command.action_id,
        "device": scrub(command.device),
        "action": scrub(command.name),
        "args": plain(command.args, room=20),
        "agent": command.run.agent if command.run else caller.name,
        "via": caller.via,
        "reason": scrub(command.reason),
        "run_id": command.run and command.run.run_id,
        "step": command.run and command.run.number,
        "simulated": False,
        "status": "running",
        "confirmed_by": None,
        "replayed": False,
        "halted": False,
        "result": {},
        "state": None,
        "readings": {},
        "alarms": [],
        "error": None,
        "approved_by": None,
        "policy_hash": None,
        "requested_at": now,
        "finished_at": None,
        "duration_s": None,
    } | ({"gateway": caller.gateway} if caller.gateway else {})


def plain(value: Any, room: int = 2000) -> Any:
    return sanitize(value, room)
