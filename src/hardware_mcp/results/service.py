"""Watches over runs that measure, remembers what they found, and answers questions about them.

The modules that need SciPy are imported in a thread when they are first needed: that takes a second.
"""

import asyncio
from collections.abc import Awaitable, Callable, Iterable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import TYPE_CHECKING, TypeVar

from hardware_mcp.assays.solubility.injections import injections, is_injection
from hardware_mcp.experience.sources import Source
from hardware_mcp.journal.events import Event
from hardware_mcp.kernel.kernel import Kernel
from hardware_mcp.kernel.tasks import Tasks
from hardware_mcp.model.access import Caller
from hardware_mcp.model.errors import Json, Refused
from hardware_mcp.model.secrets import scrub
from hardware_mcp.plans.compiled import Step
from hardware_mcp.results import circumstances, conclusions
from hardware_mcp.results import series as raw
from hardware_mcp.runs.run import Run
from hardware_mcp.runs.service import Runs
from hardware_mcp.runs.status import ENDED

if TYPE_CHECKING:
    from hardware_mcp.assays.solubility.findings import Findings

T = TypeVar("T")
Fetch = Callable[[Iterable[str]], Awaitable[None]]
MOST_VETOES = 1000
SHARED_FACTS = {"suggestion_vetoed": "veto", "run_measuring": "conclusion", "run_concluded": "conclusion"}
"""By the event that changes it, the kind of fact that other gateways must learn too."""
_DAEMON = Caller("daemon", "viewer", "sdk")
_THREAD = ThreadPoolExecutor(1, "results")


async def in_thread(work: Callable[[], T]) -> T:
    return await asyncio.get_running_loop().run_in_executor(_THREAD, work)


