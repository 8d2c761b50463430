"""Hash rows a tile at a time, and find their hashes through a directory of the leading bits."""

from functools import cache

import numpy as np

from xpod._typing import HostArray
from xpod.kernels import steps
from xpod.kernels.cpu.compiling import inlined, kernel, readable, scratch
from xpod.kernels.cpu.tiles import load_rows, tile_rows, units_of
from xpod.kernels.fingerprints import KnownRows, salts
from xpod.kernels.fusion import once_per_record
from xpod.kernels.scaling import Scaling

_MOST_ROWS = 64
_SLOTS_PER_KEY = 4  # so that most rows find their slot empty
_mixed, _salts = inlined(steps.mixed), cache(salts)


def fingerprints(X: HostArray, scaling: Scaling) -> HostArray:
    """Fused form of `kernels.fingerprints.fingerprints`."""
    units, keys = units_of(scaling), np.empty((X.shape[0], 2), np.int32)
    _hash(readable(X, units.dtype), units, _salts(X.shape[1] * units.itemsize // 4), keys)
    return keys


@kernel
def _hash(X: HostArray, units: HostArray, salt: HostArray, keys: HostArray) -> None:
    width, size = X.shape[1], tile_rows(X, X.shape[1], 1, _MOST_ROWS)
    tile, totals = scratch(size * width, X)[: size * width], scratch(size, X)
    words = tile.view(np.int32)
    for first in range(0, X.shape[0], size):
        count = min(size, X.shape[0] - first)
        load_rows(X, first, count, units, tile, width, totals)
        for at in range(count * width):
            tile[at] += 0  # -0.0 becomes 0.0
        for row in range(count):
            one = other = np.int32(0)
            for at in range(len(salt)):
                once = np.int32(_mixed(words[np.uintp(row * len(salt) + at)] ^ salt[at]))
                one, other = np.int32(one + once), np.int32(other + _mixed(once))
            keys[first + row, 0], keys[first + row, 1] = one, other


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
