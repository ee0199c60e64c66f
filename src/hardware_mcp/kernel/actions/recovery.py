"""Picks up, after a start, whatever the journal says was unsettled."""

import asyncio
from collections.abc import Iterator

from hardware_mcp.kernel.actions.approvals import forget
from hardware_mcp.kernel.actions.pipeline import Pipeline
from hardware_mcp.kernel.devices.device import Device
from hardware_mcp.kernel.job import Job, Outcome
from hardware_mcp.model.access import Caller
from hardware_mcp.model.errors import OutcomeUnknown, Refused


async def recover(pipeline: Pipeline, only: Device | None = None) -> None:
    """`only` is a device that an `apply` has added: it may have been here before."""
    read, records = pipeline.journal.read, pipeline.records
    devices = [only] if only else list(pipeline.devices)
    for kind, restore in (("faults", _restore_faults), ("lease", pipeline.leases.restore)):
        facts = {name.casefold(): value for name, value in read.facts(kind).items()}
        for device in (device for device in devices if device.name.casefold() in facts):
            restore(device, facts[device.name.casefold()])
    for found, job in _jobs(pipeline, "unknown", only):
        job.ended.set()
        if found:
            pipeline.unknowns.pause(found, job)
    endings = []
    for found, job in _jobs(pipeline, "running", only):
        if found:
            pipeline.unknowns.pause(found, job)
            found.refresh()
        error = OutcomeUnknown("The daemon ended after it was dispatched.", origin="software")
        endings.append(records.finish(job, found, Outcome("unknown", error)))
    asked = read.facts("approval")
    for found, job in _jobs(pipeline, "awaiting_approval", only):
        if found and job.action and (fact := asked.get(job.action_id)):
            job.caller = Caller.from_json(fact["caller"])
            ttl_s = pipeline.devices.policy.settings.access.approval_ttl_s
            pipeline.resume(pipeline.approvals.restore(found, job, fact["shown"], ttl_s), found, job.action)
        else:
            refusal = Refused("unavailable", "The daemon ended before it was sent.", hint="Ask again.")
            endings.append(records.finish(job, found, Outcome("refused", refusal), forget(job)))
    for device in devices:
        device.refresh()
        if device.undelivered:
            # Also one that is otherwise opened only when it is needed.
            device.connection.start()
    await asyncio.gather(*endings)


def _restore_faults(device: Device, fact: dict[str, list[dict[str, object]]]) -> None:
    device.alarms |= {str(alarm["code"]): alarm for alarm in fact["alarms"]}


def _jobs(pipeline: Pipeline, status: str, only: Device | None) -> Iterator[tuple[Device | None, Job]]:
    """An action keeps its proof only under the policy that judged it."""
    for number, record in list(pipeline.journal.read.actions(status=status, twins=True, oldest_first=True)):
        device = pipeline.devices.get(record["device"])
        if only is None or device is only:
            job = Job(number, Caller(record["agent"], "agent", record["via"]), record)
            if device and device.policy.digest == record["policy_hash"]:
                job.action = device.policy.type.actions.get(record["action"])
            yield device, job
