"""Requests that wait for a person. An approval is for one job, once, and it expires."""

import asyncio
from collections.abc import Callable
from dataclasses import dataclass
from datetime import datetime, timedelta
from typing import Protocol

from hardware_mcp.journal.events import Facts
from hardware_mcp.journal.journal import Journal
from hardware_mcp.kernel.actions.records import Records
from hardware_mcp.kernel.devices.device import Device
from hardware_mcp.kernel.job import Job, RunStep
from hardware_mcp.model.access import Caller
from hardware_mcp.model.approvals import Approval
from hardware_mcp.model.clock import Clock
from hardware_mcp.model.errors import Json, Refused, quoted, suggest
from hardware_mcp.model.policy import Action
from hardware_mcp.model.secrets import scrub

MAX_PENDING_PER_AGENT = 20


class RunProposals(Protocol):
    """Runs keep what waits for approval in their own log, and take part through this."""

    async def waiting(self) -> list[Approval]: ...

    async def find(self, run_id: str) -> Approval | None:
        """It is asked about every id, so one that is no run's must be answered without the run log."""

    async def approve(self, caller: Caller, run_id: str) -> None:
        """Called straight after `find`. Like `deny`, it returns once the decision is recorded."""

    async def deny(self, caller: Caller, run_id: str, reason: str | None) -> None: ...


@dataclass
class Pending:
    job: Job
    device: Device | None
    """None for an action on the lab itself."""
    shown: Json
    """What the person sees."""
    expires: float
    verdict: asyncio.Future[Refused | str]
    """The refusal, or who approved."""

    @property
    def device_name(self) -> str | None:
        return self.device.name if self.device else None


class Approvals:
    def __init__(self, journal: Journal, records: Records, clock: Clock) -> None:
        self.pending: dict[str, Pending] = {}
        self._runs: list[RunProposals] = []
        self._journal, self._records, self._clock = journal, records, clock

    def include(self, runs: RunProposals) -> None:
        self._runs.append(runs)

    def require_room(self, job: Job) -> None:
        if (
            sum(each.job.caller.name == job.caller.name for each in self.pending.values())
            >= MAX_PENDING_PER_AGENT
        ):
            raise Refused(
                "not_permitted",
                f"{job.caller.name} already has {MAX_PENDING_PER_AGENT} requests that wait for a person.",
                hint="Wait for those, or cancel some.",
            )

    async def ask(self, device: Device, job: Job, action: Action, why: list[str], ttl_s: float) -> Pending:
        self.require_room(job)
        limits = {name: device.policy.hard_limits.get(action.limit_key(name)) for name in job.args}
        shown = {
            **{key: job.record[key] for key in ("action_id", "device", "action", "args", "agent", "reason")},
            "units": {name: action.parameters[name].unit for name in job.args},
            "limits": {name: limit.model_dump(exclude_none=True) for name, limit in limits.items() if limit},
            "why": why,
            "reversible": action.reversible,
            "side_effects": action.spec.side_effects,
            "simulated": device.simulated,
            "expires_at": (self._clock.now() + timedelta(seconds=ttl_s)).isoformat(timespec="seconds"),
        }
        job.record |= {"status": "awaiting_approval", "result": {"needs_approval": why}, **device.status()}
        event = self._records.event("approval_requested", job.number, job.record, device.name)
        pending = self.restore(device, job, shown, ttl_s)
        try:
            await self._journal.commit(event, _fact(job, {"shown": shown, "caller": job.caller.to_json()}))
        except Refused as error:
            self._decide(pending, error)
        return pending

    def restore(self, device: Device | None, job: Job, shown: Json, ttl_s: float) -> Pending:
        expires = self._clock.monotonic() + min(self._left_s(shown), ttl_s)
        pending = Pending(job, device, shown, expires, asyncio.get_running_loop().create_future())
        self.pending[job.action_id] = pending
        return pending

    async def approve(self, caller: Caller, action_id: str) -> None:
        # A paused virtual machine shows the lost time on its wall clock alone.
        self.withdraw(lambda each: each.job.action_id == action_id and self._left_s(each.shown) <= 0, _late())
        pending = self._take(action_id)
        event = self._journal.event("approval_granted", pending.device_name, caller.name, id=action_id)
        # It is no longer pending, so a stop in this moment finds it through the checks at dispatch.
        verdict: Refused | str = caller.name
        try:
            await asyncio.shield(self._journal.commit(event, _fact(pending.job, None)))
        except Refused as error:
            verdict = error
            raise
        finally:
            pending.verdict.set_result(verdict)

    async def deny(self, caller: Caller, action_id: str, reason: str | None) -> None:
        pending, reason = self._take(action_id), scrub(reason)
        event = self._journal.event(
            "approval_denied", pending.device_name, caller.name, id=action_id, reason=reason
        )
        self._journal.note(event)
        message = f"{caller.name} denied it" + (f": {reason}" if reason else ".")
        self._decide(
            pending, Refused("not_permitted", message, hint="Do not ask again without a new reason.")
        )
        await pending.job.ended.wait()

    def withdraw(self, which: Callable[[Pending], bool], refusal: Refused) -> None:
        for pending in list(filter(which, self.pending.values())):
            self._decide(pending, refusal)

    def expire(self) -> None:
        now = self._clock.monotonic()
        self.withdraw(lambda pending: pending.expires <= now, _late())

    def _left_s(self, shown: Json) -> float:
        """By the wall clock. `expires_at` is cut to a whole second."""
        return (datetime.fromisoformat(shown["expires_at"]) - self._clock.now()).total_seconds() + 1

    def _take(self, action_id: str) -> Pending:
        self.expire()
        if action_id not in self.pending:
            message = f"No request with the id {quoted(action_id)} waits for approval."
            raise Refused("not_found", message, hint=suggest(action_id, self.pending))
        return self.pending.pop(action_id)

    def _decide(self, pending: Pending, refusal: Refused) -> None:
        self.pending.pop(pending.job.action_id, None)
        if not pending.verdict.done():
            pending.verdict.set_result(refusal)


def _late() -> Refused:
    return Refused("not_permitted", "Nobody approved it in time.", hint="Tell an operator, then ask again.")


def forget(job: Job) -> Facts:
    return _fact(job, None)


def _fact(job: Job, value: Json | None) -> Facts:
    return {"approval": {job.action_id: value}}


def run_approver(step: RunStep, why: list[str], device: Device) -> str:
    if step.approved_by and set(why) <= set(step.approved) and step.policy_hash == device.policy.digest:
        return step.approved_by
    raise Refused(
        "not_permitted",
        f"The run's approval does not cover this under the policy in force: {' '.join(why)}",
        hint="Replace the remaining steps, so that an operator approves them.",
    )
