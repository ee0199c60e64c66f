"""A run's plan on its way to approval: proposed, offered to operators, and approved or withdrawn."""

from datetime import datetime
from typing import TypeVar

from hardware_mcp.kernel.kernel import Kernel
from hardware_mcp.model.access import Caller
from hardware_mcp.model.actions import ErrorInfo
from hardware_mcp.model.approvals import denial, expiry
from hardware_mcp.model.errors import Refused
from hardware_mcp.model.events import EventKind
from hardware_mcp.model.secrets import scrub
from hardware_mcp.runs.entries import Approved, CheckedPlan, PlanEntry, Withdrawn
from hardware_mcp.runs.run import Run
from hardware_mcp.runs.status import RunStatus

E = TypeVar("E", bound=PlanEntry)


def entry(shape: type[E], checked: CheckedPlan, by: Caller, kernel: Kernel, **more: object) -> E:
    """`more` is its `reason`, and any fields that only this shape has."""
    ttl_s = kernel.policy.settings.access.approval_ttl_s
    expires_at = kernel.clock.stamp_in(ttl_s)
    return shape.model_validate(dict(checked, by=by.name, ttl_s=ttl_s, expires_at=expires_at, **more))


def offer(run: Run, caller: Caller) -> None:
    """Nobody approves an operator's own plan, or a rehearsal."""
    if caller.is_at_least("operator") or run.twins:
        run.record(Approved(by=None if run.twins else caller.name))
    else:
        run.announce(EventKind.APPROVAL_REQUESTED)


async def approve(run: Run, caller: Caller) -> None:
    expire(run, by_wall_clock=True)
    proposal = run.state.proposal
    if proposal:
        brief = run.brief().model_copy(update={"status": RunStatus.RUNNING})
        data = {"id": run.run_id, "plan_hash": proposal.entry.plan.digest()}
        await run.audit.commit(EventKind.APPROVAL_GRANTED, caller.name, brief, **data)
    if proposal is None or run.state.proposal is not proposal:
        message = f"The run {run.run_id!r} is {run.status}, and waits for no approval."
        raise Refused("not_found", message, hint="`hwmcp run show` says why.")
    run.record(Approved(by=caller.name))


def deny(run: Run, caller: Caller, reason: str | None) -> None:
    withdraw(run, denial(caller.name, scrub(reason)))
    run.audit.note(EventKind.APPROVAL_DENIED, caller.name, run.brief(), id=run.run_id, reason=scrub(reason))


def expire(run: Run, *, by_wall_clock: bool = False) -> None:
    """The wall clock is asked only at an approval, so that a moment's jump of it withdraws nothing."""
    if run.state.proposal is None:
        return
    proposed = run.state.proposal.entry
    late_s = (run.clock.now() - datetime.fromisoformat(proposed.expires_at)).total_seconds()
    if run.bench.policy_changed(proposed):
        withdraw(run, Refused("not_permitted", "The policy changed while it waited.", hint="Ask again."))
    elif run.t - proposed.t >= proposed.ttl_s or (by_wall_clock and late_s > 1):
        withdraw(run, expiry())


def withdraw(run: Run, why: Refused) -> None:
    """A run that was never approved ends. One whose replacement is turned down stays paused."""
    if not run.state.approved:
        run.conclude(RunStatus.CANCELLED, why)
    elif run.state.proposal:
        run.record(Withdrawn(error=ErrorInfo.of(why)))
