"""DWT-MLEAD (Thill, Konen and Bäck, 2017): unlikely windows of Haar coefficients."""

import math
from collections.abc import Iterator
from typing import NamedTuple

from xpod._typing import Array
from xpod.algorithms.gaussian import Gaussian, fit_gaussian
from xpod.backends import holder
from xpod.savable import check_floats, require, saved_as

_FEWEST_EVENTS = 2  # a lone event counts as none


@saved_as("record.dwt_level")
class Level(NamedTuple):
    """What is likely at one level. Each channel has two bands: detail and approximation."""

    gaussian: Gaussian  # of a band's windows, with the bands as a leading axis
    cutoffs: Array  # (bands, 1) the distance beyond which a window is an event

    @property
    def window(self) -> int:
        return int(self.gaussian.mean.shape[-1])

    def check_for(self, n_channels: int) -> None:
        require(isinstance(self.gaussian, Gaussian), "a level has no Gaussian")
        self.gaussian.check_for(2 * n_channels, dimensions=None)
        check_floats("cutoffs", self.cutoffs, 2 * n_channels, 1)


def depth_of(n_steps: int) -> int:
    """Return how often a series can be halved, once it is padded to a power of two."""
    return (n_steps - 1).bit_length()


def fit(z: Array, start_level: int, epsilon: float) -> tuple[list[Level], Array]:
    """Return the levels from `start_level` up, and the scores of `z` (steps, channels)."""
    depth = depth_of(z.shape[0])
    levels, counts = [], []
    for number, bands in enumerate(_haar_bands(z, start_level), start_level):
        windows = _windows(bands, max(2, depth - number - start_level + 1))
        gaussian = fit_gaussian(windows)
        distances = gaussian.distances(windows)
        levels.append(Level(gaussian, _cutoffs(distances, 1 - epsilon)))
        counts.append(_events(distances, levels[-1]))
    return levels, _push_down(counts, start_level, z)


def score(levels: list[Level], start_level: int, z: Array) -> Array:
    """Return the events over each step. Levels too coarse for a short series are left out."""
    counts = [
        _events(level.gaussian.distances(_windows(bands, level.window)), level)
        for level, bands in zip(levels, _haar_bands(z, start_level), strict=False)
        if bands.shape[1] >= level.window
    ]
    return _push_down(counts, start_level, z)


def _haar_bands(z: Array, start_level: int) -> Iterator[Array]:
    """Yield (bands, coefficients) for each level that has at least two coefficients."""
    xp, depth = holder(z).xp, depth_of(z.shape[0])
    approximation = xp.concat([z.T, z.T[:, : 2**depth - z.shape[0]]], axis=1)  # periodic padding
    for number in range(1, depth):
        even, odd = approximation[:, ::2], approximation[:, 1::2]
        # Means, not the orthonormal sums: a likelihood's rank is the same in any unit.
        approximation = (even + odd) / 2
        if number >= start_level:
            yield xp.concat([(even - odd) / 2, approximation])


def _windows(bands: Array, window: int) -> Array:
    """Return (bands, windows, window): about the size of the series, at the finest level."""
    count = bands.shape[1] - window + 1
    return holder(bands).xp.stack([bands[:, at : at + count] for at in range(window)], axis=1).mT


def _cutoffs(distances: Array, share: float) -> Array:
    """Return each band's quantile, raised a little so that rounding does not break ties."""
    xp = holder(distances).xp
    ordered = xp.sort(distances, axis=1, stable=False)
    position = share * (ordered.shape[1] - 1)
    below, above = (ordered[:, rank, None] for rank in (math.floor(position), math.ceil(position)))
    slack = math.sqrt(xp.finfo(distances.dtype).eps)
    return (below + (above - below) * (position % 1)) * (1 + slack) + slack


def _events(distances: Array, level: Level) -> Array:
    """Return (channels, coefficients): how many unlikely windows cover each coefficient."""
    xp = holder(distances).xp
    marked = xp.astype(distances > level.cutoffs, xp.int32)
    channels = marked.shape[0] // 2
    marked = marked[:channels, :] + marked[channels:, :]
    margin = xp.tile(xp.zeros_like(marked[:, :1]), (1, level.window))
    padded = xp.concat([margin, marked, margin[:, 1:]], axis=1)
    running = xp.cumulative_sum(padded, axis=1, dtype=xp.int32)
    return running[:, level.window :] - running[:, : -level.window]


def _push_down(counts: list[Array], start_level: int, z: Array) -> Array:
    """Add each coefficient's count to its two children's, down to the steps."""
    xp = holder(z).xp
    total = counts[-1]
    for finer in reversed(counts[:-1]):
        total = xp.repeat(total, 2, axis=1) + finer
    total = xp.sum(xp.astype(xp.where(total < _FEWEST_EVENTS, 0, total), z.dtype), axis=0)
    return xp.repeat(total, 2**start_level)[: z.shape[0]]
