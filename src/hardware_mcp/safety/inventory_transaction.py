"""A change to the inventory while it is worked out, with the rules that bind actions and people alike."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from decimal import Decimal
from itertools import islice
from typing import Any, NamedTuple

from hardware_mcp.model.errors import Refused, invalid, quoted, suggest
from hardware_mcp.model.inventory import (
    InventoryState,
    InventoryStep,
    Item,
    Key,
    Labware,
    Occupant,
    Well,
    key,
    well_key,
)
from hardware_mcp.model.labware import Kind, Slot
from hardware_mcp.model.policy import DevicePolicy, LabPolicy
from hardware_mcp.safety.liquids import MAX_CONTENTS, SLACK_UL, discarded, exact, poured

_SUGGESTED = 200


class Caution(NamedTuple):
    """A warning about a change that is allowed."""

    code: str
    message: str
    hint: str


@dataclass
class Change:
    writes: dict[Key, Item | None] = field(default_factory=dict)
    steps: list[InventoryStep] = field(default_factory=list)
    """What is done, with every name resolved: for the driver, and for the history."""
    touched: set[Key] = field(default_factory=set)
    """All that was read or written. It must hold still until the change is applied."""
    devices: set[str] = field(default_factory=set)
    """The other devices into whose slots it reaches."""
    settled: set[Key] = field(default_factory=set)
    """What a person has confirmed, so that it is no longer uncertain."""
    strokes: list[int] = field(default_factory=list)
    """A number for each of an action's `steps`. Those that are done at once have the same."""
    cautions: list[Caution] = field(default_factory=list)
    basis: dict[Key, Item | None] = field(default_factory=dict)
    """All that it has looked at, as it was then. That includes the racks from which it took no tip."""

    def still_holds(self, inventory: InventoryState, locks: Mapping[Key, str]) -> bool:
        """Whether working it out again would give the same."""
        is_free = self.touched.isdisjoint(locks) and self.touched.isdisjoint(inventory.uncertain)
        return is_free and all(inventory.get(name) is item for name, item in self.basis.items())


