"""Builds what callers are told of a run."""

from collections import Counter
from collections.abc import Iterator
from functools import partial
from itertools import islice
from typing import TypeVar

from hardware_mcp.model.alerts import Alert, AlertKind
from hardware_mcp.model.layout import LAB
from hardware_mcp.runs.entries import Withdrawn
from hardware_mcp.runs.records import StepProgress
from hardware_mcp.runs.run import STORAGE, Run
from hardware_mcp.runs.status import StepStatus
from hardware_mcp.runs.summaries import (
    ApprovedStep,
    BlockerHold,
    DeviceInRun,
    MeasuredKey,
    PauseHold,
    RunApproval,
    RunBlocker,
    RunDetails,
    RunProgress,
    RunSummary,
    StepBrief,
    StepDetails,
)

B = TypeVar("B", bound=RunBlocker)
STEPS_PAGE = 50
_LISTED = 20


def summary(run: Run) -> RunSummary:
    state, total = run.state, len(run.state.steps)
    statuses = {number: _status(run, number) for number in state.steps}
    current = [
        n for n, status in statuses.items() if status is not StepStatus.PENDING and not status.has_passed
    ]
    latest = (state.proposal or state.approved[-1]).entry if state.approved else state.first
    pauses = [PauseHold(**dict(pause)) for pause in state.pauses.values()]
    return RunSummary(
        **dict(run.brief()),
        approved_by=state.approved[-1].approved_by if state.approved else None,
        started_at=state.started_at,
        progress=RunProgress(done=state.passed, total=total, fraction=round(state.passed / max(total, 1), 4)),
        step_counts=Counter(statuses.values()),
        current=[_step_brief(run, number) for number in current[:_LISTED]],
        holds=[*pauses, *_blockers(run, BlockerHold, whole_run=True)],
        waiting=_blockers(run, RunBlocker, whole_run=False)[:_LISTED],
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
            message = f"{name} has stalled. {blocker.message}"
            yield alert(
                f"run/{run_id}/{blocker.step}/{blocker.since}", AlertKind.RUN_STALLED, message=message
            )


def _blockers(run: Run, shape: type[B], *, whole_run: bool) -> list[B]:
    blockers = (blocker for blocker in run.blockers.values() if blocker.whole_run is whole_run)
    return [shape.model_validate(blocker, from_attributes=True) for blocker in blockers]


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
