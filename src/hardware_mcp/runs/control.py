"""What people, agents and events do to a run from outside."""

import asyncio
import json
from collections.abc import Collection, Sequence
from datetime import datetime, timedelta
from typing import Literal

from hardware_mcp.journal.events import Event
from hardware_mcp.model.access import Caller
from hardware_mcp.model.errors import Json, Refused
from hardware_mcp.model.secrets import scrub
from hardware_mcp.plans import parser
from hardware_mcp.plans.check import off_the_loop
from hardware_mcp.plans.compiled import Step
from hardware_mcp.runs import step_execution
from hardware_mcp.runs.bench import Checked, Lab
from hardware_mcp.runs.run import Run
from hardware_mcp.runs.state import PASSED

Choice = Literal["repeat", "skip"]
DISTURBANCES = ("stop", "interlock_tripped", "made_safe", "lease_ended")
_SHOWN = ("warnings", "approvals", "retries", "duration_s", "consumption")


def require_control(caller: Caller, agent: str) -> None:
    if not (caller.name == agent or caller.is_at_least("operator")):
        raise Refused(
            "not_permitted",
            f"The run is {agent}'s, not {caller.name}'s.",
            hint="Only its own agent or an operator controls it. In an emergency, call stop.",
        )


def proposal(lab: Lab, caller: Caller, source: Json | str, checked: Checked, reason: str | None) -> Json:
    """The entry's part that says what is to be approved."""
    expires = lab.clock.now() + timedelta(seconds=lab.policy.settings.access.approval_ttl_s)
    return ({"homes": checked.homes} if checked.homes else {}) | {
        "by": caller.name,
        "cursor": checked.cursor,
        "reason": scrub(reason),
        "source": json.dumps(source),
        "plan": checked.plan.to_json(),
        "digests": checked.digests,
        "report": {key: checked.report.get(key) for key in _SHOWN},
        "ttl_s": lab.policy.settings.access.approval_ttl_s,
        "expires_at": expires.isoformat(timespec="seconds"),
    }


def offer(run: Run, caller: Caller) -> None:
    """Nobody approves an operator's own plan, or a rehearsal."""
    if caller.is_at_least("operator") or run.twins:
        run.record("approved", by=None if run.twins else caller.name)
    else:
        run.announce("approval_requested")


async def approve(run: Run, caller: Caller) -> None:
    expire(run, by_wall_clock=True)
    if part := run.state.proposal:
        brief, data = run.brief() | {"status": "running"}, {"id": run.run_id, "plan_hash": part.plan.digest()}
        await run.lab.enter("approval_granted", caller.name, brief, data)
    if part is None or run.state.proposal is not part:
        message = f"The run {run.run_id!r} is {run.status}, and waits for no approval."
        raise Refused("not_found", message, hint="`hwmcp run show` says why.")
    run.record("approved", by=caller.name)


def deny(run: Run, caller: Caller, reason: str | None) -> None:
    message = f"{caller.name} denied it" + (f": {scrub(reason)}" if reason else ".")
    withdraw(run, Refused("not_permitted", message, hint="Do not ask again without a new reason."))
    run.lab.note("approval_denied", caller.name, run.brief(), {"id": run.run_id, "reason": scrub(reason)})


def expire(run: Run, *, by_wall_clock: bool = False) -> None:
    """The wall clock is asked only at an approval, so that a moment's jump of it withdraws nothing."""
    if (part := run.state.proposal) is None:
        return
    late_s = (run.lab.clock.now() - datetime.fromisoformat(part.entry["expires_at"])).total_seconds()
    if run.lab.outdated(part):
        withdraw(run, Refused("not_permitted", "The policy changed while it waited.", hint="Ask again."))
    elif run.t - part.entry["t"] >= part.entry["ttl_s"] or (by_wall_clock and late_s > 1):
        hint = "Tell an operator, then ask again."
        withdraw(run, Refused("not_permitted", "Nobody approved it in time.", hint=hint))


def withdraw(run: Run, why: Refused) -> None:
    """A run that was never approved ends. One whose replacement is turned down stays paused."""
    if not run.state.parts:
        run.conclude("cancelled", why)
    elif run.state.proposal:
        run.record("withdrawn", error=why.to_json())


