"""A plan's `cleanup` steps after a failure or a cancellation. Nobody is asked, and no wait is endless."""

import asyncio

from hardware_mcp.model.errors import Refused
from hardware_mcp.plans.compiled import CompiledStep
from hardware_mcp.runs import action_steps
from hardware_mcp.runs.records import StepProgress
from hardware_mcp.runs.run import Run
from hardware_mcp.runs.status import UNFINISHED, StepStatus
from hardware_mcp.runs.step_execution import execute
from hardware_mcp.runs.wait_steps import watch


async def clean_up(run: Run) -> None:
    """A failed step holds back only the rest of its own plan step. A failed wait holds back all."""
    state, failed = run.state, set[int]()
    steps = [step for step in state.steps.values() if step.cleanup]
    while steps := [step for step in steps if state.status_of(step.number) in UNFINISHED]:
        step, obstacle = steps[0], await _obstacle(run)
        if obstacle or step.plan_step in failed:
            _skip(run, steps if obstacle else [step], obstacle or "An earlier part of it failed.")
            continue
        run.cleanup_step = step.number
        try:
            await execute(run, step, _send if action_steps.sends(step) else _watch)
        finally:
            run.cleanup_step = None
        if not state.status_of(step.number).has_passed:
            error = state.progress[step.number].error
            why = error.message if error else "It failed."
            run.flag("cleanup_failed", step.number, f"{step.summary}: {why}")
            failed.add(step.plan_step)
            if not action_steps.sends(step):
                _skip(run, steps[1:], "What it waited for has not come about.")


def _skip(run: Run, steps: list[CompiledStep], why: str) -> None:
    for step in steps:
        run.skip(step.number)
    if steps:
        run.flag("cleanup_skipped", steps[0].number, f"{steps[0].summary} was not carried out. {why}")


async def _obstacle(run: Run) -> str | None:
    # After a crash, a run whose end is not on the disk would go on as though nothing had been cleaned up.
    if not await run.recorded(action_steps.DISK_WAIT_S):
        return "The run's progress cannot be stored."
    try:
        await run.bench.require_not_stopped(run.devices())
    except Refused as refusal:
        return refusal.message if refusal.code == "stopped" else run.stopped
    return run.stopped


async def _send(run: Run, step: CompiledStep) -> StepProgress:
    """It waits its turn for a device that others use, but not for long."""
    deadline = run.t + run.policy.settings.runs.stall_s
    try:
        async with asyncio.timeout(deadline - run.t):
            await action_steps.lease(run, step.number, run.state.device_of(step.number))
    except TimeoutError:
        message = f"{step.device} stayed somebody else's."
        return StepProgress.of_error(Refused("leased", message, hint="Do it by hand."))
    except Refused as refusal:
        return StepProgress.of_error(refusal)
    finally:
        run.unblock(step.number)
    while True:
        outcome = await action_steps.attempt_prepared(run, step)
        if not outcome.is_refusal("device_busy") or run.t > deadline:
            return outcome
        await asyncio.sleep(action_steps.PROBE_S)


async def _watch(run: Run, step: CompiledStep) -> StepProgress:
    length_s = max(step.timeout_s or 0, step.duration_s) / run.speed(step.device)
    watching = asyncio.create_task(watch(run, step))
    watching.add_done_callback(lambda _: run.wake())
    try:
        await run.until(lambda: watching.done() or run.stopped, length_s + run.policy.settings.runs.stall_s)
        if watching.done():
            return watching.result()
    finally:
        watching.cancel()
    why = Refused("stopped", run.stopped or f"{step.device} did not answer.", hint="Do the rest by hand.")
    return StepProgress.of_error(why, StepStatus.CANCELLED)
