"""Checks a plan that may be a campaign. A campaign compiles to one step for each run of its budget."""

import json
from collections.abc import Collection, Iterator

from hardware_mcp.catalog import yaml_reader as nodes
from hardware_mcp.catalog.diagnostics import Mistake
from hardware_mcp.catalog.validation import validate
from hardware_mcp.kernel.kernel import Kernel
from hardware_mcp.model.access import Caller
from hardware_mcp.model.errors import Json, Refused
from hardware_mcp.plans import check as checking
from hardware_mcp.plans import parser
from hardware_mcp.plans.campaign import Bounds, Campaign
from hardware_mcp.plans.compiled import CampaignSettings, CompiledCampaign, CompiledPlan, CompiledStep
from hardware_mcp.plans.parser import SEE_SCHEMA, filled
from hardware_mcp.plans.registry import assay_for, plugin_code
from hardware_mcp.plans.report import PlanConsumption, Report

KEY = "campaign"
MAX_PROBED_STEPS = 100_000
"""Compiled, in all the plans that one check tries."""


async def check(
    where: Kernel | checking.Survey,
    caller: Caller,
    source: Json | str,
    *,
    twins: bool = False,
    earlier: CompiledPlan | None = None,
    done: Collection[int] = (),
) -> Report:
    plan = await checking.off_the_loop(lambda: parser.data(source)) if KEY in source else None
    if plan is None or KEY not in plan:
        return await checking.check(where, caller, source, twins=twins, earlier=earlier, done=done)
    report = Report()
    campaign = _campaign(plan, report)
    if earlier:
        report.error(None, "invalid_argument", "A campaign cannot replace a run's steps.", "Start it anew.")
    if campaign is None or report.errors:
        return report
    points, tried = list(_probes(campaign)), []
    for point in points:
        tried.append((point, each := await checking.check(where, caller, filled(plan, point), twins=twins)))
        if len(points) * len(each.steps) > MAX_PROBED_STEPS:
            message = (
                f"Its bounds and options make {len(points)} plans of some {len(each.steps)} steps, "
                f"and a check tries at most {MAX_PROBED_STEPS} steps."
            )
            report.error(None, "limit_exceeded", message, "Give fewer options, or a shorter plan.")
            return report
    passed = [each for _, each in tried if each.plan]
    if not passed:
        return tried[0][1]
    for point, each in tried:
        report.warnings |= each.warnings
        if not each.plan:
            message = f"It will leave out points such as {json.dumps(point, ensure_ascii=False)}."
            report.warn(
                None, "infeasible_point", f"{message} {each.refusal().message}", "Narrow the factors."
            )
    await checking.off_the_loop(lambda: _require_objective(campaign, plan, passed[0].steps, report))
    if not report.errors:
        _compile(campaign, plan, passed, report)
    return report


def _campaign(plan: Json, report: Report) -> Campaign | None:
    """Takes it out of the plan."""
    mistakes: list[Mistake] = []
    campaign = validate(Campaign, nodes.from_data(plan.pop(KEY), ""), mistakes)
    for each in mistakes:
        message = f"{KEY}: {each.message.replace('This file', 'It', 1)}"
        report.error(None, "invalid_argument", message, SEE_SCHEMA)
    for name in campaign.factors if campaign else ():
        if filled(plan, {name: None}) == plan:
            hint = f"Write ${{{name}}} where its value belongs."
            report.error(None, "invalid_argument", f"The plan does not use the factor {name}.", hint)
    return campaign


def _probes(campaign: Campaign) -> Iterator[dict[str, float | str]]:
    """Every bound and option once, and the two far corners. Each run is checked again by itself."""
    levels = {
        name: [each.min, each.max] if isinstance(each, Bounds) else each
        for name, each in campaign.factors.items()
    }
    first, last = ({name: each[end] for name, each in levels.items()} for end in (0, -1))
    points = [first, *(first | {name: level} for name, each in levels.items() for level in each[1:])]
    yield from points if last in points else [*points, last]


def step_named(plan: Json, id_: str) -> int | None:
    return next((n for n, each in enumerate(plan["operation_sequence"], 1) if each.get("id") == id_), None)


def _require_objective(campaign: Campaign, plan: Json, steps: list[CompiledStep], report: Report) -> None:
    id_, dot, _ = (campaign.objective or "").partition(".")
    if not dot:
        try:
            with plugin_code("Checking the campaign"):
                assay_for(step.operation for step in steps).check_campaign(campaign.objective, steps)
        except Refused as refusal:
            report.refuse(None, refusal)
    elif not step_named(plan, id_):
        report.error(None, "not_found", f"No step has the id {id_!r}.", "Give it to the step that measures.")


def _compile(campaign: Campaign, plan: Json, passed: list[Report], report: Report) -> None:
    plans = [each.plan for each in passed if each.plan]
    first, longest_s = plans[0], max(each.duration_s for each in plans)
    exceeding = [step for each in plans for step in each.steps if step.approvals]
    why = list(dict.fromkeys(reason for step in exceeding for reason in step.approvals))
    report.steps = [
        CompiledStep(
            number=number,
            kind="run",
            summary=f"Run {number} of at most {campaign.max_runs}",
            after=[number - 1] if number > 1 else [],
            plan_step=1,
            operation=KEY,
            duration_s=longest_s,
            approvals=why if number == 1 else [],
        )
        for number in range(1, campaign.max_runs + 1)
    ]
    report.duration_s = longest_s * campaign.max_runs
    report.consumption = PlanConsumption(in_the_first_run=passed[0].consumption)
    report.plan = CompiledPlan(
        experiment_id=first.experiment_id,
        objective=first.objective,
        policy_hash=first.policy_hash,
        twins=first.twins,
        # Its runs take the leases. These only say whose stop or interlock pauses it.
        leases={name: "step" for each in plans for name in each.leases},
        leave_on=first.leave_on,
        steps=report.steps,
        duration_s=report.duration_s,
        campaign_spec=CompiledCampaign(
            settings=CampaignSettings.model_validate(campaign.model_dump()),
            plan=plan,
            may_exceed=sorted({f"{step.device} {step.name}" for step in exceeding}),
        ),
    )
