"""The simulated person, who does in the simulators' world what an operator says was done at the bench.

What actions enter in the inventory never comes this way: the world must get there by itself.
"""

import asyncio
from collections import defaultdict
from collections.abc import Callable, Collection, Iterator
from contextlib import suppress
from weakref import WeakKeyDictionary

from hardware_mcp.model.clock import Clock
from hardware_mcp.model.errors import Json
from hardware_mcp.model.inventory import InventoryState, Key, Labware, Well, tip_key
from hardware_mcp.model.policy import LabPolicy
from hardware_mcp.sim import control, twin
from hardware_mcp.sim.world import World, reaches_of

_AT_ONCE = 10
"""Pieces of labware in one message to the simulators."""


class SimulatedOperator:
    def __init__(
        self, lab: Callable[[], LabPolicy], inventory: Callable[[str | None], InventoryState]
    ) -> None:
        """`inventory` gives the lab's, or that of an agent's twins."""
        self._lab, self._inventory = lab, inventory
        self._rehearsals: WeakKeyDictionary[InventoryState, World] = WeakKeyDictionary()
        self._turn = asyncio.Lock()

    async def set_up(self) -> None:
        """Fill a new world from the inventory. One that has outlived a daemon is left as it is."""
        async with self._turn:
            if not await self._ask("is_set_up"):
                await self._arrange(_everything(self._inventory(None)))
            await self._ask("set_up", reaches=reaches_of(self._lab().devices.values()))

    async def follow(self, keys: Collection[Key]) -> None:
        """Make these things so, as the inventory now has them."""
        if any(each.connection.simulated is True for each in self._lab().devices.values()):
            async with self._turn:
                # A world that does not run yet gets all of it when it starts.
                with suppress(control.NotRunning):
                    if await self._ask("is_set_up"):
                        await self._arrange(keys)

    def rehearsal(self, agent: str) -> World:
        """The world of an agent's twins, which lasts as long as their copy of the inventory."""
        inventory, lab = self._inventory(agent), self._lab()
        if inventory not in self._rehearsals:
            self._rehearsals[inventory] = World(Clock(twin.SPEED))
            for visit in _visits(inventory, lab, _everything(inventory)):
                self._rehearsals[inventory].arrange(**visit)
        self._rehearsals[inventory].reaches = reaches_of(lab.devices.values())
        return self._rehearsals[inventory]

    async def _arrange(self, keys: Collection[Key]) -> None:
        for visit in list(_visits(self._inventory(None), self._lab(), keys)):
            await self._ask("arrange", **visit)

    async def _ask(self, operation: str, **params: object) -> object:
        return await asyncio.to_thread(control.ask, self._lab().root, operation, **params)


def _everything(inventory: InventoryState) -> list[Key]:
    return [
        *(("labware", name) for name, _ in inventory.all("labware")),
        *(("well", name) for name, _ in inventory.all("well")),
        *(("tip", name) for name, _ in inventory.all("tip")),
        *(("stock", name) for name, _ in inventory.all("stock")),
    ]


def _visits(inventory: InventoryState, lab: LabPolicy, keys: Collection[Key]) -> Iterator[Json]:
    """Arguments for `World.arrange`."""
    put: dict[str, Json] = defaultdict(lambda: {"wells": []})
    rest: Json = {"remove": [], "stock": {}, "tips": {}}
    devices = {
        tip_key(name, channel)[1]: f"{name}#{channel + 1}" if channel else name
        for name, device in lab.devices.items()
        for channel in range(len(device.channels))
    }
    for section, name in keys:
        record = inventory.get((section, name))
        barcode, _, well = name.partition(":")
        labware = inventory.get(("labware", barcode))
        if section == "stock":
            rest["stock"][name] = record and record.count
        elif section == "tip" and name in devices:
            kind = record and lab.kinds.get(record.kind)
            rest["tips"][devices[name]] = kind and {
                "capacity_ul": kind.capacity_ul,
                "rows": _rows(record.load),
            }
        elif section == "labware" and labware is None:
            rest["remove"].append(name)
        elif section in ("labware", "well") and labware and labware.kind in lab.kinds:
            put[labware.barcode]["kind"] = lab.kinds[labware.kind].model_dump()
            if section == "well":
                put[labware.barcode]["wells"] += ({"well": well, **row} for row in _rows(record or Well()))
            else:
                put[labware.barcode] |= _outside(labware, lab)
    yield rest
    pieces = [{"barcode": barcode, **each} for barcode, each in put.items()]
    for start in range(0, len(pieces), _AT_ONCE):
        yield {"put": pieces[start : start + _AT_ONCE]}


def _outside(labware: Labware, lab: LabPolicy) -> Json:
    kind = lab.kinds[labware.kind]
    spots = kind.wells() if kind.form == "tip_rack" else []
    tips = [well for index, well in enumerate(spots) if not labware.tips_taken >> index & 1]
    return {"slot": labware.slot, "lid": labware.lid, "seal": labware.seal, "tips": tips}


def _rows(well: Well) -> list[Json]:
    rows: list[Json] = [
        {"substance": c.substance, "volume_ul": c.volume_ul, "mass_mg": c.mass_mg} for c in well.contents
    ]
    return rows or [{}]
