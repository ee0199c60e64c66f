"""What an action does to labware, its wells and stock, apart from what a pipette does."""

import sys
from collections.abc import Mapping
from decimal import Decimal
from typing import Any

from hardware_mcp.model.errors import Refused, invalid, quoted, suggest
from hardware_mcp.model.handling import HandlingStep
from hardware_mcp.model.inventory import (
    InventoryState,
    InventoryStep,
    Key,
    Labware,
    Stock,
    Well,
    key,
)
from hardware_mcp.model.labware import Slot, require_closable, well_name
from hardware_mcp.model.layout import TWIN_SUFFIX
from hardware_mcp.model.policy import DevicePolicy, LabPolicy
from hardware_mcp.safety.inventory_transaction import Transaction, step_on, ul, unmet
from hardware_mcp.safety.liquids import SLACK_UL, exact, portion, split


def amount_of(value: object) -> float:
    if isinstance(value, bool) or not isinstance(value, int | float) or not 0 <= value <= sys.float_info.max:
        raise invalid(f"An amount cannot be {quoted(value)}.", "Give 0 or more.")
    return value


class LabwareHandling(Transaction):
    """One method for each verb. It gives the resolved step, if the driver and the history get one."""

    def __init__(
        self, inventory: InventoryState, lab: LabPolicy, locks: Mapping[Key, str], device: DevicePolicy
    ) -> None:
        super().__init__(inventory, lab, locks)
        self._device = device

    def read(self, key: Key) -> Any:
        item = super().read(key)
        if key in self.inventory.uncertain:
            raise unmet(
                f"{self.named(key)} is uncertain since the action {self.inventory.uncertain[key]!r}.",
                "An operator looks at it, and then resolves that action or corrects `hwmcp inventory`.",
            )
        return item

    def need(self, step: HandlingStep) -> InventoryStep | None:
        slot = self._reach(step.at)
        if step.empty:
            if other := self.occupant(slot):
                raise unmet(f"{slot.name} is occupied by {other.barcode}.", "Move it away first.")
            return None
        labware = self._in(slot)
        if step.open:
            require_open(labware)
        elif step.open is False and not (labware.lid or labware.seal or self.kind(labware).max_pressure_bar):
            raise unmet(f"{labware.barcode} is open.", "Seal it, or put its lid on.")
        if step.seal_type:
            _require_seal(labware, step.seal_type)
        if step.well is None:
            return _resolved(step, labware)
        well = well_name(self.kind(labware), step.well, labware.barcode)
        return _resolved(step, labware, well=well, samples=self.well(labware, well).samples)

    def move(self, step: HandlingStep) -> InventoryStep:
        source, target = self._reach(step.at), self._reach(step.to)
        labware = self._in(source)
        self.require_room(target, labware)
        if step.via and (via := self._reach(step.via)) not in (source, target):
            self.require_room(via, labware)
            self.write(key("slot", via.name), None)
        self.place(labware, target)
        return _resolved(step, labware, to=target.name)

    def unseal(self, step: HandlingStep) -> InventoryStep:
        labware = self._in(self._reach(step.at))
        _require_seal(labware, step.seal_type)
        require_open(self.update(labware, seal=None))
        return _resolved(step, labware, seal_type=labware.seal)

    def seal(self, step: HandlingStep) -> InventoryStep:
        labware = self._in(self._reach(step.at))
        require_open(labware)
        require_closable(self.kind(labware), labware.barcode, seal=step.seal_type or "sealed")
        return _resolved(step, labware, seal_type=self.update(labware, seal=step.seal_type or "sealed").seal)

    def transfer(self, step: HandlingStep) -> InventoryStep:
        source, source_well = self._open_well(step.at, step.well)
        target, well = self._open_well(step.to, step.to_well)
        volume = exact(amount_of(step.volume_ul))
        drawn = self._draw(source, source_well, volume)
        held_ul = self.well(target, well).volume_ul
        resolved = self.pour(target, well, drawn, step.do, kind=target.kind, volume_ul=float(volume))
        resolved.sources = [f"{source.barcode}:{source_well}"]
        if held_ul:
            resolved.held_ul = float(held_ul)
        return resolved

    def add(self, step: HandlingStep) -> InventoryStep:
        labware, well = self._open_well(step.at, step.well)
        unit = "volume_ul" if step.mass_mg is None else "mass_mg"
        amount = {unit: amount_of(getattr(step, unit))}
        added = portion(step.substance, step.lot, **amount)
        details = {"kind": labware.kind, "substance": step.substance, "lot": step.lot, **amount}
        return self.pour(labware, well, added, step.do, **details)

    def use(self, step: HandlingStep) -> None:
        name = f"{self._device.name}/{step.consumable}"
        stock, count = self.read(key("stock", name)), int(amount_of(1 if step.count is None else step.count))
        if stock and stock.count < count:
            hint = "An operator refills it, and gives the count to `hwmcp inventory stock`."
            raise unmet(f"{name} has {stock.count} left, and this takes {count}.", hint)
        if stock:
            self.write(key("stock", name), Stock(stock.count - count))

    def _own_slots(self) -> list[Slot]:
        return [
            self.slot(f"{self._device.name}/{name}") for name in self._device.type.files.capabilities.slots
        ]

    def _reach(self, written: str | None) -> Slot:
        """The slot that a name stands for: one of the device's own, any by its full name, or a barcode's."""
        device, slots = self._device, self.lab.slots
        name = (written or "").strip().casefold().replace(TWIN_SUFFIX + "/", "/")
        slot = slots.get(f"{device.name.casefold()}/{name}") or slots.get(name)
        if slot and (slot.device == device.name or slot.name in device.relations.reaches):
            self.change.devices |= {slot.device or device.name} - {device.name}
            return slot
        if slot is None and self.peek(key("labware", name)):
            labware = self.labware(name)
            if (labware.slot or "").casefold() not in slots:
                raise unmet(f"{labware.barcode} is in no slot.", "A person puts it in one, and books that.")
            return self._reach(labware.slot)
        valid = [*(each.name for each in self._own_slots()), *device.relations.reaches]
        if slot:
            raise unmet(
                f"{device.name} does not reach {slot.name}.", f"It reaches only these. {suggest('', valid)}"
            )
        if "/" in name:
            raise invalid(f"The lab has no slot {quoted(written)}.", suggest(name, valid))
        hint = f"Slots: {suggest(name, valid)} Labware: {suggest(written or '', self.barcodes())}"
        raise Refused("not_found", f"{quoted(written)} is neither a slot nor a barcode.", hint=hint)

    def _in(self, slot: Slot) -> Labware:
        if labware := self.occupant(slot):
            return labware
        raise unmet(f"{slot.name} is empty.", "Move labware there. A person books it with `hwmcp inventory`.")

    def _open_well(self, at: str | None, well: str | None) -> tuple[Labware, str]:
        labware = self._in(self._reach(at))
        well = well_name(self.kind(labware), well, labware.barcode)
        require_open(labware)
        return labware, well

    def _draw(self, labware: Labware, well: str, volume: Decimal) -> Well:
        require_volume(f"{labware.barcode}:{well}", content := self.well(labware, well), volume)
        drawn, left = split(content, volume)
        self.set_well(labware, well, left)
        return drawn


def _resolved(step: HandlingStep, labware: Labware, **more: object) -> InventoryStep:
    return step_on(labware, step.do, kind=labware.kind, **more)


def require_open(labware: Labware) -> None:
    if labware.seal:
        raise unmet(f"{labware.barcode} is sealed ({labware.seal}).", "Peel it first.")
    if labware.lid:
        raise unmet(f"{labware.barcode} has its lid on.", "Have the lid taken off first.")


def _require_seal(labware: Labware, seal_type: str | None) -> None:
    if labware.seal is None:
        raise unmet(f"{labware.barcode} has no seal.", "If it has one, an operator corrects the inventory.")
    if seal_type and labware.seal.casefold() != seal_type.casefold():
        raise unmet(
            f"The seal of {labware.barcode} is {labware.seal}, not {seal_type}.",
            f"Ask for the seal type {labware.seal}.",
        )


def require_volume(name: str, well: Well, volume: Decimal) -> None:
    if volume > well.volume_ul + SLACK_UL:
        raise unmet(
            f"{name} holds {ul(well.volume_ul)}, less than {ul(volume)}.", "Take less, or fill it first."
        )
