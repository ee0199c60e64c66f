"""A run in the daemon's memory: its entries on their way to the disk, and whatever is in its way."""

import asyncio
import logging
from collections.abc import Callable, Sequence
from datetime import datetime
from functools import cached_property

from hardware_mcp.kernel.kernel import Kernel
from hardware_mcp.kernel.tasks import until_set
from hardware_mcp.model.actions import ErrorInfo
from hardware_mcp.model.errors import LabError, Refused
from hardware_mcp.model.events import EventKind
from hardware_mcp.model.policy import LabPolicy
from hardware_mcp.model.secrets import scrub
from hardware_mcp.runs.audit import AuditTrail
from hardware_mcp.runs.bench import Bench
from hardware_mcp.runs.entries import Ending, Entry, Flagged, Paused, StepChanged
from hardware_mcp.runs.records import (
    BlockerReason,
    Pause,
    PauseReason,
    RunBlocker,
    RunBrief,
    RunFlag,
    StepProgress,
)
from hardware_mcp.runs.state import RunState
from hardware_mcp.runs.status import RUN_TRANSITIONS, STEP_TRANSITIONS, RunStatus, StepStatus
from hardware_mcp.sim.twin import SPEED

STORAGE = "storage"
"""The key of the blocker of a run whose entries cannot be stored."""
_EVENTS = {
    "began": EventKind.RUN_STARTED,
    "held": EventKind.RUN_PAUSED,
    "resumed": EventKind.RUN_RESUMED,
    "flagged": EventKind.RUN_FLAGGED,
    "added": EventKind.RUN_EXTENDED,
    "withdrawn": EventKind.RUN_REPLACEMENT_WITHDRAWN,
}
_LEAST_OUTAGE_S = 10.0
"""Of a daemon that has not ended. A shorter silence may be a busy machine."""
_log = logging.getLogger(__name__)


