"""From a kind of labware to PyLabRobot's model of it. No geometry is guessed, and none is downloaded."""

from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property
from pkgutil import resolve_name
from typing import Any

from pylabrobot import resources

from .strokes import Labware, cannot

TECAN_HEIGHTS = ("z_start", "z_dispense", "z_max")
TECAN_TIPS = ("tip_offset_mm", "pick_up_mm")
TYPICAL_MARGIN_MM = 10
"""By which a product may be taller than its kind's typical height."""
IMPORT_IT = "Add the product with `hwmcp labware add` and book it as that kind, or see docs/robots.md."


@dataclass(frozen=True)
class Model:
    """One piece of labware."""

    kind: str
    resource: Any
    items: list[Any]
    """Its wells, tubes or places for tips, column by column."""
    rows: int
    measured_inside: bool
    """Made from `geometry`, which does not say how thick the bottom of a well is."""
    settings: Mapping[str, Any]
    """Its entry in `settings.labware`."""

    @property
    def height_mm(self) -> float:
        """Tubes stand out of their rack."""
        part, top_mm = self.items[0], self.items[0].get_size_z()
        while part is not self.resource:
            part, top_mm = part.parent, top_mm + part.location.z
        return float(max(top_mm, self.resource.get_size_z()))

    def item(self, well: str) -> Any:
        letters = well.rstrip("0123456789")
        row = 26 * (len(letters) - 1) + ord(letters[-1]) - ord("A")
        return self.items[(int(well[len(letters) :]) - 1) * self.rows + row]


def named(package: str, name: object, setting: str) -> Any:
    try:
        found = resolve_name(f"pylabrobot.{package}.{name}")
    except (AttributeError, ImportError, ValueError):
        found = None
    if not callable(found) or not found.__module__.startswith(f"pylabrobot.{package}"):
        raise ValueError(f"{setting} is {name!r}, which is not in pylabrobot.{package}.")
    return found


def require_fit(resource: Any, holder: Any, what: str) -> None:
    """PyLabRobot puts anything into the corner of any holder, where a pipette would miss it."""
    size = resource.get_size_x(), resource.get_size_y()
    room = holder.get_size_x(), holder.get_size_y()
    if not all(
        0.75 * has <= needs <= max(1.05 * has, has + 2) for needs, has in zip(size, room, strict=True)
    ):
        raise ValueError("{} is {:g} by {:g} mm, and its holder {:g} by {:g} mm.".format(what, *size, *room))


class Definitions:
    """`settings.labware` comes first, then the kind's own `pylabrobot`, then its `geometry`."""

    def __init__(self, settings: Mapping[str, Any]) -> None:
        self.listed: dict[str, dict[str, Any]] = {}
        for kind, entry in settings.items():
            entry = self.listed[kind] = dict(entry) if isinstance(entry, dict) else {"definition": entry}
            where, numbers = f"settings.labware.{kind}", entry.keys() - {"definition", "tube"}
            if numbers - {"entry_mm"} not in (set(), set(TECAN_HEIGHTS), set(TECAN_TIPS)):
                groups = " or of ".join(", ".join(each) for each in (TECAN_HEIGHTS, TECAN_TIPS))
                raise ValueError(f"{where} takes definition, tube, entry_mm, and all or none of {groups}.")
            if not isinstance(by_slot := entry.get("pick_up_mm", {}), dict):
                raise ValueError(f"{where}.pick_up_mm has a height for each slot, as in {{deck4: 80.5}}.")
            for value in (*by_slot.values(), *(entry[key] for key in numbers - {"pick_up_mm"})):
                if type(value) not in (int, float):
                    raise ValueError(f"{where} has {value!r} in the place of a number.")
            for key in entry.keys() - numbers:
                named("resources", entry[key], where)

    def model(self, name: str, labware: Labware) -> Model:
        kind, rows = labware["kind"], labware["rows"]
        entry = self.listed.get(kind, {})
        definition = entry.get("definition") or labware.get("pylabrobot")
        resource = _defined(definition, name) if definition else None
        measured_inside = resource is None
        if resource is None:
            geometry = labware.get("geometry")
            if not geometry or geometry.get("typical"):
                why = f"PyLabRobot would download {definition}" if definition else "It is no one product"
                raise cannot(f"The robot does not know the measurements of {kind}. {why}.", IMPORT_IT)
            resource = _from_geometry(name, labware, geometry)
        items, shape = _items(resource, entry.get("tube"), kind)
        holds_tips = isinstance(resource, resources.TipRack)
        if shape != (rows, labware["columns"]) or holds_tips != (labware["form"] == "tip_rack"):
            raise ValueError(f"{definition} has other wells than {kind}.")
        for well in () if holds_tips else items:
            # PyLabRobot has some of these in mL, and for others the volume of the box around the well.
            capacity_ul = labware["capacity_ul"]
            well.max_volume = (
                well.max_volume if capacity_ul / 100 < well.max_volume < capacity_ul else capacity_ul
            )
        return Model(kind, resource, items, rows, measured_inside, entry)

    def height_mm(self, labware: Labware) -> float | None:
        """Enough for passing over it, also if no tip can be sent into it."""
        with suppress(Exception):
            return self.model("passed", labware).height_mm
        geometry = labware.get("geometry")
        return geometry["height_mm"] + TYPICAL_MARGIN_MM * geometry["typical"] if geometry else None

    @cached_property
    def undersides_mm(self) -> dict[str, float]:
        """How far above its skirt the wells of each listed plate begin."""
        listed = {
            kind: _defined(each["definition"], "plate")
            for kind, each in self.listed.items()
            if "definition" in each
        }
        return {
            kind: each.children[0].location.z
            for kind, each in listed.items()
            if isinstance(each, resources.Plate)
        }


