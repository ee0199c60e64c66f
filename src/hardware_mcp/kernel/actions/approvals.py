"""The one approval service, for actions, changes to the lab and runs. An approval acts once, and expires."""

import asyncio
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, field
from datetime import datetime
from typing import Protocol

from hardware_mcp.journal.artifacts import ID, Artifacts
from hardware_mcp.journal.events import Event, Facts
from hardware_mcp.journal.journal import Journal
from hardware_mcp.kernel.actions.records import Records
from hardware_mcp.kernel.devices.device import Device
from hardware_mcp.kernel.job import Job, RunStep
from hardware_mcp.kernel.results import ActionApproval, LimitDescription
from hardware_mcp.model.access import Caller, StoredCaller
from hardware_mcp.model.actions import ActionStatus, StoredFile
from hardware_mcp.model.approvals import Approval, ApprovalList, Approved, Denied, denial, expiry
from hardware_mcp.model.clock import Clock
from hardware_mcp.model.errors import Refused, quoted, suggest
from hardware_mcp.model.events import EventKind
from hardware_mcp.model.record import Record
from hardware_mcp.model.secrets import scrub

FACT = "approval"
MAX_PENDING_PER_AGENT = 20


class RunProposals(Protocol):
    """Runs keep what waits for approval in their own log, and take part through this."""

    async def waiting(self) -> list[Approval]: ...

    async def find(self, run_id: str) -> Approval | None:
        """It is asked about every id, so one that is no run's must be answered without the run log."""

    async def approve(self, caller: Caller, run_id: str) -> None:
        """Called straight after `find`. Like `deny`, it returns once the decision is recorded."""

    async def deny(self, caller: Caller, run_id: str, reason: str | None) -> None: ...


class StoredApproval(Record):
    """The fact by which an action goes on waiting after a restart. A change to the lab does not."""

    shown: ActionApproval
    caller: StoredCaller


@dataclass
class PendingApproval:
    job: Job
    device: Device | None
    """None for a change to the lab."""
    shown: Approval
    expires: float
    decision: asyncio.Future[Refused | str] = field(default_factory=asyncio.Future)
    """The refusal, or who approved."""

    async def approved(self) -> str:
        """Let the caller have its answer, and wait for the decision. Gives who approved, or raises."""
        job = self.job
        if not self.decision.done():
            job.checked.set()
            job.answered.set()
        decision = await self.decision
        if isinstance(decision, Refused):
            raise decision
        job.answered.clear()
        job.record.advance(ActionStatus.RUNNING)
        job.record.result, job.record.approved_by = {}, decision
        return decision


