"""The bench that simulators share. It is the truth, and the kernel's inventory only a belief about it.

Nothing here refuses. What cannot physically be done is recorded as an accident, and has its consequence.
"""

import asyncio
from collections import deque
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import asdict, dataclass
from typing import Any

from hardware_mcp.model.clock import Clock
from hardware_mcp.model.errors import Json
from hardware_mcp.model.labware import Kind
from hardware_mcp.model.policy import DevicePolicy
from hardware_mcp.model.shipped_labware import shipped_kinds
from hardware_mcp.safety.poses import slots_in_base
from hardware_mcp.sim.labware import ROOM_C, TRACE_UL, Contents, Labware, Tip

MAX_ACCIDENTS = 1000
_SAMPLE_S = 0.05
Reaches = dict[str, Mapping[str, Sequence[float]]]
"""For each robot, where the slots are: x, y and z in its base frame."""


@dataclass(frozen=True)
class Accident:
    kind: str
    by: str
    message: str


class World:
    """Slots are named as in the lab, `reader-01/tray`. `by` names the device that does a thing."""

    def __init__(self, clock: Clock) -> None:
        self.labware: dict[str, Labware] = {}
        self.tips: dict[str, Tip] = {}
        """By the device that wears one on its first channel. Its second channel is `device#2`."""
        self.stock: dict[str, int] = {}
        """The consumables that a person has loaded, such as `peeler-01/tape`, by casefolded name."""
        self.reaches: Reaches = {}
        self.shut: set[str] = set()
        """Slots that a robot cannot get at now, such as a tray that is in."""
        self.accidents: deque[Accident] = deque(maxlen=MAX_ACCIDENTS)
        self._clock, self._then = clock, clock.monotonic()
        self._heated: dict[str, float] = {}

    def at(self, slot: str) -> Labware | None:
        self._pass_time()
        slot = slot.casefold()
        return next((each for each in self.labware.values() if (each.slot or "").casefold() == slot), None)

    def accident(self, kind: str, by: str, message: str) -> None:
        self.accidents.append(Accident(kind, by, message))

    def move(self, labware: Labware, slot: str | None, by: str) -> None:
        """Set it down in a slot or, with None, let it fall."""
        other = self.at(slot) if slot else None
        if other not in (None, labware):
            self.accident("collision", by, f"{labware.barcode} was set down in {slot}, which is occupied.")
            slot = None
        elif slot is None:
            self.accident("dropped", by, f"{labware.barcode} fell.")
        labware.slot = slot

    def draw(
        self, slot: str, well: str | None, volume_ul: float, by: str, *, clear: bool = False
    ) -> Contents:
        """With `clear`, only what is dissolved comes along."""
        labware = self._enter(slot, by)
        held = labware.well(well) if labware else Contents()
        drawn = held.take_clear(volume_ul) if clear else held.take(volume_ul)
        if labware and drawn.volume_ul < volume_ul - TRACE_UL:
            self.accident("ran_dry", by, f"{labware.barcode} {well} held only {drawn.volume_ul:g} uL.")
        return drawn

    def pour(self, slot: str, well: str | None, contents: Contents, by: str) -> None:
        if labware := self._enter(slot, by):
            target = labware.well(well)
            target.add(contents)
            if (excess := target.volume_ul - labware.kind.capacity_ul) > TRACE_UL:
                target.take(excess)
                self.accident("overflow", by, f"{labware.barcode} {well} overflowed by {excess:g} uL.")

    async def heat(self, slot: str, block_c: Callable[[], float]) -> None:
        """Keep the slot at what `block_c` gives, for as long as this runs. A heater spawns it."""
        slot = slot.casefold()
        try:
            while True:
                now_c = block_c()
                self._heated[slot] = (self._heated.get(slot, now_c) + now_c) / 2
                self._pass_time()
                self._heated[slot] = now_c
                await asyncio.sleep(_SAMPLE_S)
        finally:
            self._heated.pop(slot, None)

    def put(
        self,
        barcode: str,
        kind: str | Mapping[str, Any] | None = None,
        wells: Iterable[Mapping[str, Any]] = (),
        **state: Any,
    ) -> Labware:
        """A person brings new labware of a `kind`, or changes `slot`, `lid`, `seal` or `tips`.

        Each of `wells` has `well`, `substance`, `volume_ul` and `mass_mg`. Those named are emptied first.
        """
        if unknown := state.keys() - {"slot", "lid", "seal", "tips"}:
            raise TypeError(f"Labware has no {min(unknown)}.")
        self._pass_time()
        if kind is not None and barcode not in self.labware:
            made = shipped_kinds()[kind] if isinstance(kind, str) else Kind(**kind)
            tips = set(made.wells() if made.form == "tip_rack" else ())
            self.labware[barcode] = Labware(barcode, made, tips=tips)
        labware, wells = self.labware[barcode], list(wells)
        if state.get("slot") and (other := self.at(state["slot"])):
            other.slot = None  # Unlike a robot, a person takes away what is in the way.
        for key in ("slot", "lid", "seal"):
            setattr(labware, key, state.get(key, getattr(labware, key)))
        labware.tips = set(state.get("tips", labware.tips))
        for row in wells:
            well = labware.well(row.get("well"))
            well.liquids_ul, well.solids_mg = {}, {}
        for row in wells:
            labware.well(row.get("well")).add(_contents([row]))
        return labware

    def arrange(
        self,
        put: Iterable[Json] = (),
        remove: Iterable[str] = (),
        stock: Mapping[str, int | None] | None = None,
        tips: Mapping[str, Json | None] | None = None,
    ) -> None:
        """All that a person does in one visit. None takes a count away, or a tip off."""
        gone = {each.casefold() for each in remove}
        self.labware = {name: each for name, each in self.labware.items() if name.casefold() not in gone}
        for each in put:
            self.put(**each)
        self.stock = {name: n for name, n in {**self.stock, **(stock or {})}.items() if n is not None}
        for device, tip in (tips or {}).items():
            self.tips.pop(device, None)
            if tip:
                self.tips[device] = Tip(tip["capacity_ul"], _contents(tip["rows"]))

    def retime(self, clock: Clock) -> None:
        self._pass_time()
        self._clock, self._then = clock, clock.monotonic()

    def to_json(self) -> Json:
        self._pass_time()
        return {
            "labware": {barcode: each.to_json() for barcode, each in self.labware.items()},
            "tips": {device: tip.contents.to_json() for device, tip in self.tips.items()},
            "stock": dict(self.stock),
            "accidents": [asdict(each) for each in self.accidents],
        }

    def _enter(self, slot: str, by: str) -> Labware | None:
        """The labware, if a tip or a needle can get into it."""
        labware = self.at(slot)
        if labware is None:
            self.accident("no_labware", by, f"There is nothing in {slot}.")
        elif not labware.open:
            self.accident("closed", by, f"{labware.barcode} has a {'lid' if labware.lid else 'seal'} on.")
        return labware if labware and labware.open else None

    def _pass_time(self) -> None:
        now = self._clock.monotonic()
        seconds, self._then = now - self._then, now
        for each in self.labware.values():
            each.follow(self._heated.get((each.slot or "").casefold(), ROOM_C), seconds)


def reaches_of(devices: Iterable[DevicePolicy]) -> Reaches:
    """The slots stand where the robots were taught that they do."""
    return {
        device.name: {
            slot: [reach.pose.x_mm, reach.pose.y_mm, reach.pose.z_mm]
            for slot, reach in slots_in_base(device.relations).reaches.items()
        }
        for device in devices
        if device.relations.reaches
    }


def _contents(rows: Iterable[Mapping[str, Any]]) -> Contents:
    contents = Contents()
    for row in rows:
        name = row.get("substance") or "unknown"
        liquid, solid = ({name: row[key]} if row.get(key) else {} for key in ("volume_ul", "mass_mg"))
        contents.add(Contents(liquid, solid))
    return contents
