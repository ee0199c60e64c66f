"""A steady gap between target and measurement, and one that drifts."""

import math
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from itertools import combinations_with_replacement
from statistics import fmean, median, quantiles

from hardware_mcp.experience.analysis.finding import Finding, in_words
from hardware_mcp.experience.analysis.stats import rounded, winsorised, z_of_mean, z_of_trend
from hardware_mcp.experience.analysis.targets import Point, TargetPair
from hardware_mcp.experience.results import FindingKind

_Z_WHOLE = 3.3
_Z_PART = 3.9
"""Higher, because many parts are tried."""
_MAX_CHANNELS = 96


@dataclass(frozen=True)
class _Part:
    points: Sequence[Point]
    where: Mapping[str, object]
    words: str = ""


def findings(pair: TargetPair) -> Iterator[Finding]:
    points: Sequence[Point] = pair.points.items
    for _ in range(4):
        if not points:
            return
        whole = _Part(points, {})
        drifting = max((whole, *_channels(points)), key=_drift_score)
        if _drift_score(drifting):
            part = drifting
            yield _drift(pair, part)
        elif confined := _confined(pair, points):
            part = confined
            yield _gap(pair, part)
        else:
            if _is_off(points, _Z_WHOLE) or _never_arrives(points):
                yield _gap(pair, whole, rest=len(points) < len(pair.points.items))
            return
        points = _without(points, part)


def _without(points: Sequence[Point], part: _Part) -> list[Point]:
    taken = set(map(id, part.points))
    return [point for point in points if id(point) not in taken]


def _is_off(points: Sequence[Point], z: float) -> bool:
    excess = [point.excess for point in points]
    return abs(median(excess)) > 1 and abs(z_of_mean(excess)) > z


def _never_arrives(points: Sequence[Point]) -> bool:
    """Even one hold is evidence, if it rests on several readings and none tells against it."""
    excess = [point.excess for point in points]
    return sum(point.readings for point in points) >= 3 and (min(excess) > 2 or max(excess) < -2)


def _channels(points: Sequence[Point]) -> Iterator[_Part]:
    groups: dict[str, dict[object, list[Point]]] = defaultdict(lambda: defaultdict(list))
    for point in points:
        for name, value in point.settings.items():
            groups[name][value].append(point)
    for name, values in groups.items():
        if 1 < len(values) <= _MAX_CHANNELS:
            for value, group in values.items():
                yield _Part(group, {name: value}, f" with {name} = {in_words(value)}")


def _ranges(pair: TargetPair, points: Sequence[Point]) -> Iterator[_Part]:
    targets = sorted(point.target for point in points)
    cuts = sorted({targets[(len(targets) - 1) * step // 12] for step in range(13)})
    for low, high in combinations_with_replacement(cuts, 2):
        inside = [point for point in points if low <= point.target <= high]
        if len(inside) < len(points):
            span = in_words(low) if low == high else f"{in_words(low)} to {in_words(high)}"
            yield _Part(inside, {"min": low, "max": high}, f" at {span} {pair.spec.unit or ''}".rstrip())


def _confined(pair: TargetPair, points: Sequence[Point]) -> _Part | None:
    """The channel or range that is off while the rest is not, or by far less."""

    def weight(part: _Part) -> float:
        return abs(fmean(winsorised([point.excess for point in part.points]))) * math.sqrt(len(part.points))

    parts = [part for part in (*_channels(points), *_ranges(pair, points)) if len(part.points) >= 3]
    for part in sorted(parts, key=weight, reverse=True)[:3]:
        rest = _without(points, part)
        stands_out = all(
            median(map(size, rest)) / (median(map(size, part.points)) or math.inf) < 0.4
            for size in (lambda point: point.gap, lambda point: point.excess)
        )
        if stands_out and _is_off(part.points, _Z_PART):
            return part
    return None


def _ends(points: Sequence[Point]) -> tuple[Sequence[Point], Sequence[Point]]:
    count = max(3, len(points) // 5)
    return points[:count], points[-count:]


def _drift_score(part: _Part) -> float:
    """Zero, unless the gap has moved by more than is allowed, both in its unit and against the target."""
    if len(part.points) < 10:
        return 0.0
    early, late = _ends(part.points)
    change = median(point.excess for point in late) - median(point.excess for point in early)
    z = min(
        z_of_trend([math.copysign(1, change) * getattr(point, size) for point in part.points])
        for size in ("excess", "gap")
    )
    # A fixed gap in one range looks like drift if the work has moved into that range.
    if abs(z_of_trend([point.target for point in part.points])) > z:
        return 0.0
    return z if abs(change) > 1.5 and z > (_Z_PART if part.where else _Z_WHOLE) else 0.0


def _percent(points: Sequence[Point]) -> float | None:
    shares = [100 * point.gap / abs(point.target) for point in points if point.target]
    return rounded(median(shares)) if shares else None


def _gap(pair: TargetPair, part: _Part, rest: bool = False) -> Finding:
    points, unit = part.points, pair.spec.unit or ""
    gap, target = rounded(median(point.gap for point in points)), median(point.target for point in points)
    side, where = "below" if gap < 0 else "above", " elsewhere" if rest else part.words
    amount = f"{abs(gap):g} {unit}".strip()
    readings = sum(point.readings for point in points)
    spread = ""
    if len(points) > 3:
        low, _, high = quantiles(point.gap for point in points)
        spread = f" Half of the gaps were between {low:+.3g} and {high:+.3g}."
    return Finding(
        FindingKind.GAP,
        pair.action,
        {"target": pair.name, "measured_by": pair.measured, "unit": pair.spec.unit, "where": part.where}
        | {"gap": gap, "gap_percent": _percent(points), "typical_target": target, "readings": readings},
        [point.position for point in points],
        title=f"{pair.measured} stays {side} {pair.name}{where}",
        phenomenon=f"{pair.measured} is about {amount} {side} {pair.name}{where} (target: {target:g}).",
        investigation=f"Compared {readings} steady readings with their targets.{spread}",
        conclusion="The gap is systematic" + (f", and confined to work{part.words}." if part.where else "."),
        recommendation=(
            f"Check {pair.measured} rather than trusting the target. Until the cause is found or the unit is "
            f"calibrated, expect it {amount} {side}{where}, and allow for that within the limits."
        ),
    )


def _drift(pair: TargetPair, part: _Part) -> Finding:
    points, unit = part.points, pair.spec.unit or ""
    early, late = (rounded(median(point.gap for point in end)) for end in _ends(points))
    return Finding(
        FindingKind.DRIFT,
        pair.action,
        {"target": pair.name, "measured_by": pair.measured, "unit": pair.spec.unit, "where": part.where}
        | {"gap_at_first": early, "gap_at_last": late, "readings": sum(point.readings for point in points)},
        [point.position for point in points],
        title=f"{pair.measured} drifts {'down' if late < early else 'up'} against {pair.name}{part.words}",
        phenomenon=f"The gap of {pair.measured} to its target went from {early:+g} to {late:+g} {unit}.",
        investigation=f"Compared the first and the last fifth of {len(points)} steady measurements.",
        conclusion="The gap changes with time, so a fixed correction will not last.",
        recommendation=f"Have the unit calibrated, and check {pair.measured} before work that depends on it.",
    )
