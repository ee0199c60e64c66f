"""Watches over runs that measure, remembers what they found, and answers questions about them.

An assay is imported, and works, in a thread: importing SciPy alone takes a second.
"""

import asyncio
from collections.abc import Awaitable, Callable, Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from pathlib import Path
from typing import TYPE_CHECKING, TypeVar

from hardware_mcp.analysis.findings import Axis, Point, SeriesFindings
from hardware_mcp.experience.sources import Source
from hardware_mcp.journal.events import Event
from hardware_mcp.kernel.kernel import Kernel
from hardware_mcp.kernel.tasks import Tasks
from hardware_mcp.model.access import Caller
from hardware_mcp.model.errors import Json, Refused
from hardware_mcp.model.events import EventKind
from hardware_mcp.model.layout import LAB, TWIN_SUFFIX
from hardware_mcp.model.secrets import scrub
from hardware_mcp.plans.assay import Assay, Correction
from hardware_mcp.plans.compiled import CompiledStep
from hardware_mcp.plans.registry import assay_for, assay_of, plugin_code
from hardware_mcp.results import campaign, circumstances, conclusions
from hardware_mcp.results.measurements import snapshot
from hardware_mcp.results.records import SeriesSummary
from hardware_mcp.results.series import series
from hardware_mcp.runs import control
from hardware_mcp.runs.records import StepProgress
from hardware_mcp.runs.run import Run
from hardware_mcp.runs.service import Runs
from hardware_mcp.runs.status import StepStatus

if TYPE_CHECKING:
    from hardware_mcp.analysis.sweeps import SweepAnalysis

T = TypeVar("T")
Fetch = Callable[[Iterable[str]], Awaitable[None]]
MOST_VETOES = 1000
SHARED_FACTS = {"suggestion_vetoed": "veto", "run_measuring": "conclusion", "run_concluded": "conclusion"}
"""By the event that changes it, the kind of fact that other gateways must learn too."""
_DAEMON = Caller("daemon", "viewer", "sdk")
_THREAD = ThreadPoolExecutor(1, "results")


async def in_thread(work: Callable[[], T]) -> T:
    """Raises Refused if an assay's code fails."""

    def guarded() -> T:
        with plugin_code("Working out the results"):
            return work()

    return await asyncio.get_running_loop().run_in_executor(_THREAD, guarded)


