"""A robust linear guess for a column, from the few other columns that predict it best."""

import math

import numpy as np

from xpod._typing import HostArray
from xpod.algorithms.context.quantiles import bulk, upper

MOST_PREDICTORS = 8
_MOST_ROWS = 4096
_ROWS_PER_PREDICTOR = 10
_ROUNDS = 6
_LEAST_VARIANCE = 1e-4  # that a predictor must keep beside those already chosen


class Regressions:
    """The columns (columns, rows) of a table in one form, with gaps filled."""

    def __init__(self, values: HostArray, is_gap: HostArray) -> None:
        step = -(-values.shape[1] // _MOST_ROWS)
        values, self._is_gap = values[:, ::step], is_gap[:, ::step]
        low, high = bulk(values, 0.01)
        drawn_in = np.clip(values, low, high)
        self._centre, reach = drawn_in.mean(axis=1), np.where(high > low, high - low, 1)
        drawn_in = (drawn_in - self._centre[:, None]) / reach  # keeps the squares in range
        deviation = drawn_in.std(axis=1, keepdims=True)
        drawn_in /= np.where(deviation > 0, deviation, 1)
        self._spread = np.where(deviation > 0, deviation * reach, 1)[:, 0]
        self._standard = (values - self._centre[:, None]) / self._spread[:, None]
        self._is_far = np.abs(values - self._centre[:, None]) > 1.5 * reach
        self.correlations = drawn_in @ drawn_in.T / values.shape[1]
        self.predictors = _forward_selection(self.correlations, values.shape[1])

    def related(self, column: int, count: int) -> HostArray:
        """Return the column's predictors, and then those that correlate with it beyond chance."""
        closeness, chosen = self.correlations[column] ** 2, self.predictors[column]
        closeness *= closeness > _chance(*self._standard.shape)
        closeness[chosen], closeness[column] = 2 + np.arange(len(chosen))[::-1], -1
        return np.argsort(-closeness, kind="stable")[:count]

    def fit(self, column: int) -> tuple[HostArray, float, HostArray]:
        """Return the weights of the column's predictors, an intercept, and standardised weights.

        Rows are reweighted by their errors, so that wrong cells have little pull.
        """
        chosen = self.predictors[column]
        rows = ~(self._is_gap[column] | self._is_far[chosen].any(axis=0) | self._is_far[column])
        y, F = self._standard[column, rows], self._standard[chosen][:, rows]
        F = np.vstack([F, np.ones(len(y))])
        weights, solution = np.ones(len(y)), np.zeros(len(F))
        for _ in range(_ROUNDS if len(y) else 0):
            weighted = F * weights
            gram = weighted @ F.T
            gram += np.diag(1e-8 * np.diag(gram) + 1e-9)
            solution = np.linalg.solve(gram, weighted @ y)
            errors = np.abs(y - solution @ F)
            weights = 1 / (1 + (errors / (2 * upper(errors, 0.3) + 1e-9)) ** 2)
        slopes = solution[:-1] * self._spread[column] / self._spread[chosen]
        at_centre = self._centre[column] + solution[-1] * self._spread[column]
        return slopes, float(at_centre - slopes @ self._centre[chosen]), solution[:-1]


def _chance(n_columns: int, n_rows: int) -> float:
    """Return about the largest share of a column's variance that a column of noise explains."""
    return (2 * math.log(n_columns) + 4) / n_rows


def _forward_selection(correlations: HostArray, n_rows: int) -> list[HostArray]:
    """Return for each column the others that, one after another, explain most of the rest.

    Row t of `shared` and `own` holds what is left once the choices for column t are taken out:
    its covariance with each column, and each column's variance.
    """
    count = len(correlations)
    targets = np.arange(count)
    steps = min(MOST_PREDICTORS, count - 1, n_rows // _ROWS_PER_PREDICTOR)
    shared, own = correlations.copy(), np.tile(np.diag(correlations), (count, 1))
    chosen, is_free = np.full((count, steps), -1), ~np.eye(count, dtype=bool)
    chance = _chance(count, n_rows)
    factors: list[HostArray] = []
    for step in range(steps):
        gains = is_free * shared**2 / np.maximum(own, _LEAST_VARIANCE)
        best = gains.argmax(axis=1)
        is_useful = gains[targets, best] > chance * np.maximum(own[targets, targets], 1e-12)
        if not is_useful.any():
            break
        chosen[is_useful, step], is_free[targets, best] = best[is_useful], False
        factor = correlations[best] - sum(f * f[targets, best, None] for f in factors)
        factor *= (is_useful / np.sqrt(np.maximum(own[targets, best], _LEAST_VARIANCE)))[:, None]
        factors.append(factor)
        shared -= factor * factor[targets, targets, None]
        own -= factor**2
    return [row[row >= 0] for row in chosen]
