"""A curve through a sweep, and where to measure next. It knows no chemistry: only the points."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from itertools import pairwise
from typing import Literal

import numpy as np
from numpy.typing import NDArray
from scipy.special import fdtrc

Floats = NDArray[np.float64]
Readings = Sequence[tuple[float, float | None, float | None]]
"""Each is the actual value of what was swept, the usable value there if any, and its uncertainty."""

_SAME_LEVEL = 0.03
"""Actual values this close, as a share of the sweep, are replicates of one level."""


@dataclass(frozen=True)
class Estimate:
    value: float
    uncertainty: float

    def __str__(self) -> str:
        """To the second digit of the uncertainty."""
        if not 1e-7 < self.uncertainty < 1e7:
            return f"{self.value:.4g} ± {self.uncertainty:.2g}"
        places = 1 - math.floor(math.log10(self.uncertainty))
        return " ± ".join(f"{round(n, places):z.{max(places, 0)}f}" for n in (self.value, self.uncertainty))


class Curve:
    """A least-squares polynomial, or two lines that meet at `corner`, in the values or their logarithms."""

    def __init__(self, points: Floats, logarithmic: bool, degree: int, corner: float | None = None) -> None:
        x, y, stated = points.T
        self.points = points
        self.low, self.high = float(x.min()), float(x.max())
        self.logarithmic, self.degree, self.corner = logarithmic, degree, corner
        self.terms = degree + 1 + (0 if corner is None else 2)
        self.freedom = len(x) - self.terms
        values, stated = (np.log(y), stated / y) if logarithmic else (y, stated)
        design = self._design(x)
        solver = np.linalg.pinv(design)
        self._weights = solver @ values
        # Below a millionth, what is left over is rounding and not a shape.
        floor = (1e-6 * (1 if logarithmic else np.abs(y).max())) ** 2 * len(x) + 1e-300
        self.squares = max(float(np.sum((values - design @ self._weights) ** 2)), floor)
        # Points that happen to agree are no more certain than they were measured.
        self.variance = max(self.squares / self.freedom, float(np.mean(stated**2)))
        self._spread = solver @ solver.T * self.variance
        self.misfit = len(x) * math.log(self.squares) + (2 * float(values.sum()) if logarithmic else 0)

    def _design(self, x: Floats) -> Floats:
        span = self.high - self.low or 1.0
        design = np.vander((x - self.low) / span, self.degree + 1)
        if self.corner is None:
            return np.asarray(design, dtype=float)
        return np.column_stack([design, np.maximum(x - self.corner, 0) / span])

    def combined(self, x: Sequence[float], shares: Sequence[float]) -> Estimate:
        """A weighted sum of the curve's values, such as a difference or a slope."""
        design = self._design(np.array(x, dtype=float))
        values = design @ self._weights
        if self.logarithmic:
            values = np.exp(values)
            design = design * values[:, None]
        gradient = np.array(shares) @ design
        return Estimate(float(values @ shares), math.sqrt(max(gradient @ self._spread @ gradient, 0)))

    def at(self, x: float) -> Estimate | None:
        """None outside what was measured, give or take how far an actual value misses its target."""
        slack = _SAME_LEVEL * (self.high - self.low)
        return self.combined([x], [1]) if self.low - slack <= x <= self.high + slack else None

    def slope(self, start: float, end: float) -> Estimate:
        return self.combined([start, end], [-1 / (end - start), 1 / (end - start)])

    def chance_against(self, simpler: "Curve") -> float:
        """That noise alone would let this curve fit so much better."""
        extra = self.terms - simpler.terms
        gained = max(simpler.squares - self.squares, 0) / extra
        return float(fdtrc(extra, self.freedom, gained / self.variance))


def fit_curve(readings: Readings) -> Curve | None:
    """The simplest curve that the usable readings bear out. None with fewer than two of them."""
    rows = [(x, value, uncertainty or 0.0) for x, value, uncertainty in readings if value is not None]
    points = np.array([row for row in rows if np.isfinite(row).all()], dtype=float)
    if len(points) < 2:
        return None
    scales = [False, True] if points[:, 1].min() > 0 else [False]
    curves = [_on_scale(points, logarithmic) for logarithmic in scales]
    return min(curves, key=lambda curve: curve.misfit + curve.terms * (2 + math.log(len(points))))


def _on_scale(points: Floats, logarithmic: bool) -> Curve:
    levels = _levels(points[:, 0])
    most = min(len(levels), len(points) - 1)
    curves = [Curve(points, logarithmic, degree) for degree in range(min(most, 5))]
    if min(len(levels), most) >= 5:
        corners = np.linspace(levels[1], levels[-2], 61).tolist()
        curves.insert(3, min((Curve(points, logarithmic, 1, x) for x in corners), key=lambda c: c.squares))
    best = curves[min(1, len(curves) - 1)]
    for curve in curves[2:]:
        if curve.terms > best.terms:
            best = curve if curve.chance_against(best) < 0.01 else best
        elif curve.squares < best.squares:
            best = curve
    return best


def _levels(x: Floats) -> list[float]:
    ordered = np.sort(x)
    groups: list[list[float]] = []
    for value in ordered.tolist():
        if not groups or value - groups[-1][0] > _SAME_LEVEL * (ordered[-1] - ordered[0]):
            groups.append([])
        groups[-1].append(value)
    return [float(np.mean(group)) for group in groups]


@dataclass(frozen=True)
class NextPoint:
    x: float
    reason: Literal["bend", "uncertain"]


def next_points(
    curves: Sequence[Curve], count: int, step: float, feasible: Callable[[float], bool] = lambda _: True
) -> list[NextPoint]:
    """New values, in whole steps, that halve the gaps where the curves bend most or are least certain."""
    sweeps = [(curve, _levels(curve.points[:, 0])) for curve in curves]
    chosen: list[NextPoint] = []
    vetoed: set[float] = set()
    while len(chosen) < count and len(vetoed) < 100:
        offers = [
            offer
            for curve, levels in sweeps
            for gap in pairwise(sorted([*levels, *(p.x for p in chosen if curve.low < p.x < curve.high)]))
            if (offer := _offer(curve, *gap, step, vetoed))
        ]
        if not offers:
            break
        best = max(offers, key=lambda offer: offer[0])[1]
        if feasible(best.x):
            chosen.append(best)
        else:
            vetoed.add(best.x)
    return sorted(chosen, key=lambda point: point.x)


def _offer(
    curve: Curve, start: float, end: float, step: float, vetoed: set[float]
) -> tuple[float, NextPoint] | None:
    middle, gap = (start + end) / 2, end - start
    tries = [float(f"{round((middle + share * gap) / step) * step:.12g}") for share in (0, -0.25, 0.25)]
    x = next((x for x in tries if start + step / 2 < x < end - step / 2 and x not in vetoed), None)
    if x is None:
        return None
    # How far the curve is from straight, looking into both neighbours: a corner may lie on a measured level.
    wide = [max(start - gap / 2, curve.low), min(end + gap / 2, curve.high)]
    share = (middle - wide[0]) / (wide[1] - wide[0])
    bend = curve.combined([wide[0], middle, wide[1]], [1 - share, -1, share])
    bent = max(abs(bend.value) - 2 * bend.uncertainty, 0)
    uncertainty = curve.combined([middle], [1]).uncertainty
    scale = float(np.ptp(curve.points[:, 1])) or 1.0
    point = NextPoint(x, "bend" if bent > uncertainty else "uncertain")
    return math.hypot(bent, uncertainty) * gap / scale, point
