"""Puts a new policy in force, and disturbs only the devices that it changes."""

import asyncio
from collections.abc import Awaitable, Callable

from hardware_mcp.kernel import monitors
from hardware_mcp.kernel.connection import Connection
from hardware_mcp.kernel.device import Device
from hardware_mcp.kernel.halting import make_safe
from hardware_mcp.kernel.interlocks import under_hazard
from hardware_mcp.kernel.job import Outcome
from hardware_mcp.kernel.pipeline import Pipeline
from hardware_mcp.kernel.recovery import recover
from hardware_mcp.model.errors import Refused
from hardware_mcp.model.policy import DevicePolicy, LabPolicy

_CHORE = "getting a new policy"


async def apply(
    pipeline: Pipeline,
    new: LabPolicy,
    activate: Callable[[], Awaitable[None]],
    restore_latches: Callable[[list[Device]], Awaitable[None]],
) -> list[Device]:
    """`activate` makes the change durable. Gives the devices that were added."""
    devices = pipeline.devices
    retimed = new.settings.simulation != devices.policy.settings.simulation
    changed = {
        device: policy
        for device in devices
        if (policy := new.devices.get(device.name)) is None
        or policy.digest != device.policy.digest
        or (retimed and device.simulated)
    }
    for device in changed:
        if busy := device.busy():
            raise Refused(busy.code, f"Nothing was applied: {busy.message}", hint=busy.hint)
    for device in changed:
        device.chores.add(_CHORE)
    try:
        await activate()
        why = Refused("not_permitted", "The policy changed while it waited.", hint="Make the request again.")
        pipeline.approvals.withdraw(lambda pending: pending.device in changed, why)
        reopened = {
            d for d, policy in changed.items() if policy is None or retimed or _reopens(d.policy, policy)
        }
        await asyncio.gather(*(leave_safe(pipeline, device, why) for device in reopened))
        stale = {device.policy.name for device in changed}
        twins = [twin for twin in devices.with_twins() if twin.twin_of and twin.policy.name in stale]
        await asyncio.gather(*map(devices.remove, twins), *(device.monitors.close() for device in changed))
        await asyncio.gather(*(device.connection.close() for device in reopened))
        for device in (device for device, policy in changed.items() if policy is None):
            pipeline.leases.end(
                [lease] if (lease := pipeline.leases.held.get(device)) else [], "it was removed"
            )
            await devices.remove(device)
        devices.adopt(new)
        # What is in no device's digest, such as its location, changes without disturbing it.
        for device in devices.with_twins():
            if (same := new.devices.get(device.policy.name)) and same.digest == device.policy.digest:
                device.policy = same
        added = [devices.add(policy) for policy in new.devices.values() if devices.get(policy.name) is None]
        for device, policy in changed.items():
            if policy:
                _renew(pipeline, device, policy, device in reopened)
        await restore_latches(added)
        for device in added:
            await recover(pipeline, device)
        return added
    finally:
        for device in changed:
            device.chores.discard(_CHORE)


async def leave_safe(pipeline: Pipeline, device: Device, why: Refused) -> None:
    """Nobody is about to watch its standing interlocks, so whatever stands under one is made safe."""
    if device.connection.driver and await under_hazard(pipeline.devices, device):
        problem = await make_safe(device, Outcome("cancelled", why))
        safe_state = device.policy.type.files.safety.e_stop.safe_state
        device.note("made_safe", safe_state=safe_state, confirmed=problem is None, message=problem)


def _reopens(old: DevicePolicy, new: DevicePolicy) -> bool:
    def driven_by(policy: DevicePolicy) -> object:
        card = policy.card
        return policy.type.files.folder, policy.connection, policy.relations, card.serial, card.status

    return driven_by(old) != driven_by(new)


def _renew(pipeline: Pipeline, device: Device, policy: DevicePolicy, reopen: bool) -> None:
    device.policy = policy
    if reopen:
        device.connection = Connection(
            policy, pipeline.devices.sources(pipeline.devices.policy, policy, None), device
        )
    device.trips.clear()
    device.refresh()
    monitors.start(pipeline.devices, pipeline.journal, device)
    for job in list(device.unknown.values()):
        pipeline.unknowns.pause(device, job)
