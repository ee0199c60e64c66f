"""A plan's `cleanup` steps after a failure or a cancellation. Nobody is asked, and no wait is endless."""

import asyncio

from hardware_mcp.model.errors import Json, Refused
from hardware_mcp.plans.compiled import Step
from hardware_mcp.runs import action_steps, step_execution
from hardware_mcp.runs.run import Run
from hardware_mcp.runs.wait_steps import watch


async def clean_up(run: Run) -> None:
    """A failed step holds back only the rest of its own plan step. A failed wait holds back all."""
    state, failed = run.state, set[int]()
    steps = [step for step in state.steps.values() if step.cleanup]
    while steps := [step for step in steps if state.status_of(step.number) in ("pending", "running")]:
        step, obstacle = steps[0], await _obstacle(run)
        if obstacle or step.plan_step in failed:
            _skip(run, steps if obstacle else [step], obstacle or "An earlier part of it failed.")
            continue
        run.cleaning = step.number
        try:
            await step_execution.carry_out(run, step, (), _send if step_execution.sends(step) else _watch)
        finally:
            run.cleaning = None
        if state.status_of(step.number) not in ("succeeded", "skipped"):
            error = state.progress[step.number].get("error") or {}
            run.flag("cleanup_failed", step.number, f"{step.summary}: {error.get('message', 'It failed.')}")
            failed.add(step.plan_step)
            if not step_execution.sends(step):
                _skip(run, steps[1:], "What it waited for has not come about.")


def _skip(run: Run, steps: list[Step], why: str) -> None:
    for step in steps:
        run.update(step.number, status="skipped")
    if steps:
        run.flag("cleanup_skipped", steps[0].number, f"{steps[0].summary} was not carried out. {why}")


async def _obstacle(run: Run) -> str | None:
    # After a crash, a run whose end is not on the disk would go on as though nothing had been cleaned up.
    if not await run.recorded(action_steps.DISK_WAIT_S):
        return "The run's progress cannot be stored."
    try:
        await run.lab.require_not_stopped(run.caller, run.devices())
    except Refused as refusal:
        return refusal.message if refusal.code == "stopped" else run.stopped
    return run.stopped


async def _send(run: Run, step: Step) -> Json:
    """It waits its turn for a device that others use, but not for long."""
    deadline = run.t + run.lab.policy.settings.runs.stall_s
    try:
        async with asyncio.timeout(deadline - run.t):
            await action_steps.lease(run, step.number, action_steps.device_of(run, step))
    except TimeoutError:
        return Refused("leased", f"{step.device} stayed somebody else's.", hint="Do it by hand.").answer()
    except Refused as refusal:
        return refusal.answer()
    finally:
        run.clear(step.number)
    while True:
        record = await action_steps.attempt_prepared(run, step)
        busy = record["status"] == "refused" and record["error"]["code"] == "device_busy"
        if not busy or run.t > deadline:
            return record
        await asyncio.sleep(action_steps.PROBE_S)


async def _watch(run: Run, step: Step) -> Json:
    speed = run.lab.speed(run.caller, step.device, run.twins)
    longest_s = max(step.timeout_s or 0, step.duration_s) / speed + run.lab.policy.settings.runs.stall_s
    watching = asyncio.create_task(watch(run, step))
    watching.add_done_callback(lambda _: run.wake())
    try:
        await run.until(lambda: watching.done() or run.stopped, longest_s)
        if watching.done():
            return watching.result()
    finally:
        watching.cancel()
    why = Refused("stopped", run.stopped or f"{step.device} did not answer.", hint="Do the rest by hand.")
    return {"status": "cancelled", "error": why.to_json()}
