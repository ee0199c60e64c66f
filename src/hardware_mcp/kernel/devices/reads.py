"""Reading a device for a caller: once, or until a condition holds."""

import asyncio
import contextlib
from weakref import WeakValueDictionary

from hardware_mcp.driver.polling import poll
from hardware_mcp.journal.events import READ, Event
from hardware_mcp.journal.journal import Journal
from hardware_mcp.kernel.devices.device import Device
from hardware_mcp.kernel.devices.registry import values_of
from hardware_mcp.kernel.job import Command, new_record
from hardware_mcp.model.access import Caller
from hardware_mcp.model.conditions import compile_condition
from hardware_mcp.model.errors import Json, Refused, quoted, suggest


class Reading:
    def __init__(self, journal: Journal) -> None:
        self._journal = journal
        self._turns: WeakValueDictionary[tuple[Device, str], asyncio.Lock] = WeakValueDictionary()

    async def get(self, caller: Caller, device: Device, names: list[str] | None, max_age_s: float) -> Json:
        properties = device.policy.type.properties
        for name in names or ():
            if name not in properties:
                message = f"{device.name} has no property {quoted(name)}."
                raise Refused("not_found", message, hint=suggest(name, properties))
        wanted = list(dict.fromkeys(names or properties))
        asked_at, began = device.clock.stamp(), device.clock.monotonic()
        readings = await self.read(caller, device, wanted, max_age_s)
        self._audit(caller, device, readings, asked_at, began)
        return {"device": device.name, "simulated": device.simulated, **device.status(), "readings": readings}

    async def until(self, caller: Caller, device: Device, text: str, stable_s: float, wait_s: float) -> Json:
        try:
            condition = compile_condition(text, device.policy.type.properties)
        except ValueError as error:
            hint = "Write it over the device's properties, such as `temperature_c > 36.5`."
            raise Refused("invalid_argument", f"until cannot be used. {error}", hint=hint) from None
        names, met = sorted(condition.names), False
        asked_at, began = device.clock.stamp(), device.clock.monotonic()
        readings = await self.read(caller, device, names)

        async def read() -> Json:
            nonlocal readings
            readings = {}
            with contextlib.suppress(Refused):
                readings = await self.read(caller, device, names)
            return values_of(readings)

        if not (met := not stable_s and condition.holds(values_of(readings))):
            with contextlib.suppress(TimeoutError):
                async with asyncio.timeout(wait_s):
                    await poll(device.clock, read, condition.holds, stable_s)
                met = True
        readings = readings or device.connection.last_known(names)
        self._audit(caller, device, readings, asked_at, began)
        return {
            "device": device.name,
            "simulated": device.simulated,
            **device.status(),
            "readings": readings,
            "met": met,
        }

    async def read(
        self, caller: Caller, device: Device, names: list[str], max_age_s: float = 0
    ) -> dict[str, Json]:
        """A caller has one place in the queue for a link, so its flood of reads delays only its own."""
        turn = self._turns.setdefault((device, caller.name.partition("#")[0]), asyncio.Lock())
        async with turn:
            return await device.connection.read(names, max_age_s)

    def _audit(self, caller: Caller, device: Device, readings: Json, asked_at: str, began: float) -> None:
        if device.policy.type.files.safety.audit.reads and not device.twin_of:
            now = device.clock.stamp()
            record = new_record(Command(device.name, "get", {}, ""), caller, asked_at) | device.status()
            record |= {"action_id": None, "status": "succeeded", "readings": readings, "finished_at": now}
            record |= {"simulated": device.simulated, "policy_hash": device.policy.digest}
            record["duration_s"] = round(device.clock.monotonic() - began, 4)
            self._journal.note(Event(now, READ, device.name, caller.name, data=record))
