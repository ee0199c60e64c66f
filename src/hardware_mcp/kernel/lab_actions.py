"""Actions on the reserved name `lab`: work that belongs to no instrument, and that an operator confirms."""

import logging
from collections.abc import Awaitable, Callable
from dataclasses import dataclass
from datetime import timedelta

from hardware_mcp.kernel.actions.records import answer
from hardware_mcp.kernel.job import Command, Job, Outcome, new_record, plain
from hardware_mcp.kernel.kernel import Kernel
from hardware_mcp.model.access import Caller
from hardware_mcp.model.errors import Json, Refused, quoted, suggest
from hardware_mcp.model.layout import LAB
from hardware_mcp.safety.permission import require_operating_role

_log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Prepared:
    why: str
    """What the operator is asked."""
    carry_out: Callable[[str], Awaitable[Json]]
    """Takes who confirmed it, and gives the result. If it raises `Refused`, it has changed nothing."""


@dataclass(frozen=True)
class LabAction:
    description: str
    parameters: dict[str, str]
    prepare: Callable[[Caller, Json], Awaitable[Prepared]]
    """Judges the arguments, and changes nothing."""


class LabActions:
    def __init__(self, kernel: Kernel, actions: dict[str, LabAction]) -> None:
        self.actions = actions
        self._kernel, self._records = kernel, kernel.records

    def describe(self) -> Json:
        return {
            name: {"description": each.description, "parameters": each.parameters, "require_operator": True}
            for name, each in self.actions.items()
        }

    async def submit(self, caller: Caller, command: Command, wait_s: float) -> Json:
        """Gives an action's record. A request that still waits when the daemon ends is refused."""
        kernel, records = self._kernel, self._records
        while (earlier := records.live.get(command.action_id)) and not earlier.judged.is_set():
            await earlier.judged.wait()
        record = new_record(command, caller, kernel.clock.stamp()) | {
            "device": LAB,
            "args": plain(command.args),
        }
        job = Job(kernel.journal.next_number(), caller, record)
        if first := records.used(command.action_id):
            records.require_repeat(first, record, understood=True)
            return first | {"replayed": True}
        records.live[job.action_id] = job
        kernel.tasks.start(self._see_through(job, command))
        return await answer(job, wait_s)

    async def _see_through(self, job: Job, command: Command) -> None:
        try:
            if command.name not in self.actions:
                message = f"The lab has no action {quoted(command.name)}."
                raise Refused("not_found", message, hint=suggest(command.name, self.actions))
            require_operating_role(job.caller)
            prepared = await self.actions[command.name].prepare(job.caller, dict(command.args))
            own = job.caller.is_at_least("operator")
            if command.dry_run:
                outcome = Outcome("accepted", result={} if own else {"needs_approval": [prepared.why]})
            else:
                by = job.caller.name if own else await self._confirmed(job, prepared.why)
                outcome = Outcome("succeeded", confirmed_by="operator", result=await prepared.carry_out(by))
        except Refused as refusal:
            outcome = Outcome("refused", refusal)
        except Exception as error:
            _log.exception("An action on the lab failed")
            message = f"The daemon failed with {type(error).__name__}."
            outcome = Outcome("refused", Refused("unavailable", message, hint="See .hwmcp/daemon.log."))
        await self._records.finish(job, None, outcome)

    async def _confirmed(self, job: Job, why: str) -> str:
        kernel, ttl_s = self._kernel, self._kernel.policy.settings.access.approval_ttl_s
        kernel.approvals.require_room(job)
        job.record |= {"status": "awaiting_approval", "result": {"needs_approval": [why]}}
        await kernel.journal.commit(self._records.event("approval_requested", job.number, job.record, None))
        shown = {key: job.record[key] for key in ("action_id", "device", "action", "args", "agent", "reason")}
        expires_at = (kernel.clock.now() + timedelta(seconds=ttl_s)).isoformat(timespec="seconds")
        shown |= {"why": [why], "reversible": True, "expires_at": expires_at}
        pending = kernel.approvals.restore(None, job, shown, ttl_s)
        job.judged.set()
        job.answered.set()
        verdict = await pending.verdict
        if isinstance(verdict, Refused):
            raise verdict
        job.record |= {"status": "running", "result": {}, "approved_by": verdict}
        return verdict