class Run:
    def __init__(
        self, entries: Sequence[Entry], kernel: Kernel, audit: AuditTrail, connect: Callable[["Run"], Bench]
    ) -> None:
        self.state = state = RunState(entries)
        self.kernel, self._connect = kernel, connect
        self.clock, self.audit = kernel.clock, audit
        self.run_id, self.twins = state.run_id, state.plan.twins
        # Under a name of its own, its leases keep its starter and the starter's other runs out too.
        self.caller = state.starter if self.twins else state.starter.for_run(self.run_id)
        self.blockers: dict[object, RunBlocker] = {}
        self.in_flight: dict[int, StepProgress] = {}
        """The steps whose action is in the pipeline, each with its `action_id`."""
        self.recording: set[int] = set()
        """The steps that have succeeded, while they are measured and before that is recorded."""
        self.unsaved: list[Entry] = []
        self._changed = asyncio.Event()
        away_s = (self.clock.now() - datetime.fromisoformat(state.last.at)).total_seconds()
        self._origin = self.clock.monotonic() - state.last.t - max(away_s, 0)
        self.abandoned = False
        """Another gateway has taken it over, so this is no longer what is known of it."""
        self.cleanup_step: int | None = None
        """The step of its `cleanup` that is being carried out although it has failed or been cancelled."""
        self.stopped: str | None = None
        """The message of a stop or an outage that came while it was ending."""
        self.may_prepare = len(entries) > 1
        """Since its check a restart or a pause may have undone what it had homed, set up or opened."""
        self._awake = self.clock.monotonic(), self.clock.now()

    @cached_property
    def bench(self) -> Bench:
        """A run that is only looked at needs none."""
        return self._connect(self)

    @property
    def policy(self) -> LabPolicy:
        return self.kernel.policy

    @property
    def t(self) -> float:
        return self.clock.monotonic() - self._origin

    def t_at(self, stamp: str | None) -> float:
        """For a moment before a restart, of which only the wall clock can tell."""
        return self.t - ((self.clock.now() - datetime.fromisoformat(stamp)).total_seconds() if stamp else 0)

    def speed(self, device: str | None) -> float:
        return SPEED if self.twins else self.bench.speed(device)

    @property
    def is_paused(self) -> bool:
        return bool(self.state.pauses) or any(blocker.whole_run for blocker in self.blockers.values())

    @property
    def is_stalled(self) -> bool:
        return any(blocker.stalled for blocker in self.blockers.values())

    @property
    def status(self) -> RunStatus:
        state = self.state
        if state.end and state.ending:
            return state.ending.status
        if state.proposal:
            return RunStatus.AWAITING_APPROVAL
        return RunStatus.PAUSED if self.is_paused and not state.ending else RunStatus.RUNNING

    def brief(self) -> RunBrief:
        state = self.state
        return RunBrief(
            run_id=self.run_id,
            experiment_id=state.first.plan.experiment_id,
            agent=state.starter.name,
            status=self.status,
            rehearsal=self.twins,
            requested_at=state.first.at,
            finished_at=state.end.at if state.end else None,
        )

    def devices(self) -> set[str]:
        state = self.state
        return {*state.plan.leases, *(state.proposal.entry.plan.leases if state.proposal else ())}

    def record(self, entry: Entry) -> None:
        """It counts at once. No action starts until it is on the disk."""
        before = self.status
        if before.has_ended:
            return
        entry.at, entry.t = self.clock.stamp(), round(self.t, 4)
        self.state.apply(entry)
        self.unsaved.append(entry)
        # To raise here could keep a run from making its devices safe.
        if self.status is not before and self.status not in RUN_TRANSITIONS[before]:
            _log.error("The run %s went from %s to %s", self.run_id, before, self.status)
        if entry.kind in _EVENTS:
            data = entry.model_dump(mode="json", exclude={"kind", "at", "t", "plan", "cursor", "key"})
            self.announce(_EVENTS[entry.kind], **data)
        self.wake()

    def announce(self, kind: EventKind, /, **data: object) -> None:
        self.audit.note(kind, self.state.starter.name, self.brief(), **data)

    def update(self, number: int, changes: StepProgress) -> None:
        before = self.state.status_of(number)
        if before is StepStatus.REPLACED:  # A wait may end in the moment in which it is replaced.
            return
        if "status" in changes.model_fields_set and changes.status not in {before, *STEP_TRANSITIONS[before]}:
            raise ValueError(f"a step that is {before} cannot become {changes.status}")
        self.record(StepChanged(step=number, changes=changes))

    def begin_step(self, number: int) -> float:
        """For a step that sends nothing. Gives the time at which it began, which may be before a restart."""
        if self.state.status_of(number) is not StepStatus.RUNNING:
            stamp = self.clock.stamp()
            self.update(number, StepProgress(status=StepStatus.RUNNING, commanded_at=stamp, began_t=self.t))
        return self.state.progress[number].began_t or 0

    def skip(self, number: int) -> None:
        self.update(number, StepProgress(status=StepStatus.SKIPPED))

    def flag(self, flag: str, number: int, message: str) -> None:
        if not any((known.flag, known.step) == (flag, number) for known in self.state.flags[-20:]):
            sample = self.state.steps[number].sample
            samples = [sample] if sample else list(self.state.samples)
            self.record(Flagged(flag=RunFlag(flag=flag, step=number, samples=samples, message=message)))

    def pause(
        self, reason: PauseReason, message: str, hint: str, *, key: str | None = None, **details: object
    ) -> None:
        """Until somebody resumes it. `details` are further fields of the `Pause`. Each step has its own."""
        pause = Pause.model_validate(dict(details, reason=reason, message=scrub(message), hint=hint))
        key = key or (f"step {pause.step}" if pause.step else reason)
        if not self.state.ending and key not in self.state.pauses:
            self.record(Paused(key=key, pause=pause))

    def conclude(self, status: RunStatus, error: LabError | None = None) -> None:
        if not self.state.ending:
            self.record(Ending(status=status, error=ErrorInfo.of(error) if error else None))

    def block(self, key: object, reason: BlockerReason, message: str) -> None:
        """`key` is the number of the step that is blocked, or stands for some other work of the run."""
        if key not in self.blockers or self.blockers[key].reason != reason:
            step, now = key if isinstance(key, int) else None, self.clock.stamp()
            blocker = RunBlocker(reason=reason, message=message, step=step, since=now, since_t=self.t)
            self.blockers[key] = blocker
            if blocker.whole_run:
                self.announce(EventKind.RUN_PAUSED, hold={"reason": reason, "message": message, "step": step})
            self.wake()
        self.blockers[key].message = message

    def unblock(self, key: object) -> None:
        if blocker := self.blockers.pop(key, None):
            if blocker.whole_run and not self.is_paused and not self.state.ending:
                self.announce(EventKind.RUN_RESUMED, by=None)
            self.wake()

    def notice_outage(self) -> None:
        """A machine that slept, or a daemon that was frozen, has watched nothing for that long."""
        monotonic, wall = self._awake
        self._awake = self.clock.monotonic(), self.clock.now()
        # A paused virtual machine shows the lost time on its wall clock alone.
        away_s = max(self._awake[0] - monotonic, (self._awake[1] - wall).total_seconds())
        if away_s > max(self.policy.settings.runs.max_outage_s, _LEAST_OUTAGE_S):
            self.pause_after_outage(away_s)

    def pause_after_outage(self, away_s: float | None) -> None:
        if self.state.approved and not self.twins:
            span = "an unknown time" if away_s is None else f"{away_s:.0f} s"
            message = f"The daemon was away for {span}."
            self.pause("outage", message, "Check the samples, then resume it.")
            self.stop_cleanup(message)

    def stop_cleanup(self, message: str) -> None:
        """In place of a pause, since nobody can resume a run that is ending."""
        if self.state.ending:
            self.stopped = message
            self.wake()

    def notice_stalls(self) -> None:
        stall_s = self.policy.settings.runs.stall_s
        if self.unsaved and self.t - self.unsaved[0].t >= stall_s and STORAGE not in self.blockers:
            self.block(STORAGE, "storage", "Its progress is not being stored.")
        for each in self.blockers.values():
            if each.reason != "queued" and not each.stalled and self.t - each.since_t >= stall_s:
                each.stalled = True
                self.announce(EventKind.RUN_STALLED, reason=each.reason, message=each.message, step=each.step)

    def may_send(self, number: int) -> bool:
        state = self.state
        self.notice_outage()
        if number == self.cleanup_step:
            return not self.stopped
        if self.is_paused or state.ending or state.proposal:
            return False
        return state.status_of(number) is StepStatus.PENDING and state.is_ready(number)

    def require_may_send(self, number: int) -> None:
        if not self.may_send(number):
            raise Refused("run_held", f"The run {self.run_id} is held.", hint="See what holds it.")

    def saved(self, count: int) -> None:
        del self.unsaved[: max(0, count - (self.state.count - len(self.unsaved)))]
        if not self.unsaved:
            self.unblock(STORAGE)
        self.wake()

    async def recorded(self, wait_s: float | None) -> bool:
        """Wait until all that has happened so far is on the disk."""
        count = self.state.count
        return await self.until(lambda: self.state.count - len(self.unsaved) >= count, wait_s)

    def wake(self) -> None:
        self._changed.set()
        self._changed = asyncio.Event()

    async def changed(self, wait_s: float | None = None) -> None:
        await until_set(self._changed, wait_s)

    async def until(self, condition: Callable[[], object], wait_s: float | None = None) -> bool:
        try:
            async with asyncio.timeout(wait_s):
                while not condition():
                    await self._changed.wait()
        except TimeoutError:
            return False
        return True
