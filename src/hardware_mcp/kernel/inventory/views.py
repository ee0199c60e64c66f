"""The inventory as callers are shown it."""

from collections.abc import Iterable
from dataclasses import dataclass
from itertools import islice
from typing import TypeVar

from hardware_mcp.kernel.inventory import results
from hardware_mcp.kernel.inventory.history import HistoryReader
from hardware_mcp.model import composition
from hardware_mcp.model.errors import Json, Refused, quoted, suggest
from hardware_mcp.model.inventory import TUBE, InventoryState, Labware, Tip, Well, WellLabel, key, well_key
from hardware_mcp.model.labware import Kind, name_at, position, well_name
from hardware_mcp.model.policy import LabPolicy
from hardware_mcp.safety.inventory_transaction import Transaction, name_of

T = TypeVar("T")
PAGE, WELLS_PAGE = 50, 96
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
        keys = {place: well_key(name, place) for place in kind.wells()}
        used = (place for place, item in keys.items() if self.state.get(item) or item in self.state.uncertain)
        wells, next_page = self._page([well] if well else used, WELLS_PAGE)
        return results.LabwareDetails(
            **dict(self._summary(labware)),
            **kind.model_dump(include=_KIND_KEYS, exclude_none=True),
            wells=[self._well(name, place) for place in wells],
            next_page=next_page,
        )

    def sample(self, name: str, *, history: bool) -> results.InventoryResult:
        """`name` is a sample's, or the barcode of the tube that it came in."""
        places = self._holding(name)
        if not places and (in_tube := self._sample_in_tube(name)):
            name, places = in_tube, self._holding(in_tube)
        if not places and not next(self.history.of_sample(name, ()), None):
            samples = (sample for _, well in self.state.all("well") for sample in well.samples)
            known = islice(dict.fromkeys(samples), 200)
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

    def _holding(self, sample: str) -> list[str]:
        wanted = sample.casefold()
        return sorted(
            place
            for place, well in self.state.all("well")
            if any(each.sample and each.sample.casefold() == wanted for each in well.contents)
        )

    def _sample_in_tube(self, barcode: str) -> str | None:
        shares = (each for _, well in self.state.all("well") for each in well.contents if each.columns)
        wanted = barcode.casefold()
        return next((c.sample for c in shares if dict(c.columns).get(TUBE, "").casefold() == wanted), None)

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

    def _well(self, barcode: str, place: str) -> results.WellContents:
        well = self.state.get(well_key(barcode, place)) or Well()
        uncertain = self.state.uncertain.get(well_key(barcode, place))
        return results.WellContents(well=place, uncertain=uncertain, **dict(composition.described(well)))


def labels_of_read(state: InventoryState, result: Json) -> dict[str, WellLabel] | None:
    """For a result that gives `values` by the wells of its `labware`, those that say something of them."""
    barcode, values = result.get("labware"), result.get("values")
    if not (isinstance(barcode, str) and isinstance(values, dict)):
        return None
    labels = {}
    for name in values:
        at = position(name)
        well = at and state.get(well_key(barcode, name_at(*at)))
        if well and (label := composition.label(well)) != WellLabel(sample=None):
            labels[name] = label
    return labels or None


def _tip(lab: LabPolicy, name: str, tip: Tip) -> results.MountedTip:
    capacity_ul = lab.kinds[tip.kind].capacity_ul if tip.kind in lab.kinds else None
    return results.MountedTip(
        name=name, kind=tip.kind, capacity_ul=capacity_ul, volume_ul=float(tip.load.volume_ul)
    )
