"""Whether the inventory allows an action, and what it changes. Dispatch, dry runs and plans all ask here."""

import sys
from collections.abc import Collection, Mapping
from dataclasses import replace
from decimal import Decimal
from itertools import count, product
from types import MappingProxyType
from typing import Any

from hardware_mcp.model.capabilities import ActionSpec
from hardware_mcp.model.errors import Refused, invalid, quoted, suggest
from hardware_mcp.model.handling import HandlingStep
from hardware_mcp.model.inventory import (
    TIP,
    InventoryState,
    InventoryStep,
    Key,
    Labware,
    Stock,
    Tip,
    Well,
    key,
)
from hardware_mcp.model.labware import ROWS, Slot, require_closable, well_name
from hardware_mcp.model.layout import TWIN_SUFFIX
from hardware_mcp.model.policy import Action, Arguments, DevicePolicy, LabPolicy
from hardware_mcp.safety.inventory_transaction import Change, Transaction, step_on, ul, unmet
from hardware_mcp.safety.liquids import SLACK_UL, exact, portion, poured, split
from hardware_mcp.safety.wells import rounds

_NOTHING: Mapping[Any, Any] = MappingProxyType({})
_HARMLESS = {"need", "unseal", "seal", "add", "use"}
"""A person who loads an instrument by hand sees to these, so they need no inventory."""


def evaluate(
    inventory: InventoryState,
    lab: LabPolicy,
    device: DevicePolicy,
    action: Action,
    args: Arguments,
    *,
    locks: Mapping[Key, str] = _NOTHING,
    result: Mapping[str, object] = _NOTHING,
    done: Collection[int] | None = None,
) -> Change:
    """Raises Refused, and changes nothing itself. `result` has the actual amounts, once there are any.

    With `done`, only those of the change's steps count.
    """
    steps = action.handling
    if not inventory.has_labware and all(step.do in _HARMLESS for step in steps):
        steps = [step for step in steps if step.do == "use"]
    handling = _Handling(inventory, lab, locks, device)
    each_well = action.spec.each_well if isinstance(action.spec, ActionSpec) else []
    numbers = count()
    for round_args, declared in product(rounds(each_well, args), steps):
        step = declared.model_copy(update=_bound(declared, round_args, result))
        left_out = (declared.at and step.at is None and step.do != "take_tip") or (
            declared.to and step.to is None
        )
        if left_out or (declared.when is not None and not step.when):
            continue
        unlisted = step.do == "use" or (step.do == "need" and step.empty)
        if done is None or unlisted or next(numbers) in done:
            resolved = getattr(handling, step.do)(step)
            if resolved is not None:
                handling.change.steps.append(resolved)
    return handling.change


def _bound(step: HandlingStep, args: Arguments, result: Mapping[str, object]) -> Mapping[str, object]:
    bound: dict[str, object] = {
        name: args.get(value.removeprefix("args."))
        for name, value in vars(step).items()
        if isinstance(value, str) and value.startswith("args.")
    }
    if step.actual and (name := step.actual.removeprefix("result.")) in result:
        bound["volume_ul" if step.mass_mg is None else "mass_mg"] = result[name]
    return bound


def _amount(value: object) -> float:
    if isinstance(value, bool) or not isinstance(value, int | float) or not 0 <= value <= sys.float_info.max:
        raise invalid(f"An amount cannot be {quoted(value)}.", "Give 0 or more.")
    return value


