"""A detector's trace, and its peaks."""

import math
from bisect import insort
from collections.abc import Sequence
from dataclasses import dataclass, replace
from itertools import pairwise

import numpy as np
from numpy.typing import ArrayLike, NDArray
from scipy.ndimage import grey_opening, uniform_filter1d
from scipy.signal import find_peaks

from hardware_mcp.plugin import Refused, invalid

Floats = NDArray[np.float64]

FEWEST_POINTS, MOST_POINTS = 20, 2_000_000
_LEAST_HEIGHT = 8
"""In standard deviations of the noise."""
_REACH = 3.2
"""In half widths from the apex: a Gaussian peak has 99.98% of its area within."""
_BROADEST = 0.1
"""A peak's width at half height, as a share of its retention time, on a column of only 550 plates."""


class Chromatogram:
    """`limit` is the signal at which the detector saturates, where that is known."""

    def __init__(
        self, time_min: ArrayLike, signal: ArrayLike, unit: str | None = None, limit: float | None = None
    ) -> None:
        self.time_min: Floats = np.array(time_min, dtype=float)
        self.signal: Floats = np.array(signal, dtype=float)
        self.unit = unit
        self.limit = limit
        if self.signal.ndim != 1 or self.signal.shape != self.time_min.shape:
            raise _unusable("Every time needs one signal value.")
        if not FEWEST_POINTS <= len(self.signal) <= MOST_POINTS:
            raise _unusable(
                f"It has {len(self.signal)} points; {FEWEST_POINTS} to {MOST_POINTS} can be read."
            )
        if not (np.abs([self.time_min, self.signal]) < 1e30).all():
            raise _unusable("Some points have no finite value.")
        if len(back := np.flatnonzero(np.diff(self.time_min) <= 0)):
            raise _unusable(f"Its time does not advance after {self.time_min[back[0]]:g} min.")

    def minus(self, blank: "Chromatogram") -> "Chromatogram":
        """Without what a blank run shows too."""
        if np.abs(self.time_min[[0, -1]] - blank.time_min[[0, -1]]).max() > 0.02 * np.ptp(self.time_min):
            message = "The blank does not cover the same times."
            raise invalid(message, "Run it with the same method.")
        under = np.interp(self.time_min, blank.time_min, blank.signal)
        limit = self.limit and self.limit - float(under.max())
        return Chromatogram(self.time_min, self.signal - under, self.unit, limit)


def _unusable(why: str) -> Refused:
    return invalid(f"This is no usable chromatogram. {why}", "Export it again.")


@dataclass(frozen=True)
class Peak:
    """The area is in the signal's unit times minutes, above a straight baseline from start to end.

    `purity` is its share of the area of all peaks. Flags: `saturated`, `overlapped`, `cut_off`.
    """

    retention_min: float
    area: float
    area_uncertainty: float
    height: float
    width_min: float
    start_min: float
    end_min: float
    baseline: tuple[float, float]
    purity: float
    flags: tuple[str, ...]


@dataclass(frozen=True)
class Features:
    noise: float
    peaks: tuple[Peak, ...]

    def peak_at(self, retention_min: float, window_min: float | None = None) -> Peak | None:
        """The largest peak within the window either side, which is 3% of the time unless given."""
        window = 0.03 * retention_min if window_min is None else window_min
        near = [peak for peak in self.peaks if abs(peak.retention_min - retention_min) <= window]
        return max(near, key=lambda peak: peak.area, default=None)


@dataclass(frozen=True)
class _Apex:
    """In points. `left` and `right` are where the peak has half its height."""

    top: int
    left: float
    right: float
    height: float

    @property
    def start(self) -> int:
        return math.floor(self.top - _REACH * (self.top - self.left)) - 1

    @property
    def end(self) -> int:
        return math.ceil(self.top + _REACH * (self.right - self.top)) + 1

    @property
    def block(self) -> int:
        return max(3, round(self.right - self.left))


