"""What a model costs to score, and the sum over an ensemble's members in groups that fit."""

import operator
from collections.abc import Callable, Sequence
from typing import NamedTuple

from xpod._typing import Array
from xpod.backends import Backend, backend_for
from xpod.backends.base import by_halves

_FEWEST_ROWS = 128  # in a block, where the budget allows
_MOST_COMPILED = 10  # members in one step of a compiled loop


class Cost(NamedTuple):
    """What scoring one row takes, roughly. It sizes the blocks."""

    work: int  # arithmetic operations over the whole model
    members: int
    width: int  # intermediate values for one ensemble member
    gathers: bool = True  # whether each row reads its own places in a member
    held: int = 0  # intermediate values outside the kernel, whether it is fused or not
    has_cuda_form: bool = False  # if so, a block on a card needs no room for `width`
    searching: int = 0  # the part of `work` of which a gradient keeps nothing


def sum_members(
    step: Callable[..., Array], zeros: Array, arrays: Sequence[Array | None], cost: Cost
) -> Array:
    """Add up ``step(*slices)``, of shape (members, rows), over an ensemble.

    The order of additions depends on the model alone, so that equal rows get equal sums.
    """

    def add(total: Array, *members: Array) -> Array:
        return total + by_halves(operator.add, step(*members), 0)

    backend = backend_for(zeros)
    return backend.fold(add, zeros, arrays, members_at_once(backend, cost))


def members_at_once(backend: Backend, cost: Cost) -> int:
    """Return a group size that divides the ensemble about evenly."""
    most = max(1, backend.scratch_bytes // (8 * _FEWEST_ROWS * cost.width))
    even = -(-cost.members // -(-cost.members // most))
    if not backend.compiles_loops:
        return even
    if cost.gathers and not backend.is_accelerator:
        return 1  # it stays in the cache
    # A remainder would be compiled as a second step.
    return max(size for size in range(1, min(even, _MOST_COMPILED) + 1) if cost.members % size == 0)
