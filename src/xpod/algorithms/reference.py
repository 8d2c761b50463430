"""The training rows that the neighbour detectors keep."""

from typing import NamedTuple

import numpy as np

from xpod._typing import HostArray, Seed
from xpod.algorithms.sampling import generator, sample_size, sampled_positions
from xpod.algorithms.scaling import fit_scaling
from xpod.data.rows import Rows
from xpod.engine.checks import check_flag, check_model_size
from xpod.kernels.neighbours import Reference
from xpod.kernels.scaling import Scaling, rescale

MOST_POINTS = 2**24  # float32 holds their positions


class Kept(NamedTuple):
    """A sample with its copies merged, so that they cost a search nothing."""

    scaling: Scaling
    reference: Reference
    distinct: HostArray  # (points, columns) in the user's units, in order of appearance
    counts: HostArray  # (points,)
    sampled: HostArray  # the positions of the sampled rows
    point_of: HostArray  # for each sampled row


def comparable(X: HostArray) -> HostArray:
    """Return one value for each row, equal where the rows are, which `numpy.unique` takes."""
    X = np.add(X, 0.0, order="C")  # -0.0 becomes 0.0
    return X.view(f"V{X[0].nbytes}")[:, 0]


def keep_rows(
    rows: Rows, *, seed: Seed, max_samples: int | None, standardize: bool, per_point: int
) -> Kept:
    """Sample the rows. A fit will hold `per_point` more values for each."""
    size = sample_size(rows, max_samples)
    if size > MOST_POINTS:
        raise ValueError(
            f"Neighbours are sought among at most {MOST_POINTS:,} rows, and X has {size:,}. "
            "Set max_samples."
        )
    check_model_size(size * (2 * rows.shape[1] + per_point), "max_samples or n_neighbors")
    sampled = sampled_positions(rows, seed, size)
    # A fixed seed: without max_samples, nothing about the result is random.
    scaling = fit_scaling(rows, generator(0), standardize=check_flag("standardize", standardize))
    sample = rows.take(sampled)
    points = rescale(sample, scaling)
    _, first, which, counts = np.unique(
        comparable(points), return_index=True, return_inverse=True, return_counts=True
    )
    order = np.argsort(first)
    first, point_of = first[order], np.argsort(order)[which]
    counts = counts[order].astype(np.int32)
    return Kept(scaling, Reference(points[first]), sample[first], counts, sampled, point_of)
