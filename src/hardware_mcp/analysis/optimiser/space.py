"""Conditions, what came of them, and their form as rows of numbers."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from hardware_mcp.analysis.optimiser.process import Floats
from hardware_mcp.model.errors import invalid, quoted

Point = Mapping[str, float | str]
MOST_FACTORS = 100


@dataclass(frozen=True)
class Observation:
    """`value` is None for a run that failed. `uncertainty` is its standard uncertainty, where known."""

    point: Point
    value: float | None
    uncertainty: float = 0.0


@dataclass(frozen=True)
class Range:
    """A number between bounds; with `step`, only `low` and whole steps above it."""

    low: float
    high: float
    step: float | None = None

    def at(self, share: float) -> float:
        """The value that lies this share of the way up."""
        if self.step is None:
            value = self.low + share * (self.high - self.low)
        else:
            steps = math.floor((self.high - self.low) / self.step + 1e-9)
            value = self.low + min(int(share * (steps + 1)), steps) * self.step
        return min(max(float(f"{value:.12g}"), self.low), self.high)


Space = Mapping[str, Range | Sequence[float | str]]


def encode(candidates: Sequence[Point], others: Sequence[Point]) -> tuple[Floats, list[bool]]:
    """The rows of the candidates and then the others, and which columns are categories."""
    names = sorted(candidates[0])
    if not 0 < len(names) <= MOST_FACTORS:
        message = f"There are {len(names)} factors; 1 to {MOST_FACTORS} are possible."
        raise invalid(message, "Keep the ones that are varied.")
    columns, categorical = [], []
    for name in names:
        try:
            values = [point[name] for points in (candidates, others) for point in points]
        except KeyError:
            message = f"Some conditions give no {quoted(name)}."
            raise invalid(message, "Give every factor each time.") from None
        if len(set(values)) == 1 and len(names) > 1:
            continue
        categorical.append(any(isinstance(value, str) for value in values))
        columns.append(_codes(values) if categorical[-1] else _scaled(name, np.array(values, dtype=float)))
    if not columns:
        return np.zeros((len(candidates) + len(others), 1)), [True]
    return np.column_stack(columns), categorical


def _codes(values: Sequence[float | str]) -> Floats:
    codes: dict[float | str, int] = {}
    return np.array([codes.setdefault(value, len(codes)) for value in values], dtype=float)


def _scaled(name: str, values: Floats) -> Floats:
    if not (np.abs(values) < 1e150).all():
        message = f"{quoted(name)} has a value that is not a finite number."
        raise invalid(message, "Correct it.")
    levels = np.unique(values)
    # Levels such as 0.01, 0.1, 1 and 10 were chosen on a logarithmic scale, and act on one.
    if levels[0] > 0 and levels[-1] >= 20 * levels[0] and np.median(levels) < levels[-1] / 4:
        values = np.log(values)
    return (values - float(values.min())) / (float(np.ptp(values)) or 1.0)
