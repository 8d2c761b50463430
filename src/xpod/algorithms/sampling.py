"""Random draws. They are made on the host, so that one seed means one model everywhere."""

from collections.abc import Callable

import numpy as np

from xpod._typing import Array, HostArray, Seed
from xpod.config import get_config
from xpod.data.rows import Rows
from xpod.engine.checks import check_count, check_fittable
from xpod.kernels.indexing import positions

_SMALL_SAMPLE = 32


def generator(seed: Seed) -> np.random.Generator:
    """Return the generator that a seed stands for."""
    try:
        return np.random.default_rng(seed)
    except (TypeError, ValueError):
        raise ValueError(
            "The seed (random_state) must be None, a non-negative integer or a NumPy "
            f"Generator or RandomState, got {seed!r}."
        ) from None


def sample_size(rows: Rows, max_samples: int | None) -> int:
    """Return the size of a sample that may be unbounded."""
    check_fittable(rows)
    n_rows = rows.shape[0]
    return n_rows if max_samples is None else min(check_count("max_samples", max_samples), n_rows)


def sampled_positions(rows: Rows, seed: Seed, size: int) -> HostArray:
    """Return the positions of one sample, which is about to be taken."""
    sampled: HostArray = draw_samples(generator(seed), rows.shape[0], size, 1)[0]
    rows.prefetch(sampled)
    return sampled


def sample_reader(
    rows: Rows, sampled: HostArray, prepare: Callable[[Array], Array] = lambda X: X
) -> tuple[Callable[[Array], tuple[Array, Array]], int]:
    """Return a function from some of the samples to prepared rows and their places in those.

    A table that is smaller than its samples is read once and shared. The second result is
    how many values a fused kernel then has to gather for each sampled row.
    """
    (n_rows, n_features), backend = rows.shape, rows.fit_backend
    is_small = n_rows <= min(sampled.size, get_config().working_bytes // (16 * n_features))
    if is_small and not backend.is_tracing:
        whole = prepare(rows.take(np.arange(n_rows)))
        return lambda some: (whole, some), 1 if backend.is_fused else n_features
    rows.prefetch(sampled)

    def read(some: Array) -> tuple[Array, Array]:
        listed = backend.xp.reshape(some, (-1,))
        places = backend.xp.reshape(positions(listed.shape[0], listed), some.shape)
        return prepare(rows.take(listed)), places

    return read, n_features


def draw_samples(rng: np.random.Generator, population: int, size: int, count: int) -> HostArray:
    """Return `count` sorted samples, each of `size` distinct numbers below `population`."""
    if size == population:
        return np.tile(np.arange(size), (count, 1))
    samples = np.empty((count, size), np.int64)
    if size > _SMALL_SAMPLE:
        for sample in samples:
            sample[:] = rng.choice(population, size, replace=False, shuffle=False)
    else:
        # Floyd's method, for all samples at once.
        for drawn, highest in enumerate(range(population - size, population)):
            pick = rng.integers(highest + 1, size=count)
            is_taken = (samples[:, :drawn] == pick[:, None]).any(axis=1)
            samples[:, drawn] = np.where(is_taken, highest, pick)
    samples.sort(axis=1)
    return samples
