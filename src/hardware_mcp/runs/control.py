"""What people, agents and events do to a run from outside."""

import asyncio
import json
from collections.abc import Collection, Sequence
from typing import Literal, NamedTuple

from hardware_mcp.journal.events import Event
from hardware_mcp.model.access import Caller
from hardware_mcp.model.errors import Json, Refused, invalid, listed
from hardware_mcp.model.events import EventKind, LeaseEnded, SafetyResponse, StopRequested
from hardware_mcp.model.secrets import scrub
from hardware_mcp.plans import parser
from hardware_mcp.plans.check import off_the_loop
from hardware_mcp.plans.compiled import CompiledStep
from hardware_mcp.runs import proposals, step_execution
from hardware_mcp.runs.bench import PlanRequest
from hardware_mcp.runs.entries import PlanEntry, Proposed, Resumed, StepsAdded
from hardware_mcp.runs.records import StepProgress
from hardware_mcp.runs.run import Run
from hardware_mcp.runs.status import RunStatus, StepStatus

Choice = Literal["repeat", "skip"]
DISTURBANCES = (EventKind.STOP, EventKind.INTERLOCK_TRIPPED, EventKind.MADE_SAFE, EventKind.LEASE_ENDED)
_OPERATORS_PAUSE = "operator's pause"
_HALF_DONE = ("uncertain", "not_mixed", "in_tips")


class Rest(NamedTuple):
    """Of a transfer that broke off."""

    args: Json
    """Those that name the wells which it had not begun."""
    uncertain: list[str]


def require_control(caller: Caller, agent: str) -> None:
    if not (caller.name == agent or caller.is_at_least("operator")):
        raise Refused(
            "not_permitted",
            f"The run is {agent}'s, not {caller.name}'s.",
            hint="Only its own agent or an operator controls it. In an emergency, call stop.",
        )


def pause(run: Run, caller: Caller, reason: str | None) -> None:
    operator = caller.is_at_least("operator")
    message = f"{caller.name} paused it" + (f": {reason}" if reason else ".")
    hint = "An operator resumes it." if operator else "Resume it."
    run.pause("pause", message, hint, key=_OPERATORS_PAUSE if operator else None, by=caller.name)


async def cancel(run: Run, caller: Caller, reason: str | None) -> None:
    message = f"{caller.name} cancelled it" + (f": {reason}" if reason else ".")
    run.conclude(RunStatus.CANCELLED, Refused("stopped", message, hint="See what is still on."))
    ids = [sent.action_id for number, sent in run.in_flight.items() if not run.state.steps[number].cleanup]
    await asyncio.shield(asyncio.gather(*(run.bench.halt(id_) for id_ in ids if id_)))


async def resume(run: Run, caller: Caller, choice: Choice | None) -> None:
    state, operator = run.state, caller.is_at_least("operator")
    if not state.approved:
        raise Refused("not_permitted", "It has not been approved.", hint="An operator runs `hwmcp approve`.")
    if not operator and (choice or _OPERATORS_PAUSE in state.pauses):
        what = "decides on a failed step" if choice else "lifts an operator's pause"
        hint = "Ask one, or replace the remaining steps."
        raise Refused("not_permitted", f"Only an operator {what}.", hint=hint)
    pauses = dict(state.pauses)
    failed = [pause.step for pause in pauses.values() if pause.step]
    decisions = {n: await _decide(run, n, choice) for n in failed if not state.status_of(n).has_passed}
    await run.bench.require_not_stopped(run.devices())
    if state.pauses != pauses:
        raise Refused("needs_attention", "Something else has just happened to it.", hint="Look, then resume.")
    if not pauses:
        return
    why = Refused("not_permitted", f"{caller.name} resumed the run as it was.", hint="Ask again.")
    proposals.withdraw(run, why)
    for number, decision in decisions.items():
        if isinstance(decision, Rest):
            if decision.uncertain:
                message = f"Step {number} broke off at {listed(decision.uncertain)}, which may be wrong."
                run.flag("wells_uncertain", number, message)
            step_execution.repeat(run, number, remaining=decision.args)
        elif decision == "repeat":
            step_execution.repeat(run, number)
        elif decision == "skip":
            run.flag("step_skipped", number, f"{caller.name} had step {number} skipped.")
            run.skip(number)
        else:
            run.update(number, StepProgress(status=StepStatus.PENDING, resolved=True))
    run.may_prepare = True
    run.record(Resumed(by=caller.name, cursor=run.bench.cursor()))


