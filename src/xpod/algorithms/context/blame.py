"""Which cells to blame. One wrong cell makes all those that are predicted from it look wrong too.

The culprit is the cell whose repair, with its expected value, leaves the least surprise in the
row. It is repaired for good, and the search goes on among the others.
"""

from typing import NamedTuple

import numpy as np

from xpod._typing import HostArray
from xpod.algorithms.context.ensemble import TableModel, density_input
from xpod.algorithms.context.model import Cells, ContextModel

_SUSPECTS = 4  # the cells that are tried for each culprit
_MOST_CULPRITS = 3
_SUSPICIOUS = 2.0  # in deviations
_ORDINARY = 2.0  # the surprise up to which a cell counts for nothing
_MOST_GROUNDS = 3  # the numbers that are named as the basis of a guess
_LEAST_GROUND = 0.1  # a predictor with less than this share of the strongest effect is not named


class Verdicts(NamedTuple):
    """Each cell (rows, columns), as judged once the culprits before it were repaired."""

    z: HostArray  # in deviations; a count's surprise is given as that of a Gaussian
    expected: HostArray  # in the user's units, or a category's code
    low: HostArray  # the range that is usual there; for a category, both are its partner
    high: HostArray
    is_counted: HostArray  # judged by a habit or a rarity, and not by size or partner


@np.errstate(all="ignore")
def blame(model: ContextModel, X: HostArray, cells: Cells, material: float) -> Verdicts:
    """Judge rows on the host, given their `cells`. One `material` deviations off is a suspect."""
    X = np.array(X, np.float64)
    verdicts = _verdicts(model, X, cells)
    rows, is_open = np.arange(len(X)), np.ones(X.shape, bool)
    for _ in range(_MOST_CULPRITS):
        strength = np.abs(verdicts.z[rows]) * is_open[rows]
        is_shared = (strength >= material).any(axis=1) & ((strength >= _SUSPICIOUS).sum(axis=1) > 1)
        rows, strength = rows[is_shared], strength[is_shared]
        if len(rows) == 0:
            break
        suspects = np.argsort(-strength, axis=1, kind="stable")[:, :_SUSPECTS]
        which, rank = np.nonzero(np.take_along_axis(strength, suspects, 1) >= _SUSPICIOUS)
        tried, column = rows[which], suspects[which, rank]
        repaired = X[tried]
        repaired[np.arange(len(tried)), column] = verdicts.expected[tried, column]
        cells, left = model.cells(repaired), np.full(suspects.shape, np.inf)
        left[which, rank] = _oddness(cells)
        best = np.flatnonzero(rank == left.argmin(axis=1)[which])
        culprit = rows, column[best]
        X[rows], is_open[culprit] = repaired[best], False
        after = _verdicts(model, repaired, cells)
        # The culprit answers for the surprise that its repair takes from the others.
        relieved = np.where(np.abs(after.z[best]) < material, strength, 0).max(axis=1)
        verdicts.z[culprit] = np.copysign(
            np.maximum(relieved, np.abs(verdicts.z[culprit])), verdicts.z[culprit]
        )
        for field, new in zip(verdicts, after, strict=True):
            field[rows] = np.where(is_open[rows], new[best], field[rows])
    return verdicts


def _oddness(cells: Cells) -> HostArray:
    """Return how odd each row is. A repair must not make a row agree by making it extreme."""
    alone = 0 if cells.numbers is None else np.log1p(np.minimum(cells.numbers.values**2, 1e30) / 4)
    return np.maximum(cells.surprise - _ORDINARY, 0).sum(axis=0) + 2 * np.sum(alone, axis=0)  # type: ignore[no-any-return]


