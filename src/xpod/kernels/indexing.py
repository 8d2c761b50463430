"""Gathers for whole groups of ensemble members, from the standard's one-dimensional `take`."""

from xpod._typing import Array
from xpod.backends import backend_for


def take(array: Array, indices: Array) -> Array:
    """Return ``array[indices]`` for indices of any shape, all in range."""
    backend = backend_for(indices)
    xp = backend.xp
    taken = backend.take(array, xp.reshape(indices, (-1,)))
    return xp.reshape(taken, (*indices.shape, *array.shape[1:]))


def take_own(array: Array, indices: Array) -> Array:
    """Return ``array[m][indices[m]]`` for each member ``m`` along the first axis."""
    xp = backend_for(indices).xp
    members, length = array.shape[:2]
    if members > 1:
        starts = positions(members, indices) * length
        indices = indices + xp.reshape(starts, (members, *[1] * (indices.ndim - 1)))
    return take(xp.reshape(array, (members * length, *array.shape[2:])), indices)


def positions(count: int, like: Array) -> Array:
    """Return 0, 1, ... `count` - 1 with the dtype and device of `like`."""
    backend = backend_for(like)
    return backend.xp.arange(count, dtype=like.dtype, device=backend.device)