def _defined(definition: str, name: str) -> Any:
    """None for those of Opentrons, which PyLabRobot fetches from the internet into a shared folder."""
    make = named("resources", definition, "The definition")
    return None if ".opentrons." in make.__module__ else make(name)


def _items(resource: Any, tube: str | None, kind: str) -> tuple[list[Any], tuple[int, int]]:
    if isinstance(resource, resources.Container):
        return [resource], (1, 1)
    if isinstance(resource, resources.Plate | resources.TipRack):
        return resource.get_all_items(), (resource.num_items_y, resource.num_items_x)
    if isinstance(resource, resources.Carrier):
        holders = sorted(resource.sites.values(), key=lambda site: (site.location.x, -site.location.y))
        columns = len({site.location.x for site in holders})
    else:
        holders, columns = resource.get_all_items(), resource.num_items_x
    if tube is None:
        raise ValueError(f"{kind} is a rack, and settings.labware.{kind}.tube does not say of which tubes.")
    for holder in holders:
        made = named("resources", tube, "The tube")(f"{holder.name}_tube")
        require_fit(made, holder, tube)
        holder.assign_child_resource(made)
    return [holder.resource for holder in holders], (len(holders) // columns, columns)


def _from_geometry(name: str, labware: Labware, geometry: Mapping[str, Any]) -> Any:
    """A trough or a rack of tubes is a plate with other wells."""
    outside = geometry["length_mm"], geometry["width_mm"], geometry["height_mm"]
    length, width, depth = (geometry[f"well_{side}_mm"] for side in ("length", "width", "depth"))
    grid = {
        "num_items_x": labware["columns"],
        "num_items_y": labware["rows"],
        "dx": geometry["a1_x_mm"] - length / 2,
        "dy": geometry["a1_y_mm"] - width / 2 - (labware["rows"] - 1) * geometry["row_pitch_mm"],
        "dz": geometry["a1_z_mm"],
        "item_dx": geometry["column_pitch_mm"],
        "item_dy": geometry["row_pitch_mm"],
        "size_x": length,
        "size_y": width,
    }
    if labware["form"] != "tip_rack":
        wells = resources.create_ordered_items_2d(
            resources.Well,
            size_z=depth,
            material_z_thickness=0,
            max_volume=labware["capacity_ul"],
            cross_section_type="circle" if geometry["well_shape"] == "round" else "rectangle",
            **grid,
        )
        return resources.Plate(name, *outside, ordered_items=wells)
    if (overlap_mm := labware.get("tip_overlap_mm")) is None:
        raise cannot(f"{labware['kind']} has no tip_overlap_mm, so where a tip ends is not known.", IMPORT_IT)

    def make_tip(name: str) -> Any:
        return resources.Tip(
            bool(labware.get("filtered")), depth, labware["capacity_ul"], overlap_mm, name=name
        )

    spots = resources.create_ordered_items_2d(resources.TipSpot, make_tip=make_tip, **grid)
    return resources.TipRack(name, *outside, ordered_items=spots)
