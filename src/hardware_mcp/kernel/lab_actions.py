"""Actions on the reserved name `lab`: work that belongs to no instrument, and that an operator confirms."""

from collections.abc import Awaitable, Callable
from dataclasses import dataclass

from hardware_mcp.kernel.actions.execution import after_internal_error
from hardware_mcp.kernel.actions.records import answer
from hardware_mcp.kernel.job import Command, Job, Outcome
from hardware_mcp.kernel.kernel import Kernel
from hardware_mcp.model.access import Caller
from hardware_mcp.model.actions import ActionRecord, ActionStatus
from hardware_mcp.model.errors import Json, Refused, quoted, suggest
from hardware_mcp.model.layout import LAB
from hardware_mcp.model.record import Record
from hardware_mcp.model.secrets import sanitize
from hardware_mcp.safety.permission import require_operating_role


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


class LabActionDescription(Record):
    description: str
    parameters: dict[str, str]
    require_operator: bool = True


class LabActions:
    def __init__(self, kernel: Kernel, actions: dict[str, LabAction]) -> None:
        self.actions = actions
        self._kernel = kernel

    def describe(self) -> dict[str, LabActionDescription]:
        return {
            name: LabActionDescription(description=action.description, parameters=action.parameters)
            for name, action in self.actions.items()
        }

    async def submit(self, caller: Caller, command: Command, wait_s: float) -> ActionRecord:
        """A request that still waits when the daemon ends is refused."""
        kernel, records = self._kernel, self._kernel.records
        await records.checked_job(command.action_id)
        job = Job.of(command, caller, kernel.journal.next_number(), kernel.clock.stamp())
        job.record.device, job.record.args = LAB, sanitize(command.args)
        if first := records.used(command.action_id):
            records.require_repeat(first, job.record, valid=True)
            return await records.replay(first, None, None)
        records.live[job.action_id] = job
        kernel.tasks.start(self._process(job, command))
        return await answer(job, wait_s)

    async def _process(self, job: Job, command: Command) -> None:
        try:
            outcome = await self._execute(job, command)
        except Refused as refusal:
            outcome = Outcome(ActionStatus.REFUSED, refusal)
        except Exception as error:
            outcome = after_internal_error(job, error)
        await self._kernel.records.finish(job, None, outcome)

    async def _execute(self, job: Job, command: Command) -> Outcome:
        if command.name not in self.actions:
            message = f"The lab has no action {quoted(command.name)}."
            raise Refused("not_found", message, hint=suggest(command.name, self.actions))
        require_operating_role(job.caller)
        prepared = await self.actions[command.name].prepare(job.caller, dict(command.args))
        reasons = [] if job.caller.is_at_least("operator") else [prepared.why]
        if command.dry_run:
            return Outcome.accepted(reasons)
        operator = job.caller.name
        if reasons:
            pending = await self._kernel.approvals.request(job, None, reasons)
            operator = await pending.approved()
        result = await prepared.carry_out(operator)
        return Outcome(ActionStatus.SUCCEEDED, confirmed_by="operator", result=result)
