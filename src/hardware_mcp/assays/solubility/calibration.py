"""From a peak's area to a concentration, and whether that can still be trusted."""

import hashlib
import math
from collections.abc import Iterable, Sequence
from dataclasses import astuple, dataclass, replace
from statistics import fmean

import numpy as np

from hardware_mcp.assays.solubility.chromatogram import Peak
from hardware_mcp.plugin import invalid

REPEATABILITY = 0.01
"""Of an injection, relative. The standards' own scatter raises it, and never lowers it."""
_ONLY_A_BOUND = {"saturated", "cut_off", "excess_ran_out"}


@dataclass(frozen=True)
class Quantification:
    """`value` is None, never zero, where nothing was measured. `uncertainty` is one standard deviation."""

    value: float | None
    uncertainty: float | None = None
    flags: tuple[str, ...] = ()
    calibration: str | None = None

    @property
    def usable(self) -> float | None:
        """The value, unless a flag says that it is only a lower bound."""
        return None if _ONLY_A_BOUND.intersection(self.flags) else self.value


@dataclass(frozen=True)
class Standard:
    concentration: float
    peak: Peak | None


@dataclass(frozen=True)
class Calibration:
    """area = intercept + slope × concentration, for concentrations from `low` to `high`."""

    slope: float
    intercept: float
    slope_uncertainty: float
    intercept_uncertainty: float
    covariance: float
    repeatability: float
    r_squared: float | None
    low: float
    high: float
    unit: str
    retention_min: float

    @property
    def id(self) -> str:
        """The same for the same numbers, so it outlives storing them."""
        return "cal-" + hashlib.sha256(repr(astuple(self)).encode()).hexdigest()[:10]

    def concentration(self, peak: Peak | None, dilution: float = 1.0) -> Quantification:
        """Of the sample before it was diluted by that factor. The range is judged on what was injected."""
        if peak is None:
            return Quantification(None, None, ("not_detected",), self.id)
        value = (peak.area - self.intercept) / self.slope
        if value <= 0:
            return Quantification(None, None, (*peak.flags, "below_range"), self.id)
        variance = _variance(peak, self.repeatability) + self._variance_of_line(value)
        uncertainty = math.sqrt(variance) / self.slope
        outside = {
            "below_range": value + 2 * uncertainty < self.low,
            "above_range": value - 2 * uncertainty > self.high,
        }
        flags = (*peak.flags, *(name for name, found in outside.items() if found))
        return Quantification(value * dilution, uncertainty * dilution, flags, self.id)

    def corrected(self, standard: Standard) -> "Calibration":
        """After the detector's response has drifted: the same line, scaled to pass through a new standard."""
        peak = _peak_of(standard)
        expected = self.intercept + self.slope * standard.concentration
        if expected <= 0:
            raise invalid("The standard is far below the calibrated range.", "Use a stronger one.")
        gain = peak.area / expected
        relative_variance = _variance(peak, self.repeatability) / expected**2
        return replace(
            self,
            slope=gain * self.slope,
            intercept=gain * self.intercept,
            slope_uncertainty=math.sqrt(
                (gain * self.slope_uncertainty) ** 2 + relative_variance * self.slope**2
            ),
            intercept_uncertainty=gain * self.intercept_uncertainty,
            covariance=gain**2 * self.covariance,
            retention_min=peak.retention_min,
        )

    def _variance_of_line(self, at: float) -> float:
        return max(
            self.intercept_uncertainty**2 + (at * self.slope_uncertainty) ** 2 + 2 * at * self.covariance, 0
        )


def calibrate(standards: Sequence[Standard], unit: str) -> Calibration:
    """A straight line, weighted by each area's variance. Below three levels it goes through zero."""
    if not standards:
        raise invalid("There are no standards.", "Measure at least one.")
    peaks = [_peak_of(each) for each in standards]
    amounts = np.array([each.concentration for each in standards], dtype=float)
    areas = np.array([peak.area for peak in peaks])
    spreads = np.sqrt([_variance(peak, REPEATABILITY) for peak in peaks])
    levels = len(set(amounts.tolist()))
    terms = 2 if levels >= 3 else 1
    design = np.column_stack([amounts, np.ones(len(amounts))])[:, :terms]
    solver = np.linalg.pinv(design / spreads[:, None])
    line, covariance = np.zeros(2), np.zeros((2, 2))
    line[:terms] = solver @ (areas / spreads)
    off = areas - design @ line[:terms]
    excess = max(1.0, float(np.sum((off / spreads) ** 2)) / max(len(areas) - terms, 1))
    covariance[:terms, :terms] = excess * solver @ solver.T
    if line[0] <= 3 * math.sqrt(covariance[0, 0]):
        raise invalid(
            "The area does not rise in line with the concentration.", "Check which standard is which."
        )
    return Calibration(
        slope=float(line[0]),
        intercept=float(line[1]),
        slope_uncertainty=math.sqrt(covariance[0, 0]),
        intercept_uncertainty=math.sqrt(covariance[1, 1]),
        covariance=float(covariance[0, 1]),
        repeatability=REPEATABILITY * math.sqrt(excess),
        r_squared=float(1 - off @ off / (len(areas) * areas.var())) if levels >= 3 else None,
        low=float(amounts.min()),
        high=float(amounts.max()),
        unit=unit,
        retention_min=float(np.median([peak.retention_min for peak in peaks])),
    )


def _variance(peak: Peak, repeatability: float) -> float:
    return peak.area_uncertainty**2 + (repeatability * peak.area) ** 2


def _peak_of(standard: Standard) -> Peak:
    name = f"The standard of {standard.concentration:g}"
    if not 0 < standard.concentration < 1e100:
        raise invalid(f"{name} needs a concentration above zero.", "A blank is a sample, not a standard.")
    if standard.peak is None:
        raise invalid(f"{name} shows no peak.", "Check the retention time, or inject it again.")
    if spoilt := sorted(_ONLY_A_BOUND.intersection(standard.peak.flags)):
        raise invalid(f"{name} has a peak that is {spoilt[0]}.", "Leave it out, or measure it again.")
    return standard.peak


@dataclass(frozen=True)
class Control:
    expected: float
    measured: Quantification


def drift(controls: Sequence[Control], threshold: float = 0.03) -> float | None:
    """The mean relative error of the latest two controls, if each is past the threshold on the same side.

    Only controls under the latest one's calibration count. One that failed says nothing either way.
    """
    errors = [
        value / each.expected - 1
        for each in controls
        if (value := each.measured.usable) is not None
        and each.measured.calibration == controls[-1].measured.calibration
    ][-2:]
    if len(errors) == 2 and (min(errors) > threshold or max(errors) < -threshold):
        return fmean(errors)
    return None


def check_excess(
    measured: Quantification, solid: float, volume: float, drawn: Iterable[tuple[float, float]] = ()
) -> Quantification:
    """Flags `excess_ran_out` if nearly all of the solid is in solution, which then need not be saturated.

    `solid / volume` is in the measurement's unit. `drawn` are earlier aliquots: (volume, concentration).
    """
    for aliquot, concentration in drawn:
        solid, volume = solid - aliquot * concentration, volume - aliquot
    if measured.value is None or (measured.value + 2 * (measured.uncertainty or 0)) * volume < 0.95 * solid:
        return measured
    return replace(measured, flags=(*measured.flags, "excess_ran_out"))
