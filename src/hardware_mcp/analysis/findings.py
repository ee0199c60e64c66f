"""What follows from measurements, as callers get it. It needs no SciPy."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import TypeVar

from pydantic import Field, SerializeAsAny

from hardware_mcp.model.measurement import Measurement
from hardware_mcp.model.record import Omitted, Record
from hardware_mcp.model.schema import Scalar

R = TypeVar("R", bound=Record)
Point = dict[str, Scalar]
"""One experiment's value of each factor."""


class Axis(Record):
    name: str
    unit: str
    chinese: str | None = Field(default=None, exclude=True)
    """Its name in a Chinese sentence."""


class Sentence(Record):
    en: str
    zh: str


class EstimatedNumber(Record):
    value: float
    uncertainty: float | None
    """One standard deviation."""


class Conclusion(Record):
    """A `trend`, `bend` or `difference` that stands out from the noise, or a campaign's `best` run."""

    kind: str
    shape: str
    objective: Omitted[str] = None
    series: list[str]
    run_id: Omitted[str] = None
    where: Point
    numbers: dict[str, EstimatedNumber]
    p_value: Omitted[float] = None
    sentence: Sentence


class ResultRow(Record):
    """One measured sample, standard or control. Its assay adds the other columns."""

    run_id: str
    step: int
    role: str
    sample: str | None


class CalibrationLine(Record):
    id: str
    run_id: str
    steps: list[int]
    """Those of its standards."""
    replaces: str | None
    drift: float | None
    slope: float
    intercept: float
    r_squared: float | None
    low: float
    high: float
    unit: str


class RefiningPoint(Record):
    """A point between those of a sweep."""

    point: Point
    reason: str


class SeriesFindings(Record):
    """One sample's usable values. The journal keeps them, with `x` and `claims` filled in."""

    series: str
    solvent: str | None = None
    compound: str | None = None
    x: Axis | None = None
    y: Axis
    readings: list[tuple[int | float | None, float, float | None]] = []
    """Each is x, the value and its uncertainty."""
    claims: list[Conclusion] = []


class AssayReport(Record):
    x: Axis | None
    """What was swept."""
    y: Axis
    """What was measured."""
    conclusions: list[Conclusion]
    notes: list[str]
    calibrations: list[SerializeAsAny[CalibrationLine]]
    rows: list[SerializeAsAny[ResultRow]]


@dataclass(frozen=True, kw_only=True)
class Findings:
    """What an assay read from one run, or from a campaign's runs. The conclusions are drawn from it."""

    x: Axis
    y: Axis
    targets: Sequence[float] = ()
    """The values of x that the plan asked for, in ascending order. With fewer than two, nothing was swept."""
    refining_step: float | None = None
    """A next round's points are multiples of it. None suggests none."""
    series: Sequence[SeriesFindings] = ()
    rows: Sequence[ResultRow] = ()
    calibrations: Sequence[CalibrationLine] = ()
    measurements: Sequence[Measurement] = ()
    """They take the place of their steps' raw numbers."""
    notes: Sequence[str] = ()
    note_if_empty: str = "It has measured nothing."


def rounded(record: R) -> R:
    """With six digits, which is more than any was measured to."""

    def cut(value: object) -> object:
        if isinstance(value, list):
            return [cut(each) for each in value]
        if isinstance(value, dict):
            return {key: cut(each) for key, each in value.items()}
        return float(f"{value:.6g}") if isinstance(value, float) else value

    return record.model_validate(cut(record.to_json()))
