"""The `campaign` key of a plan, and its check. The keys' docstrings are published in the plan's schema."""

import json
from collections.abc import Iterator
from typing import Annotated, Self

from pydantic import Field, StringConstraints, model_validator

from hardware_mcp.catalog.diagnostics import Mistake
from hardware_mcp.catalog.validation import validate
from hardware_mcp.catalog.yaml_reader import from_data
from hardware_mcp.model.errors import Json, Refused, invalid
from hardware_mcp.model.schema import Name, Section
from hardware_mcp.plans.compiled import CampaignSettings, CompiledCampaign, CompiledPlan, CompiledStep
from hardware_mcp.plans.key_types import Label, Seconds
from hardware_mcp.plans.parser import as_refusal, filled
from hardware_mcp.plans.registry import assay_for, plugin_code
from hardware_mcp.plans.report import PlanConsumption, Report

CAMPAIGN = "campaign"
MAX_PROBED_STEPS = 100_000
"""Compiled, in all the plans that one check tries."""
Probe = dict[str, float | str]
_COLUMNS = {"run_id", "point", "status", "value", "expected", "uncertainty"}
Objective = Annotated[str, StringConstraints(pattern=r"^[A-Za-z]\w*(\.\w+)?$", max_length=200)]


class Bounds(Section):
    min: float
    max: float
    step: Annotated[float, Field(gt=0)] | None = None

    @model_validator(mode="after")
    def _in_order(self) -> Self:
        if not 0 < self.max - self.min < 1e100:
            raise ValueError("min must be below max.")
        return self


class Campaign(Section):
    """Repeats the plan as runs, under one approval. With no objective it refines the temperatures."""

    maximize: Objective | None = None
    """concentration, or <id>.<key> of a step's result."""
    minimize: Objective | None = None
    factors: Annotated[
        dict[Name, Bounds | Annotated[list[float | Label], Field(min_length=1, max_length=50)]],
        Field(max_length=20),
    ] = {}
    """A value in the plan that is exactly ${name} stands for that factor."""
    max_runs: int = Field(ge=1, le=500)
    max_hours: Annotated[float, Field(gt=0)] | None = None
    batch: int = Field(default=3, ge=1, le=50)
    veto_s: Seconds = 60
    """How long suggestions wait for a veto."""
    seed: int = Field(default=0, ge=0, lt=2**32)

    @model_validator(mode="after")
    def _one_aim(self) -> Self:
        if self.maximize and self.minimize:
            raise ValueError("Give maximize or minimize, not both.")
        if bool(self.maximize or self.minimize) != bool(self.factors):
            raise ValueError("factors go with maximize or minimize, and each of those needs factors.")
        if taken := sorted(self.factors.keys() & _COLUMNS):
            raise ValueError(f"{taken[0]} is a column of the results. Give that factor another name.")
        return self


class CampaignCheck:
    """The plan is checked at each of `probes`. A campaign compiles to one step for each run of its budget."""

    def __init__(self, plan: Json, replaces: bool) -> None:
        """Takes the key `campaign` out of the plan."""
        self._plan, self._report = plan, Report()
        self._tried: list[tuple[Probe, Report]] = []
        mistakes: list[Mistake] = []
        self._campaign = validate(Campaign, from_data(plan.pop(CAMPAIGN), ""), mistakes)
        for each in mistakes:
            self._report.refuse(None, as_refusal(each, "It", f"{CAMPAIGN}: "))
        factors = self._campaign.factors if self._campaign else {}
        for name in (name for name in factors if filled(plan, {name: None}) == plan):
            hint = f"Write ${{{name}}} where its value belongs."
            self._report.refuse(None, invalid(f"The plan does not use the factor {name}.", hint))
        if replaces:
            self._report.refuse(None, invalid("A campaign cannot replace a run's steps.", "Start it anew."))
        self._points = _corners(factors)

    def probes(self) -> Iterator[Probe]:
        """They end with the campaign's first error."""
        return (point for point in self._points if not self._report.errors)

    def add(self, point: Probe, found: Report) -> None:
        self._tried.append((point, found))
        if len(self._points) * len(found.steps) > MAX_PROBED_STEPS:
            message = (
                f"Its bounds and options make {len(self._points)} plans of some {len(found.steps)} steps, "
                f"and a check tries at most {MAX_PROBED_STEPS} steps."
            )
            self._report.error(None, "limit_exceeded", message, "Give fewer options, or a shorter plan.")

    def finish(self) -> Report:
        report, passed = self._report, [each for _, each in self._tried if each.plan]
        if self._campaign is None or report.errors:
            return report
        if not passed:
            return self._tried[0][1]
        for point, each in self._tried:
            report.warnings |= each.warnings
            if not each.plan:
                shown = json.dumps(point, ensure_ascii=False)
                message = f"It will leave out points such as {shown}. {each.refusal().message}"
                report.warn(None, "infeasible_point", message, "Narrow the factors.")
        with report.catching(None):
            self._compile(CampaignSettings.model_validate(self._campaign.model_dump()), passed)
        return report

    def _compile(self, settings: CampaignSettings, passed: list[Report]) -> None:
        report, plans = self._report, [each.plan for each in passed if each.plan]
        first, longest_s = plans[0], max(each.duration_s for each in plans)
        exceeding = [step for each in plans for step in each.steps if step.approvals]
        may_exceed = sorted({f"{step.device} {step.name}" for step in exceeding})
        compiled = CompiledCampaign(settings=settings, plan=self._plan, may_exceed=may_exceed)
        _require_objective(compiled, first.steps)
        why = list(dict.fromkeys(reason for step in exceeding for reason in step.approvals))
        report.steps = [
            CompiledStep(
                number=number,
                kind="run",
                summary=f"Run {number} of at most {settings.max_runs}",
                after=[number - 1] if number > 1 else [],
                plan_step=1,
                operation=CAMPAIGN,
                duration_s=longest_s,
                approvals=why if number == 1 else [],
            )
            for number in range(1, settings.max_runs + 1)
        ]
        report.duration_s = longest_s * settings.max_runs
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
            campaign_spec=compiled,
        )


def _corners(factors: dict[str, Bounds | list[float | str]]) -> list[Probe]:
    """Every bound and option once, and the two far corners. Each run is checked again by itself."""
    levels = {name: [f.min, f.max] if isinstance(f, Bounds) else f for name, f in factors.items()}
    first, last = ({name: each[end] for name, each in levels.items()} for end in (0, -1))
    points = [first, *(first | {name: level} for name, each in levels.items() for level in each[1:])]
    return points if last in points else [*points, last]


def _require_objective(campaign: CompiledCampaign, steps: list[CompiledStep]) -> None:
    objective = campaign.settings.objective
    id_, dot, _ = (objective or "").partition(".")
    if not dot:
        with plugin_code("Checking the campaign"):
            assay_for(step.operation for step in steps).check_campaign(objective, steps)
    elif not campaign.step_named(id_):
        raise Refused("not_found", f"No step has the id {id_!r}.", hint="Give it to the step that measures.")
