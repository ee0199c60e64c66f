"""What happens to a device between the end of one lease and the start of the next."""

import asyncio

from hardware_mcp.kernel.execution import interrupt
from hardware_mcp.kernel.job import Command, Outcome
from hardware_mcp.kernel.leases import Lease
from hardware_mcp.kernel.pipeline import Pipeline
from hardware_mcp.model.access import DAEMON
from hardware_mcp.model.errors import Json, Refused

_BUSY_RETRY_S = 0.2


async def end_work(pipeline: Pipeline, lease: Lease, why: str, halt: bool) -> Refused:
    """Gives what its old holder is told."""
    device, rule = lease.device, lease.device.policy.type.files.safety.lease_end
    ended = Refused("leased", f"The lease on {device.name} has ended: {why}.", hint="Acquire it again.")
    pipeline.approvals.withdraw(
        lambda each: each.device is device and each.job.caller.name == lease.agent, ended
    )
    jobs = [job for job in device.jobs if job.caller.name == lease.agent]
    for job in jobs:
        # A concurrent action is a stream, such as a console, and no stream outlasts its lease.
        if halt or rule.running == "halt" or job.concurrent:
            interrupt(device, job, Outcome("cancelled", ended))
    for job in jobs:
        await job.ended.wait()
    return ended


async def follow_rule(pipeline: Pipeline, lease: Lease, ended: Refused) -> None:
    device, rule = lease.device, lease.device.policy.type.files.safety.lease_end
    steps: list[tuple[str, Json, bool]] = [(rule.invoke, {}, False)] if rule.invoke else []
    steps += [(name, {"value": value}, True) for name, value in rule.set.items()]
    for name, args, is_set in steps:
        while device.busy():
            await asyncio.sleep(_BUSY_RETRY_S)
        # The id is fixed, so a hand-over that a restart picks up again repeats nothing.
        action_id = f"lease-end-{lease.shown['id']}-{name}"
        await pipeline.submit(
            DAEMON, Command(device.name, name, args, action_id, is_set, ended.message), None
        )
