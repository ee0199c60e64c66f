"""The inventory as callers are shown it."""

from collections.abc import Iterable
from dataclasses import dataclass
from itertools import chain, islice
from typing import TypeVar

from hardware_mcp.kernel.inventory import results
from hardware_mcp.kernel.inventory.history import HistoryReader
from hardware_mcp.model import composition
from hardware_mcp.model.errors import Refused, quoted, suggest
from hardware_mcp.model.inventory import InventoryState, Labware, Tip, Well, key, well_key
from hardware_mcp.model.labware import Kind, well_name
from hardware_mcp.model.policy import LabPolicy
from hardware_mcp.safety.inventory_transaction import Transaction, name_of

T = TypeVar("T")
PAGE, WELLS_PAGE, SHOWN_CONTENTS = 50, 96, 10
_KIND_KEYS = set(Kind.model_fields) & set(results.LabwareDetails.model_fields)


@dataclass(frozen=True)
class InventoryQuery:
    """Each method gives one page of an answer."""

    state: InventoryState
    lab: LabPolicy
    history: HistoryReader
    page: int

    def overview(self) -> results.InventoryOverview:
        state, lab = self.state, self.lab
        counts = {
            f"{device.name}/{name}": state.get(key("stock", f"{device.name}/{name}"))
            for device in lab.devices.values()
            for name in device.type.files.capabilities.consumables
        }
        taken = {name for name in lab.slots if state.get(("slot", name)) or ("slot", name) in state.uncertain}
        labware, more_labware = self._page(item for _, item in sorted(state.all("labware")))
        free_slots, more_slots = self._page(
            slot.name for name, slot in lab.slots.items() if name not in taken
        )
        stock, more_stock = self._page(counts.items())
        tips, more_tips = self._page(state.all("tip"))
        uncertain, more_uncertain = self._page(state.uncertain.items())
        return results.InventoryOverview(
            labware=[self._summary(item) for item in labware],
            free_slots=free_slots,
            stock=[results.StockLevel(name=name, count=item and item.count) for name, item in stock],
            tips=[_tip(lab, name, tip) for name, tip in tips],
            uncertain=[
                results.UncertainItem(name=name_of(state, lab, item), what=item[0], action_id=action_id)
                for item, action_id in uncertain
            ],
            next_page=more_labware or more_slots or more_stock or more_tips or more_uncertain,
        )

    def labware(self, name: str, well: str | None, *, history: bool) -> results.InventoryResult:
        """`name` is a barcode or a slot."""
        lookup = Transaction(self.state, self.lab, {})
        if "/" in name:
            slot = lookup.slot(name)
            occupant = lookup.occupant(slot)
            if occupant is None:
                uncertain = self.state.uncertain.get(key("slot", slot.name))
                return results.EmptySlot(slot=slot.name, barcode=None, uncertain=uncertain)
            name = occupant.barcode
        if history and not self.state.labware(name) and next(self.history.of_labware(name), None):
            # It has been removed, and its kind with it.
            largest = Kind(form="plate", rows=32, columns=48, capacity_ul=1)
            return self._history(name, well and well_name(largest, well))
        labware = lookup.labware(name)
        kind = lookup.kind(labware)
        well = well and well_name(kind, well, labware.barcode)
        if history:
            return self._history(name, well)
        keys = {position: well_key(name, position) for position in kind.wells()}
        used = (
            position
            for position, item in keys.items()
            if self.state.get(item) or item in self.state.uncertain
        )
        wells, next_page = self._page([well] if well else used, WELLS_PAGE)
        return results.LabwareDetails(
            **dict(self._summary(labware)),
            **kind.model_dump(include=_KIND_KEYS, exclude_none=True),
            wells=[self._well(name, position) for position in wells],
            next_page=next_page,
        )

    def sample(self, name: str, *, history: bool) -> results.InventoryResult:
        samples = {place: well.samples for place, well in self.state.all("well")}
        places = sorted(at for at, held in samples.items() if name.casefold() in map(str.casefold, held))
        if not places and not next(self.history.of_sample(name, ()), None):
            known = islice(dict.fromkeys(chain.from_iterable(samples.values())), 200)
            raise Refused("not_found", f"The lab has no sample {quoted(name)}.", hint=suggest(name, known))
        if history:
            entries, next_page = self._page(self.history.of_sample(name, places))
            return results.InventoryHistory(history=entries, next_page=next_page)
        places, next_page = self._page(places, WELLS_PAGE)
        lookup, wells = Transaction(self.state, self.lab, {}), []
        for barcode, _, well in (place.partition(":") for place in places):
            labware, contents = lookup.labware(barcode), self._well(barcode, well)
            wells.append(results.SampleWell(labware=labware.barcode, slot=labware.slot, **dict(contents)))
        return results.SampleLocations(sample=name, wells=wells, next_page=next_page)

    def _page(self, items: Iterable[T], size: int = PAGE) -> tuple[list[T], int | None]:
        """The page's items, and the number of the next page if there is one."""
        shown = list(islice(items, (self.page - 1) * size, self.page * size + 1))
        return shown[:size], self.page + 1 if shown[size:] else None

    def _history(self, barcode: str, well: str | None) -> results.InventoryHistory:
        found = self.history.of_well(barcode, well) if well else self.history.of_labware(barcode)
        entries, next_page = self._page(found)
        return results.InventoryHistory(history=entries, next_page=next_page)

    def _summary(self, labware: Labware) -> results.LabwareSummary:
        summary = results.LabwareSummary.model_validate(labware, from_attributes=True)
        summary.uncertain = self.state.uncertain.get(key("labware", labware.barcode))
        kind = self.lab.kinds.get(labware.kind)
        if kind and kind.form == "tip_rack":
            summary.tips_left = kind.rows * kind.columns - labware.tips_taken.bit_count()
        return summary

    def _well(self, barcode: str, position: str) -> results.WellContents:
        well = self.state.get(well_key(barcode, position)) or Well()
        largest = sorted(well.contents, key=lambda share: -(share.volume_ul + share.mass_mg))
        return results.WellContents(
            well=position,
            volume_ul=float(well.volume_ul),
            sample=well.sample,
            samples=well.samples,
            role=composition.role(well),
            concentrations=composition.concentrations(well),
            dilution=composition.dilution(well),
            columns=composition.columns(well) or None,
            contents=[
                results.Share(
                    substance=share.substance,
                    lot=share.lot,
                    volume_ul=composition.rounded(share.volume_ul),
                    mass_mg=composition.rounded(share.mass_mg),
                    sample=None if well.sample else share.sample,
                )
                for share in largest[:SHOWN_CONTENTS]
            ],
            more_contents=len(largest[SHOWN_CONTENTS:]) or None,
            uncertain=self.state.uncertain.get(well_key(barcode, position)),
        )


def _tip(lab: LabPolicy, name: str, tip: Tip) -> results.MountedTip:
    capacity_ul = lab.kinds[tip.kind].capacity_ul if tip.kind in lab.kinds else None
    return results.MountedTip(
        name=name, kind=tip.kind, capacity_ul=capacity_ul, volume_ul=float(tip.load.volume_ul)
    )
