"""An IKA hotplate over NAMUR. It answers questions, and says nothing to a setting or about a fault."""

import re

from hardware_mcp.driver import Context, Instrument, Link, LinkError, Setup
from hardware_mcp.model.clock import uptime_s

WATCHDOG_S = 60


def is_ret(name: str) -> bool:
    """A RET control-visc can be given any name of up to six characters in place of IKARET."""
    name = name.strip().upper()
    return "RET" in name or (len(name) <= 6 and not name.startswith(("RCT", "C-MAG")))


class IkaHotplate(Instrument):
    def __init__(self, setup: Setup) -> None:
        super().__init__(setup)
        self._link = Link(setup)
        self._channel = 1
        """Of the setpoint. The RET control-visc has one for its probe, and a second for its plate."""
        self._heater_on: bool | None = None
        self._setpoint_c: float | None = None
        """What the unit held after our last write. Any other value shows a hand or a power cut."""
        self._fed_at = uptime_s()

    async def open(self) -> None:
        if self.setup.settings not in ({}, {"probe": True}, {"probe": False}):
            raise LinkError("The only setting of an IkaHotplate is `probe`, true or false.", sent=False)
        await self._link.open()
        if not re.search("[A-Za-z]", self._link.identity or ""):
            raise LinkError("The answer to IN_NAME is no name.", sent=False, lost=True)
        if is_ret(self._link.identity or "") and not self.setup.settings.get("probe"):
            self._channel = 2

    async def close(self) -> None:
        await self._link.close()

    async def get_temperature_c(self) -> float:
        return await self._number("IN_PV_1" if self.setup.settings.get("probe") else "IN_PV_2")

    async def get_plate_temperature_c(self) -> float:
        return await self._number("IN_PV_2")

    async def get_safety_temperature_c(self) -> float:
        return await self._number("IN_SP_3")

    async def get_setpoint_c(self) -> float:
        before = self._setpoint_c
        held = await self._number(f"IN_SP_{self._channel}")
        if before is not None and before == self._setpoint_c != held:
            self._heater_on = None
        return held

    async def get_heater_on(self) -> bool | None:
        await self.get_setpoint_c()
        self._forget_if_watchdog_expired()
        return self._heater_on

    async def get_speed_rpm(self) -> float:
        return await self._number("IN_SP_4")

    async def get_measured_speed_rpm(self) -> float:
        return await self._number("IN_PV_4")

    async def get_mixing_on(self) -> bool:
        return await self.get_measured_speed_rpm() > 0

    async def set_setpoint_c(self, ctx: Context, value: float) -> None:
        await self.get_setpoint_c()
        self._setpoint_c = None
        await self._link.tell(f"OUT_SP_{self._channel} {value:.0f}")
        self._setpoint_c = await self._number(f"IN_SP_{self._channel}")

    async def set_heater_on(self, ctx: Context, value: bool) -> None:
        self._heater_on = None
        if value:
            await self.feed()  # Nothing heats unless the unit has confirmed its watchdog.
        await self._link.tell("START_1" if value else "STOP_1")
        self._setpoint_c = await self._number(f"IN_SP_{self._channel}")
        self._heater_on = value

    async def set_speed_rpm(self, ctx: Context, value: int) -> None:
        await self._link.tell(f"OUT_SP_4 {value}")

    async def set_mixing_on(self, ctx: Context, value: bool) -> None:
        await self._link.tell("START_4" if value else "STOP_4")

    async def halt(self) -> None:
        self._heater_on = None
        try:
            await self._link.halt("STOP_1", accept=None)
            self._heater_on = False
        finally:
            await self._link.halt("STOP_4", accept=None)
        while await self.get_mixing_on():
            await self.setup.clock.sleep(0.2)

    async def feed(self) -> None:
        """The manuals want this very command repeated; no other is known to count."""
        echo = re.compile(rf"(OUT_WD1@)?{WATCHDOG_S}(\.0)?")
        await self._link.query(f"OUT_WD1@{WATCHDOG_S}", accept=lambda line: bool(echo.fullmatch(line)))
        self._forget_if_watchdog_expired()
        self._fed_at = uptime_s()

    def _forget_if_watchdog_expired(self) -> None:
        if uptime_s() - self._fed_at >= WATCHDOG_S:
            self._heater_on = None

    async def _number(self, question: str) -> float:
        """A reply repeats the question's last digit after its value."""
        form = re.compile(rf"-?\d+(\.\d+)?( +{question[-1]})?")
        reply = await self._link.query(question, accept=lambda line: bool(form.fullmatch(line)))
        return float(reply.split()[0])
