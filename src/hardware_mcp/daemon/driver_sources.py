"""Gives the kernel its drivers: to the instrument, to the lab's simulator of it, or to a twin."""

import asyncio
import contextlib
import logging
from collections.abc import AsyncIterator

from hardware_mcp.daemon.simulated_operator import SimulatedOperator
from hardware_mcp.driver.endpoint import claim_however_named
from hardware_mcp.driver.interface import Driver, Reporter
from hardware_mcp.driver.loading import create_driver
from hardware_mcp.driver.shared import Shared
from hardware_mcp.kernel.tasks import within
from hardware_mcp.model.clock import Clock
from hardware_mcp.model.policy import DevicePolicy, LabPolicy
from hardware_mcp.sim import host
from hardware_mcp.sim.twin import Twin, start_twin

_OPEN_S, _CLOSE_S = 120.0, 5.0
_log = logging.getLogger(__name__)


class DriverSource:
    def __init__(
        self,
        person: SimulatedOperator,
        lab: LabPolicy,
        device: DevicePolicy,
        twin_of: str | None,
        claims: bool = True,
    ) -> None:
        """Only a stop goes without a claim to the port, which a frozen daemon may hold."""
        self._claims = claims
        self.clock = Clock(lab.settings.simulation.speed if device.simulated else 1)
        self._person, self._lab, self._device, self._twin_of = person, lab, device, twin_of
        self._twin: Twin | None = None

    @property
    def derived(self) -> bool:
        return self._twin is not None and self._twin.derived

    @contextlib.asynccontextmanager
    async def session(self, report: Reporter) -> AsyncIterator[Driver]:
        device, connection = self._device, None if self._twin_of else self._device.connection
        if connection and connection.simulated is True:
            connection = await host.connection_for(self._lab, device)
            if connection:
                await self._person.set_up()
        elif connection:
            connection = await asyncio.to_thread(connection.located)
        endpoint = connection.endpoint() if connection and self._claims else None
        async with claim_however_named(endpoint) if endpoint else contextlib.nullcontext():
            if connection:
                driver = await create_driver(device, connection, self._lab.root, self.clock, report)
            else:
                world = self._person.rehearsal(self._twin_of) if self._twin_of else None
                self._twin = self._twin or await start_twin(device, self._lab.root, world)
                driver, self.clock = await self._twin.driver(report), self._twin.clock
            try:
                await within(_OPEN_S + device.connection.startup_ms / 1000, driver.open())
                if self._twin_of and isinstance(driver, Shared):
                    await driver.begin_lease(self._twin_of, "twin")
                yield driver
            finally:
                try:
                    await within(_CLOSE_S, driver.close())
                except Exception as error:
                    _log.warning("The driver of %s did not close: %r", device.name, error)

    async def close(self) -> None:
        twin, self._twin = self._twin, None
        if twin:
            await twin.close()
