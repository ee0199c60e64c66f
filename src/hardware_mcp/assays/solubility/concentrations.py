"""From a run's chromatograms to concentrations. It replays them in order, so nothing derived is stored."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass, field, replace
from functools import lru_cache
from pathlib import Path
from typing import Literal

from hardware_mcp.assays.solubility.calibration import (
    Calibration,
    Control,
    Quantification,
    Standard,
    calibrate,
    check_excess,
    drift,
)
from hardware_mcp.assays.solubility.chromatogram import Features, Peak, features
from hardware_mcp.assays.solubility.chromatogram_files import read_chromatogram
from hardware_mcp.assays.solubility.injections import Injection
from hardware_mcp.assays.solubility.standards import Reference
from hardware_mcp.plugin import MAX_STEPS, Locate, Refused

UNIT = "mg/mL"
_UNTRUSTED = {"drifted", "control_failed"}
_SHIFT = 0.1
"""How far, as a share of its retention time, the peak of a later standard may have moved."""


@dataclass
class Row:
    injection: Injection
    found: Features | None = None
    peak: Peak | None = None
    measured: Quantification = field(default_factory=lambda: Quantification(None))
    error: float | None = None
    """Of a control, relative."""

    @property
    def usable(self) -> float | None:
        return None if _UNTRUSTED.intersection(self.measured.flags) else self.measured.usable

    def flag(self, flag: str) -> None:
        if flag not in self.measured.flags:
            self.measured = replace(self.measured, flags=(*self.measured.flags, flag))


@dataclass(frozen=True)
class Line:
    calibration: Calibration
    standards: list[int]
    """Their steps."""
    replaces: str | None = None
    drift: float | None = None


@dataclass
class Channel:
    """One detector with one method."""

    standards: list[Row] = field(default_factory=list)
    lines: list[Line] = field(default_factory=list)
    line: Calibration | None = None
    problem: str | None = None
    """Why there is no line, although there were standards."""
    unconfirmed: list[Row] = field(default_factory=list)
    """The samples since the detector was last seen to be right."""
    misses: list[Control] = field(default_factory=list)
    drift: float | None = None
    collecting: bool = False

    @property
    def needs(self) -> Literal["control", "recalibration"] | None:
        """One control that is off may be a bad injection, so a second decides."""
        return None if not self.misses else "control" if len(self.misses) == 1 else "recalibration"

    def take(self, row: Row) -> None:
        reference = row.injection.reference
        uses = {"standard": self._standard, "control": self._control, "recalibration": self._recalibration}
        if reference is None:
            self._sample(row)
        else:
            uses[reference.role](row, reference)
        self.collecting = reference is not None and reference.role == "standard"

    def _standard(self, row: Row, reference: Reference) -> None:
        if not self.collecting:
            self.standards, self.unconfirmed, self.misses = [], [], []
        elif self.line:
            self.lines.pop()
        self.standards.append(row)
        seen = [(_of(each).concentration_mg_ml, each) for each in self.standards if each.found]
        strongest = max(seen, key=lambda each: each[0])[1].found if seen else None
        largest = max(strongest.peaks if strongest else (), key=lambda peak: peak.area, default=None)
        at = largest.retention_min if largest else 0
        for _, each in seen:
            each.peak = each.found.peak_at(at) if each.found else None
        standards = [Standard(concentration, each.peak) for concentration, each in seen]
        if line := self._try(lambda: calibrate(standards, UNIT)):
            self.lines.append(Line(line, [each.injection.step.number for _, each in seen]))
            for _, each in seen:
                self._measure(each)

    def _control(self, row: Row, reference: Reference) -> None:
        self._measure(row)
        if self.line is None:
            return
        expected, value = reference.concentration_mg_ml, row.measured.usable
        row.error = None if value is None else value / expected - 1
        if row.error is not None and abs(row.error) <= reference.tolerance:
            self.unconfirmed, self.misses = [], []
            return
        row.flag("out_of_tolerance")
        self.misses.append(Control(expected, row.measured))
        if self.needs == "recalibration":
            self.drift = drift(self.misses, reference.tolerance)
            for each in self.unconfirmed:
                each.flag("control_failed" if self.drift is None else "drifted")

    def _recalibration(self, row: Row, reference: Reference) -> None:
        if (old := self.line) and row.found:
            row.peak = row.found.peak_at(old.retention_min, _SHIFT * old.retention_min)
            if line := self._try(lambda: old.corrected(Standard(reference.concentration_mg_ml, row.peak))):
                self.lines.append(Line(line, [row.injection.step.number], old.id, self.drift))
                self._measure(row)
            self.unconfirmed, self.misses = [], []

    def _sample(self, row: Row) -> None:
        vial, aliquot = row.injection.vial, row.injection.aliquot
        meant = _of(self.standards[0]).compound if self.standards else None
        dosed = vial.label("compound") if vial else None
        if meant and dosed and dosed.casefold() != meant.casefold():
            row.flag("no_calibration")
            return
        self._measure(row, aliquot.dilution if aliquot else 1.0)
        self.unconfirmed.append(row)
        if self.needs == "recalibration":
            row.flag("drifted")

    def _measure(self, row: Row, dilution: float = 1.0) -> None:
        if row.found and self.line:
            row.peak = row.found.peak_at(self.line.retention_min)
            row.measured = self.line.concentration(row.peak, dilution)
        elif row.found:
            row.flag("no_calibration")

    def _try(self, make: Callable[[], Calibration]) -> Calibration | None:
        try:
            self.line, self.problem = make(), None
        except Refused as refusal:
            self.line, self.problem = None, f"{refusal.message} {refusal.hint}"
        return self.line


@dataclass
class Replay:
    rows: list[Row] = field(default_factory=list)
    channels: dict[object, Channel] = field(default_factory=dict)


def replay(injections: Iterable[Injection], locate: Locate) -> Replay:
    result = Replay()
    for injection in injections:
        result.rows.append(row := _read(injection, locate))
        result.channels.setdefault(injection.channel, Channel()).take(row)
    for channel in result.channels.values():
        for row in channel.unconfirmed:
            if row.usable is not None:
                row.flag("no_control")
    _check_excess(result.rows)
    return result


def _read(injection: Injection, locate: Locate) -> Row:
    row = Row(injection)
    if not injection.ended.succeeded:
        row.flag("failed")
    elif injection.trace is None:
        row.flag("no_chromatogram")
    else:
        limit = injection.ended.result.get("limit_mau")
        try:
            row.found = _features(locate(injection.trace), limit if isinstance(limit, int | float) else None)
        except Refused:
            row.flag("unreadable")
    return row


@lru_cache(MAX_STEPS)
def _features(file: Path, limit: float | None) -> Features:
    """An artifact's path holds the hash of its bytes. The longest run must fit, or no replay would hit."""
    trace = read_chromatogram(file)
    trace.limit = limit or trace.limit
    return features(trace)


def _check_excess(rows: Iterable[Row]) -> None:
    drawn: dict[str, dict[int, tuple[float, float]]] = {}
    for row in rows:
        vial, aliquot = row.injection.vial, row.injection.aliquot
        if vial and aliquot and aliquot.solid_mg and aliquot.solvent_ul:
            own = drawn.setdefault(vial.id, {})
            earlier = [each for step, each in own.items() if step < aliquot.step]
            row.measured = check_excess(row.measured, aliquot.solid_mg, aliquot.solvent_ul / 1000, earlier)
            own[aliquot.step] = aliquot.volume_ul / 1000, row.measured.value or 0.0


def _of(row: Row) -> Reference:
    assert row.injection.reference
    return row.injection.reference
