"""Keeps the unfinished runs going: it stores and executes them, and picks them up after a restart."""

import asyncio
import logging
from collections.abc import Callable, Iterator, Mapping
from functools import partial
from typing import Protocol

from hardware_mcp.journal.events import Event
from hardware_mcp.kernel.kernel import Kernel
from hardware_mcp.kernel.supervision.supervisor import RunEnd
from hardware_mcp.kernel.tasks import Tasks
from hardware_mcp.model.access import Caller
from hardware_mcp.model.alerts import Alert, AlertKind
from hardware_mcp.model.errors import Refused
from hardware_mcp.model.events import EventKind
from hardware_mcp.model.layout import LAB
from hardware_mcp.plans.report import Report
from hardware_mcp.runs import control, proposals, summaries
from hardware_mcp.runs.audit import AuditTrail
from hardware_mcp.runs.bench import Bench, PlanRequest
from hardware_mcp.runs.engine import Engine
from hardware_mcp.runs.entries import CheckedPlan, Entry, Paused
from hardware_mcp.runs.local_bench import LocalBench
from hardware_mcp.runs.records import RunBrief
from hardware_mcp.runs.repository import RepositoryFactory, RunRepository
from hardware_mcp.runs.run import Run
from hardware_mcp.runs.status import RunStatus
from hardware_mcp.runs.step_execution import Observer, Performer

_TICK_S, _STORAGE_RETRY_S, _LAST_SAVE_S = 0.25, 2.0, 2.0
_SEE_HISTORY = "`history` shows what it did. Start the rest with a new run_id."
_OUTCOME = {"error", "still_on", "flag_count"}
_FAILED = {"status": RunStatus.FAILED}
_log = logging.getLogger(__name__)


class RemoteBenches(Protocol):
    """What a gateway adds: plans that are checked against its benches, and runs on those."""

    @property
    def in_use(self) -> bool:
        """False while the gateway has no bench."""

    async def report(self, caller: Caller, request: PlanRequest) -> Report: ...

    async def check(self, caller: Caller, request: PlanRequest) -> CheckedPlan: ...

    def connect(self, run: Run) -> Bench: ...

    async def end_lost_run(self, starter: Caller, run_id: str) -> None:
        """Nothing is known of the run any more, so every bench is told that it is over."""


