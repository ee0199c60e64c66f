"""PyLabRobot's model of the deck: the carriers of connection.yaml, and on them what the inventory has."""

from collections.abc import Mapping
from inspect import signature
from itertools import count
from typing import Any

from pylabrobot import resources

from .definitions import IMPORT_IT, Definitions, Model, named, require_fit
from .strokes import Labware, cannot

PLACES = (
    "{carrier, rails, site}, {rails} for a carrier of tubes, {at: [x, y, z]} or {corner: [x, y, z], kind}"
)
PEDESTALS_MM = ((186.15, 4.74), (211.75, 6.55))
"""Of Hamilton's PLT_CAR_L5AC and PLT_CAR_L5MD: where their tops are, and how tall they are."""
SAME_HEIGHT_MM = 0.25
"""Half of a tip's clearance."""


class Deck:
    def __init__(self, settings: Mapping[str, Any]) -> None:
        make = named("resources", settings.get("deck"), "settings.deck")
        # PyLabRobot knows one size of Vantage.
        self.resource: Any = make(size=1.3) if make is resources.VantageDeck else make()
        self.definitions = Definitions(settings.get("labware", {}))
        self.models: dict[str, Model] = {}
        self._shown: dict[str, Labware] = {}
        """What each model was made from. An apply can change a kind and keep its name."""
        self._serial = count(1)
        self._places: dict[str, Any] = dict(settings.get("slots", {}))
        if "trash" in settings:
            self._places["trash"] = settings["trash"]
        self._check_places()
        self._sites = self._add_carriers()

    def arrange(self, slots: Mapping[str, Labware | None], needed: set[str]) -> None:
        """What is not `needed` may be of a kind without a definition."""
        for slot, labware in slots.items():
            if slot in self.models and labware != self._shown[slot]:
                self.models.pop(slot).resource.unassign()
        for slot, labware in slots.items():
            if labware is None or slot in self.models:
                continue
            try:
                self.models[slot], self._shown[slot] = self._place(slot, labware), labware
            except Exception:
                if slot in needed:
                    raise

    def tops_mm(self, slots: Mapping[str, Labware | None]) -> dict[str, float]:
        """How high the booked labware reaches, also that which could not be arranged."""
        tops = {}
        for slot, labware in slots.items():
            if model := self.models.get(slot):
                tops[slot] = model.resource.get_location_wrt(self.resource).z + model.height_mm
            elif labware:
                if (height_mm := self.definitions.height_mm(labware)) is None:
                    message = f"Tips pass over {slot}, and the height of {labware['kind']} is not known."
                    raise cannot(message, IMPORT_IT)
                tops[slot] = self._floor_mm(slot) + height_mm
        return tops

    def _floor_mm(self, slot: str) -> float:
        if site := self._sites.get(slot):
            return float(site.get_location_wrt(self.resource).z + site.child_location.z)
        if isinstance(self.resource, resources.OTDeck):
            return 0
        if point := _point(self._places.get(slot)):
            return float(point[2])
        message = f"Tips pass over {slot}, and the settings do not say how high its labware stands."
        raise cannot(message, "Give the slot its place in connection.yaml, or move the labware.")

    def trash(self) -> Any:
        """The middle of `settings.trash`."""
        if "trash" in self._sites:
            return self._sites["trash"].get_location_wrt(self.resource, "c", "c")
        place = self._places.get("trash")
        if not (isinstance(place, dict) and "at" in place):
            raise ValueError(
                "settings.trash must say where tips go: {carrier, rails, site}, or {at: [x, y, z]}."
            )
        return resources.Coordinate(*place["at"])

    def _check_places(self) -> None:
        numbered = isinstance(self.resource, resources.OTDeck)
        seen: dict[object, str] = {}
        for slot, place in self._places.items():
            keys = set(place) if isinstance(place, dict) else set()
            point = _point(place)
            if numbered:
                valid, where = type(place) is int and 1 <= place <= 11, place
            elif isinstance(point, list):
                valid, where = len(point) == 3 and all(type(each) in (int, float) for each in point), point
            else:
                valid = keys == {"rails"} or keys - {"module"} == {"carrier", "rails", "site"}
                where = valid and [place["rails"], place.get("site")]
            if not valid:
                wanted = "a slot's number from 1 to 11" if numbered else PLACES
                raise ValueError(f"In the settings, {slot} is {place!r}. On this deck, give {wanted}.")
            if (other := seen.setdefault(str(where), slot)) != slot:
                raise ValueError(f"In the settings, {other} and {slot} are the same place.")

    def _add_carriers(self) -> dict[str, Any]:
        """Gives each slot's site. The slots that name the same rails share a carrier."""
        by_rails: dict[int, dict[str, Any]] = {}
        for slot, place in self._places.items():
            if isinstance(place, dict) and "carrier" in place:
                by_rails.setdefault(place["rails"], {})[slot] = place
        sites = {}
        for rails, places in by_rails.items():
            name, *others = {place["carrier"] for place in places.values()}
            if others:
                raise ValueError(f"The settings have both {name} and {others[0]} on rails {rails}.")
            make = named("resources", name, f"The carrier on rails {rails}")
            modules = {
                place["site"]: named("resources", place["module"], f"The module of {slot}")(f"{slot}_module")
                for slot, place in places.items()
                if "module" in place
            }
            options = {"modules": modules} if modules or "modules" in signature(make).parameters else {}
            try:
                carrier = make(f"rails_{rails}", **options)
                self.resource.assign_child_resource(carrier, rails=rails)
            except (TypeError, ValueError) as error:
                raise ValueError(f"PyLabRobot cannot put {name} on rails {rails}: {error}") from None
            for slot, place in places.items():
                if place["site"] not in carrier.sites:
                    raise ValueError(f"{name} has the sites {sorted(carrier.sites)}, not {place['site']!r}.")
                sites[slot] = carrier.sites[place["site"]]
        return sites

    def _place(self, slot: str, labware: Labware) -> Model:
        place = self._places.get(slot)
        if place is None:
            raise cannot(f"The unit's settings lack the slot {slot}.", "Add it to connection.yaml.")
        # An OT-2 remembers a rack by its name, so none is used twice.
        model = self.definitions.model(f"{slot}_{next(self._serial)}", labware)
        made = model.resource
        if slot in self._sites:
            _put_on_site(model, self._sites[slot])
        elif isinstance(place, int):
            require_fit(made, self.resource.children[place - 1], model.kind)
            self.resource.assign_child_at_slot(made, place)
        elif point := _point(place):
            if "at" not in place and not self._is_measured_for(place, model.kind):
                raise cannot(
                    f"{slot} is the corner of one kind, and {model.kind} may stand higher or lower there.",
                    f"If it was measured for this kind, write {{corner: {point}, kind: {model.kind}}} in "
                    "connection.yaml. For all kinds, give {carrier, rails, site}, or {at} if it is flat.",
                )
            self.resource.assign_child_resource(made, location=resources.Coordinate(*point))
        elif isinstance(made, resources.Carrier):
            self.resource.assign_child_resource(made, rails=place["rails"])
        else:
            raise ValueError(f"{slot} is the place of a whole carrier, which {model.kind} is not.")
        return model

    def _is_measured_for(self, place: Any, kind: str) -> bool:
        """A plate rests on a carrier's pedestal with its wells, so its corner's height depends on them."""
        if isinstance(place, dict):
            return bool(place["kind"] == kind)
        undersides = self.definitions.undersides_mm
        if (own_mm := undersides.get(kind)) is None:
            return kind in self.definitions.listed
        # A height that is exactly that of a listed plate on one of the usual carriers was taken from there.
        errors_mm = [
            min(pedestal_mm, each) - min(pedestal_mm, own_mm)
            for site_mm, pedestal_mm in PEDESTALS_MM
            for each in undersides.values()
            if abs(site_mm - min(pedestal_mm, each) - place[2]) < 0.06
        ] or [each - own_mm for each in undersides.values()]
        return max(map(abs, errors_mm)) <= SAME_HEIGHT_MM


def _point(place: Any) -> Any:
    if isinstance(place, dict) and set(place) in ({"at"}, {"corner", "kind"}):
        place = place.get("at", place.get("corner"))
    return place if isinstance(place, list) else None


def _put_on_site(model: Model, site: Any) -> None:
    holds_tips = isinstance(model.resource, resources.TipRack)
    for_plates = isinstance(site, resources.PlateHolder)
    if for_plates if holds_tips else type(site.parent) is resources.TipCarrier:
        raise ValueError(f"{site.parent.model} is no carrier for {model.kind}.")
    if model.measured_inside and for_plates and site.pedestal_size_z:
        raise cannot(
            f"How far {model.kind} sinks onto the pedestal of {site.parent.model} is not known.",
            "Name its PyLabRobot definition under settings.labware, or use a flat site.",
        )
    require_fit(model.resource, site, model.kind)
    site.assign_child_resource(model.resource)
