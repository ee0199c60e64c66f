"""Reading a device for a caller: once, or until a condition holds."""

import asyncio
import contextlib
from weakref import WeakValueDictionary

from hardware_mcp.driver.interface import Value
from hardware_mcp.driver.polling import poll
from hardware_mcp.journal.events import Event
from hardware_mcp.journal.journal import Journal
from hardware_mcp.kernel.devices.device import Device
from hardware_mcp.kernel.results import DeviceReadings
from hardware_mcp.model.access import Caller
from hardware_mcp.model.actions import ActionRecord, ActionStatus
from hardware_mcp.model.conditions import compile_until
from hardware_mcp.model.devices import Reading, values_of
from hardware_mcp.model.errors import Refused, quoted, suggest
from hardware_mcp.model.events import EventKind


class DeviceReader:
    def __init__(self, journal: Journal) -> None:
        self._journal = journal
        self._turns: WeakValueDictionary[tuple[Device, str], asyncio.Lock] = WeakValueDictionary()

    async def get(
        self, caller: Caller, device: Device, names: list[str] | None, max_age_s: float
    ) -> DeviceReadings:
        properties = device.policy.type.properties
        for name in names or ():
            if name not in properties:
                message = f"{device.name} has no property {quoted(name)}."
                raise Refused("not_found", message, hint=suggest(name, properties))
        wanted = list(dict.fromkeys(names or properties))
        requested_at, began = device.clock.stamp(), device.clock.monotonic()
        readings = await self.read(caller, device, wanted, max_age_s)
        return self._report(caller, device, readings, requested_at, began)

    async def until(
        self, caller: Caller, device: Device, text: str, stable_s: float, wait_s: float
    ) -> DeviceReadings:
        condition = compile_until(text, device.policy.type.properties)
        names = sorted(condition.names)
        requested_at, began = device.clock.stamp(), device.clock.monotonic()
        readings = await self.read(caller, device, names)

        async def read() -> dict[str, Value]:
            nonlocal readings
            readings = {}
            with contextlib.suppress(Refused):
                readings = await self.read(caller, device, names)
            return values_of(readings)

        met = not stable_s and condition.holds(values_of(readings))
        if not met:
            with contextlib.suppress(TimeoutError):
                async with asyncio.timeout(wait_s):
                    await poll(device.clock, read, condition.holds, stable_s)
                met = True
        readings = readings or device.connection.last_known(names)
        report = self._report(caller, device, readings, requested_at, began)
        report.met = met
        return report

    async def read(
        self, caller: Caller, device: Device, names: list[str], max_age_s: float = 0
    ) -> dict[str, Reading]:
        """A caller has one place in the queue for a link, so its flood of reads delays only its own."""
        turn = self._turns.setdefault((device, caller.name.partition("#")[0]), asyncio.Lock())
        async with turn:
            return await device.connection.read(names, max_age_s)

    def _report(
        self, caller: Caller, device: Device, readings: dict[str, Reading], requested_at: str, began: float
    ) -> DeviceReadings:
        """The answer. It is also logged, if the device's audit asks for reads."""
        alarms = list(device.alarms.values())
        if device.policy.type.files.safety.audit.reads and not device.twin_of:
            now = device.clock.stamp()
            record = ActionRecord(
                action_id=None,
                device=device.name,
                action="get",
                args={},
                agent=caller.name,
                via=caller.via,
                gateway=caller.gateway,
                simulated=device.simulated,
                status=ActionStatus.SUCCEEDED,
                state=device.state,
                readings=readings,
                alarms=alarms,
                policy_hash=device.policy.digest,
                requested_at=requested_at,
                finished_at=now,
                duration_s=round(device.clock.monotonic() - began, 4),
            )
            self._journal.note(Event(now, EventKind.READ, device.name, caller.name, data=record.to_json()))
        return DeviceReadings(
            device=device.name,
            simulated=device.simulated,
            state=device.state,
            alarms=alarms,
            readings=readings,
        )
