"""Makes a kind from a definition that lists every well by itself."""

import math
import re
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, NamedTuple

from pydantic import ValidationError

from hardware_mcp.model.errors import Refused, invalid
from hardware_mcp.model.labware import ROWS, SEALS, Closure, Form, Geometry, Kind, position

BY_HAND = "Declare its kind by hand in lab.yaml, as docs/labware.md shows."
_TOLERANCE_MM = 0.15
"""How far a well may lie from its place in an even grid."""
_CLOSURES: dict[Form, list[Closure]] = {
    "plate": [*SEALS, "lid"],
    "reservoir": [*SEALS, "lid"],
    "tip_rack": ["lid", "clear_seal"],
    "tube": ["cap"],
    "tube_rack": ["cap"],
}


class WellShape(NamedTuple):
    capacity_ul: float
    length_mm: float
    width_mm: float
    depth_mm: float
    is_round: bool
    bottom: str


class DefinedWell(NamedTuple):
    shape: WellShape
    place_mm: tuple[float, float, float]
    """Of the middle of its inside bottom, as in `Geometry`."""


@dataclass(frozen=True)
class Imported:
    name: str
    kind: Kind
    notes: list[str]
    """What the definition leaves open, for whoever adds it."""


def kind_from(
    name: str,
    form: Form,
    outside_mm: tuple[float, ...] | str,
    wells: Mapping[str, DefinedWell],
    capacity_ul: float | None,
    **keys: Any,
) -> Imported:
    """In place of `outside_mm`, a text says why the definition's measurements cannot be used."""
    grid = {position(well): each for well, each in wells.items()}
    rows, columns = (1 + max((at[axis] for at in grid if at), default=0) for axis in (0, 1))
    if None in grid:
        raise invalid(f"Its wells are not all among A1 to {ROWS[-1]}48.", BY_HAND)
    if len({each.shape.capacity_ul for each in wells.values()}) > 1:
        hint = (
            "Add a rack for each size of tube, such as opentrons_15_tuberack_falcon_15ml_conical and "
            "opentrons_6_tuberack_falcon_50ml_conical. Or use only the wells that are like A1: declare "
            "a kind with just their rows and columns in lab.yaml, as docs/labware.md shows."
        )
        raise invalid("Its wells differ in size, and those of a kind are all alike.", hint)
    if len(grid) != rows * columns:
        raise invalid("Its wells do not fill their rows and columns.", BY_HAND)
    capacity_ul = grid[0, 0].shape.capacity_ul if capacity_ul is None else capacity_ul
    if not capacity_ul:
        hint = "Give it from the data sheet, as in --capacity 200uL."
        raise invalid("The definition does not say how much a well holds.", hint)
    is_pcr = bool(re.search("pcr", f"{name} {keys.get('description')}", re.IGNORECASE))
    keys["closures"] = [*SEALS, "lid", "cap"] if is_pcr and form != "tip_rack" else _CLOSURES.get(form)
    notes = []
    if form not in ("tip_rack", "waste"):
        keys["max_temperature_c"] = 120 if is_pcr else 70
        notes.append(
            "No definition gives max_temperature_c, so it is a guess. Correct it from the data sheet."
        )
    try:
        geometry = outside_mm if isinstance(outside_mm, str) else _geometry(outside_mm, grid, rows, columns)
        if isinstance(geometry, str):
            notes.append(f"It has no geometry. {geometry}")
        else:
            keys["geometry"] = geometry
        return Imported(
            name, Kind(form=form, rows=rows, columns=columns, capacity_ul=capacity_ul, **keys), notes
        )
    except ValidationError as error:
        raise refusal_of(error) from None


def refusal_of(error: ValidationError) -> Refused:
    first = error.errors()[0]
    where = ".".join(map(str, first["loc"]))[:100]
    return invalid(f"The definition is wrong{' at ' + where if where else ''}: {first['msg']}.", BY_HAND)


def _geometry(
    outside_mm: tuple[float, ...], grid: Mapping[Any, DefinedWell], rows: int, columns: int
) -> Geometry | str:
    (shape, (x, y, z)), last = grid[0, 0], grid[rows - 1, columns - 1].place_mm
    if min(*outside_mm, shape.length_mm, shape.width_mm, shape.depth_mm) <= 0:
        return "The definition gives it or its wells no size."
    across, down = (last[0] - x) / max(columns - 1, 1), (y - last[1]) / max(rows - 1, 1)
    for (row, column), well in grid.items():
        off_mm = math.dist(well.place_mm, (x + column * across, y - row * down, z))
        if off_mm > _TOLERANCE_MM or well.shape != shape or min(across, down) < 0:
            return "Its wells differ in shape, or do not stand in an even grid with A1 at the back left."
    measures = {
        **dict(zip(("length", "width", "height"), outside_mm, strict=True)),
        "a1_x": x,
        "a1_y": y,
        "a1_z": z,
        "column_pitch": across,
        "row_pitch": down,
        "well_length": shape.length_mm,
        "well_width": shape.width_mm,
        "well_depth": shape.depth_mm,
    }
    return Geometry.model_validate(
        {f"{key}_mm": round(value, 4) for key, value in measures.items()}
        | {"well_shape": "round" if shape.is_round else "rectangular"}
        | {"well_bottom": shape.bottom if shape.bottom in ("u", "v") else "flat"}
    )
