"""Carries out a campaign's steps. Each chooses a point, has it run, and records what came of it.

All that it must remember is in the step's progress, and the run that it starts has a fixed id, so after a
restart it finds that run again.
"""

import asyncio
import math
from statistics import fmean

from hardware_mcp.campaigns import views
from hardware_mcp.campaigns.suggestions import most_promising
from hardware_mcp.model.errors import Json, Refused
from hardware_mcp.plans.campaign import CONCENTRATION, Campaign
from hardware_mcp.plans.campaign_check import step_named
from hardware_mcp.plans.compiled import Requirement, Step
from hardware_mcp.plans.parser import filled
from hardware_mcp.results import next_round
from hardware_mcp.results.service import Results
from hardware_mcp.runs import control
from hardware_mcp.runs.run import Run
from hardware_mcp.runs.service import Runs

_FRUITLESS, _LOOK_S = 3, 0.25


async def carry_out(runs: Runs, results: Results, run: Run, step: Step) -> Json:
    """In the form of an action's record."""
    try:
        return await _Turn(runs, results, run, step).take()
    except Refused as refusal:
        return {"status": "failed", "error": refusal.to_json()}
    finally:
        run.clear(step.number)


class _Turn:
    def __init__(self, runs: Runs, results: Results, run: Run, step: Step) -> None:
        self._runs, self._results, self._run, self._number = runs, results, run, step.number
        self._progress, self._approved = run.state.progress[step.number], run.state.plan.campaign or {}
        self._campaign, self._plan = (
            Campaign.model_validate(self._approved["settings"]),
            self._approved["plan"],
        )
        self._id = f"{run.run_id}.{step.number}"

    async def take(self) -> Json:
        run = self._run
        if self._progress.get("status") != "running":
            run.update(self._number, status="running", commanded_at=run.lab.clock.stamp(), began_t=run.t)
        await self._results.expect(run)
        if not self._runs.knows(self._id):
            run.update(self._number, points=[])
            points = await self._choose()
            if points is None:
                for number in range(self._number + 1, len(run.state.steps) + 1):
                    run.update(number, status="skipped")
                return {"status": "skipped", "error": None}
            run.update(self._number, points=points, run_id=self._id)
            await run.recorded(None)
        child = await self._see_through()
        point = self._progress["points"][0] if self._campaign.objective else None
        result = {"run_id": self._id, "point": point, "status": child.status} | await self._measure(child)
        self._pause_if_fruitless(result)
        return {"status": "succeeded", "error": None, "result": result}

    async def _choose(self) -> list[Json] | None:
        """The points of the next run, once nobody has vetoed them. None ends the campaign."""
        run, campaign = self._run, self._campaign
        while True:
            await run.until(lambda: not (run.state.holds or run.state.proposal))
            spent_s = run.t - run.state.progress[1]["began_t"]
            if campaign.max_hours and spent_s >= 3600 * campaign.max_hours:
                return None
            if self._number == 1 and not campaign.objective:
                return []
            waiting = [each["point"] for each in views.waiting(run.state, self._results.vetoed(run.run_id))]
            if not waiting:
                if not (batch := await self._suggest()):
                    return None
                run.update(self._number, batch=batch, batch_t=run.t)
                run.announce(
                    "run_suggested", points=[each["point"] for each in batch], veto_s=campaign.veto_s
                )
                continue
            made_t = max(each.get("batch_t", 0) for each in run.state.progress.values())
            if run.t - made_t >= campaign.veto_s:
                return waiting[:1] if campaign.objective else waiting
            message = f"Its suggestions wait {campaign.veto_s:g} s for a veto. `results` shows them."
            run.hinder(self._number, "queued", message, holds_all=False)
            await run.changed(_LOOK_S)

    async def _suggest(self) -> list[Json]:
        run, campaign, vetoed = self._run, self._campaign, self._results.vetoed(self._run.run_id)
        if campaign.objective:
            count = min(campaign.batch, campaign.max_runs - self._number + 1)
            return await most_promising(
                run, campaign, self._plan, views.experiments(run.state), vetoed, count
            )
        findings = await self._results.findings(await self._results.parts(run))
        found = await next_round.closer_points(run, self._plan, findings, vetoed, campaign.batch)
        if error := found["error"]:
            raise Refused(error["code"], error["message"], hint=error["hint"])
        return list(found["points"])

    def _source(self) -> Json | None:
        if "run_id" not in self._progress:
            return None
        points = self._progress["points"]
        if self._campaign.objective:
            return dict(filled(self._plan, points[0]))
        return next_round.at(self._plan, [each["temperature_c"] for each in points]) if points else self._plan

    async def _see_through(self) -> Run:
        run, source, starter = self._run, self._source(), self._run.state.starter
        if source and not self._runs.knows(self._id):
            reason = f"Run {self._number} of the campaign {run.run_id}."
            try:
                await self._runs.start(
                    starter, self._id, source, rehearse=run.twins, reason=reason, offer=False
                )
            except Refused:
                # The lab has changed since the batch was checked, so the next attempt chooses afresh.
                run.update(self._number, points=[], batch=[])
                raise
        child = await self._runs.find(starter, self._id)
        if (child.state.source, child.state.starter.name) != (source, starter.name):
            message = f"The id {self._id!r} belongs to a run that is not this campaign's."
            raise Refused("action_id_conflict", message, hint="Cancel it, and start it with a new run_id.")
        offered = None
        try:
            while not child.state.end:
                if child.state.proposal not in (None, offered) and not (child.state.parts or run.state.holds):
                    offered = child.state.proposal
                    self._offer(child)
                if child.state.holds or child.state.proposal:
                    message = f"Its run {self._id!r} is {child.status.replace('_', ' ')}."
                    run.hinder(self._number, "queued", message, holds_all=False)
                else:
                    run.clear(self._number)
                await child.changed(_LOOK_S)
        except asyncio.CancelledError:
            # A daemon that is closing leaves both to the next one.
            if run.state.ending:
                await control.cancel(child, starter, "its campaign has ended")
                await child.until(lambda: child.state.end)
            raise
        return child

    def _offer(self, child: Run) -> None:
        """The campaign's approval covers a run under the same policy that crosses no other soft limit."""
        state, plan = self._run.state, child.state.plan
        asked = {f"{step.device} {step.name}" for step in plan.steps if step.approvals}
        if plan.policy_hash == state.plan.policy_hash and asked <= set(self._approved["may_exceed"]):
            child.record("approved", by=state.parts[0].approved_by, campaign=self._run.run_id)
        else:
            child.announce("approval_requested")

    async def _measure(self, child: Run) -> Json:
        """The mean over the run's samples. What was not measured is None, never zero."""
        objective, values, doubts = self._campaign.objective, [], []
        if objective == CONCENTRATION:
            series = (await self._results.findings([child])).series
            measured = [point.row.measured for points in series.values() for point in points]
            values, doubts = [each.value for each in measured], [each.uncertainty or 0 for each in measured]
        elif objective and child.status == "succeeded":
            number, state = step_named(self._plan, objective.partition(".")[0]), child.state
            own = [n for n, each in state.steps.items() if each.plan_step == number]
            per_vial = [n for n in own if state.steps[n].vial]
            reads = (Requirement(text="", reads={objective: n}) for n in per_vial or own[-1:])
            values = [each.values(state.progress)[objective] for each in reads]
        numbers = [each for each in values if isinstance(each, int | float) and math.isfinite(each)]
        return {
            "value": fmean(numbers) if numbers else None,
            "uncertainty": math.hypot(*doubts) / len(doubts) if doubts else None,
        }

    def _pause_if_fruitless(self, result: Json) -> None:
        run, latest = self._run, [*views.experiments(self._run.state), result][-_FRUITLESS:]
        hint = "See why, then resume or cancel the campaign."
        if result["status"] == "cancelled" or (result["status"] == "failed" and not self._campaign.objective):
            run.pause("failure", f"Its run {self._id!r} ended as {result['status']}.", hint)
        elif self._campaign.objective and [each["value"] for each in latest] == [None] * _FRUITLESS:
            run.pause("failure", f"{_FRUITLESS} runs in a row gave no {self._campaign.objective}.", hint)
