"""Learn the model of a table's numbers, one column at a time."""

import math
from typing import NamedTuple

import numpy as np

from xpod._typing import HostArray
from xpod.algorithms.context import corrections
from xpod.algorithms.context.effects import MOST_EFFECTS, Effect, fit_effects, typical_error
from xpod.algorithms.context.forms import LOG, WARPED, Forms
from xpod.algorithms.context.linear import Regressions
from xpod.algorithms.context.numbers import (
    Effects,
    Guesses,
    Habits,
    Judged,
    Numbers,
    full_spread,
    is_fraction,
)
from xpod.algorithms.context.quantiles import bulk
from xpod.algorithms.context.rarity import WEIGHT, rarity
from xpod.algorithms.context.tails import Tails, fit_tail
from xpod.algorithms.robust import is_wild
from xpod.backends.threads import map_in_threads

_MOST_RELATED = 6
_LEAST_SPREAD = 2e-3  # of the column's own, where the others predict it exactly
_STAIR_SHARE = 0.2  # of the usual gap between a column's values: a floor for its spread
_MOST_DOUBT = 10.0  # predictors that nearly repeat each other have huge weights
_REGULAR = 10  # values in this many rows count in full as regular ones
_HABIT_ODDS = 40  # a fraction or a negative value surprises if it is rarer than 1 to this
_THREADED_CELLS = 2**16


class Sample(NamedTuple):
    """The training rows, as (columns, rows)."""

    z: HostArray  # the numbers in the model's units, with the median in each gap
    is_gap: HostArray
    unit: HostArray  # (numbers,) one model unit, in the user's
    slots: HostArray  # of the categories
    n_slots: HostArray
    candidates: list[HostArray]  # for each number, the categories that may bear on it


class _Guess(NamedTuple):
    form: int
    predictors: HostArray
    weights: HostArray
    doubts: HostArray
    intercept: float
    values: HostArray  # warped, for every row


class _Column(NamedTuple):
    guess: _Guess
    reach: tuple[float, float]
    effects: list[Effect]
    related: HostArray
    trees: corrections.ColumnTrees
    least_spread: float
    tail: tuple[float, float]
    habits: tuple[float, ...]
    # For each training row, left out of its own:
    expected: HostArray
    spread: HostArray
    doubt: HostArray


def fit_numbers(
    sample: Sample, forms: Forms, draws: corrections.Draws, n_jobs: int | None
) -> tuple[Numbers, Judged]:
    """Return the model, and how it would judge each training row without that row."""
    learner = _Learner(sample, forms, draws)
    threads = n_jobs if sample.z.size > _THREADED_CELLS else 1
    columns = map_in_threads(learner.fit_column, range(len(sample.z)), threads)
    guesses, reach, effects, related, trees, least, tails, habits, *left_out = zip(
        *columns, strict=True
    )
    numbers = Numbers(
        forms,
        _join_guesses(guesses, reach),
        _join_effects(effects, sample.n_slots) if len(sample.slots) else None,
        np.stack(related, axis=1).astype(np.int32),
        corrections.join(list(trees), learner.n_features),
        _as_fields(least)[0],
        Tails(*_as_fields(tails)),
        Habits(*_as_fields(habits)),
    )
    return numbers, numbers.conclude(
        sample.z, learner.values[WARPED], sample.is_gap, *map(np.stack, left_out)
    )


