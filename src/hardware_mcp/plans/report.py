"""What a check found."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from typing import Annotated

from pydantic import PlainSerializer

from hardware_mcp.model.errors import Refused
from hardware_mcp.model.record import Omitted, Record, Result
from hardware_mcp.plans.compiled import CompiledPlan, CompiledStep

PAGE = 40


class PlanProblem(Record, frozen=True):
    step: int | None
    """None for the plan as a whole."""
    code: str
    message: str
    hint: str


class PlanConsumption(Record):
    """What a plan uses up."""

    liquids_ul: Omitted[dict[str, float]] = None
    solids_mg: Omitted[dict[str, float]] = None
    tips: Omitted[int] = None
    wells: Omitted[int] = None
    consumables: Omitted[dict[str, int | float]] = None
    in_the_first_run: "Omitted[PlanConsumption]" = None
    """All that is said of a campaign."""


class StepAction(Record):
    step: int
    """Of the plan as it was written."""
    number: int
    """Of the compiled step."""
    device: str | None
    action: str | None


class StepApproval(StepAction):
    why: list[str]


class StepRetry(StepAction):
    on: list[str]


_WITHOUT_DEFAULTS = PlainSerializer(lambda step: step.model_dump(mode="json", exclude_defaults=True))


class PlanCheck(Result):
    """What `check_plan` gives."""

    valid: bool
    errors: list[PlanProblem]
    warnings: list[PlanProblem]
    error_count: int
    step_count: int
    approval_count: int
    duration_s: int | float
    consumption: PlanConsumption
    approvals: list[StepApproval]
    retries: list[StepRetry]
    steps: list[Annotated[CompiledStep, _WITHOUT_DEFAULTS]]
    next_page: int | None


class StopCompiling(Exception):
    """Compiling cannot go on."""


class AlreadyReported(Exception):
    """The step cannot be compiled, for a reason that an earlier error gives."""


@dataclass
class Report:
    errors: dict[PlanProblem, None] = field(default_factory=dict)
    """Ordered sets, so that a sweep does not repeat itself."""
    warnings: dict[PlanProblem, None] = field(default_factory=dict)
    steps: list[CompiledStep] = field(default_factory=list)
    duration_s: float = 0
    consumption: PlanConsumption = field(default_factory=PlanConsumption)
    plan: CompiledPlan | None = None
    """Only if it is valid."""

    def error(self, step: int | None, code: str, message: str, hint: str) -> None:
        self.errors[PlanProblem(step=step, code=code, message=message, hint=hint)] = None

    def refuse(self, step: int | None, refusal: Refused) -> None:
        self.error(step, refusal.code, refusal.message, refusal.hint)

    @contextmanager
    def catching(self, step: int | None) -> Iterator[None]:
        """A refusal in there becomes an error of that step, and the check goes on."""
        try:
            yield
        except Refused as refusal:
            self.refuse(step, refusal)

    def warn(self, step: int | None, code: str, message: str, hint: str) -> None:
        self.warnings[PlanProblem(step=step, code=code, message=message, hint=hint)] = None

    def result(self, page: int | None = 1) -> PlanCheck:
        """That page of every list, or with None all."""
        cut = slice(None) if page is None else slice((page - 1) * PAGE, page * PAGE)
        errors, warnings = (sorted(each, key=_place) for each in (self.errors, self.warnings))
        approvals = [step for step in self.steps if step.approvals]
        retries = [step for step in self.steps if step.retry_on]
        longest = max(len(errors), len(warnings), len(self.steps))
        return PlanCheck(
            valid=self.plan is not None,
            errors=errors[cut],
            warnings=warnings[cut],
            error_count=len(errors),
            step_count=len(self.steps),
            approval_count=len(approvals),
            duration_s=round(self.duration_s, 1),
            consumption=self.consumption,
            approvals=[
                StepApproval(
                    step=s.plan_step, number=s.number, device=s.device, action=s.name, why=s.approvals
                )
                for s in approvals[cut]
            ],
            retries=[
                StepRetry(step=s.plan_step, number=s.number, device=s.device, action=s.name, on=s.retry_on)
                for s in retries[cut]
            ],
            steps=self.steps[cut],
            next_page=page + 1 if page is not None and page * PAGE < longest else None,
        )

    def refusal(self) -> Refused:
        """For an invalid plan that someone wants to run."""
        errors = sorted(self.errors, key=_place)
        first = errors[0]
        where = "" if first.step is None else f"Step {first.step}: "
        more = f" The plan has {len(errors)} errors in all." if len(errors) > 1 else ""
        refusal = Refused(first.code, where + first.message + more, hint=first.hint)
        refusal.record = refusal.answer() | {"errors": [each.to_json() for each in errors[:PAGE]]}
        return refusal


def _place(problem: PlanProblem) -> int:
    return problem.step or 0
