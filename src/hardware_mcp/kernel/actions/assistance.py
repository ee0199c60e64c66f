"""The help that a running action asks for: a robot's, through the pipeline, or a person's."""

from __future__ import annotations

import asyncio
import uuid
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from typing import TYPE_CHECKING

from hardware_mcp.kernel.actions.execution import interrupt
from hardware_mcp.kernel.devices.device import Device
from hardware_mcp.kernel.job import Command, Job, Outcome
from hardware_mcp.model.errors import DeviceFault, Json, OutcomeUnknown, Refused
from hardware_mcp.model.instructions import Confirmation, Wanted
from hardware_mcp.model.relations import TaskStep

if TYPE_CHECKING:
    from hardware_mcp.kernel.actions.pipeline import Pipeline

_WAIT_S = 60.0


class Helping:
    """For one dispatched job."""

    def __init__(self, pipeline: Pipeline, device: Device, job: Job) -> None:
        self.waits_for: str | None = None
        self._pipeline, self._device, self._job = pipeline, device, job

    async def instruct(self, text: str, wanted: Mapping[str, Wanted], within_s: float) -> Confirmation:
        with self._waiting_for("a person"):
            return await self._pipeline.instructions.give(self._device, self._job, text, wanted, within_s)

    async def delegate(self, task: str) -> str | None:
        key, devices = f"{self._device.policy.name}/{task}", self._pipeline.devices
        owner = next((each for each in devices.policy.devices.values() if key in each.relations.tasks), None)
        if owner is None:
            return None
        robot = devices.beside(self._device, owner.name)
        with self._waiting_for(robot.name):
            for index, step in enumerate(owner.relations.tasks[key]):
                _require_done(await self._carry_out(robot, step), task, begun=index > 0)
        return robot.name

    @contextmanager
    def _waiting_for(self, whom: str) -> Iterator[None]:
        self.waits_for = whom
        try:
            yield
        finally:
            self.waits_for = None

    async def _carry_out(self, robot: Device, step: TaskStep) -> Json:
        """As the action's own caller, whose grants, leases and need for approval are the robot's too."""
        pipeline, job, action_id = self._pipeline, self._job, f"task-{uuid.uuid4().hex[:16]}"
        reason = f"For {job.record['action']} on {self._device.name} ({job.action_id})."
        command = Command(
            robot.name, step.action, step.filled(job.args), action_id, reason=reason, serves=job
        )
        try:
            record = await pipeline.submit(job.caller, command, 0)
            while record["status"] in ("running", "awaiting_approval"):
                record = await pipeline.records.wait(action_id, _WAIT_S)
        except asyncio.CancelledError:
            if own := pipeline.records.live.get(action_id):
                why = Refused("stopped", f"The action that it served, {job.action_id}, has ended.", hint="")
                pipeline.approvals.withdraw(lambda pending: pending.job is own, why)
                interrupt(robot, own, Outcome("cancelled", why))
            raise
        return record


def _require_done(record: Json, task: str, begun: bool) -> None:
    status, error = record["status"], record["error"]
    if status == "succeeded":
        return
    message = f"{record['device']} did not finish {task} ({record['action_id']}). {error['message']}"
    if status == "unknown":
        raise OutcomeUnknown(message, origin=error["origin"])
    if status == "refused" and not begun:
        raise Refused(error["code"], message, hint=error["hint"], origin=error["origin"])
    raise DeviceFault(message, hint=error["hint"], partial=True)
