"""Hash rows in vector lanes, and find their hashes through a directory of the leading bits."""

from functools import lru_cache

import numpy as np

from xpod._typing import HostArray
from xpod.kernels import steps
from xpod.kernels.cpu.compiling import inlined, kernel, padded, readable, scratch
from xpod.kernels.cpu.tiles import load_columns, units_of
from xpod.kernels.cpu.vectors import REGISTER_BYTES, as_words, lanes, load, registers, store
from xpod.kernels.fingerprints import KnownRows, salts
from xpod.kernels.fusion import once_per_record
from xpod.kernels.scaling import Scaling

_SLOTS_PER_KEY = 4  # so that most rows find their slot empty
_mixed = inlined(steps.mixed)


def fingerprints(X: HostArray, scaling: Scaling) -> HostArray:
    """Fused form of `kernels.fingerprints.fingerprints`."""
    units, keys = units_of(scaling), np.empty((X.shape[0], 2), np.int32)
    _hash(readable(X, units.dtype), units, _salts(X.shape[1], units.itemsize), keys)
    return keys


@lru_cache(maxsize=16)
def _salts(width: int, itemsize: int) -> HostArray:
    """Return, for each column, the salts of a register of its values."""
    own = salts(width * itemsize // 4).reshape(width, -1)
    return padded(np.tile(own, REGISTER_BYTES // itemsize))


@kernel
def _hash(X: HostArray, units: HostArray, salt: HostArray, keys: HostArray) -> None:
    like = registers(X, 1)
    size, words = lanes(like), lanes(as_words(like))
    tile, totals, sums = scratch(size * X.shape[1], X), scratch(size, X), scratch(2 * words, salt)
    for first in range(0, X.shape[0], size):
        count = min(size, X.shape[0] - first)
        load_columns(X, first, count, units, tile, size, totals)
        one = other = as_words(like)
        for column in range(X.shape[1]):
            bits = as_words(load(tile, column * size, like) + 0)  # -0.0 becomes 0.0
            once = _mixed(bits ^ load(salt, column * words, bits))
            one, other = one + once, other + _mixed(once)
        store(sums, 0, one)
        store(sums, words, other)
        for row in range(count):
            for half in range(2):
                at = (half * size + row) * (words // size)
                keys[first + row, half] = sums[at] + (sums[at + 1] if words > size else 0)


def substitute(scores: HostArray, keys: HostArray, known: KnownRows) -> HostArray:
    """Fused form of `kernels.fingerprints.substitute`."""
    result = scores.copy()
    stored, values = readable(known.keys, np.int32), readable(known.values, result.dtype)
    _substitute(keys, *_directory(known), stored, values, result)
    return result


@once_per_record
def _directory(known: KnownRows) -> tuple[HostArray, int]:
    """Return where the keys of each slot start, and the shift from a key to its slot."""
    bits = min((_SLOTS_PER_KEY * len(known.values)).bit_length(), 24)
    sizes = np.bincount((known.keys[0].astype(np.int64) + 2**31) >> 32 - bits, minlength=2**bits)
    return np.cumulative_sum(sizes, dtype=np.int32, include_initial=True), 32 - bits


@kernel
def _substitute(
    keys: HostArray,
    starts: HostArray,
    shift: int,
    stored: HostArray,
    values: HostArray,
    scores: HostArray,
) -> None:
    for row in range(len(scores)):
        slot = (keys[row, 0] + 2**31) >> shift
        for entry in range(starts[slot], starts[slot + 1]):
            if stored[0, entry] == keys[row, 0] and stored[1, entry] == keys[row, 1]:
                scores[row] = scores[row] if np.isnan(scores[row]) else values[entry]
                break
