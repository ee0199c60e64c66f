"""Sampling in bounded memory, and the tests that tell a pattern from chance."""

import math
import random
from collections.abc import Sequence
from statistics import StatisticsError, correlation, fmean, median, stdev
from typing import Generic, TypeGuard, TypeVar

T = TypeVar("T")


class Sample(Generic[T]):
    """A fair sample of all that was added, in its order. The same input gives the same sample."""

    def __init__(self, capacity: int) -> None:
        self.items: list[T] = []
        self.count = 0
        self._capacity = capacity
        self._share = 1.0
        self._chance: random.Random | None = None

    def add(self, item: T) -> None:
        self.count += 1
        if self._chance is None or self._chance.random() < self._share:
            self.items.append(item)
        if len(self.items) > self._capacity:
            self._chance = self._chance or random.Random(0)
            self._share /= 2
            self.items = [each for each in self.items if self._chance.random() < 0.5]


def is_number(value: object) -> TypeGuard[float]:
    return type(value) in (int, float) and abs(value) < 1e100  # type: ignore[arg-type]


def rounded(value: float) -> float:
    return float(f"{value:.3g}")


def winsorised(values: Sequence[float]) -> list[float]:
    """With outliers drawn in, so that one spilt sample decides nothing."""
    middle = median(values)
    reach = 4.5 * median(abs(value - middle) for value in values)
    return [min(max(value, middle - reach), middle + reach) for value in values]


def z_of_mean(values: Sequence[float]) -> float:
    """How many standard errors the mean is from zero, allowing for a small sample."""
    if len(values) < 3:
        return 0.0
    values = winsorised(values)
    mean = fmean(values)
    error = stdev(values) / math.sqrt(len(values))
    return _z_of_t(mean / max(error, abs(mean) * 1e-6, 1e-300), len(values) - 1)


def z_of_trend(values: Sequence[float]) -> float:
    """The same for Spearman's correlation of values with their order."""
    rho = rank_correlation(range(len(values)), values)
    freedom = len(values) - 2
    return _z_of_t(rho * math.sqrt(freedom / max(1 - rho * rho, 1e-6)), freedom)


def _z_of_t(t: float, freedom: int) -> float:
    """Wallace's approximation of the normal deviate that is as rare as Student's t."""
    size = math.sqrt(freedom * math.log1p(t * t / freedom)) * (8 * freedom + 1) / (8 * freedom + 3)
    return math.copysign(size, t)


def rank_correlation(xs: Sequence[float], ys: Sequence[float]) -> float:
    try:
        return correlation(_ranks(xs), _ranks(ys))
    except StatisticsError:
        return 0.0


def _ranks(values: Sequence[float]) -> list[float]:
    first: dict[float, int] = {}
    last: dict[float, int] = {}
    for rank, value in enumerate(sorted(values)):
        first.setdefault(value, rank)
        last[value] = rank
    return [(first[value] + last[value]) / 2 for value in values]


def chance_of_count(count: int, tries: int, rate: float) -> float:
    """That something of this rate happens at least `count` times."""
    if count <= tries * rate:
        return 1.0
    return sum(
        math.exp(_log_choose(tries, k) + k * math.log(rate) + (tries - k) * math.log1p(-rate))
        for k in range(count, min(tries, count + 5000) + 1)
    )


def chance_of_overlap(hits: int, cases: int, other_hits: int, others: int) -> float:
    """Fisher's exact test: that at least `hits` of all the hits fall among the cases."""
    marked, whole = hits + other_hits, _log_choose(cases + others, hits + other_hits)
    return sum(
        math.exp(_log_choose(cases, k) + _log_choose(others, marked - k) - whole)
        for k in range(hits, min(cases, marked) + 1)
    )


def _log_choose(n: int, k: int) -> float:
    return math.lgamma(n + 1) - math.lgamma(k + 1) - math.lgamma(n - k + 1)
