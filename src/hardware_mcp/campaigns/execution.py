"""Carries out a campaign's steps. Each chooses a point, has it run, and records what came of it.

All that it must remember is in the step's progress, and the run that it starts has a fixed id, so after a
restart it finds that run again.
"""

import asyncio
import contextlib
import math
from collections.abc import Callable
from dataclasses import asdict
from statistics import fmean

from hardware_mcp.model.errors import Json, Refused
from hardware_mcp.model.events import EventKind
from hardware_mcp.plans.compiled import CampaignSettings, CompiledStep, FactorRange
from hardware_mcp.plans.parser import filled
from hardware_mcp.results.campaign import finished_runs, waiting_suggestions
from hardware_mcp.results.point_check import PointCheck, closer_points
from hardware_mcp.results.service import Results
from hardware_mcp.runs import control
from hardware_mcp.runs.bench import PlanRequest
from hardware_mcp.runs.entries import Approved
from hardware_mcp.runs.records import CampaignRun, Point, StepProgress, Suggestion
from hardware_mcp.runs.run import Run
from hardware_mcp.runs.service import Runs
from hardware_mcp.runs.status import RunStatus, StepStatus

_FRUITLESS, _POLL_S = 3, 0.25


async def execute_step(runs: Runs, results: Results, run: Run, step: CompiledStep) -> StepProgress:
    """The `Performer` of a campaign's steps."""
    try:
        return await _Experiment(runs, results, run, step).execute()
    except Refused as refusal:
        return StepProgress.of_error(refusal, StepStatus.FAILED)
    finally:
        run.unblock(step.number)


