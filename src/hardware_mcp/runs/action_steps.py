"""Steps that send something: each attempt is one request through the pipeline, under a fixed id."""

import asyncio
from functools import partial

from hardware_mcp.kernel.job import Command, RunStep
from hardware_mcp.model.errors import Refused
from hardware_mcp.plans.compiled import CompiledStep
from hardware_mcp.runs.records import BlockerReason, PauseReason, StepProgress
from hardware_mcp.runs.run import Run
from hardware_mcp.runs.status import StepStatus

PROBE_S, DISK_WAIT_S, _SECOND_REFUSAL_S = 0.25, 5.0, 2.0
_PAUSES: dict[str, PauseReason] = {"stopped": "stop", "needs_attention": "attention"}
_BLOCKERS: dict[str, BlockerReason] = {
    "leased": "leased",
    "device_busy": "busy",
    "interlock_open": "interlock",
    "device_offline": "offline",
    "unavailable": "storage",
}


def sends(step: CompiledStep) -> bool:
    return step.kind in ("set", "invoke")


def action_id(run: Run, number: int) -> str:
    attempt = 1 + len(run.state.progress[number].attempts)
    return f"{run.run_id}/{number}" + (f".{attempt}" if attempt > 1 else "")


def step_of(action_id: str) -> int:
    return int(action_id.rpartition("/")[2].partition(".")[0])


def wait_out(run: Run, key: object, code: str, message: str) -> bool:
    """Pause or block the run, or only this step, for a refusal that may pass. False for any other."""
    if code in _PAUSES:
        run.unblock(key)
        run.pause(_PAUSES[code], message, "Once an operator has seen to the device, resume the run.")
    elif code in _BLOCKERS:
        run.block(key, _BLOCKERS[code], message)
    else:
        return False
    return True


async def lease(run: Run, key: object, *also: str) -> None:
    """The devices that the run keeps throughout, and these."""

    def on_wait(holders: str, behind_run: bool) -> None:
        # Waiting for another run is no stall: that run has its own deadlines.
        reason: BlockerReason = "leased" if holders and not behind_run else "queued"
        run.block(key, reason, holders or "Others are ahead in the queue.")

    if not run.twins:
        # A clean-up does not queue for a device that it has no step for.
        leases = {} if run.cleanup_step else run.state.plan.leases
        await run.bench.lease({*(name for name, span in leases.items() if span == "run"), *also}, on_wait)
        run.unblock(key)


async def send(run: Run, step: CompiledStep) -> StepProgress:
    """The outcome of the step's present attempt, which has not been sent yet."""
    command, refusals = _command(run, step), 0
    try:
        while True:
            if obstacle := await _await_turn(run, step, command, probe=refusals > 0):
                return StepProgress.of_error(obstacle)
            outcome = await attempt_prepared(run, step)
            error = outcome.refusal
            if error is None or _has_alternative(run, step, error.code):
                return outcome
            if error.code != "run_held":
                if not wait_out(run, step.number, error.code, error.message):
                    return outcome
                # What only a real request finds, such as a full disk, must not fill the log with refusals.
                await asyncio.sleep(_SECOND_REFUSAL_S if refusals > 1 else 0)
                refusals += 1
    finally:
        run.unblock(step.number)


async def _await_turn(run: Run, step: CompiledStep, command: Command, probe: bool) -> Refused | None:
    """While the run is paused the step keeps probing, so that each reason shows and ends on its own."""
    while True:
        await run.until(lambda: not run.unsaved or run.is_paused)
        if probe or run.is_paused:
            found = await run.bench.obstacle(command)
            if found and not run.state.pauses and _has_alternative(run, step, found.code):
                return found
            probe = found is not None and wait_out(run, step.number, found.code, found.message)
            if not probe:
                run.unblock(step.number)
        if not (probe or run.unsaved) and run.may_send(step.number):
            return None
        await run.changed(PROBE_S)


def _has_alternative(run: Run, step: CompiledStep, code: str) -> bool:
    """Whether to stop waiting for this device, because the plan has another."""
    device, blocker = run.state.device_of(step.number), run.blockers.get(step.number)
    if step.on_failure != "other_device" or not step.alternatives or device == step.alternatives[-1]:
        return False
    return code == "needs_attention" or (code == "device_offline" and bool(blocker and blocker.stalled))


async def attempt_prepared(run: Run, step: CompiledStep) -> StepProgress:
    """If the device has lost what the check counted on, such as its homing, that is done again first."""
    command = _command(run, step)
    outcome, done = await _attempt(run, step, command), set[tuple[str, str]]()
    while (run.may_prepare or run.cleanup_step) and outcome.is_refusal("precondition_failed"):
        found = await run.bench.preparation(command)
        if found is None or found in done or found[0] not in run.state.plan.leases:
            break
        done.add(found)
        count = 1 + run.state.progress[step.number].preparations
        run.update(step.number, StepProgress(preparations=count))
        if not await run.recorded(DISK_WAIT_S):
            break
        reason = f"To prepare step {step.number} again."
        first = Command(*found, {}, f"{run.run_id}/{step.number}.p{count}", reason=reason, run=command.run)
        prepared = await _attempt(run, step, first)
        if prepared.status is not StepStatus.SUCCEEDED:
            assert prepared.error
            refusal = prepared.error.refusal()
            refusal.message = f"{found[1]} of {found[0]}: {refusal.message}"
            return StepProgress.of_error(refusal)
        outcome = await _attempt(run, step, command)
    return outcome


async def _attempt(run: Run, step: CompiledStep, command: Command) -> StepProgress:
    shared = not run.twins and run.state.plan.leases.get(command.device) != "run"
    try:
        await lease(run, step.number, command.device)
        run.require_may_send(step.number)
        run.in_flight[step.number] = StepProgress(action_id=command.action_id, commanded_at=run.clock.stamp())
        began_t = run.t
        outcome = await run.bench.perform(command)
        outcome.began_t = began_t
        return outcome
    except Refused as refusal:
        return StepProgress.of_error(refusal)
    finally:
        # A daemon that is closing leaves the lease, so that the device is handed over only at rest.
        task = asyncio.current_task()
        interrupted = step.number in run.in_flight and task and task.cancelling()
        if shared and not interrupted:
            await run.bench.release(lambda name: name == command.device)
        run.in_flight.pop(step.number, None)
        run.wake()


def _command(run: Run, step: CompiledStep) -> Command:
    device, proposal = run.state.device_of(step.number), run.state.proposal_of.get(step.number)
    of_run = RunStep(
        run.run_id,
        step.number,
        run.state.starter.name,
        partial(run.require_may_send, step.number),
        proposal.approved_by if proposal else None,
        step.approvals,
        proposal.entry.digests.get(device) if proposal else None,
    )
    name, id_ = step.name or "", action_id(run, step.number)
    args = step.args | (run.state.progress[step.number].remaining or {})
    return Command(device, name, args, id_, step.kind == "set", step.summary, run=of_run)
