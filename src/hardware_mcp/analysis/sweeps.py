"""What follows from any assay's findings: conclusions, curves and the points to measure next."""

from collections.abc import Callable
from dataclasses import asdict

import numpy as np

from hardware_mcp.analysis.claims import conclude
from hardware_mcp.analysis.curves import NextPoint, fit_curve, next_points
from hardware_mcp.analysis.findings import AssayReport, Conclusion, Findings, SeriesFindings, rounded

MOST_READINGS = 120
"""That are kept of one series. A longer one is thinned evenly: a search result must stay small."""
_DRAWN_POINTS = 41
_TO_TELL_NOISE = 5


class SweepAnalysis:
    def __init__(self, found: Findings) -> None:
        self.found, is_swept = found, len(found.targets) > 1
        self._x = found.x if is_swept else None
        readings = {
            each.series: [((x or 0.0) if is_swept else 0.0, y, spread) for x, y, spread in each.readings]
            for each in found.series
        }
        claims = conclude(readings, found.x, found.y)
        self._claims = [rounded(Conclusion.model_validate(asdict(each))) for each in claims]
        fitted = {name: fit_curve(each) for name, each in readings.items()} if is_swept else {}
        self._curves = {name: curve for name, curve in fitted.items() if curve}
        self.can_refine = bool(self._curves and found.refining_step)

    def report(self) -> AssayReport:
        found, notes = self.found, list(self.found.notes)
        if found.series and not self._claims:
            notes.append("No trend or difference stands out from the noise.")
            most = max(len(each.readings) for each in found.series)
            points = f"{found.x.name}s" if found.x.name.isalpha() else f"values of {found.x.name}"
            if most < _TO_TELL_NOISE:
                notes.append(
                    f"No sample has more than {most} usable measurement{'s' * (most > 1)}, which is too few "
                    f"to tell the noise. Add replicates or {points}."
                )
        return AssayReport(
            x=self._x,
            y=found.y,
            conclusions=self._claims,
            notes=notes,
            calibrations=[rounded(each) for each in found.calibrations],
            rows=[rounded(each) for each in found.rows],
        )

    def memory(self) -> list[SeriesFindings]:
        """What the lab keeps of it, for `search`."""
        entries = []
        for each in self.found.series:
            readings = sorted(each.readings, key=lambda reading: reading[0] or 0)
            places = np.linspace(0, len(readings) - 1, min(len(readings), MOST_READINGS))
            claims = [claim for claim in self._claims if each.series in claim.series][:10]
            kept = {"x": self._x, "readings": [readings[round(n)] for n in places], "claims": claims}
            entries.append(rounded(each.model_copy(update=kept)))
        return entries

    def curves(self) -> dict[str, list[list[float]]]:
        """By sample, points of x, value and one standard deviation."""
        lines = {}
        for name, curve in self._curves.items():
            xs = np.linspace(curve.low, curve.high, _DRAWN_POINTS).tolist()
            lines[name] = [[x, at.value, at.uncertainty] for x in xs if (at := curve.at(x))]
        return lines

    def next_points(self, count: int, allows: Callable[[float], bool]) -> list[NextPoint]:
        targets, step = self.found.targets, self.found.refining_step

        def is_feasible(x: float) -> bool:
            # Actual values miss their targets, but a suggestion must stay between those.
            return targets[0] < x < targets[-1] and x not in targets and allows(x)

        return next_points(list(self._curves.values()), count, step, is_feasible) if step else []
