"""A person's edit of the inventory. It is taken as true, if it is possible and no action is at work on it."""

import re
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import replace

from hardware_mcp.model.composition import described
from hardware_mcp.model.errors import Refused, invalid, quoted, suggest
from hardware_mcp.model.inventory import TIP, TUBE, InventoryState, Key, Labware, Stock, Well, key, well_key
from hardware_mcp.model.labware import require_closable, well_name
from hardware_mcp.model.policy import LabPolicy
from hardware_mcp.safety.fillings import Filling, corrected, mixture
from hardware_mcp.safety.inventory_transaction import Transaction, step_on, unmet

_BARCODE = re.compile(r"[^/:]{1,64}")
_DENSEST_MG_PER_UL = 23
"""No solid is denser than osmium."""


class InventoryEdit(Transaction):
    def __init__(self, inventory: InventoryState, lab: LabPolicy, locks: Mapping[Key, str]) -> None:
        super().__init__(inventory, lab, locks)
        self.without_volume: list[str] = []
        """The wells that were said to hold something, but not how much."""
        self.warnings: list[str] = []

    def add(
        self, barcode: str, kind: str, slot: str | None, lid: bool = False, seal: str | None = None
    ) -> None:
        barcode = barcode.strip()
        if not (_BARCODE.fullmatch(barcode) and barcode.isprintable()):
            hint = "Use 1 to 64 visible characters, without / or :."
            raise invalid(f"{quoted(barcode)} cannot be a barcode.", hint)
        if old := self.read(key("labware", barcode)):
            hint = "Use another barcode, or correct or remove that labware."
            raise invalid(f"The lab has {old.barcode} already.", hint)
        labware = Labware(barcode, self.kind_named(kind), lid=lid, seal=seal)
        require_closable(self.kind(labware), barcode, lid=lid, seal=seal)
        self.place(labware, self.slot(slot) if slot else None)
        self._settle_slot(slot)
        self._log("register", self.labware(barcode), lid=lid, seal_type=seal)

    def kind_named(self, name: str) -> str:
        for kind in self.lab.kinds:
            if kind.casefold() == name.strip().casefold():
                return kind
        hint = suggest(name, self.lab.kinds)
        raise invalid(f"There is no kind of labware {quoted(name)}.", hint)

    def move(self, barcode: str, slot: str | None) -> None:
        labware, target = self.labware(barcode), self.slot(slot) if slot else None
        self._settle_place(labware)
        self.place(labware, target)
        self._settle_slot(slot)
        self._log("move", labware, to=target and target.name)

    def remove(self, barcode: str) -> None:
        labware = self.labware(barcode)
        self._settle_place(labware)
        self.place(labware, None)
        prefix = well_key(labware.barcode, "")[1]
        for name, well in self.inventory.all("well"):
            if name.startswith(prefix):
                self.write(("well", name), None)
                if well.samples:
                    self._log("remove", labware, well=name.removeprefix(prefix), samples=well.samples)
        self.write(key("labware", labware.barcode), None)
        self.change.settled |= {key("labware", labware.barcode), *self._uncertain_wells(labware)}
        self._log("remove", labware)

    def correct(self, barcode: str, facts: Mapping[str, bool | int | str | None]) -> None:
        """`facts` has any of `lid`, `seal` and `tips_left`. The tips that are left are the last ones."""
        labware, changes = self.labware(barcode), dict(facts)
        if (left := changes.pop("tips_left", None)) is not None:
            kind = self.kind(labware)
            room = kind.rows * kind.columns if kind.form == "tip_rack" else 0
            if int(left) > room:
                message = f"{labware.barcode} has room for {room} tips, not {left}."
                raise invalid(message, "Count them again.")
            changes["tips_taken"] = (1 << room - int(left)) - 1
        new = {name: value for name, value in changes.items() if value != getattr(labware, name)}
        if new.get("lid") or new.get("seal"):
            lid, seal = bool(new.get("lid")), str(new.get("seal") or "")
            require_closable(self.kind(labware), labware.barcode, lid=lid, seal=seal)
        self.update(labware, **changes)
        if not self._misplaced_by(labware):
            self.change.settled.add(key("labware", labware.barcode))
        self._log("correct", labware, **facts)

    def fill(self, barcode: str, fillings: Iterable[Filling], *, whole: bool = False) -> None:
        """Correct or replace what the named wells hold. With `whole`, replace it and empty all the others."""
        labware = self.labware(barcode)
        kind, by_well = self.kind(labware), dict[str, list[Filling]]()
        for filling in fillings:
            with _naming(filling):
                by_well.setdefault(well_name(kind, filling.well, labware.barcode), []).append(filling)
        for well in kind.wells() if whole else ():
            name = well_key(labware.barcode, well)
            if self.peek(name) or name in self.inventory.uncertain:
                by_well.setdefault(well, [Filling()])
        for well, given in by_well.items():
            with _naming(given[-1]):
                self._fill(labware, well, given, may_correct=not whole)

    def _fill(self, labware: Labware, well: str, given: list[Filling], *, may_correct: bool) -> None:
        before = self.well(labware, well)
        kept = corrected(before, given[0]) if may_correct and len(given) == 1 else None
        self.set_well(labware, well, Well())
        first = self.pour(labware, well, mixture(given) if kept is None else kept)
        after = self.well(labware, well)
        mass_mg, room_ul = sum(each.mass_mg or 0 for each in given), self.kind(labware).capacity_ul
        if 0 < room_ul * _DENSEST_MG_PER_UL < mass_mg:
            message = f"{mass_mg:,.0f} mg of a solid cannot fit into {labware.barcode}:{well}."
            raise invalid(
                message, "Check its unit. If it is no solid, rename its column, as in `Body weight`."
            )
        steps = [first]
        for filling in given[1:]:
            samples = [name] if (name := filling.sample or after.sample) else []
            steps.append(step_on(labware, "fill", well=well, samples=samples, first=False))
        for step, filling in zip(steps, given, strict=True):
            step.substance, step.lot = filling.substance or filling.solvent, filling.lot or None
            step.volume_ul, step.mass_mg = filling.volume_ul or 0, filling.mass_mg or 0
        if before != Well():
            first.before, first.after = described(before), described(after)
            first.first, first.samples = kept is None, sorted({*before.samples, *after.samples})
        unmeasured = not any(each.volume_ul or each.mass_mg for each in after.contents)
        if after.contents and unmeasured and all(each.volume_ul is None for each in given):
            self.without_volume.append(f"{labware.barcode}:{well}")
        elif given[1:]:
            for each in given:
                name = each.substance or each.solvent or (None if after.sample else each.sample)
                if name and each.volume_ul is None and not (each.mass_mg or each.concentration):
                    self.without_volume.append(f"{name} in {labware.barcode}:{well}")
        self.change.steps += steps
        self.change.settled.add(well_key(labware.barcode, well))

    def register(self, barcode: str, filling: Filling, *, along_rows: bool) -> str:
        """Put a sample into the first free well, and say which that is."""
        labware, wanted = self.labware(barcode), (filling.sample or "").casefold()
        if other := self.peek(key("labware", wanted)):
            raise invalid(f"{other.barcode} is labware, and no sample.", "Scan the tube that goes in next.")
        kind, free = self.kind(labware), []
        wells = kind.wells()
        if along_rows:
            wells = [well for row in range(kind.rows) for well in wells[row :: kind.rows]]
        for well in wells:
            held = self.well(labware, well)
            if _has(held, wanted):
                message = f"{filling.sample} is in {labware.barcode}:{well} already."
                raise invalid(message, "If it was scanned twice, go on with the next one.")
            if held == Well() and well_key(labware.barcode, well) not in self.inventory.uncertain:
                free.append(well)
        if not free:
            raise unmet(f"{labware.barcode} has no free well.", "Go on with another rack.")
        if place := next((name for name, held in self.inventory.all("well") if _has(held, wanted)), None):
            self.warnings.append(
                f"{filling.sample} is booked in {self.named(('well', place))} too. "
                "If its tube was moved, empty that well with `hwmcp inventory set`."
            )
        self.fill(barcode, [replace(filling, well=free[0])])
        return free[0]

    def stock(self, name: str, count: int | None) -> None:
        """A consumable's count, or None to stop counting. For a pipette, 0 is no tip and 1 an empty one."""
        valid = {
            f"{device.name}/{each}".casefold(): each
            for device in self.lab.devices.values()
            for each in device.type.files.capabilities.consumables
        }
        tips = {tip for section, tip in self.inventory.uncertain if section == "tip"}
        tips |= {tip for tip, _ in self.inventory.all("tip")}
        valid |= {_without_channel(tip): TIP for tip in tips}
        if (name := name.strip().casefold()) not in valid:
            raise Refused("not_found", f"There is no stock {quoted(name)}.", hint=suggest(name, valid))
        if valid[name] != TIP:
            self.write(("stock", name), None if count is None else Stock(count))
            self.change.settled.add(("stock", name))
            return
        channels: list[Key] = [("tip", each) for each in tips if _without_channel(each) == name]
        if count and (count > 1 or not any(map(self.peek, channels))):
            message = "A tip can be booked off the pipette, or as empty, but not onto it."
            raise invalid(message, "Take it off by hand, and give 0.")
        for channel in channels:
            tip = self.peek(channel) if count else None
            self.write(channel, tip and replace(tip, load=Well(), sources=()))
        self.change.settled.update(channels)

    def confirm(self, name: str | None) -> None:
        """The inventory is right about what is uncertain: all, an action's, a labware's, or one thing."""
        uncertain, wanted = self.inventory.uncertain, (name or "").strip().casefold()
        found = {
            each
            for each, action in uncertain.items()
            if name in (None, action) or wanted == each[1].casefold()
        }
        if labware := self.peek(key("labware", wanted)):
            found |= self._uncertain_wells(labware)
            self._settle_place(labware)
        if name and not found:
            hint = suggest(name, map(self.named, uncertain))
            raise Refused("not_found", f"Nothing named {quoted(name)} is uncertain.", hint=hint)
        self.change.settled |= found
        for section, text in sorted(found):
            barcode, _, well = text.partition(":")
            if section in ("labware", "well") and (labware := self.peek(("labware", barcode))):
                self._log("confirm", labware, well=well or None)

    def _uncertain_wells(self, labware: Labware) -> set[Key]:
        prefix = well_key(labware.barcode, "")[1]
        return {each for each in self.inventory.uncertain if each[0] == "well" and each[1].startswith(prefix)}

    def _misplaced_by(self, labware: Labware) -> str | None:
        """The action that left its place uncertain, and not merely its seal or its tips."""
        action = self.inventory.uncertain.get(key("labware", labware.barcode))
        return action if action == self.inventory.uncertain.get(key("slot", labware.slot or "")) else None

    def _settle_place(self, labware: Labware) -> None:
        """Once it is found, the slots where it might have been are certain again too."""
        if action := self._misplaced_by(labware):
            uncertain = [each for each, since in self.inventory.uncertain.items() if since == action]
            alone = sum(each[0] == "labware" for each in uncertain) == 1
            self.change.settled |= {each for each in uncertain if alone and each[0] == "slot"}
            self.change.settled.add(key("labware", labware.barcode))

    def _settle_slot(self, slot: str | None) -> None:
        self.change.settled |= {key("slot", slot.strip())} if slot else set()

    def _log(self, verb: str, labware: Labware, **more: object) -> None:
        self.change.steps.append(step_on(labware, verb, **more))


def _has(well: Well, name: str) -> bool:
    """A sample or a tube of that name, which is casefolded."""
    tubes = (dict(each.columns).get(TUBE, "") for each in well.contents)
    return name in map(str.casefold, (*well.samples, *tubes))


def _without_channel(tip: str) -> str:
    return tip.rstrip("0123456789").removesuffix("#")


@contextmanager
def _naming(filling: Filling) -> Iterator[None]:
    try:
        yield
    except Refused as refusal:
        refusal.message = filling.origin + refusal.message
        raise
