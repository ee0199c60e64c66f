"""Steps that send something: each attempt is one request through the pipeline, under a fixed id."""

import asyncio
from functools import partial

from hardware_mcp.kernel.job import HOLDER_MARK, Command, RunStep
from hardware_mcp.model.errors import Json, Refused
from hardware_mcp.plans.compiled import Step
from hardware_mcp.runs.run import Run

PROBE_S = 0.25
_HOLD_ALL = {"interlock_open": "interlock", "device_offline": "offline", "unavailable": "storage"}
_HOLD_ONE = {"leased": "leased", "device_busy": "busy"}
_NEED_RESUME = {"stopped": "stop", "needs_attention": "attention"}
_SECOND_REFUSAL_S, DISK_WAIT_S = 2.0, 5.0


def action_id(run: Run, number: int) -> str:
    attempt = 1 + len(run.state.progress[number].get("attempts", ()))
    return f"{run.run_id}/{number}" + (f".{attempt}" if attempt > 1 else "")


def device_of(run: Run, step: Step) -> str:
    return str(run.state.progress[step.number].get("device", step.device))


def in_the_way(run: Run, key: object, code: str, message: str) -> bool:
    """Hold the run, or only this step, for a refusal that may pass. False for any other."""
    if code in _NEED_RESUME:
        run.clear(key)
        hint = "Once an operator has seen to the device, resume the run."
        run.pause(_NEED_RESUME[code], message, hint)
    elif code in _HOLD_ALL or code in _HOLD_ONE:
        run.hinder(key, (_HOLD_ALL | _HOLD_ONE)[code], message, holds_all=code in _HOLD_ALL)
    else:
        return False
    return True


async def lease(run: Run, key: object, *also: str) -> None:
    """The devices that the run keeps throughout, and these."""

    def queued(message: str) -> None:
        # Waiting for another run is no stall: that run has its own deadlines.
        reason = "queued" if HOLDER_MARK in message or not message else "leased"
        run.hinder(key, reason, message or "Others are ahead in the queue.", holds_all=False)

    if not run.twins:
        # A clean-up does not queue for a device that it has no step for.
        kept = [name for name, span in run.state.plan.leases.items() if span == "run" and not run.cleaning]
        await run.lab.lease(run.caller, {*kept, *also}, queued)
        run.clear(key)


async def send(run: Run, step: Step) -> Json:
    """The record of the step's present attempt, which has not been sent yet."""
    command, refusals = _command(run, step), 0
    try:
        while True:
            if stuck := await _await_turn(run, step, command, look=refusals > 0):
                return stuck
            record = await attempt_prepared(run, step)
            error = record["error"] if record["status"] == "refused" else None
            if error is None or _gives_way(run, step, error["code"]):
                return record
            if error["code"] != "run_held":
                if not in_the_way(run, step.number, error["code"], error["message"]):
                    return record
                # What only a real request finds, such as a full disk, must not fill the log with refusals.
                await asyncio.sleep(_SECOND_REFUSAL_S if refusals > 1 else 0)
                refusals += 1
    finally:
        run.clear(step.number)


async def _await_turn(run: Run, step: Step, command: Command, look: bool) -> Json | None:
    """While the run is held the step keeps looking, so that each reason shows and ends on its own."""
    while True:
        await run.until(lambda: not run.unsaved or run.held)
        if look or run.held:
            found = await run.lab.obstacle(run.caller, command)
            if found and not run.state.holds and _gives_way(run, step, found.code):
                return found.answer()
            look = found is not None and in_the_way(run, step.number, found.code, found.message)
            if not look:
                run.clear(step.number)
        if not (look or run.unsaved) and run.admits(step.number):
            return None
        await run.changed(PROBE_S)


def _gives_way(run: Run, step: Step, code: str) -> bool:
    """Whether to stop waiting for this device, because the plan has another."""
    tried = run.state.progress[step.number].get("device", step.device)
    if step.on_failure != "other_device" or tried in step.alternatives[-1:] or not step.alternatives:
        return False
    hindrance = run.hindrances.get(step.number)
    return code == "needs_attention" or (code == "device_offline" and bool(hindrance and hindrance.stalled))


async def attempt_prepared(run: Run, step: Step) -> Json:
    """If the device has lost what the check counted on, such as its homing, that is done again first."""
    command = _command(run, step)
    record, done = await _attempt(run, step, command), set[tuple[str, str]]()
    while (run.may_prepare or run.cleaning) and _lacks_something(record):
        found = await run.lab.preparation(run.caller, command)
        if found is None or found in done or found[0] not in run.state.plan.leases:
            break
        done.add(found)
        count = 1 + run.state.progress[step.number].get("preparations", 0)
        run.update(step.number, preparations=count)
        if not await run.recorded(DISK_WAIT_S):
            break
        reason = f"To prepare step {step.number} again."
        first = Command(*found, {}, f"{run.run_id}/{step.number}.p{count}", reason=reason, run=command.run)
        if (prepared := await _attempt(run, step, first))["status"] != "succeeded":
            error = prepared["error"] | {
                "message": f"{found[1]} of {found[0]}: {prepared['error']['message']}"
            }
            return {"status": "refused", "error": error}
        record = await _attempt(run, step, command)
    return record


def _lacks_something(record: Json) -> bool:
    return bool(record["status"] == "refused" and record["error"]["code"] == "precondition_failed")


async def _attempt(run: Run, step: Step, command: Command) -> Json:
    shared = not run.twins and run.state.plan.leases.get(command.device) != "run"
    try:
        await lease(run, step.number, command.device)
        run.admit(step.number)
        run.flying[step.number] = {"action_id": command.action_id, "commanded_at": run.lab.clock.stamp()}
        began_t = run.t
        return await run.lab.perform(run.caller, command) | {"began_t": began_t}
    except Refused as refusal:
        return refusal.answer()
    finally:
        # A daemon that is closing leaves the lease, so that the device is handed over only at rest.
        interrupted = step.number in run.flying and bool(
            (task := asyncio.current_task()) and task.cancelling()
        )
        if shared and not interrupted:
            await run.lab.release(run.caller, lambda name: name == command.device)
        run.flying.pop(step.number, None)
        run.wake()


def _command(run: Run, step: Step) -> Command:
    state, device = run.state, device_of(run, step)
    part = state.part_of.get(step.number)
    of_run = RunStep(
        run.run_id,
        step.number,
        state.starter.name,
        partial(run.admit, step.number),
        part.approved_by if part else None,
        step.approvals,
        part.entry["digests"].get(device) if part else None,
    )
    name, id_ = step.name or "", action_id(run, step.number)
    return Command(device, name, step.args, id_, step.kind == "set", step.summary, run=of_run)