class _Learner:
    """What the fits of all columns share."""

    def __init__(self, sample: Sample, forms: Forms, draws: corrections.Draws) -> None:
        self.sample, self.forms, self.draws = sample, forms, draws
        self.values = forms.of(sample.z)
        self.regressions = [Regressions(values, sample.is_gap) for values in self.values]
        self.n_effects = MOST_EFFECTS if len(sample.slots) else 0
        self.n_related = max(1, min(_MOST_RELATED, len(sample.z) - 1))
        self.n_features = 2 + self.n_effects + self.n_related

    def fit_column(self, column: int) -> _Column:
        sample, y = self.sample, self.values[WARPED][column]
        # A column of nothing but gaps counts as constant.
        known = np.flatnonzero(~sample.is_gap[column] | sample.is_gap[column].all())
        guess, effects, reach = self._first_guess(column, known)
        # A wild value teaches nothing, unless the rest of its row explains it.
        is_apart = is_wild(sample.z[column, known])
        if is_apart.any():
            is_apart &= is_wild((y - guess.values)[known] - sum(each.left_out for each in effects))
        wild, known = known[is_apart], known[~is_apart]
        if len(wild):
            guess, effects, reach = self._first_guess(column, known)

        expected, doubt = guess.values.copy(), guess.doubts @ sample.is_gap[guess.predictors]
        shifts, unlearned = np.zeros((self.n_effects, len(y))), np.zeros(len(known))
        for shift, effect in zip(shifts, effects, strict=False):
            slots = sample.slots[effect.category, known]
            expected[known] += effect.left_out
            unlearned += effect.doubts(left_out=1)[slots]
            # A left-out median tells on which side its row lies, and a tree would learn that.
            is_small = effect.counts[slots] < corrections.SMALLEST_LEAF
            shift[known] = np.where(is_small, effect.left_out, effect.by_slot[slots])
        doubt[known] += unlearned
        # The error of a level that is too rare to have an effect would spoil its whole leaf.
        errors = (y - expected)[known]
        usual = max(typical_error(errors) / 3, _LEAST_SPREAD)
        errors *= usual / np.sqrt(usual**2 + unlearned)
        related = self.regressions[WARPED].related(column, self.n_related)
        is_related = related[:, None] != column
        features = np.vstack(
            [
                guess.values + shifts.sum(axis=0),
                doubt,
                shifts,
                self.values[WARPED][related] * is_related,
            ]
        )
        trees, shift, own_spread = corrections.grow(
            features[:, known], errors, self.draws._replace(is_second=self.draws.is_second[known])
        )
        expected[known] += shift
        spread = np.zeros(len(y))
        # A fit is closer to its own rows than to new ones.
        spread[known] = own_spread * (1 - len(guess.predictors) / len(known))
        spread[wild] = spread[known].mean()

        # Trees learn the stairs of a column of whole numbers, but not just where each one starts.
        stair = min(_usual_gap(y[known]) * _STAIR_SHARE, typical_error(errors))
        errors = (y - expected)[known]
        least = max(_least_spread(y[known], errors), stair)
        tail = fit_tail(errors / full_spread(spread[known], least, doubt[known]))
        x = (sample.z[column, known] - self.forms.zero[column]) * sample.unit[column]
        habits = (*_habits(x, sample.is_gap[column]), sample.unit[column])
        return _Column(
            guess, reach, effects, related, trees, least, tail, habits, expected, spread, doubt
        )

    def _first_guess(
        self, column: int, known: HostArray
    ) -> tuple[_Guess, list[Effect], tuple[float, float]]:
        """Return the better of the median and the best linear guess, its effects and its range."""
        sample, y = self.sample, self.values[WARPED][column]
        low, high = (float(end[0]) for end in bulk(y[known], 0.001))
        reach = low - (high - low) / 2, high + (high - low) / 2
        own, none = Forms(*(field[column] for field in self.forms)), np.zeros(0)
        is_positive = np.mean(sample.z[column, known] > own.zero) >= 0.9
        linear = []
        for form, regressions in enumerate(self.regressions):
            chosen = regressions.predictors[column]
            if len(chosen) and (form != LOG or is_positive):
                weights, intercept, standard = regressions.fit(column)
                values = own.warped_from(
                    weights @ self.values[form][chosen] + intercept, np.array(form)
                )
                doubts = np.minimum(standard**2, _MOST_DOUBT)
                linear.append(
                    _Guess(form, chosen, weights, doubts, intercept, np.clip(values, *reach))
                )
        linear.sort(key=lambda guess: typical_error((y - guess.values)[known]))
        guesses = [_Guess(WARPED, none.astype(int), none, none, 0.0, np.zeros(len(y))), *linear[:1]]
        slots = {int(each): sample.slots[each, known] for each in sample.candidates[column]}
        fits = [fit_effects((y - guess.values)[known], slots, sample.n_slots) for guess in guesses]
        best = int(np.argmin([error for _, error in fits]))
        return guesses[best], fits[best][0], reach


