"""One device's live state: its stops, its alarms, what runs on it and what is unknown about it."""

import asyncio
from collections.abc import Callable
from dataclasses import dataclass
from typing import cast

from hardware_mcp.driver.shared import Shared
from hardware_mcp.journal.events import Facts
from hardware_mcp.journal.journal import Journal
from hardware_mcp.kernel.devices.connection import Connection, Source
from hardware_mcp.kernel.devices.latches import describe_stop, latch
from hardware_mcp.kernel.job import Job, Outcome
from hardware_mcp.kernel.tasks import Tasks
from hardware_mcp.model.actions import ActionRecord, ActionStatus
from hardware_mcp.model.clock import Clock
from hardware_mcp.model.devices import Alarm, DeviceState, Latch, LatchKind
from hardware_mcp.model.errors import OutcomeUnknown, Refused
from hardware_mcp.model.events import DeviceLost, EventKind, StateChanged
from hardware_mcp.model.layout import TWIN_SUFFIX
from hardware_mcp.model.policy import DevicePolicy
from hardware_mcp.model.record import Record

MAX_ALARMS = 50
MAKING_SAFE = "being made safe"
_STOPS_NAMED = 5
_DRIVER_GRACE_S = 0.25


class StoredFaults(Record):
    alarms: list[Alarm]


class StoredHalt(Record):
    why: str
    at: str


@dataclass
class PendingHalt:
    """The device is to be made safe, and has not confirmed that it is."""

    why: str
    at: str
    problem: str | None = None
    """What went wrong in the last try. None until the first has ended."""
    delivered: bool = False
    """All that could be sent has been, and that is too little to confirm it."""
    tries: int = 0
    retry: asyncio.TimerHandle | None = None