class Executor:
    def __init__(
        self,
        kernel: Kernel,
        performers: Mapping[str, Performer],
        remote: RemoteBenches | None = None,
        audit: AuditTrail | None = None,
        repository: RepositoryFactory = RunRepository,
    ) -> None:
        self._kernel, self._clock, self.remote = kernel, kernel.clock, remote
        self._performers, self._audit = performers, audit or AuditTrail(kernel)
        self._observers: list[Observer] = []
        self.live: dict[str, Run] = {}
        self._tasks = Tasks()
        self._unsubscribe = kernel.journal.subscribe(self._on_event)
        self._open(repository)

    def _open(self, repository: RepositoryFactory) -> None:
        self.repository = repository(self._kernel.policy.root, self)
        self._own_briefs = self._audit.briefs() if self.repository.is_leader else None
        self._last_read: Run | None = None
        self._ticking: asyncio.Task[None] | None = None
        self._away_s = self.repository.away_s(self._clock.now())
        self._opened_at = self._clock.monotonic()
        self.recovery = self._tasks.start(self.recover())

    @property
    def briefs(self) -> dict[str, RunBrief]:
        """While another gateway leads, only the audit trail is up to date."""
        return self._audit.briefs() if self._own_briefs is None else self._own_briefs

    def use_benches(self, remote: RemoteBenches) -> None:
        """The daemon has become a gateway. Runs that it already has stay on its own devices."""
        self.remote = remote

    async def change_repository(self, repository: RepositoryFactory) -> None:
        """This gateway begins or ceases to lead. What it had in memory counts no more."""
        self.repository.retire()
        for run in self.live.values():
            run.abandoned = True
            run.wake()
        await self._tasks.close()
        await self.repository.close()
        self.live.clear()
        self._open(repository)
        await asyncio.wait([self.recovery])

    async def suspend(self) -> None:
        """Runs stay unfinished. The kernel halts what is under way, and the next daemon finds that."""
        self._unsubscribe()
        await self._tasks.close()

    async def close(self) -> None:
        """After the kernel has closed: a database that hangs must not keep it from making things safe."""
        await asyncio.gather(*(run.recorded(_LAST_SAVE_S) for run in self.live.values()))
        await self.repository.close()

    def subscribe(self, observer: Observer) -> Callable[[], None]:
        """Gives the function that unsubscribes."""
        self._observers.append(observer)
        return partial(self._observers.remove, observer)

    def load(self, entries: list[Entry]) -> Run:
        return Run(entries, self._kernel, self._audit, self._connect)

    async def begin(self, run: Run, repository: RunRepository) -> None:
        """In the repository that there was when it was checked."""
        # The journal's brief comes first: it is what makes the next daemon look for the run.
        brief = run.brief().model_copy(update={"stored": False})
        plan_hash = run.state.plan.digest()
        await self._audit.commit(EventKind.RUN_REQUESTED, brief.agent, brief, plan_hash=plan_hash)
        self.briefs[run.run_id], self.live[run.run_id] = run.brief(), run
        try:
            await repository.begin(run.state.first)
        except Refused:
            if self.live.get(run.run_id) is run:
                del self.live[run.run_id]
                self._forget(run.run_id)
            raise
        self._execute(run)
        self._catch_up(run)

    async def get(self, run_id: str) -> Run | None:
        """A run that has ended is read from the disk. None if it has changed meanwhile: ask again."""
        if run := self.live.get(run_id):
            return run
        if not self.briefs[run_id].status.has_ended and self.repository.is_leader:
            await self._pick_up(run_id)
            return None
        if self._last_read is None or self._last_read.run_id != run_id or not self._last_read.state.end:
            entries = await self.repository.entries(run_id)
            if entries is None:
                raise Refused("not_found", f"The run {run_id!r} {self._lost()}", hint=_SEE_HISTORY)
            run = await asyncio.to_thread(self.load, entries)  # A stop must not wait for a long one.
            if not run.state.end and self.repository.is_leader:
                # Only the journal knows that it was given up, unless DBOS has revived it meanwhile.
                ended = self._last_read is not None and self._last_read.run_id == run_id
                return None if ended else self.revive(entries)
            self._last_read = run
        return self._last_read

    def alerts(self) -> Iterator[Alert]:
        if problem := self.repository.problem():
            yield Alert("runs/storage", AlertKind.RUN_STALLED, LAB, problem)
        for run in self.live.values():
            if not run.twins:
                yield from summaries.alerts(run)
        for run_id in self._missing() if self.recovery.done() else ():
            message = f"The run {run_id!r} cannot be read from {self.repository.place}, and stands still."
            yield Alert(f"run/{run_id}/storage", AlertKind.RUN_STALLED, LAB, message)

    def _missing(self) -> list[str]:
        """The runs that should be under way here and are not, oldest first."""
        briefs = [brief for brief in (self._own_briefs or {}).values() if not brief.status.has_ended]
        briefs.sort(key=lambda brief: brief.requested_at)
        return [brief.run_id for brief in briefs if brief.run_id not in self.live]

    def _lost(self) -> str:
        return f"is not in {self.repository.place}: that was replaced."

    def _connect(self, run: Run) -> Bench:
        if isinstance(run.state.cursor, int):
            return LocalBench(self._kernel, run.state.starter, run.run_id, run.twins)
        if self.remote is None:
            message = "The run is on benches, and this lab has none."
            raise Refused("unavailable", message, hint="Add them again.")
        return self.remote.connect(run)

    async def recover(self) -> None:
        for run_id in self._missing():
            try:
                await self._pick_up(run_id)
            except Refused as refusal:
                _log.error("The run %s cannot be picked up: %s", run_id, refusal.message)
                if self.repository.is_damaged:
                    await self._end_lost_run(run_id)

    async def _pick_up(self, run_id: str) -> None:
        if stored := await self.repository.adopt(run_id):
            self.revive(stored)
        elif self.briefs[run_id].stored is False:
            self._forget(run_id)
        else:
            failed = _FAILED | {"finished_at": self._clock.stamp()}
            self.briefs[run_id] = brief = self.briefs[run_id].model_copy(update=failed)
            error = Refused("unavailable", f"The run {self._lost()}", hint=_SEE_HISTORY).to_json()
            self._audit.note(EventKind.RUN_FINISHED, brief.agent, brief, error=error)
            await self._end_lost_run(run_id)

    async def _end_lost_run(self, run_id: str) -> None:
        """Nothing is known of the run, so nobody watches what it has on."""
        starter = Caller(self.briefs[run_id].agent, "agent", "sdk")
        await LocalBench(self._kernel, starter, run_id).leave(RunEnd(campaign=True))
        if self.remote:
            await self.remote.end_lost_run(starter, run_id)

    def _forget(self, run_id: str) -> None:
        """It was never stored, so nothing of it was sent, and a repeated request may start it."""
        self.briefs.pop(run_id, None)
        self._audit.forget(run_id)

    def revive(self, entries: list[Entry]) -> Run:
        run = self.load(entries)
        if run.run_id in self.live:
            return self.live[run.run_id]
        run.bench = self._connect(run)  # A run that cannot reach its devices is not picked up.
        known = self.briefs.setdefault(run.run_id, run.brief().model_copy(update=_FAILED))
        self.live[run.run_id] = run
        away_s = None if self._away_s is None else self._away_s + self._clock.monotonic() - self._opened_at
        if run.twins or known.status.has_ended:
            message = "The daemon restarted, and its twins with it." if run.twins else "It had been given up."
            hint = "Start it again with a new run_id."
            run.conclude(RunStatus.FAILED, Refused("unavailable", message, hint=hint))
        elif away_s is None or away_s > run.policy.settings.runs.max_outage_s:
            run.pause_after_outage(away_s)
        self._catch_up(run)
        self._execute(run)
        return run

    def _catch_up(self, run: Run) -> None:
        """The events of other machines reach it through its `Bench`."""
        if isinstance(run.state.cursor, int):
            events = self._kernel.journal.read.events(after=run.state.cursor, kinds=control.DISTURBANCES)
            for event in list(events):
                control.disturb(run, event)

    def _on_event(self, event: Event) -> None:
        if event.kind in control.DISTURBANCES:
            for run in self.live.values():
                control.disturb(run, event)

    def _execute(self, run: Run) -> None:
        async def to_its_end() -> None:
            if not run.state.end:
                await Engine(run, self._performers, self._observers).execute()
            await run.recorded(None)
            self.briefs[run.run_id], self._last_read = run.brief(), self.live.pop(run.run_id)
            outcome = summaries.summary(run).model_dump(mode="json", include=_OUTCOME)
            run.announce(EventKind.RUN_FINISHED, **outcome)

        self._tasks.start(to_its_end())
        if self._ticking is None or self._ticking.done():
            self._ticking = self._tasks.start(self._tick())

    async def _tick(self) -> None:
        retrying: asyncio.Task[None] | None = None
        while self.live:
            for run in self.live.values():
                run.notice_outage()
            # Until a pause for an outage is on the disk, the next daemon must find that outage too.
            unsaved = (entry for run in self.live.values() for entry in run.unsaved)
            outage = any(isinstance(entry, Paused) and entry.key == "outage" for entry in unsaved)
            if self.recovery.done() and not outage:
                self.repository.beat(self._clock.now())
            for run in list(self.live.values()):
                proposals.expire(run)
                run.notice_stalls()
            if retrying is None or retrying.done():
                retrying = self._tasks.start(self._store_again())
            await asyncio.sleep(_TICK_S)

    async def _store_again(self) -> None:
        await self.repository.try_again()
        await asyncio.sleep(_STORAGE_RETRY_S)
