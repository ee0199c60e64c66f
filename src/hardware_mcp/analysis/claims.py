"""Conclusions: what a sweep shows beyond its noise, as numbers and a sentence."""

import math
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field, replace
from typing import Literal

import numpy as np
from scipy.special import stdtr

from hardware_mcp.analysis.curves import Curve, Estimate, Readings, fit_curve
from hardware_mcp.analysis.findings import Axis

FALSE_ALARMS = 0.01
"""The chance that is allowed, in one call, of any claim from noise alone."""

Kind = Literal["trend", "bend", "difference"]

_SENTENCES = {
    "rises": (
        "{series}: {y} rises from {first} at {low} to {last} at {high}.",
        "{series}：{y}随{x}增加而上升，从 {low} 时的 {first} 升至 {high} 时的 {last}。",
    ),
    "falls": (
        "{series}: {y} falls from {first} at {low} to {last} at {high}.",
        "{series}：{y}随{x}增加而下降，从 {low} 时的 {first} 降至 {high} 时的 {last}。",
    ),
    "maximum": (
        "{series}: {y} is highest near {at}, at {extreme}.",
        "{series}：{y}在 {at} 附近最高，为 {extreme}。",
    ),
    "minimum": (
        "{series}: {y} is lowest near {at}, at {extreme}.",
        "{series}：{y}在 {at} 附近最低，为 {extreme}。",
    ),
    "corner": (
        "{series}: {y} bends near {at}, where its slope changes from {slope_before} to {slope_after}.",
        "{series}：{y}在 {at} 附近出现转折，斜率由 {slope_before} 变为 {slope_after}。",
    ),
    "curved": (
        "{series}: {y} is curved, with a slope of {slope_before} below {at} and {slope_after} above.",
        "{series}：{y}呈弯曲变化，斜率在 {at} 以下为 {slope_before}，以上为 {slope_after}。",
    ),
    "higher": (
        "At {at}, {y} is higher for {series} ({higher}) than for {other} ({lower}), by {difference}.",
        "在 {at} 时，{series} 的{y}（{higher}）高于 {other}（{lower}），相差 {difference}。",
    ),
    "higher_overall": (
        "{series} has a higher {y} ({higher}) than {other} ({lower}), by {difference}.",
        "{series} 的{y}（{higher}）高于 {other}（{lower}），相差 {difference}。",
    ),
}


@dataclass(frozen=True)
class Claim:
    """`where` holds values of what was swept. `sentence` has the keys `en` and `zh`."""

    kind: Kind
    shape: str
    series: tuple[str, ...]
    where: dict[str, float]
    numbers: dict[str, Estimate]
    p_value: float
    sentence: dict[str, str] = field(default_factory=dict)


def conclude(series: Mapping[str, Readings], x: Axis, y: Axis) -> list[Claim]:
    """Each series' trend and bend, and how the highest differs from the others.

    Where nothing was swept, give every reading the same x.
    """
    curves = {name: curve for name, readings in series.items() if (curve := fit_curve(readings))}
    findings = [each for name, curve in curves.items() for each in _shapes(name, curve)]
    if curves:
        top = max(curves, key=lambda name: curves[name].points[:, 1].mean())
        findings += [each for name in curves if name != top for each in _differences(curves, top, name)]
    # Two questions of each curve, and two of each pair that could have been the one compared.
    questions = max(len(curves) * (len(curves) + 1), 1)
    return [_worded(each, x, y) for each in findings if each.p_value < FALSE_ALARMS / questions]


def _chance(estimate: Estimate, freedom: float) -> float:
    return float(2 * stdtr(freedom, -abs(estimate.value) / max(estimate.uncertainty, 1e-300)))


def _shapes(name: str, curve: Curve) -> Iterator[Claim]:
    if curve.degree == 0:
        return
    low, high, freedom = curve.low, curve.high, curve.freedom
    change = curve.combined([low, high], [-1, 1])
    ends = {"first": curve.combined([low], [1]), "last": curve.combined([high], [1]), "change": change}
    # The curve was chosen for fitting these points well, which flatters it.
    flattery = 1 if curve.terms == 2 else 10
    grid = np.linspace(low, high, 121).tolist()
    values = [curve.combined([each], [1]).value for each in grid]
    for shape, at in (("maximum", grid[np.argmax(values)]), ("minimum", grid[np.argmin(values)])):
        chance = flattery * max(_chance(curve.combined([end, at], [-1, 1]), freedom) for end in (low, high))
        if low < at < high and chance < FALSE_ALARMS:
            yield Claim("bend", shape, (name,), {"at": at}, {"extreme": curve.combined([at], [1])}, chance)
            return
    shape = "rises" if change.value > 0 else "falls"
    chance = flattery * _chance(change, freedom)
    yield Claim("trend", shape, (name,), {"low": low, "high": high}, ends, chance)
    # A bend is claimed only where a straight line would not do.
    at = (low + high) / 2 if curve.corner is None else curve.corner
    before, after = 1 / (at - low), 1 / (high - at)
    bend = curve.combined([low, at, high], [before, -before - after, after])
    line = Curve(curve.points, False, 1)
    degree = max(curve.degree, 2 if curve.corner is None else 1)
    bent = Curve(curve.points, False, degree, curve.corner) if freedom > 1 else line
    if bent.terms > line.terms:
        chance = flattery * max(_chance(bend, freedom), bent.chance_against(line))
        slopes = {"slope_before": curve.slope(low, at), "slope_after": curve.slope(at, high)}
        shape = "curved" if curve.corner is None else "corner"
        yield Claim("bend", shape, (name,), {"at": at}, slopes, chance)


def _differences(curves: Mapping[str, Curve], one: str, other: str) -> Iterator[Claim]:
    """At both ends of the range that they share, so that a crossing shows."""
    pair = curves[one], curves[other]
    low, high = max(curve.low for curve in pair), min(curve.high for curve in pair)
    swept = any(curve.low < curve.high for curve in pair)
    for at in sorted({low, high}) if low <= high else ():
        found = {name: curves[name].combined([at], [1]) for name in (one, other)}
        names = tuple(sorted(found, key=lambda name: -found[name].value))
        higher, lower = (found[name] for name in names)
        difference = Estimate(higher.value - lower.value, math.hypot(higher.uncertainty, lower.uncertainty))
        shares = {name: (found[name].uncertainty / (difference.uncertainty or 1)) ** 2 for name in names}
        freedom = 1 / (sum(shares[name] ** 2 / curves[name].freedom for name in names) or 1)  # Welch's.
        numbers = {"higher": higher, "lower": lower, "difference": difference}
        shape, where = ("higher", {"at": at}) if swept else ("higher_overall", {})
        flattery = 1 if all(curve.terms <= 2 for curve in pair) else 10
        yield Claim("difference", shape, names, where, numbers, flattery * _chance(difference, freedom))


def _worded(found: Claim, x: Axis, y: Axis) -> Claim:
    per = f"{y.unit}/{x.unit or x.name}" if "/" not in y.unit else f"({y.unit})/{x.unit or x.name}"
    words = dict(zip(("series", "other"), found.series, strict=False))
    words |= {key: f"{value:.4g} {x.unit}".strip() for key, value in found.where.items()}
    for key, estimate in found.numbers.items():
        words[key] = f"{estimate} {per if key.startswith('slope') else y.unit}".strip()
    english, chinese = _SENTENCES[found.shape]
    sentence = {
        "en": english.format(**words, x=x.name, y=y.name),
        "zh": chinese.format(**words, x=x.chinese or f" {x.name} ", y=y.chinese or f" {y.name} "),
    }
    return replace(found, sentence=sentence)
