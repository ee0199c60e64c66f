"""Kinds of labware, the slots that hold it, and the names of its wells."""

import math
import re
import unicodedata
from dataclasses import dataclass
from functools import cache
from typing import Annotated, Literal

from pydantic import Field, StringConstraints

from hardware_mcp.model.errors import invalid, quoted
from hardware_mcp.model.schema import Section

Form = Literal["plate", "reservoir", "tip_rack", "vial", "vial_rack", "tube", "tube_rack", "waste", "slide"]
SlotName = Annotated[str, StringConstraints(pattern=r"^\w[\w.-]*$", max_length=64)]

ROWS = (*"ABCDEFGHIJKLMNOPQRSTUVWXYZ", "AA", "AB", "AC", "AD", "AE", "AF")
USUAL_TIME_CONSTANT_S = 300.0
"""For a kind that gives none."""
TIP_CLEARANCE_MM = 0.5
"""Between the end of a tip and the bottom of a well."""
_WELL = re.compile(r"([A-Z]{1,2}) ?0*([1-9][0-9]?)")


class Geometry(Section):
    """x runs to the right, y to the back and z up, from the front left bottom corner of the labware."""

    length_mm: float = Field(gt=0)
    width_mm: float = Field(gt=0)
    height_mm: float = Field(gt=0)
    a1_x_mm: float
    a1_y_mm: float
    a1_z_mm: float
    """With `a1_x_mm` and `a1_y_mm`, the middle of the inside bottom of A1."""
    column_pitch_mm: float = Field(default=0, ge=0)
    row_pitch_mm: float = Field(default=0, ge=0)
    well_length_mm: float = Field(gt=0)
    """Along x. A round well has its diameter here and in `well_width_mm`."""
    well_width_mm: float = Field(gt=0)
    well_depth_mm: float = Field(gt=0)
    """In a rack of tips, the length of a tip."""
    well_shape: Literal["round", "rectangular"] = "round"
    well_bottom: Literal["flat", "u", "v"] = "flat"


class Kind(Section):
    """A kind of labware. Each vial in a rack, and each tip, stands in a well."""

    form: Form
    rows: int = Field(default=1, ge=1, le=len(ROWS))
    columns: int = Field(default=1, ge=1, le=48)
    capacity_ul: float = Field(gt=0)
    """Of one well, vial or tip."""
    heat_capacity_j_per_k: float | None = Field(default=None, gt=0)
    """Of one empty well or vial."""
    time_constant_s: float | None = Field(default=None, gt=0)
    """With which a half-full well or vial follows the block that it stands in."""
    max_temperature_c: float | None = None
    max_pressure_bar: float | None = Field(default=None, gt=0)
    """Absolute. Only a closed vessel has one; it is filled and sampled through its septum."""
    dead_volume_ul: float | None = Field(default=None, ge=0)
    """What a pipette cannot get out of one well. A draw that would leave less is refused."""
    geometry: Geometry | None = None
    pylabrobot: str | None = None
    """Its definition in `pylabrobot.resources`, by which a real robot finds its wells."""
    description: str = ""

    @property
    def estimated_dead_ul(self) -> float:
        """What stands below a tip that keeps its clearance. 0 if the wells' shape is not known."""
        if (shape := self.geometry) is None:
            return 0
        area_mm2 = shape.well_length_mm * shape.well_width_mm
        area_mm2 *= math.pi / 4 if shape.well_shape == "round" else 1
        return area_mm2 * TIP_CLEARANCE_MM * (1 if shape.well_bottom == "flat" else 0.1)

    def wells(self) -> list[str]:
        """Column by column, the order in which tips are taken."""
        return [f"{row}{column + 1}" for column in range(self.columns) for row in ROWS[: self.rows]]


class SlotSpec(Section):
    accepts: list[Form] = []
    """The forms of labware that fit, the best suited first. None listed: all."""
    description: str = ""


