"""The next batch: spread out while little is known, and then by expected improvement."""

import math
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from itertools import islice

import numpy as np
from numpy.typing import NDArray
from scipy.special import erfcx, log_ndtr

from hardware_mcp.analysis.optimiser.process import Floats, Mask, Process, fit_kernel
from hardware_mcp.analysis.optimiser.space import Observation, Point, Range, Space, encode
from hardware_mcp.model.errors import invalid

Indices = NDArray[np.intp]
Feasible = Callable[[Point], bool]

MOST_IN_BATCH = 1536
MOST_RESULTS = 5000
_FEWEST_FOR_MODEL = 5
_POOL = 4000
_MARGINS = (0.0, 0.0, 0.3, 0.7, 1.5)
"""By how many standard deviations each choice in turn must beat the best: first refine, then explore."""


@dataclass(frozen=True)
class Suggestion:
    """`expected` and its standard `uncertainty` are the model's, and None while there is no model."""

    point: Point
    expected: float | None = None
    uncertainty: float | None = None


def suggest(
    candidates: Sequence[Point],
    results: Sequence[Observation],
    *,
    maximize: bool,
    batch: int,
    seed: int,
    pending: Sequence[Point] = (),
    feasible: Feasible = lambda _: True,
) -> list[Suggestion]:
    """Up to `batch` candidates that are neither tried nor `pending`, the most promising first.

    `feasible` is asked only about a candidate that is about to be chosen, and once.
    """
    _check(results, pending, batch, seed)
    if not candidates:
        return []
    rows, categorical = encode(candidates, [*(each.point for each in results), *pending])
    table = _Table(rows, np.array(categorical), len(candidates), len(results), np.random.default_rng(seed))

    def allowed(index: int) -> bool:
        table.open[index] = False
        return feasible(candidates[index])

    values = np.array([math.nan if each.value is None else each.value for each in results])
    measured = values[np.isfinite(values)]
    if len(measured) < _FEWEST_FOR_MODEL or np.ptp(measured) == 0:
        return [Suggestion(candidates[index]) for index in islice(_spread_out(table, allowed), batch)]
    centre, scale = measured.mean(), measured.std() * (1 if maximize else -1)
    noise = np.array([each.uncertainty / scale for each in results]) ** 2
    model = _Model(table, (values - centre) / scale, noise)
    chosen = list(islice(_most_promising(table, model, allowed), batch))
    forecast = model.objective.at(rows[chosen])
    return [
        Suggestion(candidates[index], float(centre + scale * mean), float(abs(scale) * math.sqrt(variance)))
        for index, mean, variance in zip(chosen, forecast.mean, forecast.variance, strict=True)
    ]


def suggest_within(
    space: Space,
    results: Sequence[Observation],
    *,
    maximize: bool,
    batch: int,
    seed: int,
    feasible: Feasible = lambda _: True,
) -> list[Suggestion]:
    """The same within bounds: each factor is a `Range` or a list of options."""
    chance = np.random.default_rng([seed, len(results)])
    # A little past both ends, so that the bounds themselves are tried.
    shares = chance.uniform(-0.03, 1.03, (_POOL, len(space))).clip(0, 1)
    points: list[Point] = [
        {name: _option(each, share) for (name, each), share in zip(space.items(), row, strict=True)}
        for row in shares.tolist()
    ]
    measured = sorted((each for each in results if each.value is not None), key=lambda each: each.value or 0)
    for good in measured[-5:] if maximize else measured[:5]:
        points += [_near(good.point, space, reach, chance) for reach in (0.01, 0.05, 0.15) for _ in range(60)]
    return suggest(points, results, maximize=maximize, batch=batch, seed=seed, feasible=feasible)


def _option(factor: Range | Sequence[float | str], share: float) -> float | str:
    if isinstance(factor, Range):
        return factor.at(share)
    return factor[min(int(share * len(factor)), len(factor) - 1)]


def _near(point: Point, space: Space, reach: float, chance: np.random.Generator) -> Point:
    near: dict[str, float | str] = {}
    for name, factor in space.items():
        value = point.get(name, "")
        if isinstance(factor, Range) and not isinstance(value, str):
            share = (value - factor.low) / (factor.high - factor.low or 1) + chance.normal(0, reach)
            near[name] = factor.at(min(max(share, 0), 1))
        elif not isinstance(factor, Range) and value in factor and chance.random() > reach:
            near[name] = value
        else:
            near[name] = _option(factor, chance.random())
    return near


def _check(results: Sequence[Observation], pending: Sequence[Point], batch: int, seed: int) -> None:
    problems = {
        f"A batch has 1 to {MOST_IN_BATCH} experiments, not {batch}.": not 1 <= batch <= MOST_IN_BATCH,
        f"A seed is 0 or more, not {seed}.": seed < 0,
        f"There are more than {MOST_RESULTS} results.": len(results) + len(pending) > MOST_RESULTS,
        "A result is not a finite number.": not all(
            abs(each.value or 0) < 1e150 and 0 <= each.uncertainty < 1e150 for each in results
        ),
    }
    for message, found in problems.items():
        if found:
            raise invalid(message, "Correct it and ask again.")


