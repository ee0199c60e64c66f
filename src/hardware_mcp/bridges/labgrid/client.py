"""What the drivers of a coordinator and of a place have in common."""

from collections.abc import Callable
from contextlib import AsyncExitStack

from hardware_mcp.bridges.labgrid.coordinator import connected
from hardware_mcp.bridges.labgrid.options import LabgridConnection
from hardware_mcp.driver import Instrument, Setup


class Client(Instrument):
    def __init__(self, setup: Setup) -> None:
        super().__init__(setup)
        self.connection: LabgridConnection = setup.connection
        self._opened = AsyncExitStack()

    async def open(self) -> None:
        link = connected(self.connection.address, self.setup.report.lost)
        self.coordinator = await self._opened.enter_async_context(link)

    async def close(self) -> None:
        await self._opened.aclose()

    async def get_address(self) -> str:
        return self.connection.address

    def _watch(self, place: str | None, changed: Callable[[], None]) -> None:
        self.coordinator.watchers[place].append(changed)
        self._opened.callback(self.coordinator.watchers[place].remove, changed)
