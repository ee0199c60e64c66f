"""A change to the books while it is worked out, with the rules that bind actions and people alike."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from decimal import Decimal
from itertools import islice
from typing import Any

from hardware_mcp.model.errors import Json, Refused, quoted, suggest
from hardware_mcp.model.inventory import Books, Key, Labware, Occupant, Record, Well, key, well_key
from hardware_mcp.model.labware import Kind, Slot
from hardware_mcp.model.policy import LabPolicy
from hardware_mcp.safety.inventory_liquids import SLACK_UL, exact, poured

_SUGGESTED = 200


@dataclass
class Change:
    writes: dict[Key, Record | None] = field(default_factory=dict)
    steps: list[Json] = field(default_factory=list)
    """What is done, with every name resolved: for the driver, and for the history."""
    touched: set[Key] = field(default_factory=set)
    """All that was read or written. It must hold still until the change is applied."""
    devices: set[str] = field(default_factory=set)
    """The other devices into whose slots it reaches."""
    settled: set[Key] = field(default_factory=set)
    """What a person has vouched for, so that it is no longer uncertain."""


class Draft:
    """`held` are the keys that running actions have locked, each with that action's id."""

    def __init__(self, books: Books, lab: LabPolicy, held: Mapping[Key, str]) -> None:
        self.books, self.lab, self.change = books, lab, Change()
        self._held = held

    def peek(self, key: Key) -> Any:
        return self.change.writes[key] if key in self.change.writes else self.books.get(key)

    def read(self, key: Key) -> Any:
        if key in self._held:
            raise Refused(
                "device_busy",
                f"{self.named(key)} is in use by a running action.",
                hint=f"Call wait with the action_id {self._held[key]!r}, then try again.",
            )
        self.change.touched.add(key)
        return self.peek(key)

    def write(self, key: Key, record: Record | None) -> None:
        self.read(key)
        self.change.writes[key] = record

    def named(self, name: Key) -> str:
        return name_of(self.books, self.lab, name)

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
        return [each.barcode for _, each in islice(self.books.all("labware"), _SUGGESTED)]

    def kind(self, labware: Labware) -> Kind:
        if labware.kind not in self.lab.kinds:
            message = f"{labware.barcode} is a {labware.kind}, and lab.yaml no longer has that kind."
            raise unmet(message, "An operator declares the kind again, or removes the labware.")
        return self.lab.kinds[labware.kind]

    def slot(self, name: str) -> Slot:
        slot = self.lab.slots.get(name.strip().casefold())
        if slot is None:
            valid = suggest(name, (each.name for each in self.lab.slots.values()))
            raise Refused("invalid_argument", f"The lab has no slot {quoted(name)}.", hint=valid)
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

    def pour(self, labware: Labware, well: str, added: Well) -> Json:
        """Gives what the history says of it. `first` marks where a well's story begins."""
        before, kind = self.well(labware, well), self.kind(labware)
        after = poured(before, added)
        if after.volume_ul > exact(kind.capacity_ul) + SLACK_UL:
            raise unmet(
                f"{labware.barcode}:{well} holds {ul(before.volume_ul)} of at most {ul(kind.capacity_ul)}, "
                f"so {ul(added.volume_ul)} more would overfill it.",
                f"There is room for {ul(max(Decimal(0), exact(kind.capacity_ul) - before.volume_ul))}.",
            )
        named = None if kind.form == "waste" else after.sample
        self.set_well(labware, well, replace(after, sample=named))
        samples = sorted({each for each in (named, added.sample) if each})
        return {"samples": samples, "first": before == Well()}


def name_of(books: Books, lab: LabPolicy, name: Key) -> str:
    """A key as people spell it."""
    section, text = name
    if section in ("labware", "well"):
        barcode, colon, well = text.partition(":")
        labware = books.get(("labware", barcode))
        return f"{labware.barcode if labware else barcode}{colon}{well}"
    return lab.slots[text].name if section == "slot" and text in lab.slots else text


def unmet(message: str, hint: str) -> Refused:
    return Refused("precondition_failed", message, hint=hint, origin="experiment")


def ul(volume: Decimal | float) -> str:
    return f"{float(volume):.12g} uL"