class DeviceSlot(SlotSpec):
    reachable_if: str | None = None
    """A boolean property that must be true before a robot reaches in, such as that a tray is out."""
    heated: bool = True
    """False if the device's temperatures do not reach it, as a column's do not reach an HPLC's tray."""


class Storage(SlotSpec):
    """Slots that belong to no instrument, such as a plate hotel's."""

    slots: Annotated[int, Field(ge=1, le=1000)] | list[SlotName]
    """How many, numbered from 1, or their names."""


class Consumable(Section):
    description: str = ""


@dataclass(frozen=True)
class Slot:
    name: str
    """With its device or storage: `hotel/1`."""
    device: str | None
    accepts: tuple[Form, ...]


# Form, rows, columns, capacity. The thermal figures and ratings are typical of the material, not measured.
_POLYSTYRENE = {"max_temperature_c": 70.0, "time_constant_s": 240.0}
_GLASS = {"max_temperature_c": 150.0, "time_constant_s": 120.0, "heat_capacity_j_per_k": 4.0}
_SEALED = _GLASS | {"max_pressure_bar": 6.0}
KINDS: dict[str, tuple[Form, int, int, float, dict[str, float]]] = {
    "plate_6": ("plate", 2, 3, 16_800, _POLYSTYRENE | {"time_constant_s": 900.0}),
    "plate_24": ("plate", 4, 6, 3_400, _POLYSTYRENE | {"time_constant_s": 600.0}),
    "plate_96": ("plate", 8, 12, 360, _POLYSTYRENE),
    "plate_96_deep": ("plate", 8, 12, 2_000, {"max_temperature_c": 120.0, "time_constant_s": 600.0}),
    "plate_384": ("plate", 16, 24, 110, _POLYSTYRENE),
    "reservoir": ("reservoir", 1, 1, 195_000, {}),
    "reservoir_12": ("reservoir", 1, 12, 15_000, {}),
    "tips_20": ("tip_rack", 8, 12, 20, {}),
    "tips_300": ("tip_rack", 8, 12, 300, {}),
    "tips_1000": ("tip_rack", 8, 12, 1_000, {}),
    "vial": ("vial", 1, 1, 4_000, _GLASS),
    "vial_sealed": ("vial", 1, 1, 4_000, _SEALED),
    "vial_rack": ("vial_rack", 4, 6, 4_000, _GLASS),
    "vial_rack_sealed": ("vial_rack", 4, 6, 4_000, _SEALED),
    "waste": ("waste", 1, 1, 1_000_000, {}),
    "slide": ("slide", 1, 1, 100, {}),
}


@cache
def shipped_kinds() -> dict[str, Kind]:
    return {
        name: Kind(form=form, rows=rows, columns=columns, capacity_ul=capacity_ul).model_copy(update=more)
        for name, (form, rows, columns, capacity_ul, more) in KINDS.items()
    }


def position(text: str) -> tuple[int, int] | None:
    """A well's row and column, from 0, however it is spelt. None if it is no well's name."""
    match = _WELL.fullmatch(unicodedata.normalize("NFKC", text[:16]).strip().upper())
    return (ROWS.index(match[1]), int(match[2]) - 1) if match and match[1] in ROWS and not text[16:] else None


def well_name(kind: Kind, text: str | None, of: str = "This labware") -> str:
    """`A1` for `a1` and `A01`. None stands for the only well."""
    at = (0, 0) if text is None and kind.rows * kind.columns == 1 else position(text or "")
    if at and at[0] < kind.rows and at[1] < kind.columns:
        return f"{ROWS[at[0]]}{at[1] + 1}"
    last = f"{ROWS[kind.rows - 1]}{kind.columns}"
    raise invalid(
        f"{of} has several wells, and none was named."
        if text is None
        else f"{of} has no well {quoted(text)}.",
        "Valid: A1." if last == "A1" else f"Valid: A1 to {last}.",
    )
