"""Kinds of labware, the slots that hold it, and the names of its wells."""

import math
import re
from dataclasses import dataclass
from typing import Annotated, Literal

from pydantic import Field, StringConstraints

from hardware_mcp.model.errors import invalid, quoted
from hardware_mcp.model.schema import Section
from hardware_mcp.model.text import NARROW

Form = Literal["plate", "reservoir", "tip_rack", "vial", "vial_rack", "tube", "tube_rack", "waste", "slide"]
SlotName = Annotated[str, StringConstraints(pattern=r"^\w[\w.-]*$", max_length=64)]
KindName = Annotated[str, StringConstraints(pattern=r"^[A-Za-z0-9][A-Za-z0-9_.]*$", max_length=100)]
Closure = Literal["clear_seal", "foil_seal", "breathable_seal", "lid", "cap"]

SEALS: tuple[Closure, ...] = ("clear_seal", "foil_seal", "breathable_seal")
ROWS = (*"ABCDEFGHIJKLMNOPQRSTUVWXYZ", "AA", "AB", "AC", "AD", "AE", "AF")
USUAL_TIME_CONSTANT_S = 300.0
"""For a kind that gives none."""
TIP_CLEARANCE_MM = 0.5
"""Between the end of a tip and the bottom of a well."""
_WELL = re.compile(r"([A-Z]{1,2}) ?0*([1-9][0-9]?)")
_CLOSURE_WORDS: tuple[tuple[Closure | None, str], ...] = (
    ("cap", r"\b(screw|snap|crimp)?cap(s|ped)?\b|sept(um|a)|stopper|盖|塞"),
    ("foil_seal", r"foil|alumin|\balu\b|箔|铝"),
    (None, r"\b(not?|non|un|im|semi) ?(clear|transp|optic|breath|perm)|opaque|不透|半透"),
    ("breathable_seal", r"breath|permeable|porous|透气"),
    ("clear_seal", r"\bclear|transparent|optical|透明|光学"),
)
"""The first that matches counts, so that a seal is taken for clear only if nothing speaks against it."""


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
    typical: bool = False
    """True if these are the figures of no one product. A real robot is never sent to them."""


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
    closures: list[Closure] | None = None
    """What can close it. Left out: anything."""
    geometry: Geometry | None = None
    filtered: bool | None = None
    """Whether its tips have a filter. Left out: not known."""
    tip_overlap_mm: float | None = Field(default=None, ge=0)
    """How far the pipette reaches into a tip."""
    pylabrobot: str | None = None
    """Its definition in `pylabrobot.resources`, by which a real robot finds its wells."""
    opentrons: str | None = None
    """Its `loadName`, if it comes from an Opentrons definition."""
    description: str = ""

    @property
    def layout(self) -> str:
        """What must stay as it is while labware of this kind is booked."""
        return f"{self.form} of {self.rows} x {self.columns}"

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


def closure_of(seal_type: str) -> Closure | None:
    """What the words of a seal's type say that it is. None if they do not say, as with `standard`."""
    words = re.sub(r"[\W_]+", " ", seal_type.casefold())
    return next((closure for closure, pattern in _CLOSURE_WORDS if re.search(pattern, words)), None)


def require_closable(kind: Kind, barcode: str, *, lid: bool = False, seal: str | None = None) -> None:
    """Refuse a lid or a seal that does not fit. A tube's cap can be booked as either."""
    if kind.closures is None:
        return
    takes = set(kind.closures)
    listed = ", ".join(kind.closures) or "nothing"
    hint = f"It takes: {listed}. If yours differs, declare its kind in lab.yaml."
    if lid and not takes & {"lid", "cap"}:
        raise invalid(f"{barcode} takes no lid.", hint)
    if seal:
        closure = closure_of(seal)
        if not (closure in takes if closure else takes - {"lid"}):
            raise invalid(f"{barcode} cannot be closed with {quoted(seal)}.", hint)


def position(text: str) -> tuple[int, int] | None:
    """A well's row and column, from 0, however it is spelt. None if it is no well's name."""
    match = _WELL.fullmatch(text[:16].translate(NARROW).strip().upper())
    return (ROWS.index(match[1]), int(match[2]) - 1) if match and match[1] in ROWS and not text[16:] else None


def name_at(row: int, column: int) -> str:
    """The reverse of `position`."""
    return f"{ROWS[row]}{column + 1}"


def well_name(kind: Kind, text: str | None, of: str = "This labware") -> str:
    """`A1` for `a1` and `A01`. None stands for the only well."""
    at = (0, 0) if text is None and kind.rows * kind.columns == 1 else position(text or "")
    if at and at[0] < kind.rows and at[1] < kind.columns:
        return name_at(*at)
    last = name_at(kind.rows - 1, kind.columns - 1)
    raise invalid(
        f"{of} has several wells, and none was named."
        if text is None
        else f"{of} has no well {quoted(text)}.",
        "Valid: A1." if last == "A1" else f"Valid: A1 to {last}.",
    )