def pause(run: Run, caller: Caller, reason: str | None) -> None:
    operator = caller.is_at_least("operator")
    message = f"{caller.name} paused it" + (f": {reason}" if reason else ".")
    hint = "An operator resumes it." if operator else "Resume it."
    run.pause("pause", message, hint, key="operator's pause" if operator else None, by=caller.name)


async def cancel(run: Run, caller: Caller, reason: str | None) -> None:
    message = f"{caller.name} cancelled it" + (f": {reason}" if reason else ".")
    run.conclude("cancelled", Refused("stopped", message, hint="See what is still on."))
    flying = (each for number, each in run.flying.items() if not run.state.steps[number].cleanup)
    halts = (run.lab.halt(run.state.starter, each["action_id"]) for each in flying)
    await asyncio.shield(asyncio.gather(*halts))


async def resume(run: Run, caller: Caller, choice: Choice | None) -> None:
    state, operator = run.state, caller.is_at_least("operator")
    if not state.parts:
        raise Refused("not_permitted", "It has not been approved.", hint="An operator runs `hwmcp approve`.")
    if not operator and (choice or "operator's pause" in state.holds):
        what = "decides on a failed step" if choice else "lifts an operator's pause"
        raise Refused(
            "not_permitted", f"Only an operator {what}.", hint="Ask one, or replace the remaining steps."
        )
    holds = dict(state.holds)
    open_steps = [each["step"] for each in holds.values() if "step" in each]
    verdicts = {n: await _verdict(run, n, choice) for n in open_steps if state.status_of(n) not in PASSED}
    await run.lab.require_not_stopped(run.caller, run.devices())
    if state.holds != holds:
        raise Refused("needs_attention", "Something else has just happened to it.", hint="Look, then resume.")
    if not holds:
        return
    withdraw(run, Refused("not_permitted", f"{caller.name} resumed the run as it was.", hint="Ask again."))
    for number, verdict in verdicts.items():
        if verdict == "repeat":
            step_execution.again(run, number)
        elif verdict == "skip":
            run.flag("step_skipped", number, f"{caller.name} had step {number} skipped.")
            run.update(number, status="skipped")
        else:
            run.update(number, status="pending", resolved=True)
    run.may_prepare = True
    run.record("resumed", by=caller.name, cursor=run.lab.cursor())


async def _verdict(run: Run, number: int, choice: Choice | None) -> str:
    step, status = run.state.steps[number], run.state.status_of(number)
    record = await _settled(run, number) if status == "unknown" else {}
    if record.get("status") == "succeeded":
        return "done"
    # Nothing was done, or the step asks for a state, which is the same however often it is asked for.
    harmless = (
        status == "refused" or step.kind != "invoke" or record.get("result", {}).get("outcome") == "not-done"
    )
    if choice or harmless:
        return choice or "repeat"
    raise Refused(
        "needs_attention",
        f"Step {number} ({step.summary}) may have been done in part.",
        hint=step_execution.DECIDE,
    )


async def _settled(run: Run, number: int) -> Json:
    action_id = run.state.progress[number]["action_id"]
    record = await run.lab.outcome(action_id)
    if record is None or record["status"] == "unknown":
        raise Refused(
            "needs_attention",
            f"Nobody knows yet whether step {number} was done.",
            hint=f"An operator inspects the instrument and runs `hwmcp resolve {action_id}`.",
        )
    return record


async def replace(run: Run, caller: Caller, source: Json | str, reason: str | None) -> None:
    state, operator = run.state, caller.is_at_least("operator")
    source = (
        await off_the_loop(lambda: _with_the_same_end(source, state.parts[-1].source))
        if state.parts
        else source
    )
    if (
        state.proposal
        and state.parts
        and state.proposal.entry["source"] == json.dumps(source)
        and not operator
    ):
        return
    _require_at_rest(run)
    done, count = [n for n in state.steps if state.status_of(n) == "succeeded"], state.count
    for number in state.steps:
        if state.status_of(number) == "unknown" and (await _settled(run, number))["status"] == "succeeded":
            done.append(number)
    # The steps will be sent with the starter's grants, which may be less than an operator's.
    checked = await run.lab.check(
        run.caller if operator or run.twins else caller, source, run.twins, state.so_far(), done
    )
    if state.count != count:
        raise Refused(
            "device_busy", "The run changed while the steps were checked.", hint="Look, then try again."
        )
    for number in (each for each in done if state.status_of(each) == "unknown"):
        run.update(number, resolved=True)
        await step_execution.enter(run, state.steps[number], await _settled(run, number))
    run.record("proposed", **proposal(run.lab, caller, source, checked, reason))
    offer(run, caller)


