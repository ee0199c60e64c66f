"""A Gaussian process over numbers and categories.

Inputs are rows with one column per factor: a number scaled to 0..1, or a category's code. Two categories
are the same or not, with no order. The kernel is a Matérn 5/2 with one length per factor.
"""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray
from scipy.linalg import cho_solve, cholesky, solve_triangular
from scipy.optimize import minimize

Floats = NDArray[np.float64]
Mask = NDArray[np.bool_]

# Log-normal priors as (median, spread), for values of unit variance. A few dozen results cannot fix a
# length per factor, and without priors the fit declares factors irrelevant and never varies them again.
# Long lengths with a large variance say that effects mostly add up, and that much has not been seen yet.
_NUMBER_LENGTH = (0.9, 0.6)
_CATEGORY_LENGTH = (1.2, 0.25)
_VARIANCE = (10.0, 0.2)
_NOISE = (0.01, 1.5)
_MOST_FOR_FITTING = 150
_JITTER = 1e-6
_BLOCK, _ASSUMED_IN_BLOCK = 16_000, 32


@dataclass(frozen=True)
class Kernel:
    categorical: Mask
    lengths: Floats
    variance: float
    noise: float

    def between(self, rows: Floats, others: Floats) -> Floats:
        """A few rows at a time, which keeps what is needed on the way small."""
        covariance, count = np.empty((len(rows), len(others))), max(1, _BLOCK // max(1, len(others)))
        for start in range(0, len(rows), count):
            some = rows[start : start + count]
            squared = np.zeros((len(some), len(others)))
            for column, (categorical, length) in enumerate(zip(self.categorical, self.lengths, strict=True)):
                squared += _apart(some[:, column], others[:, column], categorical) / length**2
            covariance[start : start + count] = self.variance * _matern(squared)[0]
        return covariance


def _apart(ones: Floats, others: Floats, categorical: bool) -> Floats:
    difference = ones[:, None] - others[None, :]
    return (difference != 0).astype(float) if categorical else difference**2


def _matern(squared: Floats) -> tuple[Floats, Floats]:
    """The correlation at a squared distance, and minus twice its derivative."""
    reach = np.sqrt(5 * squared)
    decay = np.exp(-reach)
    return (1 + reach + reach**2 / 3) * decay, 5 / 3 * (1 + reach) * decay


def fit_kernel(rows: Floats, values: Floats, known_noise: Floats, categorical: Mask) -> Kernel:
    """The most probable kernel for values of unit variance."""
    some = np.unique(np.linspace(0, len(rows) - 1, _MOST_FOR_FITTING).astype(int))
    rows, values, known_noise = rows[some], values[some], known_noise[some]
    apart = np.array([_apart(column, column, kind) for column, kind in zip(rows.T, categorical, strict=True)])
    priors = [_CATEGORY_LENGTH if kind else _NUMBER_LENGTH for kind in categorical] + [_VARIANCE, _NOISE]
    centre, spread = np.log([median for median, _ in priors]), np.array([each for _, each in priors])
    # Distances grow with the root of the number of factors, so the lengths have to as well.
    centre[:-2] += np.log(len(categorical)) / 2

    def cost(logs: Floats) -> tuple[float, Floats]:
        weights, (variance, noise) = np.exp(-2 * logs[:-2]), np.exp(logs[-2:])
        correlation, slope = _matern(np.tensordot(weights, apart, 1))
        factor = cholesky(variance * correlation + np.diag(known_noise + noise + _JITTER), lower=True)
        inverse = cho_solve((factor, True), np.eye(len(values)))
        solved = inverse @ values
        pull = (inverse - np.outer(solved, solved)) / 2
        by_length = variance * weights * np.tensordot(apart, pull * slope, 2)
        gradient = np.array([*by_length, variance * np.sum(pull * correlation), noise * np.trace(pull)])
        off = (logs - centre) / spread
        return values @ solved / 2 + np.log(np.diag(factor)).sum() + off @ off / 2, gradient + off / spread

    bounds = list(zip(centre - 5 * spread, centre + 5 * spread, strict=True))
    # The second start finds the reading in which most of what varies is noise.
    starts = [centre, np.array([*centre[:-1], np.log(0.5)])]
    fits = [minimize(cost, each, jac=True, method="L-BFGS-B", bounds=bounds, tol=1e-6) for each in starts]
    best = np.exp(min(fits, key=lambda fit: fit.fun).x)
    return Kernel(categorical, best[:-2], float(best[-2]), float(best[-1]))


class Process:
    """What the values at some rows say about all others."""

    def __init__(self, kernel: Kernel, rows: Floats, values: Floats, known_noise: Floats) -> None:
        self.kernel = kernel
        self.rows = rows
        covariance = kernel.between(rows, rows)
        covariance[np.diag_indices(len(rows))] += known_noise + kernel.noise + _JITTER
        # LAPACK works in place only on an array in Fortran's order, such as a transposed one.
        self._factor = cholesky(covariance.T, lower=True, overwrite_a=True)
        self._values = solve_triangular(self._factor, values, lower=True)

    def at(self, rows: Floats) -> "Forecast":
        covariance = self.kernel.between(rows, self.rows).T
        explained = solve_triangular(self._factor, covariance, lower=True, overwrite_b=True)
        return Forecast(self.kernel, rows, self._values @ explained, explained)


class Forecast:
    """Mean and variance at some rows."""

    def __init__(self, kernel: Kernel, rows: Floats, mean: Floats, explained: Floats) -> None:
        self.mean = mean
        known = np.einsum("ij,ij->j", explained, explained)
        self.variance: Floats = np.maximum(kernel.variance - known, _JITTER)
        self._kernel = kernel
        self._rows = rows
        self._explained = [explained, explained[:0]]
        """In blocks, so that adding a row copies only the last, which is short."""

    def assume_measured(self, index: int) -> None:
        """As if that row had given its mean: rows like it become more certain, and no mean moves."""
        covariance = self._kernel.between(self._rows[[index]], self._rows)[0]
        for block in self._explained:
            covariance -= block[:, index] @ block
        step = covariance / np.sqrt(self.variance[index] + self._kernel.noise + _JITTER)
        self._explained[-1] = last = np.vstack([self._explained[-1], step])
        if len(last) == _ASSUMED_IN_BLOCK:
            self._explained.append(last[:0])
        self.variance = np.maximum(self.variance - step**2, _JITTER)
