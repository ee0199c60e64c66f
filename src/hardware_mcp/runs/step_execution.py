"""One step from ready to ended: what is recorded of it, and what follows a failure."""

import contextlib
from collections.abc import Awaitable, Callable, Sequence

from hardware_mcp.model.errors import DeviceFault, Json, Refused, quoted
from hardware_mcp.plans.compiled import SAMPLE_READY, Step
from hardware_mcp.runs import action_steps
from hardware_mcp.runs.run import Run
from hardware_mcp.runs.wait_steps import watch

Observer = Callable[[Run, Step, Json], Awaitable[None]]
"""Gets a step that succeeded, with what is about to be recorded of it, before any that follows it starts.

After a crash it may get the same step again."""

Performer = Callable[[Run, Step], Awaitable[Json]]

# A hold overran if what follows it starts later than this share of its length, and this much real time.
_OVERRUN_SHARE, _OVERRUN_S = 0.1, 5.0
# Skipping a sample or changing the device would answer none of these.
_ALWAYS_ASK = ("interlock_open", "stopped", "leased", "not_permitted", "action_id_conflict")
_VERBS = {"failed": "failed", "refused": "was refused", "cancelled": "was halted"}
_RESOLVE = "An operator inspects the instrument and runs `hwmcp resolve`. Then resume the run."
DECIDE = "Replace the remaining steps or cancel, or an operator runs `hwmcp run resume ID --failed-step`."


async def carry_out(
    run: Run, step: Step, observers: Sequence[Observer], perform: Performer | None = None
) -> None:
    """One attempt. Unless that ends the step or holds it, the step is pending again afterwards."""
    record = await sent_before(run, step)
    if record is None:
        if step.vial in run.state.skipped_vials:
            run.update(step.number, status="skipped")
            return
        perform = perform or run.lab.performers.get(step.kind, action_steps.send if sends(step) else watch)
        record = _unmet(run, step) or await perform(run, step)
    await enter(run, step, record, observers)


def sends(step: Step) -> bool:
    return step.kind in ("set", "invoke")


async def sent_before(run: Run, step: Step) -> Json | None:
    record = await run.lab.outcome(action_steps.action_id(run, step.number)) if sends(step) else None
    return record if record and record["run_id"] == run.run_id else None


async def enter(run: Run, step: Step, record: Json, observers: Sequence[Observer] = ()) -> None:
    progress = run.state.progress[step.number]
    changes: Json = {
        key: record[key] for key in ("action_id", "result", "readings", "artifacts", "error") if key in record
    }
    changes |= {
        "status": record["status"],
        "commanded_at": record.get("requested_at", progress.get("commanded_at")),
        "finished_at": record.get("finished_at", run.lab.clock.stamp()),
    }
    changes["began_t"] = record.get("began_t", progress.get("began_t")) or run.t_at(changes["commanded_at"])
    changes["ended_t"] = run.t if "began_t" in record or not sends(step) else run.t_at(changes["finished_at"])
    if record["status"] != "refused":
        _flag_lateness(run, step, changes["began_t"])
    # An operator may have settled it while the run was away. It pauses all the same.
    by_hand = record.get("result", {}).get("outcome") and "settled_by" in record["result"]
    if record["status"] == "unknown" or (by_hand and not progress.get("resolved")):
        run.update(step.number, **changes | {"status": "unknown"})
        message = f"Nobody knows whether step {step.number} ({step.summary}) was done."
        _ask(run, step, "unknown", message, _RESOLVE, action_id=record["action_id"])
    elif record["status"] == "succeeded":
        if step.key:
            changes["actual"] = await _actual(run, step, record)
        for observer in observers:
            await observer(run, step, changes)
        run.update(step.number, **changes)
    else:
        run.update(step.number, **changes)
        if not run.state.ending and record["status"] != "skipped":
            _after_failure(run, step, record)


def again(run: Run, number: int, **changes: object) -> None:
    """Make the step pending, with its last attempt put by. Its next action has a new id."""
    progress = run.state.progress[number]
    kept = ("action_id", "status", "error", "commanded_at", "finished_at")
    attempt = {key: progress.get(key) for key in kept} | {
        "device": progress.get("device", run.state.steps[number].device)
    }
    cleared = dict.fromkeys((*kept, "began_t", "ended_t", "result", "readings", "artifacts", "resolved"))
    attempts = [*progress.get("attempts", ()), attempt]
    run.update(number, **cleared | {"status": "pending", "attempts": attempts} | changes)


