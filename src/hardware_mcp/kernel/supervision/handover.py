"""What happens to a device between the end of one lease and the start of the next."""

import asyncio

from hardware_mcp.kernel.actions.execution import interrupt
from hardware_mcp.kernel.actions.pipeline import Pipeline
from hardware_mcp.kernel.devices.device import Device
from hardware_mcp.kernel.job import Command, Outcome
from hardware_mcp.model.access import DAEMON
from hardware_mcp.model.actions import ActionStatus
from hardware_mcp.model.errors import Refused
from hardware_mcp.model.schema import Scalar

_BUSY_RETRY_S = 0.2


async def end_jobs(device: Device, agent: str, why: Refused, *, halt: bool) -> None:
    jobs = [job for job in device.jobs if job.caller.name == agent]
    for job in jobs:
        # A concurrent action is a stream, such as a console, and no stream outlasts its agent's turn.
        if halt or device.policy.type.files.safety.lease_end.running == "halt" or job.concurrent:
            interrupt(device, job, Outcome(ActionStatus.CANCELLED, why))
    for job in jobs:
        await job.ended.wait()


async def follow_rule(pipeline: Pipeline, device: Device, turn_id: str, why: Refused) -> bool:
    """Whether all of the type's `lease_end` rule was carried out."""
    rule, followed = device.policy.type.files.safety.lease_end, True
    steps: list[tuple[str, dict[str, Scalar], bool]] = [(rule.invoke, {}, False)] if rule.invoke else []
    steps += [(name, {"value": value}, True) for name, value in rule.set.items()]
    for name, args, is_set in steps:
        while device.busy():
            await asyncio.sleep(_BUSY_RETRY_S)
        # The id is fixed, so a hand-over that a restart picks up again repeats nothing.
        command = Command(device.name, name, args, f"lease-end-{turn_id}-{name}", is_set, why.message)
        record = await pipeline.submit(DAEMON, command, None)
        followed &= record.status is ActionStatus.SUCCEEDED
    return followed
