"""The lab's runs: starting them, finding them, and picking them up after a restart."""

import asyncio
import logging
import secrets
from collections.abc import Callable, Iterator, Mapping
from functools import partial
from typing import Protocol

from hardware_mcp.journal.events import Event
from hardware_mcp.kernel.actions.records import REPLAY_WINDOW
from hardware_mcp.kernel.kernel import Kernel
from hardware_mcp.kernel.supervision.supervisor import RunEnd
from hardware_mcp.kernel.tasks import Tasks
from hardware_mcp.model.access import Caller, same_agent
from hardware_mcp.model.alerts import Alert, AlertKind
from hardware_mcp.model.approvals import Approval
from hardware_mcp.model.errors import Json, Refused, quoted, suggest
from hardware_mcp.model.events import EventKind
from hardware_mcp.model.layout import LAB
from hardware_mcp.model.secrets import scrub
from hardware_mcp.plans.check import check
from hardware_mcp.plans.report import Report
from hardware_mcp.runs import control, proposals, views
from hardware_mcp.runs.action_steps import DISK_WAIT_S
from hardware_mcp.runs.audit import AuditTrail
from hardware_mcp.runs.bench import Bench, CheckedPlan, PlanRequest
from hardware_mcp.runs.engine import Engine
from hardware_mcp.runs.entries import Entry, Made, Paused, parse_entries
from hardware_mcp.runs.local_bench import LocalBench, check_locally
from hardware_mcp.runs.records import RunBrief
from hardware_mcp.runs.repository import RepositoryFactory, RunRepository
from hardware_mcp.runs.run import STORAGE, Run
from hardware_mcp.runs.status import RunStatus
from hardware_mcp.runs.step_execution import Observer, Performer
from hardware_mcp.runs.summaries import DeviceInRun

MAX_UNFINISHED = 100
_TICK_S, _STORAGE_RETRY_S, _LAST_SAVE_S, _RECOVERY_S = 0.25, 2.0, 2.0, 20.0
_SEE_HISTORY = "`history` shows what it did. Start the rest with a new run_id."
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


