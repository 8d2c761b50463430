"""k-means: Lloyd's iteration from the seeds of greedy k-means++ (Arthur and Vassilvitskii)."""

import math

import numpy as np

from xpod._typing import HostArray

_SETTLED = 1e-4  # the centres' squared move in a round, over the columns' mean variance


def k_means(
    z: HostArray, rng: np.random.Generator, n_clusters: int, rounds: int = 300
) -> tuple[HostArray, HostArray]:
    """Return the centres of up to `n_clusters`, and each row's cluster. None is empty."""
    mean = z.mean(axis=0)
    by_column = np.ascontiguousarray((z - mean).T)
    norms = np.einsum("ij,ij->j", by_column, by_column)
    centres = by_column.T[_seeds(by_column, norms, rng, n_clusters)]
    settled = _SETTLED * norms.mean() / len(mean)
    for _ in range(rounds):
        closeness = centres @ by_column
        closeness -= np.sum(centres**2, axis=1, keepdims=True) / 2
        is_member = _is_first_highest(closeness)
        is_used = is_member.any(axis=1)
        members = is_member[is_used].astype(float)
        moved = members @ by_column.T / members.sum(axis=1, keepdims=True)
        centres, move = moved, np.sum((moved - centres[is_used]) ** 2)
        if move <= settled:
            break
    return centres + mean, members.argmax(axis=0)


def _is_first_highest(values: HostArray) -> HostArray:
    """Mark the highest of each column. This is several times as fast as `argmax`."""
    is_highest: HostArray = values == values.max(axis=0)
    if np.count_nonzero(is_highest) > values.shape[1]:
        is_highest &= is_highest.cumsum(axis=0) == 1
    return is_highest


def _seeds(
    by_column: HostArray, norms: HostArray, rng: np.random.Generator, count: int
) -> list[int]:
    """Draw rows in proportion to their squared distance from the seeds, and keep the best."""

    def squares_from(rows: HostArray) -> HostArray:
        squares: HostArray = (-2 * by_column.T[rows]) @ by_column
        squares += norms
        squares += norms[rows, None]
        return squares

    seeds = [int(rng.integers(len(norms)))]
    nearest, rounding = squares_from(np.array(seeds))[0], 1e-12 * norms.sum()
    while len(seeds) < count:
        running = np.maximum(nearest, 0).cumsum()
        if running[-1] <= rounding:  # every distinct row is a seed
            break
        tried = running.searchsorted(rng.random(2 + int(math.log(count))) * running[-1])
        options = np.minimum(squares_from(tried), nearest)
        best = options.sum(axis=1).argmin()
        seeds.append(int(tried[best]))
        nearest = options[best]
    return seeds