class Transaction:
    """Reads see its own writes. It refuses to read an item in `locks`."""

    def __init__(self, inventory: InventoryState, lab: LabPolicy, locks: Mapping[Key, str]) -> None:
        self.inventory, self.lab, self.change = inventory, lab, Change()
        self._locks = locks

    def peek(self, key: Key) -> Any:
        if key in self.change.writes:
            return self.change.writes[key]
        return self.change.basis.setdefault(key, self.inventory.get(key))

    def read(self, key: Key) -> Any:
        if key in self._locks:
            raise Refused(
                "device_busy",
                f"{self.named(key)} is in use by a running action.",
                hint=f"Call wait with the action_id {self._locks[key]!r}, then try again.",
            )
        self.change.touched.add(key)
        return self.peek(key)

    def write(self, key: Key, item: Item | None) -> None:
        self.read(key)
        self.change.writes[key] = item

    def named(self, name: Key) -> str:
        return name_of(self.inventory, self.lab, name)

    def labware(self, barcode: str) -> Labware:
        found: Labware | None = self.read(key("labware", barcode.strip()))
        if found is None:
            raise Refused(
                "not_found",
                f"The lab has no labware {quoted(barcode)}.",
                hint=suggest(barcode, self.barcodes()),
            )
        return found

    def barcodes(self) -> list[str]:
        return [each.barcode for _, each in islice(self.inventory.all("labware"), _SUGGESTED)]

    def kind(self, labware: Labware) -> Kind:
        if labware.kind not in self.lab.kinds:
            message = f"{labware.barcode} is a {labware.kind}, and lab.yaml no longer has that kind."
            raise unmet(message, "An operator declares the kind again, or removes the labware.")
        return self.lab.kinds[labware.kind]

    def slot(self, name: str) -> Slot:
        slot = self.lab.slots.get(name.strip().casefold())
        if slot is None:
            valid = suggest(name, (each.name for each in self.lab.slots.values()))
            raise invalid(f"The lab has no slot {quoted(name)}.", valid)
        return slot

    def occupant(self, slot: Slot) -> Labware | None:
        occupant = self.read(key("slot", slot.name))
        return self.labware(occupant.barcode) if occupant else None

    def update(self, labware: Labware, **changes: Any) -> Labware:
        self.write(key("labware", labware.barcode), changed := replace(labware, **changes))
        return changed

    def require_room(self, slot: Slot, labware: Labware) -> None:
        if other := self.occupant(slot):
            raise unmet(f"{slot.name} is occupied by {other.barcode}.", "Move that away, or use a free slot.")
        if slot.accepts and (form := self.kind(labware).form) not in slot.accepts:
            raise unmet(
                f"{labware.barcode} is a {form}, and {slot.name} takes only: {', '.join(slot.accepts)}.",
                "Use another slot.",
            )

    def place(self, labware: Labware, slot: Slot | None) -> None:
        if labware.slot:
            self.write(key("slot", labware.slot), None)
        if slot:
            self.require_room(slot, labware)
            self.write(key("slot", slot.name), Occupant(labware.barcode))
        self.update(labware, slot=slot and slot.name)

    def well(self, labware: Labware, well: str) -> Well:
        if self.kind(labware).form == "tip_rack":
            raise unmet(f"{labware.barcode} is a rack of tips, which holds no liquid.", "Name other labware.")
        found: Well = self.read(well_key(labware.barcode, well)) or Well()
        return found

    def set_well(self, labware: Labware, well: str, content: Well) -> None:
        self.write(well_key(labware.barcode, well), None if content == Well() else content)

    def pour(
        self, labware: Labware, well: str, added: Well, do: str = "fill", **more: object
    ) -> InventoryStep:
        before, kind = self.well(labware, well), self.kind(labware)
        after = discarded(before, added) if kind.form == "waste" else poured(before, added)
        if after.volume_ul > exact(kind.capacity_ul) + SLACK_UL:
            raise unmet(
                f"{labware.barcode}:{well} holds {ul(before.volume_ul)} of at most {ul(kind.capacity_ul)}, "
                f"so {ul(added.volume_ul)} more would overfill it.",
                f"There is room for {ul(max(Decimal(0), exact(kind.capacity_ul) - before.volume_ul))}.",
            )
        if len(after.contents) > MAX_CONTENTS:
            message = f"{labware.barcode}:{well} would hold more than {MAX_CONTENTS} samples and substances."
            raise unmet(message, "Make several pools, or use labware of the kind waste.")
        self.set_well(labware, well, after)
        # Not all of a pool's samples, or its history would grow with their square.
        samples = sorted({name for name in (before.sample, *added.samples) if name})
        return step_on(labware, do, well=well, samples=samples, first=before == Well(), **more)


def doors(change: Change, end: DevicePolicy) -> dict[str, str]:
    """The slots of `end` that the change reaches into, each with the property that must be true."""
    slots = {slot for step in change.steps for slot in (step.slot, step.to)}
    return {
        slot: spec.reachable_if
        for name, spec in end.type.files.capabilities.slots.items()
        if spec.reachable_if and (slot := f"{end.name}/{name}") in slots
    }


def require_door(slot: str, needed: str, reading: object) -> None:
    if reading is not True:
        raise Refused(
            "precondition_failed",
            f"{slot} can be reached only while {needed} is true.",
            hint=f"See in the description of {slot.rpartition('/')[0]} which action brings that about.",
        )


def step_on(labware: Labware, do: str, **more: object) -> InventoryStep:
    """`more` are further fields of the step."""
    return InventoryStep.model_validate({"do": do, "slot": labware.slot, "labware": labware.barcode, **more})


def name_of(inventory: InventoryState, lab: LabPolicy, name: Key) -> str:
    """A key as people spell it."""
    section, text = name
    if section in ("labware", "well"):
        barcode, colon, well = text.partition(":")
        labware = inventory.labware(barcode)
        return f"{labware.barcode if labware else barcode}{colon}{well}"
    return lab.slots[text].name if section == "slot" and text in lab.slots else text


def unmet(message: str, hint: str) -> Refused:
    return Refused("precondition_failed", message, hint=hint, origin="experiment")


def ul(volume: Decimal | float) -> str:
    return f"{float(volume):.12g} uL"
