"""What callers are told of a run. `views.py` builds these."""

from collections.abc import Iterable
from typing import Annotated, Literal

from pydantic import Field, PlainSerializer

from hardware_mcp.model.actions import Artifact, ErrorInfo
from hardware_mcp.model.approvals import Approval
from hardware_mcp.model.devices import Reading
from hardware_mcp.model.errors import Json
from hardware_mcp.model.record import Omitted, Record, Result
from hardware_mcp.plans.compiled import CompiledCampaign, CompiledSample, FailureRule, Place
from hardware_mcp.plans.report import PlanConsumption, PlanProblem
from hardware_mcp.runs.records import BlockerReason, Pause, RunBrief, RunFlag, StepAttempt, StillOn
from hardware_mcp.runs.status import RunStatus, StepStatus


class RunBlocker(Record):
    reason: BlockerReason
    message: str
    step: int | None
    since: str
    stalled: bool = False


class BlockerHold(RunBlocker):
    needs_resume: Literal[False] = False


class PauseHold(Pause):
    needs_resume: Literal[True] = True


class StepBrief(Record):
    step: int
    status: StepStatus
    summary: str
    device: str | None
    action_id: str | None
    commanded_at: str | None


class MeasuredKey(Record):
    """A step's key parameter: what was asked for, and what was reached."""

    name: str
    target: float
    tolerance: float | None
    unit: str | None
    actual: int | float | None
    within: bool | None


class StepDetails(StepBrief):
    kind: str
    plan_step: int
    operation: str
    name: str | None
    args: Json
    sample_id: Annotated[str | None, Field(alias="vial")]
    condition: dict[str, float]
    finished_at: str | None
    result: Json | None
    readings: dict[str, Reading] | None
    artifacts: list[Artifact] | None
    error: ErrorInfo | None
    sample: Annotated[CompiledSample, PlainSerializer(lambda sample: sample.to_json())] | None
    portion: Annotated[Place | None, Field(alias="aliquot")]
    state: str | None
    key: MeasuredKey | None
    earlier_attempts: list[StepAttempt]


class RunProgress(Record):
    done: int
    total: int
    fraction: float


class RunSummary(Result, RunBrief):
    """Of a bounded size, however long the plan is."""

    approved_by: str | None
    started_at: str | None
    progress: RunProgress
    step_counts: dict[StepStatus, int]
    current: list[StepBrief]
    holds: list[PauseHold | BlockerHold]
    """Why the whole run stands still."""
    waiting: list[RunBlocker]
    """What single steps wait for."""
    stalled: bool
    flags: list[RunFlag]
    flag_count: int
    warnings: list[PlanProblem]
    still_on: list[StillOn] | None
    error: ErrorInfo | None
    replacement_error: ErrorInfo | None
    recorded: bool
    """False if its progress is not on the disk."""


class StartedRun(RunSummary):
    replayed: bool


class RunDetails(RunSummary):
    """A run with a page of its steps."""

    steps: list[StepDetails]
    next_page: int | None


class RunList(Result):
    runs: list[RunBrief]
    next_page: int | None


class ApprovedStep(Record):
    """What an approval fixes about a step. What has its default is left out."""

    number: int
    summary: str
    device: Omitted[str] = None
    name: Omitted[str] = None
    args: Omitted[Json] = None
    retry_on: Omitted[list[str]] = None
    alternatives: Omitted[list[str]] = None
    on_failure: Omitted[FailureRule] = None
    cleanup: Omitted[bool] = None


class RunApproval(Approval):
    """The operator approves exactly these steps."""

    run_id: str
    leave_on: list[str]
    plan_hash: str
    campaign: CompiledCampaign | None
    steps: list[ApprovedStep]
    warnings: list[PlanProblem]
    duration_s: int | float
    consumption: PlanConsumption

    def argument_values(self) -> Iterable[object]:
        return [*self.args.values(), *(value for step in self.steps for value in (step.args or {}).values())]


class DeviceInRun(Record):
    """A device's part in a run."""

    run_id: str
    experiment_id: str
    agent: str
    status: RunStatus
    lease: Literal["run", "step"] | None
    """For how long the run leases it. A rehearsal leases nothing."""
    operations: list[str]
    steps_done: int
    steps_left: int
    next: list[StepBrief]


class ProcedureSummary(Record):
    """A saved procedure, or the `error` in its file."""

    name: str
    description: Omitted[str] = None
    parameters: Omitted[Json] = None
    error: Omitted[str] = None
