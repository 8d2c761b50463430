"""From steps to sliding windows, and from the windows' scores back to steps.

Time is always the first axis.
"""

import operator
from collections.abc import Callable, Iterator
from typing import TypeVar

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from xpod._typing import Array, HostArray
from xpod.backends import HOST, backend_for
from xpod.backends.base import FLOAT32
from xpod.engine.executor import Executor
from xpod.engine.model import BlockModel, map_arrays
from xpod.engine.placement import to_device
from xpod.engine.runners import HostBlocks, runner_for
from xpod.kernels.indexing import positions, take

Summary = TypeVar("Summary")  # an array, or a record of arrays


def check_length(values: Array, fewest: int, what: str) -> None:
    """Refuse a series of fewer steps than `what` needs."""
    if (n_steps := values.shape[0]) < fewest:
        raise ValueError(f"{what} needs at least {fewest} steps, but X has {n_steps}.")


def on_backend(values: Array, executor: Executor) -> Array:
    """Return the values where the executor computes. Only float32 values stay float32."""
    home = backend_for(values)
    backend = executor.backend_for(home)
    dtype = FLOAT32 if values.dtype == home.xp.float32 else backend.widest_float
    return values if backend == home else to_device(values, backend, dtype)


def beside(record: Summary, values: Array) -> Summary:
    """Return a record, or an array, on the device of `values` and in their float type."""
    backend = backend_for(values)
    return to_device(record, backend, backend.float_of(values))


def windows_of(values: HostArray, window: int, stride: int = 1) -> HostArray:
    """Return a view (windows, window * channels) of `values` (steps, channels), step by step."""
    channels = values.shape[1]
    return sliding_window_view(values.reshape(-1), window * channels)[:: stride * channels]


def windows_at(values: Array, starts: HostArray, window: int) -> Array:
    """Return a copy of the windows that begin at `starts`, as rows like those of `windows_of`."""
    backend = backend_for(values)
    if backend is HOST:
        return windows_of(values, window)[starts]
    first = backend.from_host(starts)
    steps = take(values, first[..., None] + positions(window, first))
    return backend.xp.reshape(steps, (*starts.shape, -1))


def window_blocks(values: Array, window: int, stride: int = 1) -> Iterator[Array]:
    """Yield all the windows of `values`, a block of rows at a time."""
    starts = np.arange(0, values.shape[0] - window + 1, stride)
    size = max(1, backend_for(values).scratch_bytes // (16 * window * values.shape[1]))
    for first in range(0, len(starts), size):
        yield windows_at(values, starts[first : first + size], window)


def score_windows(
    model: BlockModel, values: Array, window: int, executor: Executor, stride: int = 1
) -> Array:
    """Return ``model.score`` of the windows of `values`, computed where those are."""
    backend, model = backend_for(values), beside(model, values)
    runner = runner_for(backend)
    if backend is not HOST:
        blocks = window_blocks(values, window, stride)
        return backend.xp.concat([runner.score_array(model, X, lambda _: None) for X in blocks])
    windows = windows_of(values, window, stride)
    parts: dict[int, HostArray] = {}

    def read(start: int, stop: int) -> HostArray:
        return np.ascontiguousarray(windows[start:stop])

    dtype = backend.float_of(values)
    runner.score_blocks(
        model, HostBlocks(windows.shape, read, parts.__setitem__, dtype, executor.n_jobs)
    )
    return np.concat([parts[start] for start in sorted(parts)])


def padded(values: Array, before: int, after: int, fill: float = 0) -> Array:
    """Return the values with so many steps of `fill` at each end."""
    backend = backend_for(values)
    xp, options = backend.xp, {"dtype": values.dtype, "device": backend.device}
    first, last = (xp.full((n, *values.shape[1:]), fill, **options) for n in (before, after))
    return xp.concat([first, values, last])


def extended(values: Array, before: int, after: int) -> Array:
    """Return the values with the first and the last one repeated so many times more."""
    xp = backend_for(values).xp
    first = xp.broadcast_to(values[:1, ...], (before, *values.shape[1:]))
    last = xp.broadcast_to(values[-1:, ...], (after, *values.shape[1:]))
    return xp.concat([first, values, last])


def slide(
    join: Callable[[Summary, Summary, float], Summary], steps: Summary, width: int
) -> Summary:
    """Return a summary of each `width` consecutive steps, in about log2(width) passes.

    ``join(earlier, later, share of the later)`` summarises two adjacent stretches. Differences
    of one running sum would be quicker, but would lose every small value after a huge one.
    """

    def joined(earlier: Summary, size: int, later: Summary, added: int) -> Summary:
        head = map_arrays(lambda array: array[: array.shape[0] - added, ...], earlier)
        tail = map_arrays(lambda array: array[size:, ...], later)
        return join(head, tail, added / (size + added))

    total, size = steps, 1
    for bit in f"{width:b}"[1:]:
        total, size = joined(total, size, total, size), 2 * size
        if bit == "1":
            total, size = joined(total, size, steps, 1), size + 1
    return total


def moving(combine: Callable[[Array, Array], Array], values: Array, width: int) -> Array:
    """Return the sum, the maximum or the like of each `width` consecutive values."""
    return slide(lambda earlier, later, _: combine(earlier, later), values, width)


def moving_sums(values: Array, width: int) -> Array:
    """Return the sum of each `width` consecutive values."""
    return moving(operator.add, values, width)


def moving_rms(squares: Array, width: int) -> Array:
    """Return the root of the mean of each `width` consecutive squares."""
    return backend_for(squares).xp.sqrt(moving_sums(squares, width) / width)


@np.errstate(over="ignore")  # by rounding, at the largest float
def covering_means(scores: Array, window: int) -> Array:
    """Return, for each step, the mean score of the windows that cover it."""
    xp, margin = backend_for(scores).xp, window - 1
    lowest = xp.min(scores)  # taken out, so that equal scores give exactly equal means
    most = min(window, scores.shape[0])  # windows over a step
    sums = moving_sums(padded((scores - lowest) / most, margin, margin), window)
    rising = xp.clip(positions(sums.shape[0], sums) + 1, 1, most)
    return sums * (most / xp.minimum(rising, xp.flip(rising))) + lowest