class Results:
    def __init__(self, kernel: Kernel, runs: Runs, fetch: Fetch | None = None) -> None:
        """`fetch` copies artifacts here from the benches that have them."""
        self._fetch, self.locate = fetch, kernel.artifacts.verified
        self._kernel, self._runs, self._journal = kernel, runs, kernel.journal
        self._conclusions = self._journal.read.facts("conclusion")
        """By run_id. It is empty from a run's first measurement until its conclusions have been drawn."""
        self._vetoes = self._journal.read.facts("veto")
        self._assays: dict[str, Assay | None] = {}
        """By operation."""
        self._tasks = Tasks()
        self._remembering = asyncio.Lock()
        self._subscriptions = [
            runs.executor.subscribe(self._observe),
            self._journal.subscribe(self._on_run_finished, lambda kind: kind == EventKind.RUN_FINISHED),
        ]
        self._tasks.start(self.remember())

    async def close(self) -> None:
        for unsubscribe in self._subscriptions:
            unsubscribe()
        await self._tasks.close()

    async def parts(self, run: Run) -> list[Run]:
        """The runs that a campaign has started. Any other run is its own only part."""
        if not run.state.plan.campaign_spec:
            return [run]
        ids = [each.run_id for each in run.state.progress.values() if each.run_id]
        return [await self._runs.find(run.state.starter, each) for each in ids if self._runs.knows(each)]

    async def assay(self, run: Run) -> Assay:
        operations = [step.operation for each in await self.parts(run) for step in each.state.steps.values()]
        return await asyncio.to_thread(assay_for, operations)

    async def analysis(self, run: Run) -> "SweepAnalysis":
        copies = [snapshot(each.state) for each in await self.parts(run)]
        assay = await self.assay(run)
        await self._have(lambda: [id_ for copy in copies for id_ in assay.artifacts(copy)])

        def work() -> "SweepAnalysis":
            from hardware_mcp.analysis.sweeps import SweepAnalysis

            return SweepAnalysis(assay.findings(copies, self.locate))

        return await in_thread(work)

    async def series(self, run: Run, *, points: bool) -> list[SeriesSummary]:
        since, until = run.state.started_at, run.brief().finished_at or run.clock.stamp()
        if since is None or run.twins:
            return []
        room = self._kernel.policy.settings.room
        names = {step.device for step in run.state.steps.values()} | run.devices() | {room and room.device}
        devices = [each.policy for each in self._kernel.devices if each.name in names]
        return await self._journal.query(lambda reader: series(reader, devices, since, until, points=points))

    async def read_artifact(self, artifact_id: str, read: Callable[[Path], T]) -> T:
        await self._have(lambda: [artifact_id])
        return await in_thread(lambda: read(self._kernel.artifacts.path(artifact_id)))

    async def _have(self, artifacts: Callable[[], Iterable[str]]) -> None:
        if self._fetch:
            await self._fetch(await in_thread(artifacts))

    def fact(self, kind: str, run_id: str) -> Json:
        return (self._vetoes if kind == "veto" else self._conclusions)[run_id]

    def learn(self, kind: str, run_id: str, fact: Json) -> None:
        """From another gateway. No veto is ever lost, and conclusions only give way to fuller ones."""
        if kind == "veto":
            known = self.vetoed(run_id)
            self._vetoes[run_id] = {"points": known + [each for each in fact["points"] if each not in known]}
        else:
            self._conclusions[run_id] = max(self._conclusions.get(run_id, {}), fact, key=conclusions.extent)

    def vetoed(self, run_id: str) -> list[Point]:
        return list(self._vetoes.get(run_id, {}).get("points", ()))

    async def veto(self, caller: Caller, run: Run, point: Point, reason: str | None) -> None:
        points = self.vetoed(run.run_id)
        if point in points:
            return
        if len(points) >= MOST_VETOES:
            raise Refused("limit_exceeded", f"It has {MOST_VETOES} vetoes.", hint="Narrow the plan instead.")
        self._vetoes[run.run_id] = fact = {"points": [*points, point]}
        run.wake()
        device = LAB + TWIN_SUFFIX if run.twins else None
        event = self._journal.event(
            EventKind.SUGGESTION_VETOED,
            device,
            caller.name,
            run_id=run.run_id,
            point=point,
            reason=scrub(reason),
        )
        await self._journal.commit(event, {"veto": {run.run_id: fact}}, happened=True)

    def sources(self) -> Iterator[Source]:
        """For `search`."""
        return conclusions.sources(dict(self._conclusions))

    async def expect(self, run: Run) -> None:
        """Note that this run will have conclusions, so that a later daemon draws them if this one cannot."""
        if not run.twins and run.run_id not in self._conclusions:
            self._store(EventKind.RUN_MEASURING, run.run_id, None)
            await self._journal.settled()

    async def remember(self) -> None:
        """Draw the conclusions of every run that has ended without them."""
        async with self._remembering:
            for run_id in [run_id for run_id, fact in self._conclusions.items() if not fact]:
                with suppress(Refused):
                    run = await self._runs.find(_DAEMON, run_id)
                    if run.status.has_ended:
                        self._store(EventKind.RUN_CONCLUDED, run_id, await self._conclude(run))

    async def _conclude(self, run: Run) -> conclusions.RunConclusions:
        """A campaign keeps only its best run. The measurements are kept under their own runs."""
        entries = [] if run.state.plan.campaign_spec else await in_thread((await self.analysis(run)).memory)
        if best := campaign.best_run(run.state):
            y = Axis(name=best.objective or "", unit="")
            entries.append(SeriesFindings(series="best conditions", y=y, claims=[best]))
        about = circumstances.of_run(run, await self.parts(run))
        return conclusions.RunConclusions(**dict(about), entries=entries)

    def _store(self, kind: EventKind, run_id: str, drawn: conclusions.RunConclusions | None) -> None:
        self._conclusions[run_id] = fact = drawn.to_json() if drawn else {}
        self._journal.note(self._journal.event(kind, run_id=run_id), {"conclusion": {run_id: fact}})

    def _on_run_finished(self, event: Event) -> None:
        if event.data["run_id"] in self._conclusions:
            self._tasks.start(self.remember())

    async def _observe(self, run: Run, step: CompiledStep, progress: StepProgress) -> None:
        if step.operation not in self._assays:
            self._assays[step.operation] = await asyncio.to_thread(assay_of, step.operation)
        assay = self._assays[step.operation]
        if assay is None or not assay.measures(step):
            return
        await self.expect(run)
        progress.circumstances = (await circumstances.observe(self._kernel, run, step)).to_json()
        if assay.may_correct(step):
            copy = snapshot(run.state, {step.number: progress})
            await self._have(lambda: list(assay.artifacts(copy)))
            _apply(run, step, await in_thread(lambda: assay.correct(copy, step, self._kernel.artifacts.path)))


def _apply(run: Run, step: CompiledStep, correction: Correction) -> None:
    for flag, message in correction.flags:
        run.flag(flag, step.number, message)
    state, added = run.state, list[CompiledStep]()
    for number, model in enumerate(correction.steps, max(state.steps) + 1):
        after = added[-1].number if added else step.number
        changes = {"number": number, "after": [after], "require": None, "delay": None}
        added.append(model.model_copy(update=changes))
    followers = [n for n in state.steps_with(StepStatus.PENDING) if step.number in state.steps[n].after]
    try:
        if added:
            control.add_steps(run, added, followers)
    except Refused as refusal:
        flag, message = correction.if_refused
        run.flag(flag, step.number, f"{message} {refusal.message}")