async def _decide(run: Run, number: int, choice: Choice | None) -> Choice | Rest | Literal["done"]:
    step, status = run.state.steps[number], run.state.status_of(number)
    outcome = await _resolved_outcome(run, number) if status is StepStatus.UNKNOWN else StepProgress()
    if outcome.status is StepStatus.SUCCEEDED:
        return "done"
    nothing_done = status is StepStatus.REFUSED or (outcome.result or {}).get("outcome") == "not-done"
    if choice == "repeat" or (nothing_done and not choice):
        result = (
            outcome.result if "remaining" in (outcome.result or {}) else run.state.progress[number].result
        )
        if rest := _rest_of(step, result or {}, nothing_done):
            return rest
    # Any other step asks for a state, which is the same however often it is asked for.
    if choice or nothing_done or step.kind != "invoke":
        return choice or "repeat"
    message = f"Step {number} ({step.summary}) may have been done in part."
    raise Refused("needs_attention", message, hint=step_execution.DECIDE)


def _rest_of(step: CompiledStep, result: Json, nothing_done: bool) -> Rest | None:
    """None if the whole step is to be sent again. No well is ever filled twice."""
    remaining = result.get("remaining")
    if isinstance(remaining, dict) and remaining and "not_begun" in result:
        return Rest(remaining, [well for key in _HALF_DONE for well in result.get(key, ())])
    if "not_begun" in result or (step.many_wells and not nothing_done):
        why = (
            "has no well left that it can safely do" if "not_begun" in result else "may have done some wells"
        )
        hint = "Skip it, or replace the remaining steps with some that name the wells."
        raise Refused("needs_attention", f"Step {step.number} {why}, so it is not sent again.", hint=hint)
    return None


async def _resolved_outcome(run: Run, number: int) -> StepProgress:
    action_id = run.state.progress[number].action_id
    outcome = await run.bench.outcome(action_id or "")
    if outcome is None or outcome.status is StepStatus.UNKNOWN:
        raise Refused(
            "needs_attention",
            f"Nobody knows yet whether step {number} was done.",
            hint=f"An operator inspects the instrument and runs `hwmcp resolve {action_id}`.",
        )
    return outcome


async def replace(run: Run, caller: Caller, plan: PlanRequest, reason: str | None) -> None:
    state, operator, source = run.state, caller.is_at_least("operator"), plan.source
    if state.approved:
        source = (await off_the_loop(lambda: _with_the_same_end(plan, state.approved[-1].entry))).source
        if state.proposal and state.proposal.entry.source_text == json.dumps(source) and not operator:
            return
    _require_at_rest(run)
    done, count = state.steps_with(StepStatus.SUCCEEDED), state.count
    for number in state.steps_with(StepStatus.UNKNOWN):
        if (await _resolved_outcome(run, number)).status is StepStatus.SUCCEEDED:
            done.append(number)
    # The steps will be sent with the starter's grants, which may be less than an operator's.
    request = PlanRequest(source, run.twins, state.so_far(), done)
    checked = await run.bench.check(run.caller if operator or run.twins else caller, request)
    if state.count != count:
        message = "The run changed while the steps were checked."
        raise Refused("device_busy", message, hint="Look, then try again.")
    for number in done:
        if state.status_of(number) is StepStatus.UNKNOWN:
            run.update(number, StepProgress(resolved=True))
            outcome = await _resolved_outcome(run, number)
            await step_execution.record_outcome(run, state.steps[number], outcome)
    run.record(proposals.entry(Proposed, checked, caller, run.kernel, reason=scrub(reason)))
    proposals.offer(run, caller)


