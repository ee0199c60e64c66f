"""The features and conclusions of one screen, or of a campaign's together."""

from collections.abc import Callable, Mapping
from dataclasses import asdict, dataclass
from functools import cached_property
from itertools import pairwise

from hardware_mcp.assays.solubility.concentrations import UNIT, Replay, Row
from hardware_mcp.assays.solubility.report import report_parts
from hardware_mcp.assays.solubility.rows import InjectionRow, detector_line, injection_row
from hardware_mcp.plugin import (
    AssayReport,
    Axis,
    Conclusion,
    Findings,
    Locate,
    Measurement,
    Point,
    Quantity,
    RefiningPoint,
    ReportParts,
    SeriesFindings,
    SweptParameter,
    conclude,
    fit_curve,
    next_points,
    rounded,
)

TEMPERATURE = Quantity("temperature", "°C", "温度")
SOLUBILITY, CONCENTRATION = Quantity("solubility", UNIT, "溶解度"), Quantity("concentration", UNIT, "浓度")
MOST_READINGS = 120
"""That are kept of one series. A longer one is thinned evenly: a search result must stay small."""
_DRAWN_POINTS = 41
_TO_TELL_NOISE = 5


@dataclass(frozen=True)
class _Usable:
    row: Row
    x: float | None
    value: float


class ScreenFindings(Findings):
    """`replays` are by run_id. With no `sweep` over something else, x is the vial's actual temperature."""

    note_if_empty = "It has injected nothing. `history` with its run_id gives the result of each action."

    def __init__(
        self, replays: Mapping[str, Replay], locate: Locate, sweep: SweptParameter | None = None
    ) -> None:
        self._replays, self._locate, self._sweep = replays, locate, sweep
        self._other = sweep.name if sweep and sweep.name != "temperature_c" else None
        self._x = Quantity(sweep.name, sweep.unit or "") if sweep and self._other else TEMPERATURE
        samples = [row for each in replays.values() for row in each.rows if row.injection.vial]
        targets = (row.injection.step.condition.get(self._other or "temperature_c") for row in samples)
        self._targets = sorted({each for each in targets if each is not None})
        self._swept = len(self._targets) > 1
        aliquots = [row.injection.aliquot for row in samples]
        saturated = aliquots and all(a and a.solid_mg and a.temperature_c is not None for a in aliquots)
        self._y = SOLUBILITY if saturated else CONCENTRATION
        self._series: dict[str, list[_Usable]] = {}
        for row in samples:
            injection, value = row.injection, row.usable
            x = injection.step.condition.get(self._other) if self._other else injection.temperature_c
            if injection.vial and value is not None and (x is not None or not self._swept):
                self._series.setdefault(injection.vial.name, []).append(_Usable(row, x, value))
        readings = {
            name: [
                ((p.x or 0.0) if self._swept else 0.0, p.value, p.row.measured.uncertainty) for p in points
            ]
            for name, points in self._series.items()
        }
        claims = conclude(readings, self._x, self._y)
        self._claims = [rounded(Conclusion.model_validate(asdict(each))) for each in claims]
        fitted = {name: fit_curve(each) for name, each in readings.items()} if self._swept else {}
        self._curves = {name: curve for name, curve in fitted.items() if curve}
        self._x_axis = Axis(name=self._x.name, unit=self._x.unit) if self._swept else None
        self._y_axis = Axis(name=self._y.name, unit=self._y.unit)

    @cached_property
    def rows(self) -> list[InjectionRow]:
        used = {id(each.row) for points in self._series.values() for each in points}
        return [
            injection_row(run_id, row, id(row) in used, self._sweep is not None)
            for run_id, each in self._replays.items()
            for row in each.rows
        ]

    def report(self) -> AssayReport:
        """Each conclusion rests on the rows of its series that are `used`."""
        lines = [
            detector_line(run_id, line)
            for run_id, each in self._replays.items()
            for channel in each.channels.values()
            for line in channel.lines
        ]
        return AssayReport(
            x=self._x_axis,
            y=self._y_axis,
            conclusions=self._claims,
            notes=self._notes(),
            calibrations=[*lines],
            rows=[*self.rows],
        )

    def _notes(self) -> list[str]:
        channels = [channel for each in self._replays.values() for channel in each.channels.values()]
        notes = [f"There is no calibration. {each.problem}" for each in channels if each.problem]
        if any(not each.standards for each in channels):
            notes.append("Concentrations need standards: give the plan's inject step a calibration.")
        if self._series and not self._claims:
            notes.append("No trend or difference stands out from the noise.")
            if (most := max(map(len, self._series.values()))) < _TO_TELL_NOISE:
                notes.append(
                    f"No sample has more than {most} usable measurement{'s' * (most > 1)}, which is too few "
                    "to tell the noise. Add replicates or temperatures."
                )
        return list(dict.fromkeys(notes))

    def measurements(self) -> list[Measurement]:
        return [
            Measurement(
                sample=injection.vial.name if injection.vial else None,
                role=injection.reference.role if injection.reference else "sample",
                quantity="concentration",
                value=row.usable,
                unit=UNIT,
                step=injection.step.number,
                flags=list(dict.fromkeys([*row.measured.flags, *injection.flags])),
            )
            for each in self._replays.values()
            for row, injection in ((row, row.injection) for row in each.rows)
        ]

    def objective_values(self) -> list[tuple[float, float]]:
        return [
            (p.value, p.row.measured.uncertainty or 0) for points in self._series.values() for p in points
        ]

    def memory(self) -> list[SeriesFindings]:
        entries = []
        for name, points in self._series.items():
            vial, count = points[0].row.injection.vial, min(len(points), MOST_READINGS)
            points = sorted(points, key=lambda each: each.x or 0)
            chosen = [points[round(n * (len(points) - 1) / max(count - 1, 1))] for n in range(count)]
            entry = SeriesFindings(
                series=name,
                solvent=vial.label("solvent") if vial else None,
                compound=vial.label("compound") if vial else None,
                x=self._x_axis,
                y=self._y_axis,
                readings=[(each.x, each.value, each.row.measured.uncertainty) for each in chosen],
                claims=[claim for claim in self._claims if name in claim.series][:10],
            )
            entries.append(rounded(entry))
        return entries

    def curves(self) -> dict[str, list[list[float]]]:
        lines = {}
        for name, curve in self._curves.items():
            xs = [
                curve.low + (curve.high - curve.low) * n / (_DRAWN_POINTS - 1) for n in range(_DRAWN_POINTS)
            ]
            lines[name] = [[x, at.value, at.uncertainty] for x in xs if (at := curve.at(x))]
        return lines

    @property
    def can_refine(self) -> bool:
        return bool(self._curves) and not self._other

    def next_points(self, count: int, allows: Callable[[Point], bool]) -> list[RefiningPoint]:
        targets = self._targets
        step = 1.0 if any(high - low >= 2 for low, high in pairwise(targets)) else 0.5

        def is_feasible(x: float) -> bool:
            # Actual values miss their targets, but a suggestion must stay between those.
            return targets[0] < x < targets[-1] and x not in targets and allows({"temperature_c": x})

        found = next_points(list(self._curves.values()), count, step, is_feasible) if self.can_refine else []
        return [RefiningPoint(point={"temperature_c": each.x}, reason=each.reason) for each in found]

    def html(self, with_curves: bool) -> ReportParts:
        curves = self.curves() if with_curves else {}
        return report_parts(self.report(), self.rows, curves, self._locate)