def _verdicts(model: ContextModel, X: HostArray, cells: Cells) -> Verdicts:
    parts, count = [], len(cells.z)
    as_deviations = np.sqrt(2 * np.maximum(cells.surprise, 0))
    if model.numbers is not None and (judged := cells.numbers) is not None:
        numbers, (center, _, factor) = model.numbers, (each[:count, None] for each in model.scaling)
        errors = (judged.values - judged.expected) / judged.spread
        is_counted = (judged.by_habit > 0) & (judged.by_habit >= judged.surprise)
        z = np.where(
            is_counted, np.copysign(as_deviations[:count], errors), numbers.tails.z_scores(errors)
        )
        reach = 2 * judged.spread / numbers.tails.z_scores(1.0)
        ends = [
            numbers.forms.unwarp(judged.expected + side * reach) / factor + center
            for side in (0, -1, 1)
        ]
        # Rounded, unless that would make the expected value the one that is there.
        is_whole = (numbers.habits.fraction > 0) & (np.round(ends[0]) != X.T[:count])
        ends = [np.where(is_whole, np.round(end), end) for end in ends]
        ends = [np.where(numbers.habits.negative > 0, np.maximum(end, 0), end) for end in ends]
        parts.append((np.clip(z, -1e15, 1e15), *np.nan_to_num(ends), is_counted))
    if model.categories is not None and cells.slots is not None:
        categories, pairs = model.categories, model.categories.pairs
        by_pair = pairs.surprise(cells.slots, cells.entries)
        strongest = by_pair.argmax(axis=0)[None]
        # A rare value is rare beside anything, so its rarity is the plainer reason.
        rarity = categories.rarities[cells.slots + categories.starts]
        is_counted = cells.surprise[count:] <= 2 * rarity
        entry = np.take_along_axis(cells.entries, np.where(is_counted, 0, strongest), 0)[0]
        usual = np.where(pairs.usual[entry] > categories.n_levels, np.nan, pairs.usual[entry])
        partner = np.take_along_axis(categories.partner_columns(count)[..., None], strongest, 0)[0]
        parts.append((as_deviations[count:], usual, partner, partner, is_counted))
    return Verdicts(*(np.concat(field).T for field in zip(*parts, strict=True)))


@np.errstate(all="ignore")
def extremes(model: TableModel, cells: Cells) -> HostArray:
    """Return each number's own z-score, in the rows whose score comes more from the density."""
    found = np.zeros(cells.surprise.T.shape)
    if model.density is not None and model.numbers is not None:
        factor = model.density.subsamples.scaling.factor
        by_context, by_density = model.terms(cells)
        plain, warped = density_input(model.context, cells)
        plain = (plain - model.numbers.forms.median.T) * factor
        z = np.where(np.abs(plain) > np.abs(warped), plain, warped)
        found[:, : len(factor)] = z * (by_density > by_context)[:, None] * ~cells.is_gap.T
    return found


def typical_values(model: ContextModel) -> HostArray:
    """Return each number's median and about the range of nine values in ten: (numbers, 3)."""
    if model.numbers is None:
        return np.empty((0, 3))
    center, _, factor = (each[: model.numbers.count, None] for each in model.scaling)
    return model.numbers.forms.unwarp(np.array([[0, -1.645, 1.645]])) / factor + center  # type: ignore[no-any-return]


def grounds(model: ContextModel) -> list[tuple[list[int], list[int]]]:
    """Return for each number the numbers and the categories that its guess mainly rests on."""
    if (numbers := model.numbers) is None:
        return []
    found = []
    for column, pulls in enumerate(np.sqrt(numbers.guesses.doubts[..., 0])):
        shifts = {}
        if numbers.effects is not None and model.categories is not None:
            for category, (start,) in zip(
                *(each[:, column] for each in numbers.effects[:2]), strict=True
            ):
                own = numbers.effects.values[
                    start : start + model.categories.n_levels[category, 0] + 2
                ]
                if own.any():
                    shifts[numbers.count + int(category)] = own[own != 0].std()
        least = _LEAST_GROUND * max([pulls.max(), *shifts.values()])
        order = np.argsort(-pulls, kind="stable")[:_MOST_GROUNDS]
        predictors = numbers.guesses.predictors[column, order[pulls[order] > least]]
        found.append((predictors.tolist(), [each for each, pull in shifts.items() if pull > least]))
    return found
