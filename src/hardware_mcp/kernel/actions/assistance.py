"""The help that a running action asks for: a robot's, through the pipeline, or a person's."""

import asyncio
import uuid
from collections.abc import Awaitable, Callable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass

from hardware_mcp.kernel.actions.approvals import Approvals
from hardware_mcp.kernel.actions.execution import interrupt
from hardware_mcp.kernel.actions.instructions import Instructions
from hardware_mcp.kernel.actions.records import Records
from hardware_mcp.kernel.devices.device import Device
from hardware_mcp.kernel.devices.registry import Devices
from hardware_mcp.kernel.job import Command, Job, Outcome
from hardware_mcp.model.access import Caller
from hardware_mcp.model.actions import ActionRecord, ActionStatus
from hardware_mcp.model.errors import DeviceFault, OutcomeUnknown, Refused
from hardware_mcp.model.instructions import Confirmation, Wanted
from hardware_mcp.model.relations import TaskStep

_WAIT_S = 60.0


@dataclass
class JobAssistance:
    device: Device
    job: Job
    submit: Callable[[Caller, Command, float], Awaitable[ActionRecord]]
    devices: Devices
    records: Records
    approvals: Approvals
    instructions: Instructions
    waits_for: str | None = None

    async def instruct(self, text: str, wanted: Mapping[str, Wanted], within_s: float) -> Confirmation:
        with self._waiting_for("a person"):
            return await self.instructions.give(self.device, self.job, text, wanted, within_s)

    async def delegate(self, task: str) -> str | None:
        key, devices = f"{self.device.policy.name}/{task}", self.devices
        owner = next((each for each in devices.policy.devices.values() if key in each.relations.tasks), None)
        if owner is None:
            return None
        robot = devices.beside(self.device, owner.name)
        with self._waiting_for(robot.name):
            for index, step in enumerate(owner.relations.tasks[key]):
                _require_done(await self._run_step(robot, step), task, begun=index > 0)
        return robot.name

    @contextmanager
    def _waiting_for(self, whom: str) -> Iterator[None]:
        self.waits_for = whom
        try:
            yield
        finally:
            self.waits_for = None

    async def _run_step(self, robot: Device, step: TaskStep) -> ActionRecord:
        """As the action's own caller, whose grants, leases and need for approval are the robot's too."""
        job, action_id = self.job, f"task-{uuid.uuid4().hex[:16]}"
        reason = f"For {job.record.action} on {self.device.name} ({job.action_id})."
        command = Command(
            robot.name, step.action, step.filled(job.args), action_id, reason=reason, serves=job
        )
        try:
            record = await self.submit(job.caller, command, 0)
            while record.status in (ActionStatus.RUNNING, ActionStatus.AWAITING_APPROVAL):
                record = await self.records.wait(action_id, _WAIT_S)
        except asyncio.CancelledError:
            if own := self.records.live.get(action_id):
                why = Refused("stopped", f"The action that it served, {job.action_id}, has ended.", hint="")
                self.approvals.withdraw(lambda pending: pending.job is own, why)
                interrupt(robot, own, Outcome(ActionStatus.CANCELLED, why))
            raise
        return record


def _require_done(record: ActionRecord, task: str, begun: bool) -> None:
    if record.status is ActionStatus.SUCCEEDED:
        return
    assert record.error
    error = record.error.refusal()
    message = f"{record.device} did not finish {task} ({record.action_id}). {error.message}"
    if record.status is ActionStatus.UNKNOWN:
        raise OutcomeUnknown(message, origin=error.origin)
    if record.status is ActionStatus.REFUSED and not begun:
        raise Refused(error.code, message, hint=error.hint, origin=error.origin)
    raise DeviceFault(message, hint=error.hint, partial=True)