class Device:
    def __init__(
        self,
        policy: DevicePolicy,
        source: Source,
        journal: Journal,
        on_connect: Callable[["Device"], None],
        on_fault: Callable[["Device", Alarm], None],
        twin_of: str | None = None,
    ) -> None:
        self.policy = policy
        self.twin_of = twin_of
        """The agent whose private twin this is."""
        self.name = policy.name + (TWIN_SUFFIX if twin_of else "")
        self.connection = Connection(policy, source, self)
        self.stops: dict[str, Latch] = {}
        """The stops that stand, oldest first, by their keys in the journal."""
        self.pending_halt: PendingHalt | None = None
        self.alarms: dict[str, Alarm] = {}
        self.jobs: set[Job] = set()
        """They hold its lock."""
        self.readers: set[Job] = set()
        """Other devices' jobs whose interlocks read it, or that reach into its slots."""
        self.unknown: dict[str, Job] = {}
        self.internal_operations: set[str] = set()
        """What the daemon itself is doing to it, such as making it safe."""
        self.trips: dict[str, str] = {}
        """Interlocks that tripped and have not closed again, with the message."""
        self.lost_in_use = False
        self.acquired = twin_of is not None
        """For a shared device: this daemon holds it in the system that it belongs to."""
        self.halting: asyncio.Task[str | None] | None = None
        self.making_safe: asyncio.Task[str | None] | None = None
        self.monitors = Tasks()
        self.state = DeviceState.OFFLINE
        self._journal = journal
        self._on_connect, self._on_fault = on_connect, on_fault

    @property
    def clock(self) -> Clock:
        return self.connection.source.clock

    @property
    def simulated(self) -> bool:
        return self.twin_of is not None or self.policy.simulated

    @property
    def shared_driver(self) -> Shared | None:
        shared = self.policy.shared and not self.connection.source.derived
        return cast(Shared | None, self.connection.driver) if shared else None

    @property
    def external_holder(self) -> str | None:
        """Who holds a shared device, if that is none of this lab's agents."""
        return driver.standing().holder if (driver := self.shared_driver) else None

    @property
    def faults(self) -> list[Alarm]:
        return [alarm for alarm in self.alarms.values() if alarm.fault]

    @property
    def can_be_made_safe(self) -> bool:
        """There is a halt or a safe state to send. Nothing is sent to what is worked by hand."""
        kind = self.policy.type
        by_hand = kind.files.protocol.driver == "manual"
        return kind.remote_stop or (bool(kind.off_state) and not by_hand)

    @property
    def halt_due(self) -> bool:
        return self.pending_halt is not None and not self.pending_halt.delivered and self.can_be_made_safe

    @property
    def undelivered(self) -> Latch | None:
        """The latch of a halt or a safe state that has been tried in vain."""
        pending = self.pending_halt
        if not (pending and pending.problem and self.halt_due):
            return None
        return latch(LatchKind.HALT, self.name, pending.why, pending.at, pending.problem)

    def alarm_latch(self, alarm: Alarm) -> Latch:
        return latch(LatchKind.ALARM, self.name, f"{alarm.code}: {alarm.message}", alarm.at)

    def trip_latch(self, interlock: str) -> Latch:
        return latch(LatchKind.INTERLOCK, self.name, interlock, None)

    def latches(self) -> list[Latch]:
        """All that a reset can lift."""
        return [
            *self.stops.values(),
            *map(self.alarm_latch, self.faults),
            *map(self.trip_latch, self.trips),
            *filter(None, [self.undelivered]),
        ]

    def copy_status_to(self, record: ActionRecord) -> None:
        record.state, record.alarms = self.state, list(self.alarms.values())

    def halt_facts(self) -> Facts:
        """Under the folded name, so that a device whose name changes its case still settles it."""
        halt = self.pending_halt
        return {"halt": {self.name.casefold(): StoredHalt(why=halt.why, at=halt.at) if halt else None}}

    def note(
        self, kind: EventKind, payload: Record | None = None, /, facts: Facts | None = None, **data: object
    ) -> None:
        """Write an event about it. `facts` outlive a restart, which nothing of a twin does."""
        event = self._journal.event(kind, self.name, self.twin_of, payload, **data)
        self._journal.note(event, None if self.twin_of else facts)

    def refresh(self) -> None:
        """Work the state out again after anything that it rests on has changed."""
        state = self._derive_state()
        finished = self.state is DeviceState.EXECUTING and state is DeviceState.READY
        for step in (DeviceState.FINISHED, state) if finished else (state,):
            if step is not self.state:
                self.note(EventKind.STATE_CHANGED, StateChanged(from_=self.state, to=step))
                self.state = step

    def _derive_state(self) -> DeviceState:
        if self.stops:
            return DeviceState.STOPPED
        if self.unknown:
            return DeviceState.PAUSED
        if self.faults or (self.undelivered and self.connection.driver):
            return DeviceState.FAILED
        if any(job.work for job in self.jobs):
            return DeviceState.EXECUTING
        return DeviceState.READY if self.connection.driver else DeviceState.OFFLINE

    def require_usable(self) -> None:
        if self.stops:
            stops = " and by ".join(map(describe_stop, list(self.stops.values())[:_STOPS_NAMED]))
            raise Refused(
                "stopped",
                f"{self.name} was stopped by {stops}.",
                hint="Release the twin to get a new one."
                if self.twin_of
                else f"An operator checks it and runs `hwmcp reset {self.name}`.",
            )
        for action_id, job in self.unknown.items():
            raise Refused(
                "needs_attention",
                f"Nobody knows whether {job.record.action} ({action_id}) was done on {self.name}.",
                hint="Do not repeat it. An operator inspects the instrument and runs `hwmcp resolve`.",
            )
        for alarm in self.faults:
            raise Refused(
                "needs_attention",
                f"{self.name} has raised the alarm {alarm.code}: {alarm.message}",
                hint=f"An operator removes the cause and runs `hwmcp reset {self.name}`.",
            )
        # One that is away is refused as offline, and one that is being made safe as busy.
        halt = self.undelivered
        if halt and self.connection.driver and MAKING_SAFE not in self.internal_operations:
            raise Refused(
                "needs_attention",
                f"{self.name} is not confirmed safe. {halt.reason} {halt.problem}",
                hint="The daemon keeps trying. An operator who has made it safe by hand runs "
                f"`hwmcp reset {self.name} --latch {halt.id}`.",
            )

    def busy(
        self, *, concurrent: bool = False, only_reading: bool = False, apart_from: Job | None = None
    ) -> Refused | None:
        """Why its lock cannot be taken now, if so."""
        others = [] if concurrent else [job for job in self.jobs - {apart_from} if not job.concurrent]
        others += [] if concurrent or only_reading else self.readers
        if not others and not self.internal_operations:
            return None
        if not others:
            message = f"{self.name} is {min(self.internal_operations)}."
            return Refused("device_busy", message, hint="Try again in a moment.")
        record = others[0].record
        why = "is running" if others[0] in self.jobs else f"is held still by {record.device}, for"
        return Refused(
            "device_busy",
            f"{self.name} {why} {record.action} of {record.agent}.",
            hint=f"Call wait with the action_id {record.action_id!r}, then try again.",
        )

    def on_connected(self) -> None:
        self.lost_in_use = False
        self.refresh()
        self._on_connect(self)

    def on_lost(self, reason: str) -> None:
        running = [job for job in self.jobs if job.work and not job.work.done()]
        self.lost_in_use = bool(running)
        self.note(EventKind.DEVICE_LOST, DeviceLost(in_use=self.lost_in_use, message=reason))
        error = OutcomeUnknown(f"The link was lost in mid-action. {reason}", code="device_offline")
        unknown = Outcome(ActionStatus.UNKNOWN, error)
        for job in running:
            # The driver may know better, such as that nothing had been sent yet, so it gets a moment.
            asyncio.get_running_loop().call_later(_DRIVER_GRACE_S, job.end_work, unknown)
        self.refresh()

    def on_alarm(self, code: str, message: str, fault: bool) -> None:
        known = self.alarms.get(code)
        no_room = len(self.alarms) >= MAX_ALARMS and (self.faults or not fault)
        if no_room or (known and known.fault >= fault):
            return
        alarm = Alarm(code=code, message=message, fault=fault, at=self.clock.stamp())
        self.alarms[code] = alarm
        facts: Facts = {"faults": {self.name: StoredFaults(alarms=self.faults)}} if fault else {}
        self.note(EventKind.ALARM, alarm, facts)
        if fault:
            self._on_fault(self, alarm)
        self.refresh()

    def on_cleared(self, code: str) -> None:
        if code in self.alarms and not self.alarms[code].fault:
            del self.alarms[code]
            self.note(EventKind.ALARM_CLEARED, code=code)
