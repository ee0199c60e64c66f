"""No suggestion is made that the plan check, with the lab's rules, would refuse."""

import asyncio
from collections.abc import Callable, Sequence
from concurrent import futures
from contextlib import suppress
from functools import partial
from typing import TYPE_CHECKING, TypeVar

from hardware_mcp.analysis.findings import Point, RefiningPoint
from hardware_mcp.model.actions import ErrorInfo
from hardware_mcp.model.errors import Json, Refused
from hardware_mcp.plans.assay import Assay
from hardware_mcp.plans.registry import plugin_code
from hardware_mcp.results.records import RefusedPoint, SweepRound
from hardware_mcp.runs.bench import PlanRequest
from hardware_mcp.runs.run import Run

if TYPE_CHECKING:
    from hardware_mcp.analysis.sweeps import SweepAnalysis

T = TypeVar("T")
_MOST_REFUSALS, _CHECK_WAIT_S = 200, 300.0
_LASTING = ("lab_rule", "limit_exceeded", "invalid_argument")
"""Codes that are about the plan itself, and not about what the lab has just now."""
# It waits for the loop, so it must not take one of the threads that the loop waits for.
_THREAD = futures.ThreadPoolExecutor(1, "suggestions")


class PointCheck:
    def __init__(self, run: Run, plan_at: Callable[[list[Point]], Json], vetoed: Sequence[Point]) -> None:
        self._run, self._plan_at, self._vetoed = run, plan_at, vetoed
        self._loop = asyncio.get_running_loop()
        self._abandoned = futures.Future[Refused | None]()
        self.refused: list[tuple[Point, Refused]] = []

    async def choose(self, work: Callable[[], T]) -> T:
        """Does work that calls `allows`. Raises Refused once the check has turned down too many."""
        try:
            return await self._loop.run_in_executor(_THREAD, work)
        finally:
            self._abandoned.set_result(None)

    def allows(self, point: Point) -> bool:
        if point in self._vetoed:
            return False
        if self._abandoned.done():
            raise TimeoutError
        checked = asyncio.run_coroutine_threadsafe(self.check([point]), self._loop)
        futures.wait([checked, self._abandoned], _CHECK_WAIT_S, futures.FIRST_COMPLETED)
        if not checked.done():
            raise Refused("unavailable", "A plan check did not end.", hint="Try again.")
        refusal = checked.result()
        if refusal:
            self.refused.append((point, refusal))
            # Empty stocks or a stopped device refuse every point alike.
            if len(self.refused) >= _MOST_REFUSALS or len(self.remediable) >= _MOST_REFUSALS / 20:
                raise (self.remediable or [refusal])[-1]
        return refusal is None

    @property
    def remediable(self) -> list[Refused]:
        """The refusals that somebody can do something about."""
        return [each for _, each in self.refused if each.code not in _LASTING]

    async def check(self, points: list[Point]) -> Refused | None:
        run = self._run
        try:
            with plugin_code("Writing the next plan"):
                plan = self._plan_at(points)
            await run.bench.check(run.state.starter, PlanRequest(plan, run.twins))
        except Refused as refusal:
            return refusal
        return None


async def closer_points(
    run: Run, plan: Json, assay: Assay, analysis: "SweepAnalysis", vetoed: list[Point], count: int
) -> SweepRound:
    """The round after a sweep: the same plan, at points in between."""
    check, name = PointCheck(run, partial(assay.plan_at, plan), vetoed), assay.refines or ""
    found = []
    with suppress(Refused):
        chosen = await check.choose(lambda: analysis.next_points(count, lambda x: check.allows({name: x})))
        found = [RefiningPoint(point={name: each.x}, reason=each.reason) for each in chosen]
    # Stocks that last for each point need not last for all.
    while found and (refusal := await check.check([each.point for each in found])):
        check.refused.append((found.pop().point, refusal))
    return SweepRound(
        points=found,
        plan=assay.plan_at(plan, [each.point for each in found]) if found else None,
        turned_down=[
            RefusedPoint(point=at, code=why.code, message=why.message) for at, why in check.refused[:5]
        ],
        error=ErrorInfo.of(check.remediable[-1]) if check.remediable and not found else None,
        vetoed=vetoed,
    )
