"""Picks up, after a start, whatever the journal says was unsettled."""

import asyncio
from collections.abc import Iterator
from typing import cast

from hardware_mcp.kernel.actions import approvals
from hardware_mcp.kernel.actions.pipeline import Pipeline
from hardware_mcp.kernel.devices.device import Device, StoredFaults
from hardware_mcp.kernel.job import Job, Outcome
from hardware_mcp.kernel.leases.table import LeaseRecord
from hardware_mcp.model.access import Caller
from hardware_mcp.model.actions import ActionStatus
from hardware_mcp.model.errors import OutcomeUnknown, Refused
from hardware_mcp.model.protocol import Via


async def recover(pipeline: Pipeline, only: Device | None = None) -> None:
    """`only` is a device that an `apply` has added: it may have been here before."""
    read, records = pipeline.journal.read, pipeline.records
    devices = [only] if only else list(pipeline.devices)
    faults = {name.casefold(): fact for name, fact in read.facts_as("faults", StoredFaults).items()}
    leases = {name.casefold(): fact for name, fact in read.facts_as("lease", LeaseRecord).items()}
    for device in devices:
        if stored := faults.get(device.name.casefold()):
            device.alarms |= {alarm.code: alarm for alarm in stored.alarms}
        if lease := leases.get(device.name.casefold()):
            pipeline.leases.restore(device, lease)
    for found, job in _jobs(pipeline, ActionStatus.UNKNOWN, only):
        job.ended.set()
        if found:
            pipeline.unknown_outcomes.pause(found, job)
    endings = []
    for found, job in _jobs(pipeline, ActionStatus.RUNNING, only):
        if found:
            pipeline.unknown_outcomes.pause(found, job)
            found.refresh()
        error = OutcomeUnknown("The daemon ended after it was dispatched.", origin="software")
        endings.append(records.finish(job, found, Outcome(ActionStatus.UNKNOWN, error)))
    requests = read.facts_as(approvals.FACT, approvals.StoredApproval)
    for found, job in _jobs(pipeline, ActionStatus.AWAITING_APPROVAL, only):
        if found and job.action and (fact := requests.get(job.action_id)):
            job.caller = fact.caller
            pipeline.resume(pipeline.approvals.add(job, found, fact.shown), found, job.action)
        else:
            refusal = Refused("unavailable", "The daemon ended before it was sent.", hint="Ask again.")
            facts = pipeline.approvals.forget(job)
            endings.append(records.finish(job, found, Outcome(ActionStatus.REFUSED, refusal), facts))
    for device in devices:
        device.refresh()
        if device.undelivered:
            # Also one that is otherwise opened only when it is needed.
            device.connection.start()
    await asyncio.gather(*endings)


def _jobs(
    pipeline: Pipeline, status: ActionStatus, only: Device | None
) -> Iterator[tuple[Device | None, Job]]:
    """An action keeps its proof only under the policy that judged it."""
    for number, record in list(pipeline.journal.read.actions(status=status, twins=True, oldest_first=True)):
        device = pipeline.devices.get(record.device)
        if only is None or device is only:
            job = Job(number, Caller(record.agent, "agent", cast(Via, record.via)), record)
            if device and device.policy.digest == record.policy_hash:
                job.action = device.policy.type.actions.get(record.action)
            yield device, job
