"""Recognise rows by their values, so that all copies of a row are treated alike."""

from typing import NamedTuple

import numpy as np

from xpod._typing import Array, HostArray
from xpod.backends import backend_for
from xpod.kernels import steps
from xpod.kernels.fusion import primitive
from xpod.kernels.indexing import take
from xpod.kernels.scaling import Scaling, rescale_rows
from xpod.savable import check_floats, check_integers, saved_as


@saved_as("record.known_rows")
class KnownRows(NamedTuple):
    """The fingerprints of some rows in ascending order, and a value for each."""

    keys: Array  # (2, entries) int32
    values: Array  # (entries,)

    def check(self) -> None:
        (entries,) = check_floats("values", self.values, None)
        check_integers("keys", self.keys, range(-(2**31), 2**31), 2, entries)


def salts(count: int) -> HostArray:
    """Return a fixed number for each word of a row, which makes the order of its values count."""
    return steps.mixed(steps.mixed(np.arange(1, count + 1, dtype=np.int32)))  # type: ignore[no-any-return]


@primitive
def fingerprints(X: Array, scaling: Scaling) -> Array:
    """Return a 64-bit hash of each row in the model's units, as (rows, 2) int32."""
    backend = backend_for(X)
    xp, z = backend.xp, rescale_rows(X, scaling)[0]
    words = backend.bits(xp.where(z == 0, 0.0, z))  # -0.0 is 0.0
    once = steps.mixed(words ^ backend.from_host(salts(words.shape[1])[None]))
    return xp.stack(
        [xp.sum(part, axis=1, dtype=xp.int32) for part in (once, steps.mixed(once))], axis=1
    )


@primitive
def substitute(scores: Array, keys: Array, known: KnownRows) -> Array:
    """Return `scores`, with the known value for each row whose `keys` (rows, 2) are known."""
    backend = backend_for(scores)
    xp, (first, second) = backend.xp, backend.xp.unstack(known.keys)
    # Two known rows may share the first word, so both ends of its run are tried.
    for side, back in ("left", 0), ("right", 1):
        entry = backend.searchsorted(first, keys[:, 0], side) - back
        entry = xp.minimum(xp.maximum(entry, 0), first.shape[0] - 1)
        is_known = (take(first, entry) == keys[:, 0]) & (take(second, entry) == keys[:, 1])
        scores = xp.where(is_known & ~xp.isnan(scores), take(known.values, entry), scores)
    return scores