def _usual_gap(y: HostArray) -> float:
    """Return the median gap between a column's distinct values."""
    gaps = np.sort(np.diff(np.unique(y)))
    return float(gaps[len(gaps) // 2]) if len(gaps) > 1 else 0.0


def _least_spread(y: HostArray, errors: HostArray) -> float:
    """Return about half a step of a column with few values, unless the others predict it well.

    Otherwise every row with a rare but regular value, such as a flag, would be a gross error.
    """
    ordered = np.sort(y)
    steps = np.sort(np.abs(y[y != ordered[len(y) // 2]] - ordered[len(y) // 2]))
    if len(steps) == 0:
        return _LEAST_SPREAD
    shares = np.diff(np.flatnonzero(np.r_[True, ordered[1:] != ordered[:-1], True])) / len(y)
    ties = max(float(shares @ shares) - 1 / len(y), 0)  # the chance that two rows are equal
    step = steps[len(steps) // 2] * np.sqrt(ties) * min(1, (len(steps) - 1) / _REGULAR) ** 2
    unexplained = (
        np.minimum(np.abs(errors), steps[len(steps) // 2]).sum()
        / np.minimum(steps, steps[len(steps) // 2]).sum()
    )
    return float(max(_LEAST_SPREAD, 0.5 * step * min(unexplained, 1)))


def _habits(x: HostArray, is_gap: HostArray) -> tuple[float, float, float]:
    """Return the surprise of a gap, of a fraction and of a negative value."""
    gaps = np.count_nonzero(is_gap)
    fractions, negative = int(np.sum(is_fraction(x))), x[x < 0]
    # Against their mirror image, so that the thin tail of a bell is not taken for wrong signs.
    mirrored = np.count_nonzero(
        (x >= 0) & (x <= (-np.median(negative) if len(negative) else np.inf))
    )
    odds = (len(x) - fractions + 1) / max(fractions, 1), (mirrored + 1) / max(len(negative), 1)
    of_fraction, of_negative = (WEIGHT * math.log(each) * (each >= _HABIT_ODDS) for each in odds)
    return (
        float(rarity(np.array(max(gaps - 1, 0)), np.array(gaps), len(is_gap))),
        of_fraction,
        of_negative,
    )


def _as_fields(rows: tuple[object, ...]) -> list[HostArray]:
    """Return one array (columns, 1) for each number that the columns have."""
    return [field[:, None].copy() for field in np.array(rows, float).reshape(len(rows), -1).T]


def _join_guesses(guesses: tuple[_Guess, ...], reach: tuple[object, ...]) -> Guesses:
    terms = max(1, *(len(guess.predictors) for guess in guesses))
    predictors, weights, doubts = np.zeros((3, len(guesses), terms, 1))
    for column, guess in enumerate(guesses):
        own = column, slice(len(guess.predictors)), 0
        predictors[own], weights[own], doubts[own] = guess.predictors, guess.weights, guess.doubts
    form, intercept = _as_fields(tuple((guess.form, guess.intercept) for guess in guesses))
    indices = form.astype(np.int32), predictors[..., 0].astype(np.int32)
    return Guesses(*indices, weights.copy(), doubts.copy(), intercept, *_as_fields(reach))


def _join_effects(effects: tuple[list[Effect], ...], n_slots: HostArray) -> Effects:
    categories, starts = np.zeros((2, MOST_EFFECTS, len(effects)), np.int32)
    tables, length = [np.zeros((2, n_slots[0]))], int(n_slots[0])
    for column, own in enumerate(effects):
        for rank, effect in enumerate(own):
            categories[rank, column], starts[rank, column] = effect.category, length
            tables.append(np.stack([effect.by_slot, effect.doubts(left_out=0)]))
            length += len(effect.by_slot)
    return Effects(categories.copy(), starts[..., None].copy(), *map(np.copy, np.hstack(tables)))
