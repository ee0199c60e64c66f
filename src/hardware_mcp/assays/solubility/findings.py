"""The features and conclusions of one run, or of several together, as callers are told them."""

from collections.abc import Mapping
from dataclasses import asdict, dataclass

from hardware_mcp.analysis.claims import Quantity, conclude
from hardware_mcp.analysis.curves import Curve, fit_curve
from hardware_mcp.analysis.digits import short
from hardware_mcp.assays.solubility.assay import UNIT, Assay, Line, Row
from hardware_mcp.assays.solubility.calibration import Measurement
from hardware_mcp.model.errors import Json

TEMPERATURE = Quantity("temperature", "°C", "温度")
SOLUBILITY, CONCENTRATION = Quantity("solubility", UNIT, "溶解度"), Quantity("concentration", UNIT, "浓度")
_DRAWN_POINTS = 41
_TO_TELL_NOISE = 5


@dataclass(frozen=True)
class Point:
    run_id: str
    row: Row
    x: float | None


class Findings:
    """`assays` are by run_id."""

    def __init__(self, assays: Mapping[str, Assay]) -> None:
        self.assays = assays
        samples = [(id_, row) for id_, each in assays.items() for row in each.rows if row.injection.vial]
        self.targets = {row.injection.step.condition.get("temperature_c") for _, row in samples}
        self.swept = len(self.targets - {None}) > 1
        aliquots = [row.injection.aliquot for _, row in samples]
        saturated = aliquots and all(a and a.solid_mg and a.temperature_c is not None for a in aliquots)
        self.y = SOLUBILITY if saturated else CONCENTRATION
        self.series: dict[str, list[Point]] = {}
        for run_id, row in samples:
            vial, x = row.injection.vial, row.injection.temperature_c
            if vial and row.usable is not None and (x is not None or not self.swept):
                self.series.setdefault(vial.name, []).append(Point(run_id, row, x))
        readings = {name: self._readings(points) for name, points in self.series.items()}
        self.claims = conclude(readings, TEMPERATURE, self.y)
        fitted = {name: fit_curve(each) for name, each in readings.items()} if self.swept else {}
        self.curves: dict[str, Curve] = {name: curve for name, curve in fitted.items() if curve}

    def _readings(self, points: list[Point]) -> list[tuple[float, Measurement]]:
        return [((each.x or 0.0) if self.swept else 0.0, each.row.measured) for each in points]

    @property
    def quantities(self) -> Json:
        x = {"name": TEMPERATURE.name, "unit": TEMPERATURE.unit} if self.swept else None
        return {"x": x, "y": {"name": self.y.name, "unit": self.y.unit}}

    def rows(self) -> list[Json]:
        used = {id(point.row) for points in self.series.values() for point in points}
        return [_row(id_, row, id(row) in used) for id_, each in self.assays.items() for row in each.rows]

    def calibrations(self) -> list[Json]:
        return [
            _line(run_id, line)
            for run_id, each in self.assays.items()
            for channel in each.channels.values()
            for line in channel.lines
        ]

    def conclusions(self) -> list[Json]:
        """Each rests on the rows of its series that are `used`."""
        return [short(asdict(each)) for each in self.claims]

    def notes(self) -> list[str]:
        channels = [channel for each in self.assays.values() for channel in each.channels.values()]
        notes = [f"There is no calibration. {each.problem}" for each in channels if each.problem]
        if any(not each.standards for each in channels):
            notes.append("Concentrations need standards: give the plan's inject step a calibration.")
        if self.series and not self.claims:
            notes.append("No trend or difference stands out from the noise.")
            if (most := max(map(len, self.series.values()))) < _TO_TELL_NOISE:
                notes.append(
                    f"No sample has more than {most} usable measurement{'s' * (most > 1)}, which is too few "
                    "to tell the noise. Add replicates or temperatures."
                )
        return list(dict.fromkeys(notes))

    def drawn(self) -> dict[str, list[list[float]]]:
        """Each curve as x, value and uncertainty."""
        lines = {}
        for name, curve in self.curves.items():
            xs = [
                curve.low + (curve.high - curve.low) * n / (_DRAWN_POINTS - 1) for n in range(_DRAWN_POINTS)
            ]
            lines[name] = [[x, at.value, at.uncertainty] for x in xs if (at := curve.at(x))]
        return lines


def _row(run_id: str, row: Row, used: bool) -> Json:
    injection, peak, measured = row.injection, row.peak, row.measured
    step, vial = injection.step, injection.vial
    if peak is None and row.found and measured.calibration is None:
        peak = max(row.found.peaks, key=lambda each: each.area, default=None)
    shape = {key: getattr(peak, key, None) for key in ("retention_min", "area", "height", "purity")}
    return short(
        {
            "run_id": run_id,
            "step": step.number,
            "role": step.reference.role if step.reference else "sample",
            "sample": vial and vial.name,
            "vial": step.vial,
            "target_c": step.condition.get("temperature_c") if vial else None,
            "temperature_c": injection.temperature_c if vial else None,
            "concentration_mg_ml": measured.value,
            "uncertainty_mg_ml": measured.uncertainty,
            "expected_mg_ml": step.reference and step.reference.concentration_mg_ml,
            "used": used,
            "flags": list(dict.fromkeys([*measured.flags, *injection.flags])),
            "calibration": measured.calibration,
            "sampled_in": injection.aliquot and injection.aliquot.step,
            "dilution": injection.aliquot and injection.aliquot.dilution,
            **shape,
            "baseline": peak and sum(peak.baseline) / 2,
            "peaks": row.found and len(row.found.peaks),
            "chromatogram": injection.trace,
        }
    )


def _line(run_id: str, line: Line) -> Json:
    shown = ("slope", "intercept", "r_squared", "low", "high", "unit", "retention_min")
    numbers = {key: getattr(line.calibration, key) for key in shown}
    origin = {"run_id": run_id, "steps": line.standards, "replaces": line.replaces, "drift": line.drift}
    return short({"id": line.calibration.id, **origin, **numbers})