def features(trace: Chromatogram) -> Features:
    """Peaks in order of time. What is broader than a column makes a peak is baseline."""
    noise = _noise(trace.signal)
    apexes = _apexes(trace, noise)
    broadest = np.zeros(len(trace.signal))
    for apex in sorted(apexes, key=lambda apex: apex.block):
        broadest[max(apex.start, 0) : apex.end] = apex.block
    # A peak that rides on a much broader one is skimmed off it.
    peaks = _peaks(trace, noise, [each for each in apexes if broadest[each.top] >= 4 * each.block])
    rest = Chromatogram(trace.time_min, trace.signal, trace.unit, trace.limit)
    for peak in peaks:
        under = slice(*np.searchsorted(rest.time_min, [peak.start_min, peak.end_min]))
        rest.signal[under] = np.interp(rest.time_min[under], [peak.start_min, peak.end_min], peak.baseline)
    peaks += _peaks(rest, noise, [each for each in apexes if broadest[each.top] < 4 * each.block])
    # A solvent gradient makes humps, which are far wider than what the column gives.
    run, sharp = np.ptp(trace.time_min), max(peaks, key=lambda peak: peak.height, default=None)
    widest = min(run / 10, max(run / 30, 10 * sharp.width_min)) if sharp else 0
    peaks = [peak for peak in peaks if peak.width_min <= max(widest, _BROADEST * peak.retention_min)]
    total = sum(peak.area for peak in peaks)
    peaks.sort(key=lambda peak: peak.retention_min)
    return Features(noise, tuple(replace(peak, purity=peak.area / total) for peak in peaks))


