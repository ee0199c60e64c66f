"""The driver that an `opcua` section describes."""

import asyncio
import importlib
from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING

from hardware_mcp.bridges.mapping.driver import MappedDriver
from hardware_mcp.bridges.opcua.options import Halt
from hardware_mcp.driver import Args, Context, LinkError, Result, Setup, Value
from hardware_mcp.driver.worker_transport import missing_module

if TYPE_CHECKING:
    from hardware_mcp.bridges.opcua.unit import Unit


class OpcUaDriver(MappedDriver):
    """Keeps asyncua, which all the work needs, from being imported until a device is opened."""

    def __init__(self, setup: Setup) -> None:
        super().__init__(setup)
        self._opened: Unit | None = None

    async def open(self) -> None:
        try:
            # The import takes a second, for which every other device and the stop would wait.
            await asyncio.to_thread(importlib.import_module, "asyncua")
        except ModuleNotFoundError as error:
            raise LinkError(missing_module(error.name, "opcua"), sent=False, lost=True) from None
        from hardware_mcp.bridges.opcua.unit import Unit

        self._opened = Unit(self.setup)
        try:
            await self._opened.open()
        except BaseException:
            await self.close()
            raise

    async def close(self) -> None:
        unit, self._opened = self._opened, None
        if unit:
            await unit.session.close()

    async def read(self, names: Sequence[str]) -> Mapping[str, Value]:
        return await self._unit.readings.read(names)

    async def write(self, name: str, args: Args, ctx: Context) -> Result:
        return await self._unit.write(name, args, ctx)

    async def write_halt(self, halt: Halt) -> None:
        await self._unit.halt(halt)

    async def feed(self) -> None:
        await self._unit.feed()

    @property
    def _unit(self) -> "Unit":
        if self._opened is None:
            raise LinkError("The link is not open.", sent=False, lost=True)
        return self._opened
