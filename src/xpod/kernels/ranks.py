"""Where each value stands among the stored values of its column."""

import operator
from typing import NamedTuple

from xpod._typing import Array
from xpod.backends import backend_for
from xpod.backends.base import by_halves
from xpod.kernels.ensembles import Cost
from xpod.kernels.fusion import primitive
from xpod.kernels.indexing import take_own
from xpod.kernels.scaling import Scaling, rescale_rows
from xpod.savable import check_floats, saved_as


@saved_as("record.sorted_columns")
class SortedColumns(NamedTuple):
    """Each column's values in a model's units, in ascending order."""

    values: Array  # (columns, entries)

    @property
    def cost(self) -> Cost:
        columns, entries = self.values.shape[-2:]
        work = columns * 128 * (entries.bit_length() + 4)
        return Cost(work, 1, 2 * columns, held=4 * columns, has_cuda_form=True)

    def check_for(self, n_features: int) -> None:
        check_floats("values", self.values, n_features, None)


@primitive
def count_tails(X: Array, scaling: Scaling, columns: SortedColumns) -> tuple[Array, Array]:
    """Return how many stored values are at most, and at least, each value: (columns, rows).

    The counts are floats, and NaN for a row that is not finite.
    """
    backend = backend_for(X)
    xp = backend.xp
    z, zeros = rescale_rows(X, scaling)
    z, entries = z.T, columns.values.shape[1]

    def narrow(state: tuple[Array, Array, Array]) -> tuple[Array, Array, Array]:
        below, up_to, step = state
        further = [xp.minimum(count + step, entries) for count in (below, up_to)]
        stored = [take_own(columns.values, count - 1) for count in further]
        below = xp.where(stored[0] < z, further[0], below)
        return below, xp.where(stored[1] <= z, further[1], up_to), step // 2

    none, steps = xp.zeros_like(z, dtype=xp.int32), entries.bit_length()
    below, up_to, _ = backend.repeat(narrow, (none, none, none[:1, :1] + 2 ** (steps - 1)), steps)
    return xp.astype(up_to, z.dtype) + zeros, xp.astype(entries - below, z.dtype) + zeros


class TailRule(NamedTuple):
    """How counts become tail probabilities."""

    both_tails: Array  # (columns,) 1.0 where the far tail counts as well as the near one
    itself: Array  # () 1.0 if a row joins the values that it is ranked among


def surprisals(X: Array, scaling: Scaling, columns: SortedColumns, rule: TailRule) -> Array:
    """Return ``-log(tail probability)`` of each value, as (columns, rows)."""
    xp = backend_for(X).xp
    left, right = count_tails(X, scaling, columns)
    total = columns.values.shape[1] + rule.itself
    near = xp.where(left < right, left, right) + rule.itself
    near = xp.where(near < 1, 1.0, near)  # a training row that rounding has moved
    far = xp.where(rule.both_tails[:, None] > 0, xp.maximum(left, right) + rule.itself, total)
    return xp.log((total / near) * (total / far))


@primitive
def sum_surprisals(X: Array, scaling: Scaling, columns: SortedColumns, rule: TailRule) -> Array:
    """Return each row's sum of `surprisals`."""
    return by_halves(operator.add, surprisals(X, scaling, columns, rule), 0)
