"""Puts a new policy in force, and disturbs only the devices that it changes."""

import asyncio
from collections.abc import Awaitable, Callable

from hardware_mcp.kernel.actions.pipeline import Pipeline
from hardware_mcp.kernel.actions.recovery import recover
from hardware_mcp.kernel.devices import monitors
from hardware_mcp.kernel.devices.connection import Connection
from hardware_mcp.kernel.devices.device import Device
from hardware_mcp.kernel.results import SafeStateReport
from hardware_mcp.kernel.supervision.supervisor import Supervisor
from hardware_mcp.model.approvals import policy_changed
from hardware_mcp.model.errors import Refused
from hardware_mcp.model.policy import DevicePolicy, LabPolicy

_OPERATION = "getting a new policy"


async def apply(
    pipeline: Pipeline,
    supervisor: Supervisor,
    new: LabPolicy,
    activate: Callable[[], Awaitable[None]],
    restore_latches: Callable[[list[Device]], Awaitable[None]],
) -> tuple[list[Device], SafeStateReport]:
    """`activate` makes the change durable. Gives the devices that were added, and what was made safe."""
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
        device.internal_operations.add(_OPERATION)
    try:
        await activate()
        pipeline.approvals.withdraw(lambda pending: pending.device in changed, policy_changed())
        reopened = {
            d for d, policy in changed.items() if policy is None or retimed or _reopens(d.policy, policy)
        }
        retired = {device for device in reopened if _retires(device.policy, changed[device])}
        # While a device is being opened again, nothing watches its standing interlocks.
        retired |= {
            device for device in reopened - retired if await supervisor.stands_under_interlock(device)
        }
        applied = Refused("stopped", "A new policy was applied to it.", hint="Read the device's state.")
        report = await supervisor.retire(sorted(retired, key=lambda device: device.name), applied)
        stale = {device.policy.name for device in changed}
        twins = [twin for twin in devices.with_twins() if twin.twin_of and twin.policy.name in stale]
        await asyncio.gather(*map(devices.remove, twins), *(device.monitors.close() for device in changed))
        await asyncio.gather(*(device.connection.close() for device in reopened))
        for device in (device for device, policy in changed.items() if policy is None):
            if lease := pipeline.leases.held.get(device):
                pipeline.leases.end([lease], "it was removed")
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
        return added, report
    finally:
        for device in changed:
            device.internal_operations.discard(_OPERATION)


def _retires(old: DevicePolicy, new: DevicePolicy | None) -> bool:
    """Whether the unit that the daemon reaches now may be out of its reach afterwards."""

    def unit(policy: DevicePolicy) -> object:
        return policy.type.name, policy.connection, policy.card.serial, policy.card.status

    return new is None or (old.card.status == "in_service" and unit(old) != unit(new))


def _reopens(old: DevicePolicy, new: DevicePolicy) -> bool:
    def driven_by(policy: DevicePolicy) -> object:
        card = policy.card
        return policy.type.files.folder, policy.connection, policy.relations, card.serial, card.status

    return driven_by(old) != driven_by(new)


def _renew(pipeline: Pipeline, device: Device, policy: DevicePolicy, reopen: bool) -> None:
    device.policy = policy
    if reopen:
        source = pipeline.devices.sources(pipeline.devices.policy, policy, None)
        device.connection = Connection(policy, source, device)
    device.trips.clear()
    device.refresh()
    monitors.start(pipeline.devices, pipeline.journal, device)
    for job in list(device.unknown.values()):
        pipeline.unknown_outcomes.pause(device, job)
