"""One step from ready to ended: what is recorded of it, and what follows a failure."""

import contextlib
from collections.abc import Awaitable, Callable, Sequence

from hardware_mcp.model.errors import DeviceFault, Refused, quoted
from hardware_mcp.plans.compiled import CompiledStep, KeyParameter
from hardware_mcp.runs.action_steps import action_id, sends
from hardware_mcp.runs.records import StepAttempt, StepProgress
from hardware_mcp.runs.run import Run
from hardware_mcp.runs.state import SAMPLE_SKIPPED
from hardware_mcp.runs.status import RunStatus, StepStatus

Performer = Callable[[Run, CompiledStep], Awaitable[StepProgress]]
"""Carries out one kind of step, and gives its outcome."""
Observer = Callable[[Run, CompiledStep, StepProgress], Awaitable[None]]
"""Gets a step that succeeded, with what is about to be recorded of it, before any that follows it starts.

After a crash it may get the same step again."""

# A hold overran if what follows it starts later than this share of its length, and this much real time.
_OVERRUN_SHARE, _OVERRUN_S = 0.1, 5.0
# Skipping a sample or changing the device would answer none of these.
_ALWAYS_ASK = ("interlock_open", "stopped", "leased", "not_permitted", "action_id_conflict")
_VERBS = {StepStatus.FAILED: "failed", StepStatus.REFUSED: "was refused", StepStatus.CANCELLED: "was halted"}
_OF_AN_ATTEMPT = {"action_id", "status", "error", "commanded_at", "finished_at"}
_CLEARED = {*_OF_AN_ATTEMPT, "began_t", "ended_t", "result", "readings", "artifacts", "resolved"}
_RESOLVE = "An operator inspects the instrument and runs `hwmcp resolve`. Then resume the run."
DECIDE = "Replace the remaining steps or cancel, or an operator runs `hwmcp run resume ID --failed-step`."


async def execute(
    run: Run, step: CompiledStep, perform: Performer, observers: Sequence[Observer] = ()
) -> None:
    """One attempt. Unless that ends the step or pauses the run, the step is pending again afterwards."""
    outcome = await sent_before(run, step)
    if outcome is None and step.sample in run.state.skipped_samples:
        run.skip(step.number)
        return
    outcome = outcome or _unmet_requirement(run, step) or await perform(run, step)
    await record_outcome(run, step, outcome, observers)


async def sent_before(run: Run, step: CompiledStep) -> StepProgress | None:
    return await run.bench.outcome(action_id(run, step.number)) if sends(step) else None


async def record_outcome(
    run: Run, step: CompiledStep, outcome: StepProgress, observers: Sequence[Observer] = ()
) -> None:
    progress, result = run.state.progress[step.number], outcome.result or {}
    # Otherwise it was sent before a restart, and only the journal knows how it ended.
    watched = outcome.began_t is not None or not sends(step)
    outcome.commanded_at = outcome.commanded_at or progress.commanded_at
    outcome.finished_at = outcome.finished_at or run.clock.stamp()
    outcome.began_t = outcome.began_t or progress.began_t or run.t_at(outcome.commanded_at)
    outcome.ended_t = run.t if watched else run.t_at(outcome.finished_at)
    if outcome.status is not StepStatus.REFUSED:
        outcome.speed = run.speed(run.state.device_of(step.number) or None)
        _flag_lateness(run, step, outcome.began_t)
    # An operator may have settled it while the run was away. It pauses all the same.
    by_hand = result.get("outcome") and "settled_by" in result
    if outcome.status is StepStatus.UNKNOWN or (by_hand and not progress.resolved):
        outcome.status = StepStatus.UNKNOWN
        run.update(step.number, outcome)
        message = f"Nobody knows whether step {step.number} ({step.summary}) was done."
        run.pause("unknown", message, _RESOLVE, step=step.number, action_id=outcome.action_id)
    elif outcome.status is StepStatus.SUCCEEDED:
        run.recording.add(step.number)
        try:
            if step.key:
                outcome.actual = await _measure(run, step, step.key, outcome, watched)
            for observer in observers:
                await observer(run, step, outcome)
        finally:
            run.recording.discard(step.number)
        run.update(step.number, outcome)
    else:
        run.update(step.number, outcome)
        if not run.state.ending and outcome.status is not StepStatus.SKIPPED:
            _after_failure(run, step, outcome)


def repeat(run: Run, number: int, **changes: object) -> None:
    """Make the step pending, and keep its last attempt. Its next action has a new id."""
    progress, device = run.state.progress[number], run.state.device_of(number) or None
    attempt = StepAttempt(**progress.model_dump(include=_OF_AN_ATTEMPT), device=device)
    fresh = {"status": StepStatus.PENDING, "attempts": [*progress.attempts, attempt]}
    run.update(number, StepProgress.model_validate(dict.fromkeys(_CLEARED) | fresh | changes))


