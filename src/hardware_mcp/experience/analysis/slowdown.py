"""Actions that grow slower. Only requests for about the same work are compared."""

import math
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from statistics import median

from hardware_mcp.experience.analysis.finding import Finding, LogPosition
from hardware_mcp.experience.analysis.stats import Sample, is_number, rank_correlation, rounded, z_of_mean
from hardware_mcp.experience.results import FindingKind

_LEAST_RATIO = 1.15
_LEAST_S = 0.05
"""In real time. Less than this may be no more than a busy computer."""
_Z = 3.5


@dataclass(frozen=True)
class _Run:
    position: LogPosition
    duration_s: float
    args: Mapping[str, object]
    args_before: Mapping[str, object]

    def work(self, name: str, travel: bool) -> float:
        """An argument's size, or how far it is from the one before, as for a move."""
        value, before = self.args.get(name), self.args_before.get(name) if travel else 0
        return abs(value - before) if is_number(value) and is_number(before) else 0.0


class Slowdowns:
    def __init__(self, speed: float) -> None:
        self._least_s = _LEAST_S * speed
        self._runs: dict[str, Sample[_Run]] = defaultdict(lambda: Sample(2000))
        self._args: dict[str, Mapping[str, object]] = {}

    def add(self, action: str, position: LogPosition, duration_s: object, args: Mapping[str, object]) -> None:
        if is_number(duration_s) and duration_s > 0:
            self._runs[action].add(_Run(position, duration_s, args, self._args.get(action, args)))
        self._args[action] = args

    def findings(self) -> Iterator[Finding]:
        for action, sample in self._runs.items():
            runs = sample.items
            groups = _alike(runs)
            # The last third, and then only the last tenth, against the first half.
            for start in (len(runs) * 2 // 3, len(runs) * 9 // 10):
                matched = [
                    (runs[early], runs[late])
                    for group in groups
                    for early, late in zip(group, reversed(group), strict=True)
                    if early < len(runs) / 2 and late >= start
                ]
                if self._is_slower(matched):
                    yield _finding(action, matched)
                    break

    def _is_slower(self, matched: Sequence[tuple[_Run, _Run]]) -> bool:
        ratios = [math.log(late.duration_s / early.duration_s) for early, late in matched]
        return (
            z_of_mean(ratios) > _Z
            and median(ratios) > math.log(_LEAST_RATIO)
            and median(late.duration_s - early.duration_s for early, late in matched) > self._least_s
        )


def _alike(runs: Sequence[_Run]) -> list[list[int]]:
    """The runs' places, grouped by the arguments that bear on the duration."""
    durations = [run.duration_s for run in runs]
    keys: list[list[object]] = [[] for _ in runs]
    for name in sorted({name for run in runs for name in run.args}):
        if any(is_number(run.args.get(name)) for run in runs):
            measures = [[run.work(name, travel) for run in runs] for travel in (False, True)]
            strength, works = max((abs(rank_correlation(each, durations)), each) for each in measures)
            bins: list[object] = [round(math.log(work, 1.1)) if work else None for work in works]
            bears = strength > max(0.1, 2 / math.sqrt(len(runs)))
        else:
            bins = [str(run.args.get(name)) for run in runs]
            bears = len(set(bins)) <= len(runs) / 2
        for key, each in zip(keys, bins, strict=True):
            key.append(each if bears else None)
    groups = defaultdict(list)
    for place, key in enumerate(keys):
        groups[tuple(key)].append(place)
    return list(groups.values())


def _finding(action: str, matched: Sequence[tuple[_Run, _Run]]) -> Finding:
    ratio = median(late.duration_s / early.duration_s for early, late in matched)
    before = median(early.duration_s for early, _ in matched)
    first, last = rounded(before), rounded(before * ratio)
    return Finding(
        FindingKind.SLOWING,
        action,
        {
            "ratio": rounded(ratio),
            "duration_s_at_first": first,
            "duration_s_at_last": last,
            "pairs": len(matched),
        },
        [run.position for pair in matched for run in pair],
        title=f"{action} is growing slower",
        phenomenon=f"{action} takes {ratio - 1:.0%} longer than it did: {last:g} s instead of {first:g} s.",
        investigation=f"Compared {len(matched)} late requests with early ones of about the same size.",
        conclusion="The same work takes longer, which often means wear, dirt or a blockage.",
        recommendation=f"Allow more time for {action}, and have the unit serviced before it times out.",
    )