def _after_failure(run: Run, step: Step, record: Json) -> None:
    number, error, progress = step.number, record["error"] or {}, run.state.progress[step.number]
    codes = record.get("result", {}).get("device_codes", ())
    message = f"Step {number} ({step.summary}) {_VERBS[record['status']]}: {error.get('message', '')}"
    rule = "ask" if error.get("code") in _ALWAYS_ASK else step.on_failure
    tried = {each["device"] for each in progress.get("attempts", ())} | {action_steps.device_of(run, step)}
    other = next((name for name in step.alternatives if name not in tried), None)
    if (
        record["status"] == "failed"
        and codes
        and set(codes) <= set(step.retry_on)
        and not progress.get("retried")
    ):
        again(run, number, retried=True)
    elif rule == "skip_sample" and step.vial:
        run.flag("sample_skipped", number, message)
        run.update(number, status="skipped")
    elif rule == "other_device" and other and error.get("origin") != "experiment":
        again(run, number, device=other)
    elif rule == "end":
        run.conclude("failed", error | {"message": message})
    else:
        _ask(run, step, "failure", message, f"{error.get('hint', '')} {DECIDE}".strip())


def _ask(run: Run, step: Step, reason: str, message: str, hint: str, **more: object) -> None:
    run.pause(reason, message, hint, key=f"step {step.number}", step=step.number, **more)


def _unmet(run: Run, step: Step) -> Json | None:
    if step.require is None or step.require.holds(run.state.progress):
        return None
    values = step.require.values(run.state.progress)
    seen = ", ".join(f"{name} = {'no result' if v is None else quoted(v)}" for name, v in values.items())
    message = f"It requires `{step.require.text}`, but {seen}."
    fault = DeviceFault(message, code="precondition_failed", origin="experiment", hint="Nothing was sent.")
    return {"status": "refused", "error": fault.to_json()}


async def _actual(run: Run, step: Step, record: Json) -> float | None:
    assert step.key
    key, actual = step.key, None
    if key.measured_by.startswith("result."):
        actual = record.get("result", {}).get(key.measured_by.removeprefix("result."))
    elif "began_t" in record or not sends(step):
        # A reading after a restart would not be the value as the step ended.
        device = action_steps.device_of(run, step) if key.device in (None, step.device) else key.device
        with contextlib.suppress(Refused):
            actual = (await run.lab.read(run.caller, device or "", [key.measured_by]))[key.measured_by][
                "value"
            ]
    elif key.device in (None, step.device):
        actual = record["readings"].get(key.measured_by, {}).get("value")
    if isinstance(actual, bool) or not isinstance(actual, int | float):
        run.flag("not_measured", step.number, f"No actual value of {key.name} could be had.")
        return None
    if not key.within(actual):
        message = (
            f"{key.name} was {actual:g}, not {key.target:g} ± {key.tolerance:g} {key.unit or ''}".strip()
        )
        run.flag("out_of_tolerance", step.number, message + ".")
    return actual


def _flag_lateness(run: Run, step: Step, began_t: float) -> None:
    state = run.state

    def since_end(number: int) -> tuple[float, float]:
        """Physical seconds from that step's end to this one's start, and how fast they ran."""
        speed = run.lab.speed(run.caller, state.steps[number].device, run.twins)
        ended_t = state.progress[number].get("ended_t") if state.status_of(number) == "succeeded" else None
        return (0 if ended_t is None else (began_t - ended_t) * speed), speed

    if step.delay and (late_s := since_end(step.delay.after)[0]) > step.delay.longest_s:
        message = (
            f"It began {late_s:.1f} s after step {step.delay.after}; the limit is {step.delay.longest_s:g} s."
        )
        run.flag("delay_missed", step.number, message)
    for hold in (state.steps[number] for number in step.after if state.status_of(number) == "succeeded"):
        if hold.kind == "hold" and hold.state != SAMPLE_READY:
            speed = since_end(hold.number)[1]
            lasted_s = (began_t - state.progress[hold.number]["began_t"]) * speed
            overran = lasted_s - hold.duration_s > max(_OVERRUN_SHARE * hold.duration_s, _OVERRUN_S * speed)
            if overran and (step.vial or not _sampled(run, hold)):
                message = (
                    f"The hold of step {hold.number} lasted {lasted_s:.0f} s, not {hold.duration_s:g} s."
                )
                run.flag("hold_overran", hold.number, message)


def _sampled(run: Run, hold: Step) -> bool:
    """Sampling ends a hold, however long the heater then waits for its next setpoint."""
    drawing = (each for each in run.state.steps.values() if each.aliquot and hold.number in each.after)
    return any(run.state.status_of(each.number) == "succeeded" for each in drawing)