class _Experiment:
    def __init__(self, runs: Runs, results: Results, run: Run, step: CompiledStep) -> None:
        self._runs, self._results, self._run, self._number = runs, results, run, step.number
        assert run.state.plan.campaign_spec
        self._progress, self._approved = run.state.progress[step.number], run.state.plan.campaign_spec
        self._campaign, self._plan = self._approved.settings, self._approved.plan
        self._id = f"{run.run_id}.{step.number}"

    async def execute(self) -> StepProgress:
        run = self._run
        run.begin_step(self._number)
        await self._results.expect(run)
        if not self._runs.knows(self._id):
            run.update(self._number, StepProgress(points=[]))
            points = await self._choose()
            if points is None:
                for number in range(self._number + 1, len(run.state.steps) + 1):
                    run.skip(number)
                return StepProgress(status=StepStatus.SKIPPED, error=None)
            run.update(self._number, StepProgress(points=points, run_id=self._id))
            await run.recorded(None)
        child = await self._run_child()
        point = self._progress.points[0] if self._campaign.objective and self._progress.points else None
        value, uncertainty = await self._measure(child)
        result = CampaignRun(
            run_id=self._id, point=point, status=child.status, value=value, uncertainty=uncertainty
        )
        self._pause_if_fruitless(result)
        return StepProgress(status=StepStatus.SUCCEEDED, error=None, result=result.to_json())

    async def _choose(self) -> list[Point] | None:
        """The points of the next run, once nobody has vetoed them. None ends the campaign."""
        run, campaign = self._run, self._campaign
        while True:
            await run.until(lambda: not (run.state.pauses or run.state.proposal))
            spent_s = run.t - (run.state.progress[1].began_t or 0)
            if campaign.max_hours and spent_s >= 3600 * campaign.max_hours:
                return None
            if self._number == 1 and not campaign.objective:
                return []
            waiting = [one.point for one in waiting_suggestions(run.state, self._results.vetoed(run.run_id))]
            if not waiting:
                batch = await self._suggest()
                if not batch:
                    return None
                run.update(self._number, StepProgress(batch=batch, batch_t=run.t))
                points = [one.point for one in batch]
                run.announce(EventKind.RUN_SUGGESTED, points=points, veto_s=campaign.veto_s)
                continue
            made_t = max(progress.batch_t for progress in run.state.progress.values())
            if run.t - made_t >= campaign.veto_s:
                return waiting[:1] if campaign.objective else waiting
            message = f"Its suggestions wait {campaign.veto_s:g} s for a veto. `results` shows them."
            run.block(self._number, "queued", message)
            await run.changed(_POLL_S)

    async def _suggest(self) -> list[Suggestion]:
        """None are left if it gives none. Raises Refused if the lab, as it is now, can run none."""
        run, campaign, vetoed = self._run, self._campaign, self._results.vetoed(self._run.run_id)
        if not campaign.objective:
            assay, analysis = await self._results.assay(run), await self._results.analysis(run)
            found = await closer_points(run, self._plan, assay, analysis, vetoed, campaign.batch)
            if found.error:
                raise Refused(found.error.code, found.error.message, hint=found.error.hint)
            return [Suggestion.model_validate(each.to_json()) for each in found.points]
        count, tried = min(campaign.batch, campaign.max_runs - self._number + 1), finished_runs(run.state)
        check = PointCheck(run, lambda points: filled(self._plan, points[0]), vetoed)
        batch = await check.choose(lambda: _most_promising(campaign, tried, count, check.allows))
        if not batch and check.remediable:
            raise check.remediable[-1]
        return batch

    async def _source(self) -> Json | None:
        if self._progress.run_id is None:
            return None
        points = self._progress.points or []
        if self._campaign.objective:
            return dict(filled(self._plan, points[0]))
        return (await self._results.assay(self._run)).plan_at(self._plan, points) if points else self._plan

    async def _start_child(self) -> Run:
        run, source, starter = self._run, await self._source(), self._run.state.starter
        if source and not self._runs.knows(self._id):
            reason = f"Run {self._number} of the campaign {run.run_id}."
            try:
                await self._runs.start(starter, self._id, PlanRequest(source, run.twins), reason, offer=False)
            except Refused:
                # The lab has changed since the batch was checked, so the next attempt chooses afresh.
                run.update(self._number, StepProgress(points=[], batch=[]))
                raise
        child = await self._runs.find(starter, self._id)
        if (child.state.first.source, child.state.starter.name) != (source, starter.name):
            message = f"The id {self._id!r} belongs to a run that is not this campaign's."
            raise Refused("action_id_conflict", message, hint="Cancel it, and start it with a new run_id.")
        return child

    async def _run_child(self) -> Run:
        run, offered = self._run, None
        starting = asyncio.create_task(self._start_child())
        try:
            child = await asyncio.shield(starting)
            while not child.state.end:
                is_new = child.state.proposal not in (None, offered)
                if is_new and not (child.state.approved or run.state.pauses):
                    offered = child.state.proposal
                    self._offer(child)
                if child.state.pauses or child.state.proposal:
                    message = f"Its run {self._id!r} is {child.status.replace('_', ' ')}."
                    run.block(self._number, "queued", message)
                else:
                    run.unblock(self._number)
                await child.changed(_POLL_S)
        except asyncio.CancelledError:
            # A daemon that is closing leaves both to the next one.
            if run.state.ending:
                with contextlib.suppress(Refused):  # Then it has no run.
                    child = await starting
                    await control.cancel(child, run.state.starter, "its campaign has ended")
                    await child.until(lambda: child.state.end)
            starting.cancel()
            raise
        return child

    def _offer(self, child: Run) -> None:
        """The campaign's approval covers a run under the same policy that crosses no other soft limit."""
        state, plan = self._run.state, child.state.plan
        exceeded = {f"{step.device} {step.name}" for step in plan.steps if step.approvals}
        if plan.policy_hash == state.plan.policy_hash and exceeded <= set(self._approved.may_exceed):
            child.record(Approved(by=state.approved[0].approved_by, campaign=self._run.run_id))
        else:
            child.announce(EventKind.APPROVAL_REQUESTED)

    async def _measure(self, child: Run) -> tuple[float | None, float | None]:
        """The mean over the run's samples. What was not measured is None, never zero."""
        objective, values, uncertainties = self._campaign.objective, list[object](), []
        if objective and "." not in objective:
            series = (await self._results.analysis(child)).found.series
            values = [value for each in series for _, value, _ in each.readings]
            uncertainties = [spread or 0 for each in series for _, _, spread in each.readings]
        elif objective and child.status is RunStatus.SUCCEEDED:
            number, state = self._approved.step_named(objective.partition(".")[0]), child.state
            own = [n for n, each in state.steps.items() if each.plan_step == number]
            per_sample = [n for n in own if state.steps[n].sample]
            values = [state.progress[n].value(objective.rpartition(".")[2]) for n in per_sample or own[-1:]]
        numbers = [each for each in values if isinstance(each, int | float) and math.isfinite(each)]
        uncertainty = math.hypot(*uncertainties) / len(uncertainties) if uncertainties else None
        return fmean(numbers) if numbers else None, uncertainty

    def _pause_if_fruitless(self, result: CampaignRun) -> None:
        run, objective = self._run, self._campaign.objective
        values = [earlier.value for earlier in (*finished_runs(run.state), result)]
        hint = "See why, then resume or cancel the campaign."
        if result.status is RunStatus.CANCELLED or (result.status is RunStatus.FAILED and not objective):
            run.pause("failure", f"Its run {self._id!r} ended as {result.status}.", hint)
        elif objective and values[-_FRUITLESS:] == [None] * _FRUITLESS:
            run.pause("failure", f"{_FRUITLESS} runs in a row gave no {objective}.", hint)


def _most_promising(
    campaign: CampaignSettings, tried: list[CampaignRun], count: int, allows: Callable[[Point], bool]
) -> list[Suggestion]:
    from hardware_mcp.analysis.optimiser.batches import suggest_within
    from hardware_mcp.analysis.optimiser.space import Observation, Range

    space = {
        name: Range(each.min, each.max, each.step) if isinstance(each, FactorRange) else each
        for name, each in campaign.factors.items()
    }
    found = suggest_within(
        space,
        [Observation(each.point or {}, each.value, each.uncertainty or 0) for each in tried],
        maximize=campaign.maximize is not None,
        batch=count,
        seed=campaign.seed,
        feasible=lambda point: allows(dict(point)),
    )
    return [Suggestion.model_validate(asdict(each)) for each in found]
