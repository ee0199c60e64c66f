"""The kinds of labware that come with the package. Their figures are typical, and those of no one product."""

from collections.abc import Mapping
from functools import cache
from typing import Any, Literal, NamedTuple

from hardware_mcp.model.labware import SEALS, Closure, Form, Geometry, Kind
from hardware_mcp.model.record import Located, Omitted

_FOOTPRINT_MM = (127.76, 85.48)
"""ANSI/SLAS 1. ANSI/SLAS 4 puts the wells in its middle."""


class KindSummary(Located):
    name: str
    source: Literal["lab", "shipped"]
    form: Form
    rows: int
    columns: int
    capacity_ul: float
    dead_volume_ul: Omitted[float] = None
    closures: Omitted[list[Closure]] = None
    description: str


class _Shape(NamedTuple):
    """In millimetres."""

    height: float
    pitch: float
    well: float | tuple[float, float]
    """A diameter, or a length and a width."""
    depth: float
    bottom: Any = "flat"


_OPEN_TOP = {"closures": [*SEALS, "lid"]}
_POLYSTYRENE = _OPEN_TOP | {"max_temperature_c": 70.0, "time_constant_s": 240.0}
_CULTURE = _POLYSTYRENE | {"time_constant_s": 600.0}
_DEEP = _OPEN_TOP | {"max_temperature_c": 120.0, "time_constant_s": 600.0}
_PCR = {"closures": [*SEALS, "lid", "cap"], "max_temperature_c": 120.0, "time_constant_s": 10.0}
_TIPS = {"closures": ["lid", "clear_seal"]}
_TUBE = {"closures": ["cap"], "max_temperature_c": 120.0, "time_constant_s": 120.0}
_GLASS = {
    "closures": ["cap", *SEALS, "lid"],
    "max_temperature_c": 150.0,
    "time_constant_s": 120.0,
    "heat_capacity_j_per_k": 4.0,
}
_SEALED = _GLASS | {"max_pressure_bar": 6.0}
_15ML, _50ML = _TUBE | {"time_constant_s": 400.0}, _TUBE | {"time_constant_s": 900.0}

# Form, rows, columns, capacity, shape, and the other keys.
_KINDS: dict[str, tuple[Form, int, int, float, _Shape | None, Mapping[str, object]]] = {
    "plate_6": ("plate", 2, 3, 16_800, _Shape(20, 39, 35, 17.5), _CULTURE | {"time_constant_s": 900.0}),
    "plate_12": ("plate", 3, 4, 6_900, _Shape(20, 26, 22.5, 17.5), _CULTURE | {"time_constant_s": 750.0}),
    "plate_24": ("plate", 4, 6, 3_400, _Shape(20, 19.3, 16, 17.5), _CULTURE),
    "plate_48": ("plate", 6, 8, 1_600, _Shape(20, 13, 11, 17.5), _CULTURE | {"time_constant_s": 400.0}),
    "plate_96": ("plate", 8, 12, 360, _Shape(14.35, 9, 6.6, 10.8), _POLYSTYRENE),
    "plate_96_deep": ("plate", 8, 12, 2_000, _Shape(44, 9, (8.2, 8.2), 39, "v"), _DEEP),
    "plate_384": ("plate", 16, 24, 110, _Shape(14.35, 4.5, (3.3, 3.3), 11.5), _POLYSTYRENE),
    "plate_1536": ("plate", 32, 48, 12, _Shape(10.4, 2.25, (1.6, 1.6), 5), _POLYSTYRENE),
    "pcr_96": ("plate", 8, 12, 200, _Shape(16, 9, 5.5, 15, "v"), _PCR),
    "pcr_384": ("plate", 16, 24, 40, _Shape(10.4, 4.5, 3.1, 9.3, "v"), _PCR | _OPEN_TOP),
    "reservoir": ("reservoir", 1, 1, 195_000, _Shape(31, 0, (107, 72), 26, "v"), _OPEN_TOP),
    "reservoir_12": ("reservoir", 1, 12, 15_000, _Shape(31, 9, (8.2, 72), 27, "v"), _OPEN_TOP),
    "tips_10": ("tip_rack", 8, 12, 10, _Shape(60, 9, 3.5, 32), _TIPS),
    "tips_20": ("tip_rack", 8, 12, 20, _Shape(60, 9, 3.5, 39), _TIPS),
    "tips_50": ("tip_rack", 8, 12, 50, _Shape(60, 9, 5.3, 50), _TIPS),
    "tips_200": ("tip_rack", 8, 12, 200, _Shape(65, 9, 5.3, 55), _TIPS),
    "tips_300": ("tip_rack", 8, 12, 300, _Shape(65, 9, 5.3, 60), _TIPS),
    "tips_1000": ("tip_rack", 8, 12, 1_000, _Shape(100, 9, 7.5, 90), _TIPS),
    "tube_1_5ml": ("tube", 1, 1, 1_500, _Shape(39, 0, 8.7, 38, "v"), _TUBE),
    "tube_15ml": ("tube", 1, 1, 15_000, _Shape(119, 0, 14.8, 118, "v"), _15ML),
    "tube_50ml": ("tube", 1, 1, 50_000, _Shape(114, 0, 27.5, 113, "v"), _50ML),
    "tube_rack_24": ("tube_rack", 4, 6, 1_500, _Shape(45, 19.3, 8.7, 38, "v"), _TUBE),
    "tube_rack_96": ("tube_rack", 8, 12, 1_000, _Shape(48, 9, 6.8, 43, "v"), _TUBE | {"closures": None}),
    "tube_rack_15ml": ("tube_rack", 3, 5, 15_000, _Shape(124, 25, 14.8, 118, "v"), _15ML),
    "tube_rack_50ml": ("tube_rack", 2, 3, 50_000, _Shape(120, 35, 27.5, 113, "v"), _50ML),
    "vial": ("vial", 1, 1, 4_000, _Shape(45, 0, 12.5, 44), _GLASS),
    "vial_sealed": ("vial", 1, 1, 4_000, _Shape(45, 0, 12.5, 44), _SEALED),
    "vial_rack": ("vial_rack", 4, 6, 4_000, _Shape(48, 19.3, 12.5, 44), _GLASS),
    "vial_rack_sealed": ("vial_rack", 4, 6, 4_000, _Shape(48, 19.3, 12.5, 44), _SEALED),
    "waste": ("waste", 1, 1, 1_000_000, _Shape(110, 0, (120, 80), 108), {}),
    "slide": ("slide", 1, 1, 100, None, {}),
}


