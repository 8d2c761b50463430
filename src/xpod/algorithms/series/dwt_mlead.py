"""DWT-MLEAD (Thill, Konen and Bäck, 2017): unlikely windows of Haar coefficients.

The paper scores the series that it fits, as `score_own` does. Its Gaussians know one
alignment of that series with the dyadic grid, and at coarse levels only a handful of windows,
so they would find events all over a new one. `fit` learns from every alignment instead.

Coefficients are means and half differences. A likelihood's rank is the same in any unit.
"""

import math
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from xpod._typing import Array
from xpod.algorithms.series.gaussian import Gaussian, fit_gaussian
from xpod.backends import backend_for
from xpod.kernels.indexing import take
from xpod.savable import check_floats, require, saved_as

_FEWEST_EVENTS = 2  # a lone event counts as none
_FEWEST_WINDOWS = 8  # side by side in the training series, for a level to be learnt
_MOST_WINDOWS = 4096  # that a level learns from
_FAR = 10  # times the median distance
_GOLDEN = (math.sqrt(5) - 1) / 2  # its multiples fall evenly on the phases of any period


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


def score_own(z: Array, start_level: int, epsilon: float) -> Array:
    """Return the events over each step of `z` (steps, channels), judged by itself."""
    xp, n_steps = backend_for(z).xp, z.shape[0]
    padded = xp.concat([z, z[: 2 ** _depth(n_steps) - n_steps, :]])
    counts = []
    for number, bands in _haar_bands(padded, start_level):
        windows = _windows(bands, _window_at(number, start_level, n_steps))
        counts.append(_events(*_fit_level(windows, epsilon)))
    return _push_down(counts, start_level, z)


def fit(z: Array, start_level: int, epsilon: float) -> list[Level]:
    """Return the levels for new series, from the transform without its halving."""
    backend, n_steps = backend_for(z), z.shape[0]
    approximation, levels = backend.xp.flip(z, axis=0), []  # as `score` reads a series
    for number in range(1, _depth(n_steps)):
        window, spacing = _window_at(number, start_level, n_steps), 2**number
        if number > start_level and _FEWEST_WINDOWS * window * spacing > n_steps:
            break
        finer, half = approximation, spacing // 2
        approximation = (finer[:-half, :] + finer[half:, :]) / 2
        if number >= start_level:
            count = n_steps - window * spacing + 1
            starts = np.arange(min(count, _MOST_WINDOWS)) * _GOLDEN % 1 * count
            at = backend.from_host(starts.astype(int)[:, None] + spacing * np.arange(window))
            means = take(approximation, at)
            windows = backend.xp.concat([take(finer, at) - means, means], axis=2)
            levels.append(_fit_level(backend.xp.moveaxis(windows, 2, 0), epsilon)[0])
    return levels


def score(z: Array, levels: list[Level], start_level: int) -> Array:
    """Return the events over each step of a new series, leaving out levels too coarse for it.

    The grid starts from the latest step, so that none is padded and the earliest are left over.
    """
    xp = backend_for(z).xp
    transform = _haar_bands(xp.flip(z, axis=0), start_level)
    counts = [
        _events(level, level.gaussian.distances(_windows(bands, level.window)))
        for level, (_, bands) in zip(levels, transform, strict=False)
        if bands.shape[1] >= level.window
    ]
    return xp.flip(_push_down(counts, start_level, z))


def _depth(n_steps: int) -> int:
    """Return how often a series can be halved, once it is padded to a power of two."""
    return (n_steps - 1).bit_length()


def _window_at(level: int, start_level: int, n_steps: int) -> int:
    return max(2, _depth(n_steps) - level - start_level + 1)


def _haar_bands(z: Array, start_level: int) -> Iterator[tuple[int, Array]]:
    """Yield each level that has two coefficients or more, and its (bands, coefficients)."""
    approximation, number = z.T, 0
    while (whole := approximation.shape[1] // 2 * 2) >= 4:
        even, odd = approximation[:, :whole:2], approximation[:, 1:whole:2]
        approximation, number = (even + odd) / 2, number + 1
        if number >= start_level:
            yield number, backend_for(z).xp.concat([(even - odd) / 2, approximation])


def _windows(bands: Array, window: int) -> Array:
    """Return (bands, windows, window): a few times the series, at the default finest level."""
    count = bands.shape[1] - window + 1
    return (
        backend_for(bands).xp.stack([bands[:, at : at + count] for at in range(window)], axis=1).mT
    )


def _fit_level(windows: Array, epsilon: float) -> tuple[Level, Array]:
    """Return the level under which a share `epsilon` of windows are events, and their distances."""
    xp, gaussian = backend_for(windows).xp, fit_gaussian(windows)
    distances = gaussian.distances(windows)
    ordered = xp.sort(distances, axis=1, stable=False)
    position = (1 - epsilon) * (ordered.shape[1] - 1)
    below, above = (ordered[:, rank, None] for rank in (math.floor(position), math.ceil(position)))
    # Three windows of two values are always equally far. Rounding must not make one an event.
    slack = math.sqrt(xp.finfo(distances.dtype).eps)
    cutoffs = (below + (above - below) * (position % 1)) * (1 + slack) + slack
    if epsilon > 0:
        # The windows over a huge spike tie too, but far from the others: all are events.
        top, median = ordered[:, -1:], ordered[:, ordered.shape[1] // 2, None]
        is_hidden = (top <= cutoffs) & (top > _FAR * median + slack)
        cutoffs = xp.where(is_hidden, top * (1 - slack), cutoffs)
    return Level(gaussian, cutoffs), distances


def _events(level: Level, distances: Array) -> Array:
    """Return (channels, coefficients): how many unlikely windows cover each coefficient."""
    xp = backend_for(distances).xp
    marked = xp.astype(distances > level.cutoffs, xp.int32)
    channels = marked.shape[0] // 2
    marked = marked[:channels, :] + marked[channels:, :]
    margin = xp.tile(xp.zeros_like(marked[:, :1]), (1, level.window))
    padded = xp.concat([margin, marked, margin[:, 1:]], axis=1)
    running = xp.cumulative_sum(padded, axis=1, dtype=xp.int32)
    return running[:, level.window :] - running[:, : -level.window]


def _push_down(counts: list[Array], start_level: int, z: Array) -> Array:
    """Add each coefficient's count to its two children's, down to the steps."""
    xp = backend_for(z).xp

    def spread(values: Array, times: int, length: int) -> Array:
        """What is left over at the end goes with the last coefficient."""
        return xp.repeat(xp.concat([values, values[:, -1:]], axis=1), times, axis=1)[:, :length]

    total = counts[-1]
    for finer in reversed(counts[:-1]):
        total = spread(total, 2, finer.shape[1]) + finer
    total = xp.astype(xp.where(total < _FEWEST_EVENTS, 0, total), z.dtype)
    return spread(xp.sum(total, axis=0, keepdims=True), 2**start_level, z.shape[0])[0, :]
