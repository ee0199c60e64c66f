"""What callers are told of a run."""

from collections import Counter
from collections.abc import Iterable, Iterator
from functools import partial
from itertools import islice
from typing import Annotated, Literal

from pydantic import Field, PlainSerializer

from hardware_mcp.model.actions import Artifact, ErrorInfo
from hardware_mcp.model.alerts import Alert, AlertKind
from hardware_mcp.model.approvals import Approval
from hardware_mcp.model.devices import Reading
from hardware_mcp.model.errors import Json
from hardware_mcp.model.layout import LAB
from hardware_mcp.model.record import Omitted, Record, Result
from hardware_mcp.plans.compiled import CompiledCampaign, CompiledSample, FailureRule, Place
from hardware_mcp.plans.report import PlanConsumption, PlanProblem
from hardware_mcp.runs.entries import Withdrawn
from hardware_mcp.runs.records import Pause, RunBlocker, RunBrief, RunFlag, StepAttempt, StepProgress, StillOn
from hardware_mcp.runs.run import STORAGE, Run
from hardware_mcp.runs.status import RunStatus, StepStatus

STEPS_PAGE = 50
_LISTED = 20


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


def summary(run: Run) -> RunSummary:
    state, total = run.state, len(run.state.steps)
    statuses = {number: _status(run, number) for number in state.steps}
    current = [n for n, status in statuses.items() if not (status is StepStatus.PENDING or status.has_passed)]
    latest = (state.proposal or state.approved[-1]).entry if state.approved else state.first
    pauses = [PauseHold(**dict(pause)) for pause in state.pauses.values()]
    blockers = run.blockers.values()
    return RunSummary(
        **dict(run.brief()),
        approved_by=state.approved[-1].approved_by if state.approved else None,
        started_at=state.started_at,
        progress=RunProgress(done=state.passed, total=total, fraction=round(state.passed / max(total, 1), 4)),
        step_counts=Counter(statuses.values()),
        current=[_step_brief(run, number) for number in current[:_LISTED]],
        holds=[*pauses, *(BlockerHold(**dict(blocker)) for blocker in blockers if blocker.whole_run)],
        waiting=[blocker.model_copy() for blocker in blockers if not blocker.whole_run][:_LISTED],
        stalled=run.is_stalled,
        flags=state.flags[-_LISTED:],
        flag_count=len(state.flags),
        warnings=latest.report.warnings[:_LISTED],
        still_on=state.end.still_on if state.end else None,
        error=state.ending.error if state.ending else None,
        replacement_error=state.last.error if isinstance(state.last, Withdrawn) else None,
        recorded=STORAGE not in run.blockers,
    )


def details(run: Run, page: int) -> RunDetails:
    end = page * STEPS_PAGE
    steps = [_step_details(run, number) for number in islice(run.state.steps, end - STEPS_PAGE, end)]
    next_page = page + 1 if end < len(run.state.steps) else None
    return RunDetails(**dict(summary(run)), steps=steps, next_page=next_page)


def approval(run: Run) -> RunApproval:
    assert run.state.proposal
    entry = run.state.proposal.entry
    plan, fields = entry.plan, set(ApprovedStep.model_fields)
    why = [f"Step {step.number}: {why}" for step in plan.steps for why in step.approvals]
    return RunApproval(
        run_id=run.run_id,
        action_id=None,
        device=", ".join(plan.leases),
        action="replace the remaining steps of the run" if run.state.approved else "start the run",
        args={"experiment_id": plan.experiment_id, "steps": len(plan.steps)},
        agent=entry.by,
        reason=entry.reason or plan.objective or None,
        why=why + [f"It leaves {name} on, also if it fails." for name in plan.leave_on or ()],
        leave_on=plan.leave_on or [],
        reversible=False,
        expires_at=entry.expires_at,
        plan_hash=plan.digest(),
        campaign=plan.campaign_spec,
        steps=[ApprovedStep(**step.model_dump(include=fields, exclude_defaults=True)) for step in plan.steps],
        warnings=entry.report.warnings,
        duration_s=entry.report.duration_s,
        consumption=entry.report.consumption,
    )


def device_in(run: Run, device: str) -> DeviceInRun | None:
    """A device on a bench is BENCH/NAME here, whatever the run calls it."""
    state = run.state
    device = {f"{at.bench}/{at.device}": name for name, at in state.locations().items()}.get(device, device)
    own = [number for number in state.steps if state.device_of(number) == device]
    if not own:
        return None
    left = [number for number in own if not state.status_of(number).has_passed]
    return DeviceInRun(
        **run.brief().model_dump(include={"run_id", "experiment_id", "agent", "status"}),
        lease=None if run.twins else state.plan.leases.get(device, "step"),
        operations=list(dict.fromkeys(state.steps[number].operation for number in own)),
        steps_done=len(own) - len(left),
        steps_left=len(left),
        next=[_step_brief(run, number) for number in left[:3]],
    )


def alerts(run: Run) -> Iterator[Alert]:
    run_id, state = run.run_id, run.state
    name = f"The run {run_id!r} ({state.plan.experiment_id})"
    alert = partial(Alert, device=LAB, run_id=run_id)
    if state.proposal:
        entry = state.proposal.entry
        message = f"{name} of {entry.by} waits to be approved or denied."
        yield alert(f"approval/run/{run_id}/{entry.at}", AlertKind.APPROVAL, message=message)
    for key, pause in state.pauses.items():
        if pause.reason != "pause":
            message = f"{name} is paused. {pause.message}"
            yield alert(f"run/{run_id}/{key}/{pause.since}", AlertKind.RUN_PAUSED, message=message)
    for blocker in run.blockers.values():
        if blocker.stalled:
            key = f"run/{run_id}/{blocker.step}/{blocker.since}"
            yield alert(key, AlertKind.RUN_STALLED, message=f"{name} has stalled. {blocker.message}")


def _step_brief(run: Run, number: int) -> StepBrief:
    progress, sent = run.state.progress[number], run.in_flight.get(number, StepProgress())
    return StepBrief(
        step=number,
        status=_status(run, number),
        summary=run.state.steps[number].summary,
        device=run.state.device_of(number) or None,
        action_id=sent.action_id or progress.action_id,
        commanded_at=sent.commanded_at or progress.commanded_at,
    )


def _step_details(run: Run, number: int) -> StepDetails:
    step, progress, brief = run.state.steps[number], run.state.progress[number], _step_brief(run, number)
    key = None
    if step.key:
        within = None if progress.actual is None else step.key.within(progress.actual)
        planned = step.key.model_dump(include={"name", "target", "tolerance", "unit"})
        key = MeasuredKey(**planned, actual=progress.actual, within=within)
    return StepDetails(
        **dict(brief),
        **step.model_dump(include={"kind", "plan_step", "operation", "name", "args", "condition"}),
        **progress.model_dump(include={"finished_at", "result", "readings", "artifacts", "error"}),
        sample_id=step.sample,
        sample=run.state.samples[step.sample] if step.sample else None,
        portion=step.portion,
        state=step.state if brief.status is StepStatus.SUCCEEDED else None,
        key=key,
        earlier_attempts=list(progress.attempts),
    )


def _status(run: Run, number: int) -> StepStatus:
    return StepStatus.RUNNING if number in run.in_flight else run.state.status_of(number)