def _with_the_same_end(source: Json | str, earlier: Json | str) -> Json | str:
    """New steps keep the run's `cleanup` and `leave_on`, unless they come with their own."""
    old, new = parser.data(earlier) or {}, parser.data(source)
    kept = {key: old[key] for key in (parser.CLEANUP, "leave_on") if new and key in old and key not in new}
    return new | kept if new and kept else source


def _require_at_rest(run: Run) -> None:
    if not run.state.started_at:
        raise Refused("invalid_argument", "It has not begun.", hint="Cancel it, and start the new plan.")
    if not run.state.holds or run.flying:
        raise Refused(
            "device_busy",
            "Steps are replaced only in a run that is paused, with no action under way.",
            hint="Pause it, wait for it, and look at which steps are done.",
        )


def add_steps(run: Run, steps: Sequence[Step], before: Collection[int] = ()) -> None:
    """Add steps, numbered on from the run's last, and make the steps `before` wait for them.

    No approval covers them, so the pipeline refuses one that needs it.
    """
    state, first = run.state, max(run.state.steps) + 1
    if state.ending or not state.started_at or state.proposal or state.unchecked:
        raise Refused("invalid_argument", f"The run is {run.status}.", hint="Steps go into a run under way.")
    if [step.number for step in steps] != list(range(first, first + len(steps))) or not all(
        earlier in state.steps or first <= earlier < step.number for step in steps for earlier in step.after
    ):
        raise ValueError(f"number the steps from {first}, each after earlier ones only")
    if any(
        earlier < first and state.status_of(earlier) not in PASSED and _follows(run, earlier, before)
        for step in steps
        for earlier in step.after
    ):
        raise ValueError("the steps would wait for one that waits for them")
    if begun := [n for n in before if n in run.flying or state.status_of(n) != "pending"]:
        raise Refused("device_busy", f"Step {begun[0]} has begun.", hint="Add them before a later step.")
    run.record("added", steps=[step.to_json() for step in steps], before=sorted(before))


def _follows(run: Run, number: int, others: Collection[int]) -> bool:
    """Whether the step is one of the others, or waits for one."""
    seen, left = set(), [number]
    while left:
        if (each := left.pop()) not in seen:
            seen.add(each)
            left += run.state.steps[each].after
    return not seen.isdisjoint(others)


def disturb(run: Run, event: Event) -> None:
    """Pause if the event has undone something that the run rests on. `reset` then restarts nothing."""
    if run.twins and event.agent != run.caller.name:
        return
    data, devices = event.data, run.devices() | {run.state.progress[n].get("device") for n in run.flying}
    if event.kind == "stop" and (devices.intersection(data["devices"]) or not (event.device or run.twins)):
        message = f"{event.agent} stopped {event.device or 'the lab'}: {data['reason'] or 'no reason given'}."
        if run.state.ending:
            run.stopped = message
            run.wake()
        withdraw(run, Refused("stopped", message, hint="Ask again once an operator has reset it."))
        run.pause(
            "stop", message, "An operator resets it. What the stop switched off stays off when you resume."
        )
    elif event.device not in devices or not run.state.started_at:
        return
    elif "safe_state" in data:
        message = f"{event.device} was put into its safe state. {data['message'] or ''}".strip()
        run.pause("interlock", message, "What was switched off stays off when you resume.")
    elif event.kind == "lease_ended" and event.agent == run.caller.name and data["why"] != "released":
        message = f"Its lease on {event.device} has ended: {data['why']}."
        run.pause("lease", message, "Check the device, then resume; the run queues for it again.")
