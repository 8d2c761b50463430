"""A sample of the rows in a model's units, and which of its values are wild."""

from typing import NamedTuple

import numpy as np

from xpod._typing import Array, HostArray
from xpod.algorithms.robust import robust_scale
from xpod.algorithms.sampling import generator, sample_size, sampled_positions
from xpod.algorithms.scaling import fit_scaling, spaced_and_sorted
from xpod.backends import backend_for
from xpod.data.rows import Rows
from xpod.engine.checks import check_flag, check_model_size
from xpod.engine.padding import count_real, filled
from xpod.kernels.scaling import Scaling, rescale

_MEDIAN_ROWS = 1024
_LARGEST = 1e60  # so that products stay finite, even where huge values are too many to be wild


class Sample(NamedTuple):
    """Some of the training rows."""

    scaling: Scaling
    positions: HostArray
    z: HostArray  # (rows, columns) in the units of `scaling`

    def without(self, is_wild: HostArray) -> "Sample":
        """Return the sample without these values, by the rule of `drops_wild_rows`."""
        if drops_wild_rows(is_wild):
            is_kept = ~is_wild.any(axis=1)
            return Sample(self.scaling, self.positions[is_kept], self.z[is_kept])
        return self._replace(z=np.where(is_wild, np.median(self.z, axis=0), self.z))

    def tame(self) -> "Sample":
        """Return the sample without its wild values."""
        return self.without(wild_values(self.z))


def draw_sample(
    rows: Rows, rng: np.random.Generator, max_samples: int | None, *, standardize: bool
) -> Sample:
    """Bring up to `max_samples` rows to the host."""
    size = sample_size(rows, max_samples)
    check_model_size(4 * size * rows.shape[1], "max_samples")
    positions = sampled_positions(rows, rng, size)
    scaling = fit_scaling(rows, generator(0), standardize=check_flag("standardize", standardize))
    z = np.clip(rescale(rows.take(positions), scaling), -_LARGEST, _LARGEST, order="C")
    return Sample(scaling, positions, z)


def drops_wild_rows(is_wild: Array, n_real: Array | None = None) -> Array:
    """Return whether to leave out the rows that hold a wild value.

    Where most rows hold one, they must serve, with the median in its place.
    """
    xp = backend_for(is_wild).xp
    holding = xp.count_nonzero(filled(xp.any(is_wild, axis=1), n_real, False))
    return 2 * holding < count_real(is_wild.shape[0], n_real)


def median_and_reach(values: Array, n_real: Array | None = None) -> tuple[Array, Array]:
    """Return each column's median, and the distance from it beyond which a value is wild."""
    ordered, count = spaced_and_sorted(values, _MEDIAN_ROWS, n_real)
    median = ordered[:, (count - 1) // 2] / 2 + ordered[:, count // 2] / 2
    return median, robust_scale(values - median, n_real).reach


def tame_range(values: HostArray) -> tuple[HostArray, HostArray]:
    """Return, for each column, the two levels beyond which a value is wild."""
    median, reach = median_and_reach(values)
    return median - reach, median + reach


def wild_values(values: HostArray) -> HostArray:
    """Return whether each value is wild in its column."""
    low, high = tame_range(values)
    return (values < low) | (values > high)
