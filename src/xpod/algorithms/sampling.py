"""Random draws. They are made on the host, so that one seed means one model everywhere."""

from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np

from xpod._typing import Array, HostArray, Seed
from xpod.backends import HOST, backend_for, to_host
from xpod.config import get_config
from xpod.data.rows import Rows
from xpod.engine.checks import check_count, check_fittable
from xpod.engine.model import map_arrays
from xpod.engine.padding import count_real
from xpod.kernels.indexing import positions

_SMALL_SAMPLE = 32
_SMALL_POPULATION = 4096  # up to here, a random key for each number beats a call for each sample


def generator(seed: Any) -> np.random.Generator:
    """Return the generator that a seed stands for."""
    try:
        is_foreign = backend_for(seed) is not HOST
        return np.random.default_rng(_number(to_host(_words(seed))) if is_foreign else seed)
    except (TypeError, ValueError):
        raise ValueError(
            "The seed (random_state) must be None, a non-negative integer, a JAX key or a NumPy "
            f"Generator or RandomState, got {seed!r}."
        ) from None


def _words(seed: Array) -> Array:
    words = backend_for(seed).seed_words(seed)
    xp = backend_for(words).xp
    is_key = words.ndim == 1 and words.dtype == xp.uint32
    if not (is_key or (words.ndim == 0 and xp.isdtype(words.dtype, "integral"))):
        raise ValueError(f"The seed must be one integer or one JAX key, got {seed!r}.")
    return words


def _number(words: HostArray) -> int:
    """Return an integer as it is, and the words of ``jax.random.key(n)`` as n."""
    return int.from_bytes(words.astype(">u4").tobytes()) if words.ndim else int(words)


def drawn(
    seed: Any, rows: Rows, draw: Callable[[np.random.Generator, int], tuple[Any, ...]]
) -> list[Array]:
    """Return ``draw(generator, number of real rows)`` where the fit is made.

    While either is traced, the program asks the host for the draws when it runs. Those for
    fewer rows than X has are filled up with ones, to the shapes that all the rows would give.
    """
    backend, is_traced = rows.fit_backend, backend_for(seed).is_tracing
    if rows.n_real is None and not is_traced:
        return [map_arrays(backend.from_host, a) for a in draw(generator(seed), rows.shape[0])]
    like = list(draw(generator(0), rows.shape[0]))

    def on_host(n_real: HostArray, *words: HostArray) -> list[Array]:
        draws = draw(generator(_number(*words) if words else seed), int(n_real))
        return [map_arrays(partial(_resized, full), a) for full, a in zip(like, draws, strict=True)]

    if not is_traced:
        generator(seed)  # refuses a bad one now, and not when the program runs
    n_real = backend.xp.asarray(count_real(rows.shape[0], rows.n_real))
    return backend.call_on_host(on_host, like, n_real, *[_words(seed)] if is_traced else [])  # type: ignore[no-any-return]


def _resized(like: HostArray, array: HostArray) -> HostArray:
    resized, shared = np.ones_like(like), tuple(map(slice, np.minimum(like.shape, array.shape)))
    resized[shared] = array[shared]
    return resized


def sample_size(rows: Rows, max_samples: int | None) -> int:
    """Return how many rows to sample; None takes all. An empty table is refused."""
    check_fittable(rows)
    n_rows = rows.shape[0]
    return n_rows if max_samples is None else min(check_count("max_samples", max_samples), n_rows)


def sampled_positions(rows: Rows, seed: Seed, size: int) -> HostArray:
    """Return the positions of one sample, which is about to be taken."""
    sampled: HostArray = draw_samples(generator(seed), rows.shape[0], size, 1)[0]
    rows.prefetch(sampled)
    return sampled


def sample_reader(
    rows: Rows, sampled: HostArray
) -> tuple[Callable[[Array], tuple[Array, Array]], int]:
    """Return a function from some of the samples to rows and their places in those.

    A table that is smaller than its samples is read once and shared. The second result is
    how many values a fused kernel then has to gather for each sampled row.
    """
    (n_rows, n_features), backend = rows.shape, rows.fit_backend
    fits = rows.is_in_place or n_rows <= get_config().working_bytes // (16 * n_features)
    if fits and n_rows <= sampled.size and not backend.is_tracing:
        whole = rows.whole()
        return lambda some: (whole, some), 1 if backend.is_fused else n_features
    rows.prefetch(sampled)

    def read(some: Array) -> tuple[Array, Array]:
        listed = backend.xp.reshape(some, (-1,))
        places = backend.xp.reshape(positions(listed.shape[0], listed), some.shape)
        return rows.take(listed), places

    return read, n_features


def draw_samples(rng: np.random.Generator, population: int, size: int, count: int) -> HostArray:
    """Return `count` sorted samples, each of `size` distinct numbers below `population`.

    A larger sample than the population goes on into the padding of `engine.padding`.
    """
    if size >= population:
        return np.tile(np.arange(size), (count, 1))
    if count > 1 and size > _SMALL_SAMPLE and population <= _SMALL_POPULATION:
        return _with_lowest_keys(rng, population, size, count)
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


def _with_lowest_keys(
    rng: np.random.Generator, population: int, size: int, count: int
) -> HostArray:
    pairs = rng.integers(2**64, size=(count, -(-population // 2)), dtype=np.uint64)
    keys = pairs.view(np.uint32)[:, :population]
    is_taken = keys <= np.partition(keys, size - 1)[:, size - 1, None]
    places = np.flatnonzero(is_taken)
    if len(places) > count * size:  # two keys tie for a last place
        return _with_lowest_keys(rng, population, size, count)
    samples = places.reshape(count, size)
    samples -= np.arange(count)[:, None] * population
    return samples