class Runs:
    def __init__(
        self,
        kernel: Kernel,
        performers: Mapping[str, Performer],
        remote: RemoteBenches | None = None,
        audit: AuditTrail | None = None,
        repository: RepositoryFactory = RunRepository,
    ) -> None:
        self._kernel, self._clock, self._remote = kernel, kernel.clock, remote
        self._performers, self._audit = performers, audit or AuditTrail(kernel)
        self._observers: list[Observer] = []
        self.live: dict[str, Run] = {}
        self._tasks = Tasks()
        self._starting = asyncio.Lock()
        self._unsubscribe = kernel.journal.subscribe(self._on_event)
        kernel.approvals.include(_Proposals(self))
        self._open(repository)

    def _open(self, repository: RepositoryFactory) -> None:
        self._repository = repository(self._kernel.policy.root, self)
        self._own_briefs = self._audit.briefs() if self._repository.is_leader else None
        self._last_read: Run | None = None
        self._ticking: asyncio.Task[None] | None = None
        self._away_s = self._repository.away_s(self._clock.now())
        self._opened_at = self._clock.monotonic()
        self._recovery = self._tasks.start(self.recover())

    @property
    def _briefs(self) -> dict[str, RunBrief]:
        """While another gateway leads, only the audit trail is up to date."""
        return self._audit.briefs() if self._own_briefs is None else self._own_briefs

    def use_benches(self, remote: RemoteBenches) -> None:
        """The daemon has become a gateway. Runs that it already has stay on its own devices."""
        self._remote = remote

    async def change_repository(self, repository: RepositoryFactory) -> None:
        """This gateway begins or ceases to lead. What it had in memory counts no more."""
        self._repository.retire()
        for run in self.live.values():
            run.abandoned = True
            run.wake()
        await self._tasks.close()
        await self._repository.close()
        self.live.clear()
        self._open(repository)
        await asyncio.wait([self._recovery])

    async def suspend(self) -> None:
        """Runs stay unfinished. The kernel halts what is under way, and the next daemon finds that."""
        self._unsubscribe()
        await self._tasks.close()

    async def close(self) -> None:
        """After the kernel has closed: a database that hangs must not keep it from making things safe."""
        await asyncio.gather(*(run.recorded(_LAST_SAVE_S) for run in self.live.values()))
        await self._repository.close()

    def subscribe(self, observer: Observer) -> Callable[[], None]:
        """Gives the function that unsubscribes."""
        self._observers.append(observer)
        return partial(self._observers.remove, observer)

    async def report(self, caller: Caller, plan: Json | str, twins: bool) -> Report:
        """Check a plan where it would run."""
        if self._remote and self._remote.in_use:
            return await self._remote.report(caller, PlanRequest(plan, twins))
        return await check(self._kernel, caller, plan, twins=twins)

    async def start(
        self,
        caller: Caller,
        run_id: str | None,
        source: Json | str,
        *,
        rehearse: bool = False,
        reason: str | None = None,
        offer: bool = True,
    ) -> tuple[Run, bool]:
        """The run, and whether this repeats an earlier request. A caller who leaves takes nothing back.

        Without `offer`, no operator is asked: a campaign sees to the approval of its runs.
        """
        starting = asyncio.create_task(
            self._start(caller, run_id, PlanRequest(source, rehearse), reason, offer)
        )
        starting.add_done_callback(lambda ended: ended.cancelled() or ended.exception())
        return await asyncio.shield(starting)

    async def find(self, caller: Caller, run_id: str) -> Run:
        """A run that has ended is read from the disk. A rehearsal is its owner's alone."""
        if run_id not in self.live:
            await asyncio.wait([self._recovery])
        brief = self._briefs.get(run_id)
        if brief is None or not _visible(caller, brief):
            known = (brief.run_id for brief in self.listed(caller)[:200])
            raise Refused("not_found", f"There is no run {quoted(run_id)}.", hint=suggest(run_id, known))
        if run := self.live.get(run_id):
            return run
        if not brief.status.has_ended and self._repository.is_leader:
            await self._pick_up(run_id)
            return await self.find(caller, run_id)
        if self._last_read is None or self._last_read.run_id != run_id or not self._last_read.state.end:
            stored = await self._repository.entries(run_id)
            if stored is None:
                raise Refused("not_found", f"The run {run_id!r} {self._lost()}", hint=_SEE_HISTORY)
            # A stop must not wait for a long one.
            run = await asyncio.to_thread(lambda: self._load(parse_entries(stored)))
            if not run.state.end and self._repository.is_leader:
                # Only the journal knows that it was given up, unless DBOS has revived it meanwhile.
                ended = self._last_read is not None and self._last_read.run_id == run_id
                return await self.find(caller, run_id) if ended else self.revive(stored)
            self._last_read = run
        return self._last_read

    def knows(self, run_id: str) -> bool:
        return run_id in self._briefs

    def listed(self, caller: Caller) -> list[RunBrief]:
        """Newest first."""
        briefs = self._briefs | {run_id: run.brief() for run_id, run in self.live.items()}
        found = [brief for brief in briefs.values() if _visible(caller, brief)]
        return sorted(found, key=lambda brief: brief.requested_at, reverse=True)

    async def proposals(self) -> dict[str, Run]:
        """The runs that wait for an operator's approval."""
        await asyncio.wait([self._recovery], timeout=_RECOVERY_S)
        for run in self.live.values():
            proposals.expire(run)
        return {run_id: run for run_id, run in self.live.items() if run.state.proposal}

    def using(self, caller: Caller, device: str) -> list[DeviceInRun]:
        """The device's part in each unfinished run. Those that have begun come first."""
        runs = sorted(self.live.values(), key=lambda run: not run.state.started_at)
        parts = (views.device_in(run, device) for run in runs if _visible(caller, run.brief()))
        return [part for part in parts if part]

    def alerts(self) -> Iterator[Alert]:
        if problem := self._repository.problem():
            yield Alert("runs/storage", AlertKind.RUN_STALLED, LAB, problem)
        for run in self.live.values():
            if not run.twins:
                yield from views.alerts(run)
        for run_id in self._missing() if self._recovery.done() else ():
            message = f"The run {run_id!r} cannot be read from {self._repository.place}, and stands still."
            yield Alert(f"run/{run_id}/storage", AlertKind.RUN_STALLED, LAB, message)

    def _missing(self) -> list[str]:
        """The runs that should be under way here and are not, oldest first."""
        briefs = [brief for brief in (self._own_briefs or {}).values() if not brief.status.has_ended]
        briefs.sort(key=lambda brief: brief.requested_at)
        return [brief.run_id for brief in briefs if brief.run_id not in self.live]

    def _lost(self) -> str:
        return f"is not in {self._repository.place}: that was replaced."

    def _load(self, entries: list[Entry]) -> Run:
        return Run(entries, self._kernel, self._audit, self._connect)

    def _connect(self, run: Run) -> Bench:
        if isinstance(run.state.cursor, int):
            return LocalBench(self._kernel, run.state.starter, run.run_id, run.twins)
        if self._remote is None:
            raise Refused(
                "unavailable", "The run is on benches, and this lab has none.", hint="Add them again."
            )
        return self._remote.connect(run)

    async def _check(self, caller: Caller, request: PlanRequest) -> CheckedPlan:
        if self._remote and self._remote.in_use:
            return await self._remote.check(caller, request)
        return await check_locally(self._kernel, caller, request)

    async def _start(
        self, caller: Caller, given_id: str | None, request: PlanRequest, reason: str | None, offer: bool
    ) -> tuple[Run, bool]:
        await asyncio.wait([self._recovery])
        repository = self._repository
        run_id, checked = given_id or self._id_for(caller, request), None

        def new_run(checked: CheckedPlan) -> Run:
            fields = {"run_id": run_id, "starter": caller.to_json(), "rehearse": request.twins}
            fields |= {"at": self._clock.stamp(), "reason": scrub(reason)}
            policy, now = self._kernel.policy, self._clock.now()
            return self._load([proposals.entry(Made, checked, caller, policy, now, **fields)])

        if run_id not in self._briefs:
            checked = await self._check(caller, request)
            try:
                await new_run(checked).bench.require_unused(1)
            except Refused:
                if run_id not in self._briefs:  # Or a repeat of the request has overtaken it.
                    raise
        async with self._starting:
            if checked and not given_id:
                run_id = self._id_for(caller, request)
            if run_id in self._briefs:
                return await self._repeated(caller, run_id, request), True
            checked = checked or await self._check(caller, request)
            if len(self.live) >= MAX_UNFINISHED:
                message = f"The lab has {MAX_UNFINISHED} unfinished runs already."
                raise Refused("not_permitted", message, hint="Wait for those, or cancel some.")
            await repository.open()
            run = new_run(checked)
            await self._store(run, repository)
            self._execute(run)
            self._catch_up(run)
            if offer and run.state.proposal:
                proposals.offer(run, caller)
            return run, False

    async def _store(self, run: Run, repository: RunRepository) -> None:
        # The journal's brief comes first: it is what makes the next daemon look for the run.
        brief = run.brief().model_copy(update={"stored": False})
        event = self._audit.event(
            EventKind.RUN_REQUESTED, brief.agent, brief, plan_hash=run.state.plan.digest()
        )
        await self._audit.commit(event, brief)
        self._briefs[run.run_id], self.live[run.run_id] = run.brief(), run
        try:
            await repository.begin(run.state.first.to_json())
        except Refused:
            if self.live.get(run.run_id) is run:
                del self.live[run.run_id]
                self._forget(run.run_id)
            raise

    def _id_for(self, caller: Caller, request: PlanRequest) -> str:
        """With no id, a request repeats the caller's unfinished run of the same plan, if there is one."""
        for run in self.live.values():
            if (
                same_agent(run.state.starter.name, caller.name)
                and not run.state.ending
                and _began_as(run, request)
            ):
                return run.run_id
        return secrets.token_hex(8)

    async def _repeated(self, caller: Caller, run_id: str, request: PlanRequest) -> Run:
        brief = self._briefs[run_id]
        if same_agent(brief.agent, caller.name):
            run = await self.find(caller, run_id)
            recent = not run.state.end or run.t - run.state.end.t <= REPLAY_WINDOW.total_seconds()
            if recent and _began_as(run, request):
                return run
        raise Refused(
            "action_id_conflict",
            f"The id {run_id!r} was used by {brief.agent} at {brief.requested_at} for {brief.experiment_id}.",
            hint="No run was started. If this is new work, give it a new run_id.",
        )

    async def recover(self) -> None:
        for run_id in self._missing():
            try:
                await self._pick_up(run_id)
            except Refused as refusal:
                _log.error("The run %s cannot be picked up: %s", run_id, refusal.message)
                if self._repository.is_damaged:
                    await self._end_lost_run(run_id)

    async def _pick_up(self, run_id: str) -> None:
        if stored := await self._repository.adopt(run_id):
            self.revive(stored)
        elif self._briefs[run_id].stored is False:
            self._forget(run_id)
        else:
            failed = {"status": RunStatus.FAILED, "finished_at": self._clock.stamp()}
            self._briefs[run_id] = brief = self._briefs[run_id].model_copy(update=failed)
            error = Refused("unavailable", f"The run {self._lost()}", hint=_SEE_HISTORY).to_json()
            self._audit.note(
                self._audit.event(EventKind.RUN_FINISHED, brief.agent, brief, error=error), brief
            )
            await self._end_lost_run(run_id)

    async def _end_lost_run(self, run_id: str) -> None:
        """Nothing is known of the run, so nobody watches what it has on."""
        starter = Caller(self._briefs[run_id].agent, "agent", "sdk")
        await LocalBench(self._kernel, starter, run_id).leave(RunEnd(campaign=True))
        if self._remote:
            await self._remote.end_lost_run(starter, run_id)

    def _forget(self, run_id: str) -> None:
        """It was never stored, so nothing of it was sent, and a repeated request may start it."""
        self._briefs.pop(run_id, None)
        self._audit.forget(run_id)

    def revive(self, entries: list[Json]) -> Run:
        if run := self.live.get(entries[0]["run_id"]):
            return run
        run = self._load(parse_entries(entries))
        run.bench = self._connect(run)  # A run that cannot reach its devices is not picked up.
        known = self._briefs.setdefault(
            run.run_id, run.brief().model_copy(update={"status": RunStatus.FAILED})
        )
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
            self._briefs[run.run_id], self._last_read = run.brief(), self.live.pop(run.run_id)
            outcome = views.summary(run).model_dump(mode="json", include={"error", "still_on", "flag_count"})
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
            if self._recovery.done() and not outage:
                self._repository.beat(self._clock.now())
            for run in list(self.live.values()):
                proposals.expire(run)
                _announce_stalls(run)
            if retrying is None or retrying.done():
                retrying = self._tasks.start(self._store_again())
            await asyncio.sleep(_TICK_S)

    async def _store_again(self) -> None:
        await self._repository.try_again()
        await asyncio.sleep(_STORAGE_RETRY_S)