class _Table:
    """The rows of candidates, results and pending experiments, in that order, and which can be chosen."""

    def __init__(
        self, rows: Floats, categorical: Mask, candidates: int, results: int, chance: np.random.Generator
    ) -> None:
        self.rows = rows
        self.categorical = categorical
        self.tried = np.arange(candidates, candidates + results)
        self.pending = np.arange(candidates + results, len(rows))
        first = {row.tobytes(): index for index, row in reversed(list(enumerate(rows[:candidates])))}
        for row in rows[candidates:]:
            first.pop(row.tobytes(), None)
        self.open = np.zeros(len(rows), dtype=bool)
        self.open[list(first.values())] = True
        self._shuffled = chance.permutation(candidates)

    def remaining(self) -> Indices:
        """In the seed's order, which breaks every tie."""
        return self._shuffled[self.open[self._shuffled]]


def _spread_out(table: _Table, allowed: Callable[[int], bool]) -> Iterator[int]:
    """Each time the candidate whose levels have been used least, alone and in pairs."""
    used = [*table.tried, *table.pending]
    while len(pool := table.remaining()[:_POOL]):
        rows = table.rows[pool]
        crowding = sum((_overlap(rows, table.rows[index], table.categorical) for index in used), pool * 0.0)
        for _ in pool:
            best = int(np.argmin(crowding.round(9)))
            crowding[best] = np.inf
            if allowed(index := int(pool[best])):
                yield index
                used.append(index)
                crowding += _overlap(rows, rows[best], table.categorical)


def _overlap(rows: Floats, row: Floats, categorical: Mask) -> Floats:
    # Of numbers, the two ends are neighbours: otherwise every point would be pushed to a bound.
    apart = np.abs(rows - row) * 0.8
    alike = np.where(categorical, rows == row, 0.5 * np.exp(-((np.minimum(apart, 1 - apart) / 0.15) ** 2)))
    shared: Floats = alike.sum(axis=1)
    return shared + shared**2 / 4


class _Model:
    """The objective, learnt from measured values alone, and the chance that a run succeeds."""

    def __init__(self, table: _Table, values: Floats, noise: Floats) -> None:
        rows, good = table.rows[table.tried], np.isfinite(values)
        known = rows[good], values[good], noise[good]
        self.objective = Process(fit_kernel(*known, table.categorical), *known)
        # With noise, the highest reading is partly luck.
        self.best = float(self.objective.at(rows[good]).mean.max())
        self._success: Process | None = None
        if not good.all():
            # A failed run counts as having given what was expected, or its conditions would stay
            # unknown, and so look promising for ever.
            filled = np.where(good, values, self.objective.at(rows).mean)
            self.objective = Process(self.objective.kernel, rows, filled, noise)
            outcomes = rows, (good - good.mean()) / good.std(), np.full(len(rows), 0.05)
            self._success = Process(fit_kernel(*outcomes, table.categorical), *outcomes)
            self._halfway = (0.5 - good.mean()) / good.std()

    def log_success(self, rows: Floats) -> Floats:
        if self._success is None:
            return np.zeros(len(rows))
        forecast = self._success.at(rows)
        spread = np.sqrt(forecast.variance + self._success.kernel.noise)
        # Once little is left to gain, improvements differ by more than any probability could outweigh.
        # So what is likely to fail, and more so than the average run, comes after all else.
        doomed = forecast.mean < min(self._halfway, 0)
        return np.asarray(3 * log_ndtr((forecast.mean - self._halfway) / spread) - 1e6 * doomed)

    def promise(self, rows: Floats) -> Floats:
        forecast = self.objective.at(rows)
        return _log_improvement(forecast.mean - self.best, forecast.variance) + self.log_success(rows)


def _most_promising(table: _Table, model: _Model, allowed: Callable[[int], bool]) -> Iterator[int]:
    """Each choice is made as if those before it had given what the model expects."""
    assumed = table.pending.tolist()
    while len(pool := _shortlist(table, model)):
        rows = table.rows[[*pool, *assumed]]
        forecast, weight, best = model.objective.at(rows), model.log_success(rows), model.best
        weight[len(pool) :] = -np.inf
        fresh = list(range(len(pool), len(rows)))
        for _ in pool:
            for each in fresh:
                forecast.assume_measured(each)
                best = max(best, forecast.mean[each])
            margin = _MARGINS[len(assumed) % len(_MARGINS)]
            score = _log_improvement(forecast.mean - best - margin, forecast.variance) + weight
            choice = int(np.argmax(score.round(6)))
            weight[choice], fresh = -np.inf, []
            if allowed(index := int(pool[choice])):
                yield index
                assumed.append(index)
                fresh = [choice]


def _shortlist(table: _Table, model: _Model) -> Indices:
    """The best candidates and as many of the rest, so that memory does not grow with the table."""
    remaining = table.remaining()
    if len(remaining) <= _POOL:
        return remaining
    parts = np.array_split(remaining, len(remaining) // _POOL + 1)
    ranked = np.argsort(-np.concatenate([model.promise(table.rows[part]) for part in parts]), kind="stable")
    best, rest = ranked[: _POOL // 2], np.sort(ranked[_POOL // 2 :])
    return remaining.take(np.sort(np.concatenate([best, rest[: _POOL // 2]])))


def _log_improvement(gain: Floats, variance: Floats) -> Floats:
    """The logarithm of the expected improvement, which still ranks where the improvement underflows."""
    spread = np.sqrt(variance)
    z = np.minimum(gain / spread, 25)
    tail = 1 + z * math.sqrt(math.pi / 2) * erfcx(-z / math.sqrt(2))
    result: Floats = np.log(spread) - z**2 / 2 + np.log(np.maximum(tail, 1e-300))
    return result