def _after_failure(run: Run, step: CompiledStep, outcome: StepProgress) -> None:
    number, progress = step.number, run.state.progress[step.number]
    error = outcome.error.refusal() if outcome.error else Refused("device_fault", "", hint="")
    error.message = f"Step {number} ({step.summary}) {_VERBS[outcome.status]}: {error.message}"
    codes = set((outcome.result or {}).get("device_codes", ()))
    rule = "ask" if error.code in _ALWAYS_ASK else step.on_failure
    tried = {run.state.device_of(number), *(attempt.device for attempt in progress.attempts)}
    other = next((name for name in step.alternatives if name not in tried), None)
    if "not_begun" in (result := outcome.result or {}) and any(
        map(result.get, ("done", "uncertain", "in_tips"))
    ):
        # A transfer that has moved liquid is never sent again unasked.
        codes, other = set(), None
    if outcome.status is StepStatus.FAILED and codes and codes <= set(step.retry_on) and not progress.retried:
        repeat(run, number, retried=True)
    elif rule == "skip_sample" and step.sample:
        run.flag(SAMPLE_SKIPPED, number, error.message)
        run.skip(number)
    elif rule == "other_device" and other and error.origin != "experiment":
        repeat(run, number, device=other)
    elif rule == "end":
        run.conclude(RunStatus.FAILED, error)
    else:
        run.pause("failure", error.message, f"{error.hint} {DECIDE}".strip(), step=number)


def _unmet_requirement(run: Run, step: CompiledStep) -> StepProgress | None:
    if step.require is None:
        return None
    progress = run.state.progress
    inputs = step.require.inputs(lambda number, key: progress.get(number, StepProgress()).value(key))
    if step.require.is_met(inputs):
        return None
    seen = ", ".join(f"{name} = {'no result' if v is None else quoted(v)}" for name, v in inputs.items())
    message = f"It requires `{step.require.text}`, but {seen}."
    fault = DeviceFault(message, code="precondition_failed", origin="experiment", hint="Nothing was sent.")
    return StepProgress.of_error(fault)


async def _measure(
    run: Run, step: CompiledStep, key: KeyParameter, outcome: StepProgress, watched: bool
) -> float | None:
    actual, name, own = None, key.measured_by, key.device in (None, step.device)
    if name.startswith("result."):
        actual = (outcome.result or {}).get(name.removeprefix("result."))
    elif watched:  # A reading after a restart would not be the value as the step ended.
        device = run.state.device_of(step.number) if own else key.device
        with contextlib.suppress(Refused):
            actual = (await run.bench.read(device or "", [name]))[name].value
    elif own and outcome.readings and name in outcome.readings:
        actual = outcome.readings[name].value
    if isinstance(actual, bool) or not isinstance(actual, int | float):
        run.flag("not_measured", step.number, f"No actual value of {key.name} could be had.")
        return None
    if not key.within(actual):
        message = f"{key.name} was {actual:g}, not {key.target:g} ± {key.tolerance:g} {key.unit or ''}"
        run.flag("out_of_tolerance", step.number, message.strip() + ".")
    return actual


def _flag_lateness(run: Run, step: CompiledStep, began_t: float) -> None:
    """Its times are physical seconds, which a simulation may speed up."""
    state = run.state
    if step.delay and state.status_of(step.delay.after) is StepStatus.SUCCEEDED:
        after, limit_s = step.delay.after, step.delay.longest_s
        late_s = (began_t - (state.progress[after].ended_t or began_t)) * run.speed(state.steps[after].device)
        if late_s > limit_s:
            message = f"It began {late_s:.1f} s after step {after}; the limit is {limit_s:g} s."
            run.flag("delay_missed", step.number, message)
    for hold in map(state.steps.__getitem__, step.after):
        if hold.is_timed and state.status_of(hold.number) is StepStatus.SUCCEEDED:
            speed = run.speed(hold.device)
            lasted_s = (began_t - (state.progress[hold.number].began_t or 0)) * speed
            overran = lasted_s - hold.duration_s > max(_OVERRUN_SHARE * hold.duration_s, _OVERRUN_S * speed)
            if overran and (step.sample or not _sampled(run, hold)):
                lasted = f"lasted {lasted_s:.0f} s, not {hold.duration_s:g} s"
                run.flag("hold_overran", hold.number, f"The hold of step {hold.number} {lasted}.")


def _sampled(run: Run, hold: CompiledStep) -> bool:
    """Taking a portion of a sample ends a hold, however long the device then waits for its next setpoint."""
    sampling = (step for step in run.state.steps.values() if step.portion and hold.number in step.after)
    return any(run.state.status_of(step.number) is StepStatus.SUCCEEDED for step in sampling)
