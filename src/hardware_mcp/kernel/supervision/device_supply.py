"""Keeps the lab's devices in step with what the drivers that supply devices know."""

import asyncio
from dataclasses import replace

from hardware_mcp.driver.shared import Supplies
from hardware_mcp.kernel.actions.pipeline import Pipeline
from hardware_mcp.kernel.actions.recovery import recover
from hardware_mcp.kernel.devices import monitors
from hardware_mcp.kernel.devices.device import Device
from hardware_mcp.kernel.stop import StopService
from hardware_mcp.model.errors import Refused
from hardware_mcp.model.events import EventKind
from hardware_mcp.model.layout import INSTANCES, LAB
from hardware_mcp.model.policy import LabPolicy

_RETRY_S = 1.0


class DeviceSupply:
    """`applying` is held while the set of devices changes."""

    def __init__(self, pipeline: Pipeline, stops: StopService, applying: asyncio.Lock) -> None:
        self._pipeline, self._stops, self._applying = pipeline, stops, applying
        self._due: set[Device] = set()

    def on_connect(self, device: Device) -> None:
        if isinstance(driver := device.connection.driver, Supplies) and not device.twin_of:
            driver.watch(lambda: self._schedule_sync(device))
            self._schedule_sync(device)

    async def settle(self) -> None:
        """Return once every device that is known now is in the lab, and has been opened."""
        for device in self._pipeline.devices:
            if device.policy.template:
                await self._sync(device)
        supplied = [each for each in self._pipeline.devices if each.policy.supplier]
        await asyncio.gather(*(each.connection.ready() for each in supplied), return_exceptions=True)

    def carried_into(self, new: LabPolicy) -> LabPolicy:
        """A policy that is about to be applied, with the supplied devices that it leaves as they are."""
        old, units = self._pipeline.devices.policy, _units(new)
        kept = {
            name: each
            for name, each in old.devices.items()
            if each.supplier
            and each.supplier in new.devices
            and new.devices[each.supplier].digest == old.devices[each.supplier].digest
            and not units & {name.casefold(), each.connection.supplied_as()}
        }
        new = replace(new, devices={**new.devices, **kept})
        for device in self._pipeline.devices:
            after = new.devices.get(device.name)
            # A hand-over that cannot reach its device must not keep an operator from mending its address.
            in_use = device.acquired and (device.shared_driver or device in self._pipeline.leases.held)
            if in_use and (after is None or after.digest != device.policy.digest):
                message = f"Nothing was applied: it would change {device.name}, which is leased."
                raise Refused("device_busy", message, hint="Apply it once that has been released.")
        return new

    def _schedule_sync(self, supplier: Device, after_s: float = 0) -> None:
        async def later() -> None:
            await asyncio.sleep(after_s)
            self._due.discard(supplier)
            await self._sync(supplier)

        if supplier not in self._due and not self._pipeline.closing:
            self._due.add(supplier)
            self._pipeline.tasks.start(later())

    async def _sync(self, supplier: Device) -> None:
        pipeline, devices = self._pipeline, self._pipeline.devices
        async with self._applying:
            driver, template = supplier.connection.driver, supplier.policy.template
            if not isinstance(driver, Supplies) or template is None:
                return
            offered = driver.supplied()
            for device in (each for each in devices if each.policy.supplier == supplier.name):
                if device.name not in offered:
                    device.acquired = False
                if offered.get(device.name) != device.policy.connection and not await self._remove(device):
                    self._schedule_sync(supplier, _RETRY_S)
            taken, added = _units(devices.policy) | {LAB}, []
            for name, connection in offered.items():
                if not taken & {name.casefold(), connection.supplied_as()}:
                    taken.add(name.casefold())
                    source = devices.policy.root / INSTANCES / name
                    policy = replace(
                        template, name=name, connection=connection, source=source, supplier=supplier.name
                    )
                    devices.revise(policy)
                    added.append(devices.add(policy))
            if added:
                await self._stops.restore(added)
            for device in added:
                device.note(EventKind.DEVICE_ADDED, supplier=supplier.name)
                await recover(pipeline, device)
                monitors.start(devices, pipeline.journal, device)

    async def _remove(self, device: Device) -> bool:
        leases = self._pipeline.leases
        if device in leases.held:
            leases.end([leases.held[device]], "it was removed")
        if device.jobs or device.acquired:
            return False
        device.note(EventKind.DEVICE_REMOVED)
        self._pipeline.devices.forget(device.name)
        await self._pipeline.devices.remove(device)
        return True


def _units(policy: LabPolicy) -> set[str]:
    """The devices' names, and what their connections reach."""
    reached = (each.connection.supplied_as() for each in policy.devices.values())
    return {*map(str.casefold, policy.devices), *filter(None, reached)}
