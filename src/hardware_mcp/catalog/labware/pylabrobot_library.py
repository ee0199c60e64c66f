"""Reads labware from PyLabRobot's library, in which each product is a function that makes a model of it."""

import inspect
import re
import warnings
from collections.abc import Callable
from functools import cache
from typing import Any

from hardware_mcp.catalog.labware.definition import BY_HAND, DefinedWell, Imported, WellShape, kind_from
from hardware_mcp.model.errors import Refused, invalid, quoted, suggest
from hardware_mcp.model.labware import Form

_FORMS: dict[str, Form] = {
    "Plate": "plate",
    "TipRack": "tip_rack",
    "Trough": "reservoir",
    "Tube": "tube",
    "ContainerRack": "tube_rack",
    "TubeCarrier": "tube_rack",
}
"""By PyLabRobot's class."""
_TROUGH_MM = 60
"""PyLabRobot calls a reservoir with wells this wide a plate."""


@cache
def products() -> dict[str, tuple[Form, Callable[..., Any]]]:
    """Its labware, and not its carriers, lids and single tips. None is made yet."""
    try:
        from pylabrobot import resources
    except ImportError:
        hint = "Install Hardware MCP with the extra `pylabrobot`, or give an Opentrons definition file."
        raise Refused("unavailable", "PyLabRobot is not installed.", hint=hint) from None
    found: dict[str, tuple[Form, Callable[..., Any]]] = {}
    for name, make in inspect.getmembers(resources, inspect.isfunction):
        classes = getattr(make.__annotations__.get("return"), "__mro__", ())
        forms = [_FORMS[each.__name__] for each in classes if each.__name__ in _FORMS]
        if forms and not name.startswith("load_"):
            found[name] = forms[0], make
    return found


def addable() -> dict[str, Form]:
    forms = {name: form for name, (form, _) in products().items()}
    return {name: form for name, form in forms.items() if form != "tube_rack" and not _is_downloaded(name)}


def _is_downloaded(name: str) -> bool:
    """PyLabRobot fetches Opentrons' definitions from the internet as soon as one is made."""
    return ".opentrons." in products()[name][1].__module__


def read_product(wanted: str, capacity_ul: float | None = None) -> Imported:
    name = (
        wanted
        if wanted in products()
        else {each.casefold(): each for each in products()}.get(wanted.casefold())
    )
    if name is None:
        hint = (
            f"{suggest(wanted, products()).partition('Valid:')[0]}Search it with `hwmcp labware list WORDS`."
        )
        raise Refused("not_found", f"PyLabRobot's library has no labware {quoted(wanted)}.", hint=hint)
    form, make = products()[name]
    if _is_downloaded(name):
        hint = "Save its definition from Opentrons' Labware Library, and add that file."
        raise invalid("PyLabRobot would download it from Opentrons.", hint)
    if form == "tube_rack":
        raise invalid("It is an empty rack, and does not say which tubes stand in it.", BY_HAND)
    try:
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")  # About older names, which still work.
            resource = make(name)
            wells, keys = _tips(resource) if form == "tip_rack" else (_wells(resource), {})
    except Exception as error:  # Definitions that were withdrawn or left unfinished raise what they like.
        raise invalid(f"PyLabRobot cannot make it: {quoted(str(error), 200)}.", BY_HAND) from None
    if form == "plate" and all(
        max(each.shape.length_mm, each.shape.width_mm) >= _TROUGH_MM for each in wells.values()
    ):
        form = "reservoir"
    capacity_ul = capacity_ul or _capacity_ul(name, wells["A1"].shape.capacity_ul)
    outside_mm = resource.get_size_x(), resource.get_size_y(), resource.get_size_z()
    return kind_from(name, form, outside_mm, wells, capacity_ul, pylabrobot=name, **keys)


def _capacity_ul(name: str, defined_ul: float) -> float:
    """Where it has no figure, PyLabRobot takes the box around a well, which can be six times too much."""
    if found := re.search(r"_(\d+(?:_5)?)(u|m)l", name, re.IGNORECASE):
        named_ul = float(found[1].replace("_", ".")) * (1000 if found[2].lower() == "m" else 1)
        return named_ul if defined_ul < named_ul / 100 else min(named_ul, defined_ul)  # Some are in mL.
    return defined_ul if defined_ul == round(defined_ul) else 0


def _items(resource: Any) -> dict[str, Any]:
    return {resource.get_child_identifier(each): each for each in resource.get_all_items()}


def _wells(resource: Any) -> dict[str, DefinedWell]:
    wells = {}
    for name, well in (_items(resource) if hasattr(resource, "get_all_items") else {"A1": resource}).items():
        length, width, depth = well.get_size_x(), well.get_size_y(), well.get_size_z()
        x, y, z = (0, 0, 0) if well is resource else well.location.vector()
        try:
            floor_mm = well.material_z_thickness
        except NotImplementedError:
            floor_mm = 0
        depth = min(depth, resource.get_size_z() - z - floor_mm)  # Some count the floor into a well's height.
        section = getattr(well, "cross_section_type", None)
        is_round = section.value == "circle" and length == width if section else well.category == "tube"
        bottom = getattr(getattr(well, "bottom_type", None), "value", "").casefold()
        shape = WellShape(well.max_volume, length, width, depth, is_round, bottom)
        wells[name] = DefinedWell(shape, (x + length / 2, y + width / 2, z + floor_mm))
    return wells


def _tips(rack: Any) -> tuple[dict[str, DefinedWell], dict[str, Any]]:
    tip, wells = rack.get_item("A1").make_tip(), {}
    for name, spot in _items(rack).items():
        length, width = spot.get_size_x(), spot.get_size_y()
        x, y, z = spot.location.vector()
        capacity_ul = min(tip.nominal_volume, tip.maximal_volume)
        shape = WellShape(capacity_ul, length, width, tip.total_tip_length, True, "")
        wells[name] = DefinedWell(shape, (x + length / 2, y + width / 2, z))
    return wells, {"filtered": tip.has_filter, "tip_overlap_mm": tip.fitting_depth}