def _with_the_same_end(plan: PlanRequest, earlier: PlanEntry) -> PlanRequest:
    """New steps keep the run's `cleanup` and `leave_on`, unless they come with their own."""
    old, new = parser.data(earlier.source) or {}, parser.data(plan.source)
    kept = {key: old[key] for key in ("cleanup", "leave_on") if new and key in old and key not in new}
    return PlanRequest(new | kept, plan.twins) if new and kept else plan


def _require_at_rest(run: Run) -> None:
    if not run.state.started_at:
        raise invalid("It has not begun.", "Cancel it, and start the new plan.")
    if not run.state.pauses or run.in_flight:
        raise Refused(
            "device_busy",
            "Steps are replaced only in a run that is paused, with no action under way.",
            hint="Pause it, wait for it, and look at which steps are done.",
        )


def add_steps(run: Run, steps: Sequence[CompiledStep], before: Collection[int] = ()) -> None:
    """Add steps, numbered on from the run's last, and make the steps `before` wait for them.

    No approval covers them, so the pipeline refuses one that needs it.
    """
    state, first = run.state, max(run.state.steps) + 1
    if state.ending or not state.started_at or state.proposal or state.unchecked:
        raise invalid(f"The run is {run.status}.", "Steps go into a run under way.")
    if [step.number for step in steps] != list(range(first, first + len(steps))) or not all(
        earlier in state.steps or first <= earlier < step.number for step in steps for earlier in step.after
    ):
        raise ValueError(f"number the steps from {first}, each after earlier ones only")
    awaited = {earlier for step in steps for earlier in step.after if earlier < first}
    if any(not state.status_of(n).has_passed and _follows(run, n, before) for n in awaited):
        raise ValueError("the steps would wait for one that waits for them")
    if begun := [n for n in before if n in run.in_flight or state.status_of(n) is not StepStatus.PENDING]:
        raise Refused("device_busy", f"Step {begun[0]} has begun.", hint="Add them before a later step.")
    run.record(StepsAdded(steps=list(steps), before=sorted(before)))


def _follows(run: Run, number: int, others: Collection[int]) -> bool:
    """Whether the step is one of the others, or waits for one."""
    seen, left = set(), [number]
    while left:
        number = left.pop()
        if number not in seen:
            seen.add(number)
            left += run.state.steps[number].after
    return not seen.isdisjoint(others)


def disturb(run: Run, event: Event) -> None:
    """Pause if the event has undone something that the run rests on. `reset` then restarts nothing."""
    own = event.agent == run.caller.name
    if run.twins and not own:
        return
    devices = run.devices() | set(map(run.state.device_of, run.in_flight))
    if event.kind == EventKind.STOP:
        stop = event.payload(StopRequested)
        if devices.intersection(stop.devices) or not (event.device or run.twins):
            reason = stop.reason or "no reason given"
            _stop(run, f"{event.agent} stopped {event.device or 'the lab'}: {reason}.")
    elif event.device not in devices or not run.state.started_at:
        return
    elif event.kind == EventKind.LEASE_ENDED:
        lease = event.payload(LeaseEnded)
        if own and not lease.released:
            message = f"Its lease on {event.device} has ended: {lease.why}."
            run.pause("lease", message, "Check the device, then resume; the run queues for it again.")
    elif (response := event.payload(SafetyResponse)).safe_state is not None:
        message = f"{event.device} was put into its safe state. {response.message or ''}".strip()
        run.pause("interlock", message, "What was switched off stays off when you resume.")


def _stop(run: Run, message: str) -> None:
    run.stop_cleanup(message)
    proposals.withdraw(run, Refused("stopped", message, hint="Ask again once an operator has reset it."))
    run.pause("stop", message, "An operator resets it. What the stop switched off stays off when you resume.")
