"""Judge each number by a guess from the rest of its row, and by the error usual there."""

import operator
from typing import NamedTuple

from xpod._typing import Array
from xpod.algorithms.context.corrections import Corrections
from xpod.algorithms.context.forms import Forms
from xpod.algorithms.context.tails import Tails
from xpod.backends import backend_for
from xpod.backends.base import by_halves
from xpod.kernels.ensembles import Cost
from xpod.kernels.indexing import take
from xpod.savable import check_floats, check_integers, require, saved_as


@saved_as("record.context_guesses")
class Guesses(NamedTuple):
    """A linear guess for each column, in one of its forms."""

    form: Array  # (columns, 1) int32
    predictors: Array  # (columns, terms) int32
    weights: Array  # (columns, terms, 1)
    doubts: Array  # (columns, terms, 1) the variance that a gap in that predictor adds
    intercept: Array  # (columns, 1)
    low: Array  # (columns, 1) warped; a wild predictor drags a guess no farther
    high: Array

    def of(self, forms: Forms, values: tuple[Array, ...], is_gap: Array) -> tuple[Array, Array]:
        """Return the warped guess and its doubt, from the values in each form."""
        xp = backend_for(is_gap).xp
        gaps = xp.astype(is_gap, self.doubts.dtype)
        terms = take(xp.concat(values), self.predictors + self.form * self.form.shape[0])
        guess = by_halves(operator.add, terms * self.weights, 1) + self.intercept
        doubt = by_halves(operator.add, take(gaps, self.predictors) * self.doubts, 1)
        warped = forms.warped_from(guess, self.form)
        return xp.minimum(xp.maximum(warped, self.low), self.high), doubt

    def check_for(self, count: int) -> None:
        check_integers("form", self.form, range(3), count, 1)
        shape = check_integers("predictors", self.predictors, range(count), count, None)
        for name in "weights", "doubts":
            check_floats(name, getattr(self, name), *shape, 1)
        require((self.doubts >= 0).all(), "a doubt is negative")
        for name in "intercept", "low", "high":
            check_floats(name, getattr(self, name), count, 1)


@saved_as("record.context_effects")
class Effects(NamedTuple):
    """What categories add to each column's guess. An unused one points at zeros."""

    categories: Array  # (effects, columns) int32
    starts: Array  # (effects, columns, 1) int32, in `values`
    values: Array  # by slot
    doubts: Array  # by slot: the variance of the effects, for a level too rare to have its own

    def of(self, slots: Array) -> tuple[list[Array], Array]:
        """Return each effect, and their doubt."""
        entries = take(slots, self.categories) + self.starts
        doubt = by_halves(operator.add, take(self.doubts, entries), 0)
        return list(backend_for(slots).xp.unstack(take(self.values, entries))), doubt

    def check_for(self, count: int, n_slots: Array) -> None:
        shape = check_integers("categories", self.categories, range(len(n_slots)), None, count)
        (length,) = check_floats("effects", self.values, None)
        check_floats("doubts", self.doubts, length)
        require((self.doubts >= 0).all(), "a doubt is negative")
        check_integers("starts", self.starts, range(length), *shape, 1)
        ends = self.starts[..., 0] + n_slots[self.categories].astype(int)
        require(ends.max() <= length, "an effect passes the end of its table")


@saved_as("record.context_habits")
class Habits(NamedTuple):
    """The surprise of a kind of value, whatever its size. Each field is (columns, 1)."""

    gap: Array
    fraction: Array
    negative: Array
    unit: Array  # one model unit, in the user's

    def surprise(self, distance_from_zero: Array, is_gap: Array) -> Array:
        xp, x = backend_for(is_gap).xp, distance_from_zero * self.unit
        fraction = xp.where(is_fraction(x), self.fraction, 0.0)
        return xp.where(
            is_gap, self.gap, xp.where(x < 0, xp.maximum(self.negative, fraction), fraction)
        )

    def check_for(self, count: int) -> None:
        for name, values in self._asdict().items():
            check_floats(name, values, count, 1)


class Judged(NamedTuple):
    """What `Numbers.judge` finds. Values are warped."""

    values: Array  # a gap has its expected value
    expected: Array
    spread: Array
    surprise: Array
    by_habit: Array  # the surprise if the value's size did not count


@saved_as("record.context_numbers")
class Numbers(NamedTuple):
    """The model of a table's numbers."""

    forms: Forms
    guesses: Guesses
    effects: Effects | None
    related: Array  # (features, columns) int32: the numbers that each column's trees read
    corrections: Corrections
    least_spread: Array  # (columns, 1)
    tails: Tails
    habits: Habits

    @property
    def count(self) -> int:  # type: ignore[override]
        return int(self.least_spread.shape[-2])

    @property
    def cost(self) -> Cost:
        trees, count = self.corrections.cost, self.count
        work = count * (2 * trees.work + 2000)
        return trees._replace(work=work, width=4 * count, held=24 * count)

    def judge(self, z: Array, is_gap: Array, slots: Array | None) -> Judged:
        """Judge numbers in the model's units, beside the slots of the row's categories."""
        xp = backend_for(z).xp
        z = xp.where(is_gap, self.forms.median, z)
        values = self.forms.of(z)
        guess, doubt = self.guesses.of(self.forms, values, is_gap)
        effects, more_doubt = ([], 0.0) if self.effects is None else self.effects.of(slots)
        guess, doubt = sum(effects, guess), doubt + more_doubt
        related = xp.unstack(take(values[0], self.related))
        shift, spread = self.corrections.of([guess, doubt, *effects, *related])
        return self.conclude(z, values[0], is_gap, guess + shift, spread, doubt)

    def conclude(
        self, z: Array, warped: Array, is_gap: Array, expected: Array, spread: Array, doubt: Array
    ) -> Judged:
        """Return the surprises, given what the trees expect."""
        xp = backend_for(z).xp
        spread = full_spread(spread, self.least_spread, doubt)
        warped = xp.where(is_gap, expected, warped)
        by_size = self.tails.surprise((warped - expected) / spread)
        by_habit = self.habits.surprise(z - self.forms.zero, is_gap)
        return Judged(warped, expected, spread, xp.maximum(by_size, by_habit), by_habit)

    def check_for(self, n_slots: Array | None) -> None:
        count, _ = check_floats("least_spread", self.least_spread, None, 1)
        require((self.least_spread > 0).all(), "a spread is not positive")
        for part in self.forms, self.guesses, self.tails, self.habits:
            part.check_for(count)
        features = 2 + check_integers("related", self.related, range(count), None, count)[0]
        if self.effects is not None:
            require(type(self.effects) is Effects and n_slots is not None, "a category is missing")
            self.effects.check_for(count, n_slots)
            features += len(self.effects.categories)
        self.corrections.check_for(features)


def is_fraction(x: Array) -> Array:
    """Say where a value is no whole number. The rounding in ``50.11 * 100`` does not count."""
    xp = backend_for(x).xp
    return xp.abs(x - xp.round(x)) > xp.minimum(1e-6 * xp.abs(x), 0.01)


def full_spread(spread: Array, least: Array, doubt: Array) -> Array:
    """Return the trees' spread, widened for a column's coarse steps and for gaps in predictors."""
    return backend_for(spread).xp.sqrt(spread * spread + least * least + doubt)