class _Handling(Transaction):
    """One method for each verb. It gives the resolved step, if the driver and the history get one."""

    def __init__(
        self, inventory: InventoryState, lab: LabPolicy, locks: Mapping[Key, str], device: DevicePolicy
    ) -> None:
        super().__init__(inventory, lab, locks)
        self._device = device
        self._tip_key = key("tip", f"{device.name}/{TIP}")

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
            _require_open(labware)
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
        _require_open(self.update(labware, seal=None))
        return _resolved(step, labware, seal_type=labware.seal)

    def seal(self, step: HandlingStep) -> InventoryStep:
        labware = self._in(self._reach(step.at))
        _require_open(labware)
        require_closable(self.kind(labware), labware.barcode, seal=step.seal_type or "sealed")
        return _resolved(step, labware, seal_type=self.update(labware, seal=step.seal_type or "sealed").seal)

    def take_tip(self, step: HandlingStep) -> InventoryStep:
        rack = self._in(self._reach(step.at)) if step.at else self._next_rack()
        kind = self.kind(rack)
        if kind.form != "tip_rack":
            raise unmet(f"{rack.barcode} is a {kind.form}, not a rack of tips.", "Name a rack of tips.")
        index = self._next_tip(rack) if step.well is None else kind.wells().index(well_name(kind, step.well))
        if self.read(self._tip_key):
            raise unmet(f"{self._device.name} already carries a tip.", "Drop it first.")
        _require_open(rack)
        if index is None or rack.tips_taken >> index & 1:
            where = "left" if index is None else f"in {step.well}"
            raise unmet(f"{rack.barcode} has no tip {where}.", "Take another, or have a full rack loaded.")
        self.update(rack, tips_taken=rack.tips_taken | 1 << index)
        self.write(self._tip_key, Tip(rack.kind))
        return _resolved(step, rack, well=f"{ROWS[index % kind.rows]}{index // kind.rows + 1}")

    def drop_tip(self, step: HandlingStep) -> InventoryStep:
        load = self._tip().load
        if load.volume_ul and step.empty is not False:
            raise unmet(f"The tip still holds {ul(load.volume_ul)}.", "Dispense that first.")
        self.write(self._tip_key, None)
        return InventoryStep(do=step.do, volume_ul=float(load.volume_ul), samples=load.samples)

    def aspirate(self, step: HandlingStep) -> InventoryStep:
        labware, well = self._open_well(step.at, step.well)
        tip, volume = self._tip(), exact(_amount(step.volume_ul))
        capacity = self.kind(Labware("The tip", tip.kind)).capacity_ul
        if tip.load.volume_ul + volume > exact(capacity) + SLACK_UL:
            raise unmet(
                f"The tip holds {ul(tip.load.volume_ul)} of at most {ul(capacity)}, not {ul(volume)} more.",
                "Use a larger tip, or several smaller volumes.",
            )
        drawn = self._draw(labware, well, volume)
        sources = tuple(dict.fromkeys((*tip.sources, f"{labware.barcode}:{well}")))
        self.write(self._tip_key, Tip(tip.kind, poured(tip.load, drawn), sources))
        return _resolved(step, labware, well=well, volume_ul=float(volume), samples=drawn.samples)

    def dispense(self, step: HandlingStep) -> InventoryStep:
        labware, well = self._open_well(step.at, step.well)
        tip, volume = self._tip(), exact(_amount(step.volume_ul))
        _require_volume("The tip", tip.load, volume)
        dispensed, left = split(tip.load, volume)
        self.write(self._tip_key, replace(tip, load=left) if left.volume_ul else Tip(tip.kind))
        resolved = self.pour(labware, well, dispensed, step.do, kind=labware.kind, volume_ul=float(volume))
        resolved.sources = list(tip.sources)
        return resolved

    def transfer(self, step: HandlingStep) -> InventoryStep:
        source, source_well = self._open_well(step.at, step.well)
        target, well = self._open_well(step.to, step.to_well)
        volume = exact(_amount(step.volume_ul))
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
        amount = {unit: _amount(getattr(step, unit))}
        added = portion(step.substance, step.lot, **amount)
        details = {"kind": labware.kind, "substance": step.substance, "lot": step.lot, **amount}
        return self.pour(labware, well, added, step.do, **details)

    def use(self, step: HandlingStep) -> None:
        name = f"{self._device.name}/{step.consumable}"
        stock, count = self.read(key("stock", name)), int(_amount(1 if step.count is None else step.count))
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
        _require_open(labware)
        return labware, well

    def _draw(self, labware: Labware, well: str, volume: Decimal) -> Well:
        _require_volume(f"{labware.barcode}:{well}", content := self.well(labware, well), volume)
        drawn, left = split(content, volume)
        self.set_well(labware, well, left)
        return drawn

    def _tip(self) -> Tip:
        tip: Tip | None = self.read(self._tip_key)
        if tip is None:
            raise unmet(f"{self._device.name} carries no tip.", "Pick one up first.")
        return tip

    def _next_tip(self, rack: Labware) -> int | None:
        kind = self.kind(rack)
        index = (~rack.tips_taken & rack.tips_taken + 1).bit_length() - 1
        return index if kind.form == "tip_rack" and index < kind.rows * kind.columns else None

    def _next_rack(self) -> Labware:
        for slot in self._own_slots():
            occupant = self.peek(key("slot", slot.name))
            rack = occupant and self.peek(key("labware", occupant.barcode))
            if rack and not (rack.lid or rack.seal) and self._next_tip(rack) is not None:
                return self._in(slot)
        raise unmet(f"{self._device.name} has no open rack with a tip left.", "Have a full rack loaded.")


def _resolved(step: HandlingStep, labware: Labware, **more: object) -> InventoryStep:
    return step_on(labware, step.do, kind=labware.kind, **more)


def _require_open(labware: Labware) -> None:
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


def _require_volume(name: str, well: Well, volume: Decimal) -> None:
    if volume > well.volume_ul + SLACK_UL:
        raise unmet(
            f"{name} holds {ul(well.volume_ul)}, less than {ul(volume)}.", "Take less, or fill it first."
        )
