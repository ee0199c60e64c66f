"""The lab's devices and the callers' twins: finding them by name, and reading across them."""

import asyncio
import contextlib
from collections.abc import Callable, Collection, Iterator, Mapping
from dataclasses import replace

from hardware_mcp.driver.interface import Value
from hardware_mcp.journal.journal import Journal
from hardware_mcp.kernel.devices.connection import Source
from hardware_mcp.kernel.devices.device import Device
from hardware_mcp.kernel.tasks import Tasks
from hardware_mcp.model.devices import Alarm, values_of
from hardware_mcp.model.errors import Refused, quoted, suggest
from hardware_mcp.model.layout import TWIN_SUFFIX
from hardware_mcp.model.policy import DevicePolicy, Interlock, LabPolicy
from hardware_mcp.safety.preconditions import Values

MAX_TWINS = 64
Sources = Callable[[LabPolicy, DevicePolicy, str | None], Source]
"""Gives the source of a device or, if the last argument names an agent, of its new twin."""


class Devices:
    def __init__(
        self,
        policy: LabPolicy,
        sources: Sources,
        journal: Journal,
        tasks: Tasks,
        on_connect: Callable[[Device], None],
        on_fault: Callable[[Device, Alarm], None],
        on_twin: Callable[[Device], None],
    ) -> None:
        self.sources = sources
        self._on_connect, self._on_fault, self._on_twin = on_connect, on_fault, on_twin
        self._journal, self._tasks = journal, tasks
        self._real: dict[str, Device] = {}
        self._twins: dict[tuple[str, str], Device] = {}
        self.adopt(policy)

    def __iter__(self) -> Iterator[Device]:
        """The devices that are no twins."""
        return iter(list(self._real.values()))

    def with_twins(self) -> list[Device]:
        return [*self._real.values(), *self._twins.values()]

    def adopt(self, policy: LabPolicy) -> None:
        self._policies = dict(policy.devices)
        self.policy = replace(policy, devices=self._policies)
        own = {name: each for name, each in policy.devices.items() if not each.supplier}
        self.applied = replace(policy, devices=own)
        """Without what drivers have supplied since."""
        self._standing = policy.standing_interlocks()

    def revise(self, policy: DevicePolicy) -> None:
        self._policies[policy.name] = policy

    def forget(self, name: str) -> None:
        del self._policies[name]

    def add(self, policy: DevicePolicy, twin_of: str | None = None) -> Device:
        source = self.sources(self.policy, policy, twin_of)
        device = Device(policy, source, self._journal, self._on_connect, self._on_fault, twin_of)
        if twin_of is None:
            self._real[policy.name.casefold()] = device
        else:
            self._twins[twin_of, policy.name] = device
            self._on_twin(device)
        return device

    async def remove(self, device: Device) -> None:
        if device.twin_of is None:
            self._real.pop(device.name.casefold(), None)
        else:
            self._twins.pop((device.twin_of, device.policy.name), None)
        await self._close(device)

    def get(self, name: str) -> Device | None:
        return self._real.get(name.casefold())

    def real(self, name: str) -> Device:
        """The device itself, also if the name is its twin's."""
        device = self.get(name.casefold().removesuffix(TWIN_SUFFIX))
        if device is None:
            raise Refused(
                "not_found",
                f"The lab has no device {quoted(name)}.",
                hint=suggest(name, self.policy.devices) + " A new one appears after `hwmcp apply`.",
            )
        return device

    def find(self, agent: str, name: str) -> Device:
        device = self.real(name)
        return self._twin(agent, device.policy) if name.casefold().endswith(TWIN_SUFFIX) else device

    def beside(self, device: Device, name: str) -> Device:
        """The device that `device` means by `name`. A twin sees only its owner's twins."""
        other = self.real(name)
        return self._twin(device.twin_of, other.policy) if device.twin_of else other

    def standing_on(self, device: Device) -> list[tuple[str, Interlock]]:
        """The standing interlocks that belong to it or name it, each with its owner."""
        return self._standing.get(device.policy.name, [])

    async def read(
        self, device: Device, inputs: Mapping[str, Collection[str]], timeout_s: float | None = None
    ) -> Values:
        """Fresh values from `device` and those beside it. One that cannot be read in time gives none."""

        async def values(name: str) -> dict[str, Value]:
            with contextlib.suppress(Refused, TimeoutError):
                async with asyncio.timeout(timeout_s):
                    return values_of(await self.beside(device, name).connection.read(inputs[name]))
            return {}

        if len(inputs) <= 1:
            return {name: await values(name) for name in inputs}
        return dict(zip(inputs, await asyncio.gather(*map(values, inputs)), strict=True))

    async def close(self) -> None:
        await asyncio.gather(*map(self.remove, self.with_twins()))

    def _twin(self, agent: str, policy: DevicePolicy) -> Device:
        key = (agent, policy.name)
        if key in self._twins:
            # A dict keeps order, so the twin that was used longest ago stays in front.
            self._twins[key] = self._twins.pop(key)
            return self._twins[key]
        if len(self._twins) >= MAX_TWINS:
            idle = next((key for key, twin in self._twins.items() if not twin.busy()), None)
            if idle is None:
                raise Refused("device_busy", f"All {MAX_TWINS} twins are at work.", hint="Try again later.")
            self._tasks.start(self._close(self._twins.pop(idle)))
        # Maintenance concerns the unit and its port, and a twin has neither.
        return self.add(replace(policy, card=policy.card.model_copy(update={"status": "in_service"})), agent)

    @staticmethod
    async def _close(device: Device) -> None:
        await device.monitors.close()
        await device.connection.close()
