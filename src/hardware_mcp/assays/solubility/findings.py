"""The rows, calibrations and series of one screen, or of a campaign's together."""

from collections.abc import Mapping
from itertools import pairwise

from hardware_mcp.assays.solubility.concentrations import UNIT, Line, Replay, Row
from hardware_mcp.plugin import (
    Axis,
    CalibrationLine,
    Findings,
    Measurement,
    Omitted,
    ResultRow,
    SeriesFindings,
    SweptParameter,
)

TEMPERATURE = Axis(name="temperature", unit="°C", chinese="温度")
SOLUBILITY = Axis(name="solubility", unit=UNIT, chinese="溶解度")
CONCENTRATION = Axis(name="concentration", unit=UNIT, chinese="浓度")


class InjectionRow(ResultRow):
    """The order of the fields is that of the columns of the CSV."""

    vial: str | None
    target_c: float | None
    temperature_c: int | float | None
    concentration_mg_ml: float | None
    uncertainty_mg_ml: float | None
    expected_mg_ml: float | None
    used: bool
    """Whether the conclusions on its sample rest on it."""
    flags: list[str]
    calibration: str | None
    sampled_in: int | None
    dilution: int | float | None
    retention_min: float | None
    area: float | None
    height: float | None
    purity: float | None
    baseline: float | None
    peaks: int | None
    chromatogram: str | None
    condition: Omitted[dict[str, float]] = None
    """Only of a plan with the key `sweep`."""


class DetectorLine(CalibrationLine):
    retention_min: float


def screen_findings(replays: Mapping[str, Replay], sweep: SweptParameter | None = None) -> Findings:
    """`replays` are by run_id. With no `sweep` over something else, x is the vial's actual temperature."""
    other = sweep if sweep and sweep.name != "temperature_c" else None
    replayed = [(run_id, row) for run_id, each in replays.items() for row in each.rows]
    channels = [(run_id, channel) for run_id, each in replays.items() for channel in each.channels.values()]
    samples = [row.injection for _, row in replayed if row.injection.vial]
    planned = (each.step.condition.get(other.name if other else "temperature_c") for each in samples)
    targets = sorted({each for each in planned if each is not None})
    aliquots = [each.aliquot for each in samples]
    is_saturated = aliquots and all(a and a.solid_mg and a.temperature_c is not None for a in aliquots)
    y = SOLUBILITY if is_saturated else CONCENTRATION
    rows, series = [], dict[str, SeriesFindings]()
    for run_id, row in replayed:
        vial, value = row.injection.vial, row.usable
        x = row.injection.step.condition.get(other.name) if other else row.injection.temperature_c
        used = vial is not None and value is not None and (x is not None or len(targets) < 2)
        rows.append(_shown(run_id, row, used, with_condition=sweep is not None))
        if used and vial and value is not None:
            solvent, compound = vial.label("solvent"), vial.label("compound")
            empty = SeriesFindings(series=vial.name, solvent=solvent, compound=compound, y=y)
            series.setdefault(vial.name, empty).readings.append((x, value, row.measured.uncertainty))
    notes = [f"There is no calibration. {each.problem}" for _, each in channels if each.problem]
    if any(not each.standards for _, each in channels):
        notes.append("Concentrations need standards: give the plan's inject step a calibration.")
    step_k = 1.0 if any(high - low >= 2 for low, high in pairwise(targets)) else 0.5
    return Findings(
        x=Axis(name=other.name, unit=other.unit or "") if other else TEMPERATURE,
        y=y,
        targets=targets,
        refining_step=None if other else step_k,
        series=list(series.values()),
        rows=rows,
        calibrations=[_detector_line(run_id, line) for run_id, each in channels for line in each.lines],
        measurements=[_measurement(each, row.usable) for each, (_, row) in zip(rows, replayed, strict=True)],
        notes=list(dict.fromkeys(notes)),
        note_if_empty="It has injected nothing.",
    )


def _shown(run_id: str, row: Row, used: bool, with_condition: bool) -> InjectionRow:
    injection, peak, measured = row.injection, row.peak, row.measured
    step, vial, aliquot, reference = injection.step, injection.vial, injection.aliquot, injection.reference
    if peak is None and row.found and measured.calibration is None:
        peak = max(row.found.peaks, key=lambda each: each.area, default=None)
    shape = {key: getattr(peak, key, None) for key in ("retention_min", "area", "height", "purity")}
    return InjectionRow(
        run_id=run_id,
        step=step.number,
        role=reference.role if reference else "sample",
        sample=vial.name if vial else None,
        vial=step.sample,
        target_c=step.condition.get("temperature_c") if vial else None,
        temperature_c=injection.temperature_c if vial else None,
        concentration_mg_ml=measured.value,
        uncertainty_mg_ml=measured.uncertainty,
        expected_mg_ml=reference.concentration_mg_ml if reference else None,
        used=used,
        flags=list(dict.fromkeys([*measured.flags, *injection.flags])),
        calibration=measured.calibration,
        sampled_in=aliquot.step if aliquot else None,
        dilution=aliquot.dilution if aliquot else None,
        **shape,
        baseline=sum(peak.baseline) / 2 if peak else None,
        peaks=len(row.found.peaks) if row.found else None,
        chromatogram=injection.trace,
        condition=step.condition if with_condition else None,
    )


def _measurement(row: InjectionRow, usable: float | None) -> Measurement:
    about = row.model_dump(include={"sample", "role", "step", "flags"})
    return Measurement(quantity="concentration", value=usable, unit=UNIT, **about)


def _detector_line(run_id: str, line: Line) -> DetectorLine:
    shown = ("id", "slope", "intercept", "r_squared", "low", "high", "unit", "retention_min")
    fit = {key: getattr(line.calibration, key) for key in shown}
    return DetectorLine(run_id=run_id, steps=line.standards, replaces=line.replaces, drift=line.drift, **fit)