def _peaks(trace: Chromatogram, noise: float, apexes: list[_Apex]) -> list[Peak]:
    groups: list[list[_Apex]] = []
    spans: list[tuple[int, int]] = []
    for apex in sorted(apexes, key=lambda apex: apex.start):
        if spans and apex.start <= spans[-1][1]:
            insort(groups[-1], apex, key=lambda apex: apex.top)
            spans[-1] = spans[-1][0], max(spans[-1][1], apex.end)
        else:
            groups.append([apex])
            spans.append((apex.start, apex.end))
    fences = [0, *((end + start) // 2 for (_, end), (start, _) in pairwise(spans)), len(trace.signal) - 1]
    return [
        peak
        for group, span, room in zip(groups, spans, pairwise(fences), strict=False)
        for peak in _integrate(trace, noise, group, span, room)
        if peak.area > 3 * peak.area_uncertainty or (peak.area > 0 and "overlapped" in peak.flags)
    ]


def _noise(signal: Floats) -> float:
    """The scatter about a parabola in the quieter stretches, and no less than the export's rounding."""
    length = int(np.clip(len(signal) // 40, 10, 200))
    stretches = signal[: len(signal) // length * length].reshape(-1, length).T
    basis = np.linalg.qr(np.vander(np.linspace(-1, 1, length), 3))[0]
    scatter = np.sqrt(((stretches - basis @ (basis.T @ stretches)) ** 2).sum(axis=0) / (length - 3))
    steps = np.diff(np.unique(signal))
    rounding = steps.min() / math.sqrt(12) if len(steps) > 1 else 0.0
    return float(max(np.median(scatter), rounding, np.ptp(signal) * 1e-6, 1e-30))


def _apexes(trace: Chromatogram, noise: float) -> list[_Apex]:
    signal = trace.signal
    # An export may hold only the part of the run round a peak.
    share = np.clip(_BROADEST * trace.time_min[-1] / np.ptp(trace.time_min), 0.1, 0.5)
    widest = max(int(share * len(signal)), 5)
    smooth = uniform_filter1d(signal, 3, mode="nearest")
    flat = smooth - grey_opening(smooth, (4 * widest + 1,), mode="nearest")
    # Of two equal tops each would count as the whole peak, and a rounded signal has many.
    flat += np.linspace(0, noise * 1e-3, len(flat))
    least = _LEAST_HEIGHT * noise
    tops, found = find_peaks(flat, height=least, prominence=least, wlen=3 * widest, width=(0, widest))
    shapes = zip(tops, found["left_ips"], found["right_ips"], found["prominences"], strict=True)
    return [
        # The highest point of a flat or noisy top may lie anywhere on it.
        _Apex(int(np.clip(top, (3 * left + right) / 4, (left + 3 * right) / 4) + 0.5), left, right, height)
        for top, left, right, height in shapes
    ]


def _foot(signal: Floats, noise: float, apex: _Apex, at: int, fence: int, way: int) -> int:
    """Follows a tail outwards for as long as its curvature dies away, which that of a baseline does not."""
    step = way * apex.block
    least = max(6 * noise / math.sqrt(apex.block), 2e-4 * apex.height)
    for _ in range(8):
        if (fence - (at + 4 * step)) * way < 0:
            break
        near, far = np.diff(signal[at : at + 4 * step : way].reshape(4, -1).mean(axis=1), 2)
        if near < max(least, 1.5 * far):
            break
        at += step
    return at


def _integrate(
    trace: Chromatogram, noise: float, group: Sequence[_Apex], span: tuple[int, int], room: tuple[int, int]
) -> list[Peak]:
    """Peaks that touch share one baseline, and are parted by a vertical at the valley."""
    time, signal = trace.time_min, trace.signal
    start = _foot(signal, noise, group[0], max(span[0], 0), room[0], -1)
    end = _foot(signal, noise, group[-1], min(span[1], len(time) - 1), room[1], 1)
    before = slice(max(start - group[0].block, room[0]), start + 1)
    after = slice(end, min(end + group[-1].block, room[1]) + 1)
    anchors = [time[before].mean(), time[after].mean()], [signal[before].mean(), signal[after].mean()]
    # How far the baseline is in doubt: by the noise, and by how far the stretches beside it stray from it.
    doubts = [
        math.hypot(noise / math.sqrt(len(time[side])), _stray(time[side], signal[side], anchors, noise))
        for side in (before, after)
    ]
    valleys = [one.top + int(np.argmin(signal[one.top : other.top + 1])) for one, other in pairwise(group)]
    peaks = []
    for apex, (first, last) in zip(group, pairwise([start, *valleys, end]), strict=True):
        if last - first < 2:
            continue
        times, raw = time[first : last + 1], signal[first : last + 1]
        baseline = np.interp(times, *anchors)
        above, length = raw - baseline, times[-1] - times[0]
        if (height := float(above.max())) <= 0:
            continue
        width = _width(times, above, 0.5)
        valley = max(above[0] if first != start else 0, above[-1] if last != end else 0, 0)
        errors = noise * length / math.sqrt(len(times)), math.hypot(*doubts) / 2 * length, valley * width / 4
        flags = {
            "saturated": _saturated(times, above, noise) or raw.max() >= 0.999 * (trace.limit or math.inf),
            "overlapped": valley > max(0.05 * height, 3 * noise),
            "cut_off": apex.start < 0 or apex.end >= len(time),
        }
        crown = np.maximum(above - 0.8 * height, 0)
        peaks.append(
            Peak(
                retention_min=float(crown @ times / crown.sum()),
                area=float(np.trapezoid(above, times)),
                area_uncertainty=math.hypot(*errors),
                height=height,
                width_min=width,
                start_min=float(times[0]),
                end_min=float(times[-1]),
                baseline=(float(baseline[0]), float(baseline[-1])),
                purity=1.0,
                flags=tuple(name for name, found in flags.items() if found),
            )
        )
    return peaks


def _stray(times: Floats, values: Floats, anchors: tuple[list[float], list[float]], noise: float) -> float:
    (early, late), (first, last) = anchors
    off = values - first - (times - early) * (last - first) / (late - early)
    return math.sqrt(max(float(np.mean(off**2)) - 2 * noise**2, 0))


def _width(times: Floats, above: Floats, share: float) -> float:
    level = share * above.max()
    first, last = np.flatnonzero(above >= level)[[0, -1]]
    rise, fall = [max(first - 1, 0), first], [min(last + 1, len(times) - 1), last]
    return float(np.interp(level, above[fall], times[fall]) - np.interp(level, above[rise], times[rise]))


def _saturated(times: Floats, above: Floats, noise: float) -> bool:
    """A flat top. At 99% of its height a Gaussian peak has 12% of the width that it has at half height."""
    tall = above.max() > 300 * noise and np.count_nonzero(above >= 0.99 * above.max()) >= 3
    return bool(tall and _width(times, above, 0.99) > 0.25 * _width(times, above, 0.5))
