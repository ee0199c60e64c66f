"""The rows and calibrations that `results` gives of a screen."""

from hardware_mcp.assays.solubility.concentrations import Line, Row
from hardware_mcp.plugin import CalibrationLine, Omitted, ResultRow, rounded


class InjectionRow(ResultRow):
    """The order of the fields is that of the columns of the CSV."""

    vial: str | None
    target_c: float | None
    temperature_c: int | float | None
    concentration_mg_ml: float | None
    uncertainty_mg_ml: float | None
    expected_mg_ml: float | None
    used: bool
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


def injection_row(run_id: str, row: Row, used: bool, with_condition: bool) -> InjectionRow:
    injection, peak, measured = row.injection, row.peak, row.measured
    step, vial, aliquot, reference = injection.step, injection.vial, injection.aliquot, injection.reference
    if peak is None and row.found and measured.calibration is None:
        peak = max(row.found.peaks, key=lambda each: each.area, default=None)
    shape = {key: getattr(peak, key, None) for key in ("retention_min", "area", "height", "purity")}
    return rounded(
        InjectionRow(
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
    )


def detector_line(run_id: str, line: Line) -> DetectorLine:
    shown = ("id", "slope", "intercept", "r_squared", "low", "high", "unit", "retention_min")
    fit = {key: getattr(line.calibration, key) for key in shown}
    return rounded(
        DetectorLine(run_id=run_id, steps=line.standards, replaces=line.replaces, drift=line.drift, **fit)
    )