class _Proposals:
    """The runs' part in the kernel's approval service."""

    def __init__(self, runs: Runs) -> None:
        self._runs = runs

    async def waiting(self) -> list[Approval]:
        return [views.approval(run) for run in (await self._runs.proposals()).values()]

    async def find(self, run_id: str) -> Approval | None:
        run = (await self._runs.proposals()).get(run_id) if self._runs.knows(run_id) else None
        return views.approval(run) if run else None

    async def approve(self, caller: Caller, run_id: str) -> None:
        run = self._runs.live[run_id]
        await proposals.approve(run, caller)
        await run.recorded(DISK_WAIT_S)

    async def deny(self, caller: Caller, run_id: str, reason: str | None) -> None:
        run = self._runs.live[run_id]
        proposals.deny(run, caller, reason)
        await run.recorded(DISK_WAIT_S)


def _announce_stalls(run: Run) -> None:
    stall_s = run.policy.settings.runs.stall_s
    if run.unsaved and run.t - run.unsaved[0].t >= stall_s and STORAGE not in run.blockers:
        run.block(STORAGE, "storage", "Its progress is not being stored.", whole_run=True)
    for blocker in run.blockers.values():
        if blocker.reason != "queued" and not blocker.stalled and run.t - blocker.since_t >= stall_s:
            blocker.stalled = True
            run.announce(
                EventKind.RUN_STALLED, reason=blocker.reason, message=blocker.message, step=blocker.step
            )


def _began_as(run: Run, request: PlanRequest) -> bool:
    return (run.state.first.source, run.state.first.rehearse) == (request.source, request.twins)


def _visible(caller: Caller, brief: RunBrief) -> bool:
    return not brief.rehearsal or same_agent(caller.name, brief.agent)