class Approvals:
    def __init__(
        self,
        journal: Journal,
        records: Records,
        artifacts: Artifacts,
        clock: Clock,
        ttl_s: Callable[[], float],
    ) -> None:
        self.pending: dict[str, PendingApproval] = {}
        self._runs: list[RunProposals] = []
        self._journal, self._records, self._artifacts = journal, records, artifacts
        self._clock, self._ttl_s = clock, ttl_s

    def include(self, runs: RunProposals) -> None:
        self._runs.append(runs)

    async def waiting(self) -> ApprovalList:
        of_runs = [approval for runs in self._runs for approval in await runs.waiting()]
        self.expire()
        approvals = [pending.shown for pending in self.pending.values()] + of_runs
        return ApprovalList(approvals=[await self._for_review(approval) for approval in approvals])

    async def approve(self, caller: Caller, request_id: str, digest: str | None = None) -> Approved:
        """With a `digest`, another request that has taken the id since it was shown is left waiting."""
        if proposal := await self._find_run(request_id):
            if request_id in self.pending:
                message = "Both a run and an action wait under that id."
                raise Refused("action_id_conflict", message, hint="Deny it, and have them asked for again.")
            runs, shown = proposal
            _require_unchanged(shown, digest)
            await runs.approve(caller, request_id)
        else:
            await self._approve_job(caller, request_id, digest)
        return Approved(approved=request_id)

    async def deny(self, caller: Caller, request_id: str, reason: str | None) -> Denied:
        reason = scrub(reason)
        if proposal := await self._find_run(request_id):
            runs, _ = proposal
            await runs.deny(caller, request_id, reason)
        else:
            pending = self._take(request_id)
            self._journal.note(self._decision(EventKind.APPROVAL_DENIED, pending, caller, reason=reason))
            self._refuse(pending, denial(caller.name, reason))
            await pending.job.ended.wait()
        return Denied(denied=request_id)

    async def request(self, job: Job, device: Device | None, reasons: list[str]) -> PendingApproval:
        name, record = job.caller.name, job.record
        if sum(pending.job.caller.name == name for pending in self.pending.values()) >= MAX_PENDING_PER_AGENT:
            message = f"{name} already has {MAX_PENDING_PER_AGENT} requests that wait for a person."
            raise Refused("not_permitted", message, hint="Wait for those, or cancel some.")
        shown = Approval(
            **record.model_dump(include={"action_id", "device", "action", "args", "agent", "reason"}),
            why=reasons,
            reversible=job.action is None or job.action.reversible,
            expires_at=self._clock.stamp_in(self._ttl_s()),
        )
        facts: Facts | None = None
        if device:
            shown = _with_limits(shown, device, job)
            facts = {FACT: {job.action_id: StoredApproval(shown=shown, caller=job.caller)}}
            device.copy_status_to(record)
        record.advance(ActionStatus.AWAITING_APPROVAL)
        record.result = {"needs_approval": reasons}
        event = self._records.event(EventKind.APPROVAL_REQUESTED, job.number, record, device)
        pending = self.add(job, device, shown)
        try:
            await self._journal.commit(event, facts)
        except Refused as error:
            self._refuse(pending, error)
        return pending

    def add(self, job: Job, device: Device | None, shown: Approval) -> PendingApproval:
        expires = self._clock.monotonic() + min(self._left_s(shown), self._ttl_s())
        self.pending[job.action_id] = PendingApproval(job, device, shown, expires)
        return self.pending[job.action_id]

    def forget(self, job: Job) -> Facts:
        """Gives the facts that remove the job's request from the journal too."""
        self.pending.pop(job.action_id, None)
        return {FACT: {job.action_id: None}}

    def withdraw(self, which: Callable[[PendingApproval], bool], refusal: Refused) -> None:
        for pending in list(filter(which, self.pending.values())):
            self._refuse(pending, refusal)

    def expire(self) -> None:
        now = self._clock.monotonic()
        self.withdraw(lambda pending: pending.expires <= now, expiry())

    async def _find_run(self, run_id: str) -> tuple[RunProposals, Approval] | None:
        for runs in self._runs:
            if shown := await runs.find(run_id):
                return runs, shown
        return None

    async def _approve_job(self, caller: Caller, action_id: str, digest: str | None) -> None:
        if pending := self.pending.get(action_id):
            _require_unchanged(pending.shown, digest)
            # A paused virtual machine shows the lost time on its wall clock alone.
            if self._left_s(pending.shown) <= 0:
                self._refuse(pending, expiry())
        pending = self._take(action_id)
        event = self._decision(EventKind.APPROVAL_GRANTED, pending, caller)
        # It is no longer pending, so a stop in this moment finds it through the checks at dispatch.
        decision: Refused | str = caller.name
        try:
            await asyncio.shield(self._journal.commit(event, self.forget(pending.job)))
        except Refused as error:
            decision = error
            raise
        finally:
            pending.decision.set_result(decision)

    def _decision(self, kind: EventKind, pending: PendingApproval, by: Caller, **data: object) -> Event:
        device = pending.device.name if pending.device else None
        return self._journal.event(kind, device, by.name, None, id=pending.job.action_id, **data)

    async def _for_review(self, approval: Approval) -> Approval:
        ids = (
            value for value in approval.argument_values() if isinstance(value, str) and ID.fullmatch(value)
        )
        files: list[StoredFile] = []
        for artifact_id in dict.fromkeys(ids):
            with suppress(Refused):
                file = await self._artifacts.about(artifact_id)
                files.append(StoredFile(id=file.id, name=file.name, size=file.size))
        return approval.model_copy(update={"digest": approval.compute_digest(), "files": files or None})

    def _left_s(self, shown: Approval) -> float:
        """By the wall clock. `expires_at` is cut to a whole second."""
        return (datetime.fromisoformat(shown.expires_at) - self._clock.now()).total_seconds() + 1

    def _take(self, action_id: str) -> PendingApproval:
        self.expire()
        if action_id not in self.pending:
            message = f"No request with the id {quoted(action_id)} waits for approval."
            raise Refused("not_found", message, hint=suggest(action_id, self.pending))
        return self.pending.pop(action_id)

    def _refuse(self, pending: PendingApproval, refusal: Refused) -> None:
        self.pending.pop(pending.job.action_id, None)
        if not pending.decision.done():
            pending.decision.set_result(refusal)


def _with_limits(shown: Approval, device: Device, job: Job) -> ActionApproval:
    action = job.action
    assert action
    limits = {name: device.policy.hard_limits.get(action.limit_key(name)) for name in job.args}
    return ActionApproval(
        **dict(shown),
        units={name: action.parameters[name].unit for name in job.args},
        limits={name: LimitDescription(**dict(limit)) for name, limit in limits.items() if limit},
        side_effects=action.spec.side_effects,
        simulated=device.simulated,
    )


def _require_unchanged(shown: Approval, digest: str | None) -> None:
    if digest not in (None, shown.compute_digest()):
        raise Refused("not_permitted", "The request has changed since it was shown.", hint="Read it again.")


def run_approver(step: RunStep, reasons: list[str], device: Device) -> str:
    if step.approved_by and set(reasons) <= set(step.approved) and step.policy_hash == device.policy.digest:
        return step.approved_by
    raise Refused(
        "not_permitted",
        f"The run's approval does not cover this under the policy in force: {' '.join(reasons)}",
        hint="Replace the remaining steps, so that an operator approves them.",
    )