@cache
def shipped_kinds() -> dict[str, Kind]:
    return {
        name: Kind(
            form=form,
            rows=rows,
            columns=columns,
            capacity_ul=capacity_ul,
            geometry=_geometry(form, rows, columns, shape) if shape else None,
        ).model_copy(update=more)
        for name, (form, rows, columns, capacity_ul, shape, more) in _KINDS.items()
    }


def with_shipped_kinds(own: Mapping[str, Kind]) -> dict[str, Kind]:
    """A lab's own kind takes the place of a shipped one whose name it has, in any letter case.

    It is there in both spellings, since labware may be booked in either. New labware gets the lab's.
    """
    ours = {name.casefold(): kind for name, kind in own.items()}
    shipped = {name: ours.get(name, kind) for name, kind in shipped_kinds().items()}
    return {**own, **shipped, **own}


def summaries(own: Mapping[str, Kind]) -> list[KindSummary]:
    """Of a lab's own kinds, and then of the shipped ones that it has."""
    taken = {name.casefold() for name in own}
    kinds = [*own.items(), *(each for each in shipped_kinds().items() if each[0] not in taken)]
    keys = set(KindSummary.model_fields)
    return [
        KindSummary(name=name, source="lab" if name in own else "shipped", **kind.model_dump(include=keys))
        for name, kind in kinds
    ]


def _geometry(form: Form, rows: int, columns: int, shape: _Shape) -> Geometry:
    well_length, well_width = shape.well if isinstance(shape.well, tuple) else (shape.well, shape.well)
    length, width = (well_length + 2, well_width + 2) if form in ("tube", "vial") else _FOOTPRINT_MM
    return Geometry(
        length_mm=length,
        width_mm=width,
        height_mm=shape.height,
        a1_x_mm=round((length - (columns - 1) * shape.pitch) / 2, 3),
        a1_y_mm=round((width + (rows - 1) * shape.pitch) / 2, 3),
        a1_z_mm=round(shape.height - shape.depth, 3),
        column_pitch_mm=shape.pitch if columns > 1 else 0,
        row_pitch_mm=shape.pitch if rows > 1 else 0,
        well_length_mm=well_length,
        well_width_mm=well_width,
        well_depth_mm=shape.depth,
        well_shape="rectangular" if isinstance(shape.well, tuple) else "round",
        well_bottom=shape.bottom,
        typical=True,
    )