class Results:
    def __init__(self, kernel: Kernel, runs: Runs, fetch: Fetch | None = None) -> None:
        """`fetch` copies artifacts here from the benches that have them."""
        self._fetch = fetch
        self._kernel, self._runs, self._journal = kernel, runs, kernel.journal
        self._remembered = self._journal.read.facts("conclusion")
        """By run_id. It is empty from a run's first measurement until its conclusions have been drawn."""
        self._vetoes = self._journal.read.facts("veto")
        self._tasks = Tasks()
        self._remembering = asyncio.Lock()
        runs.subscribe(self._observe)
        self._unsubscribe = self._journal.subscribe(
            self._on_run_finished, lambda kind: kind == "run_finished"
        )
        self._tasks.start(self.remember())

    async def close(self) -> None:
        self._unsubscribe()
        await self._tasks.close()

    async def parts(self, run: Run) -> list[Run]:
        """The runs that a campaign has started. Any other run is its own only part."""
        if not run.state.plan.campaign:
            return [run]
        ids = [each.run_id for each in run.state.progress.values() if each.run_id]
        return [await self._runs.find(run.state.starter, each) for each in ids if self._runs.knows(each)]

    async def findings(self, runs: Sequence[Run]) -> "Findings":
        copies = {run.run_id: injections(run.state) for run in runs}
        await self._have(each.trace for copy in copies.values() for each in copy)

        def work() -> "Findings":
            from hardware_mcp.assays.solubility.assay import assay
            from hardware_mcp.assays.solubility.findings import Findings

            locate = self._kernel.artifacts.verified
            return Findings({run_id: assay(each, locate) for run_id, each in copies.items()})

        return await in_thread(work)

    async def series(self, run: Run, *, points: bool) -> list[Json]:
        since, until = run.state.started_at, run.brief()["finished_at"] or run.clock.stamp()
        if since is None or run.twins:
            return []
        room = self._kernel.policy.settings.room
        names = {step.device for step in run.state.steps.values()} | run.devices() | {room and room.device}
        devices = [each.policy for each in self._kernel.devices if each.name in names]
        return await self._journal.query(
            lambda reader: raw.series(reader, devices, since, until, points=points)
        )

    async def traces(self, ids: Sequence[str]) -> dict[str, list[tuple[float, float]]]:
        """Enough of each chromatogram to draw it."""
        await self._have(ids)

        def work() -> dict[str, list[tuple[float, float]]]:
            from hardware_mcp.assays.solubility.chromatogram_files import read_chromatogram

            read = {each: read_chromatogram(self._kernel.artifacts.path(each)) for each in ids}
            return {
                id_: raw.thinned(
                    zip(map(float, each.time_min), map(float, each.signal), strict=True), len(each.signal)
                )
                for id_, each in read.items()
            }

        return await in_thread(work)

    async def _have(self, ids: Iterable[str | None]) -> None:
        if self._fetch:
            await self._fetch(filter(None, ids))

    def fact(self, kind: str, run_id: str) -> Json:
        return (self._vetoes if kind == "veto" else self._remembered)[run_id]

    def learn(self, kind: str, run_id: str, fact: Json) -> None:
        """From another gateway. Such facts only grow, so an older one changes nothing."""
        known = self._vetoes if kind == "veto" else self._remembered
        if run_id not in known or len(str(fact)) > len(str(known[run_id])):
            known[run_id] = fact

    def vetoed(self, run_id: str) -> list[Json]:
        return list(self._vetoes.get(run_id, {}).get("points", ()))

    async def veto(self, caller: Caller, run: Run, point: Json, reason: str | None) -> None:
        if point in (points := self.vetoed(run.run_id)):
            return
        if len(points) >= MOST_VETOES:
            raise Refused("limit_exceeded", f"It has {MOST_VETOES} vetoes.", hint="Narrow the plan instead.")
        self._vetoes[run.run_id] = fact = {"points": [*points, point]}
        run.wake()
        data = {"run_id": run.run_id, "point": point, "reason": scrub(reason)}
        event = self._journal.event(
            "suggestion_vetoed", "lab@sim" if run.twins else None, caller.name, **data
        )
        await self._journal.commit(event, {"veto": {run.run_id: fact}}, happened=True)

    def sources(self) -> Iterator[Source]:
        """For `search`."""
        return conclusions.sources(dict(self._remembered))

    async def expect(self, run: Run) -> None:
        """Note that this run will have conclusions, so that a later daemon draws them if this one cannot."""
        if not run.twins and run.run_id not in self._remembered:
            self._keep("run_measuring", run.run_id, {})
            await self._journal.settled()

    async def remember(self) -> None:
        """Draw the conclusions of every run that has ended without them."""
        async with self._remembering:
            for run_id in [run_id for run_id, fact in self._remembered.items() if not fact]:
                try:
                    run = await self._runs.find(_DAEMON, run_id)
                except Refused:
                    continue
                if run.status in ENDED:
                    entries = conclusions.kept(await self.findings([run])) + conclusions.of_campaign(
                        run.state
                    )
                    self._keep(
                        "run_concluded", run_id, about(run, await self.parts(run)) | {"entries": entries}
                    )

    def _keep(self, kind: str, run_id: str, fact: Json) -> None:
        self._remembered[run_id] = fact
        self._journal.note(self._journal.event(kind, run_id=run_id), {"conclusion": {run_id: fact}})

    def _on_run_finished(self, event: Event) -> None:
        if event.data["run_id"] in self._remembered:
            self._tasks.start(self.remember())

    async def _observe(self, run: Run, step: Step, record: Json) -> None:
        if not is_injection(step):
            return
        await self.expect(run)
        record.circumstances = await circumstances.observe(self._kernel, run, step)
        if step.reference:
            copy = injections(run.state, {step.number: record})
            await self._have(each.trace for each in copy)

            def work() -> Callable[[], None]:
                from hardware_mcp.assays.solubility.assay import assay
                from hardware_mcp.assays.solubility.recalibration import respond

                made = assay(copy, self._kernel.artifacts.path)
                return lambda: respond(run, step, made)

            (await in_thread(work))()


def about(run: Run, parts: Sequence[Run]) -> Json:
    """`parts` are a campaign's runs, or the run itself."""
    noted = circumstances.gathered(record for each in parts for record in each.state.progress.values())
    policies = (run.policy.devices.get(name) for name in run.devices())
    return {
        **{key: run.brief()[key] for key in ("experiment_id", "status", "finished_at")},
        "objective": run.state.plan.objective,
        "simulated": run.twins
        or any(each["simulated"] for each in noted["devices"])
        or any(each["simulated"] for each in run.state.locations().values())
        or any(each.simulated for each in policies if each),
        **noted,
    }
