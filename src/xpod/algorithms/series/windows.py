"""From steps to sliding windows, and from the windows' scores back to steps."""

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from xpod._typing import HostArray
from xpod.backends import BACKEND_NAMES, HOST, Backend
from xpod.backends.base import FLOAT32
from xpod.engine.model import BlockModel
from xpod.engine.placement import to_device
from xpod.engine.runners import HostBlocks, runner_for


def check_length(values: HostArray, fewest: int, what: str) -> None:
    """Refuse a series of fewer steps than `what` needs."""
    if len(values) < fewest:
        raise ValueError(f"{what} needs at least {fewest} steps, but X has {len(values)}.")


def windows_of(values: HostArray, window: int, stride: int = 1) -> HostArray:
    """Return a view (windows, window * channels) of `values` (steps, channels), step by step."""
    channels = values.shape[1]
    return sliding_window_view(values.reshape(-1), window * channels)[:: stride * channels]


def streaming(backend: Backend) -> Backend:
    """Return the backend if it takes blocks of rows from the host, and else the host."""
    return backend if backend.name in BACKEND_NAMES else HOST


def score_windows(
    model: BlockModel, windows: HostArray, backend: Backend, n_jobs: int | None
) -> HostArray:
    """Return ``model.score(windows)``, copying one block of them at a time."""
    backend = streaming(backend)
    dtype = FLOAT32 if windows.dtype == FLOAT32 else backend.widest_float
    parts: dict[int, HostArray] = {}

    def read(start: int, stop: int) -> HostArray:
        return np.ascontiguousarray(windows[start:stop], dtype)

    blocks = HostBlocks(windows.shape, read, parts.__setitem__, dtype, n_jobs)
    runner_for(backend).score_blocks(to_device(model, backend, dtype), blocks)
    return np.concat([parts[start] for start in sorted(parts)])


def moving_sums(values: HostArray, width: int, margin: int = 0) -> HostArray:
    """Return the sum of each `width` consecutive values, with `margin` zeros at both ends.

    Each is the end of one block plus the start of the next. Differences of one running sum
    would lose every small value that follows a huge one.
    """
    count = len(values) + 2 * margin
    blocks = np.zeros((count // width + 1, width))
    blocks.ravel()[margin : count - margin] = values
    sums = np.empty_like(blocks)
    np.cumsum(blocks[:, ::-1], axis=1, out=sums[:, ::-1])
    sums[:-1, 1:] += np.cumsum(blocks, axis=1, out=blocks)[1:, :-1]
    return sums.ravel()[: count - width + 1]


def moving_rms(squares: HostArray, width: int) -> HostArray:
    """Return the root of the mean of each `width` consecutive squares."""
    means = moving_sums(squares, width)
    means /= width
    return np.sqrt(means, out=means)


@np.errstate(over="ignore")  # by rounding, at the largest float
def covering_means(scores: HostArray, window: int) -> HostArray:
    """Return, for each step, the mean score of the windows that cover it."""
    lowest = float(scores.min())  # taken out, so that equal scores give exactly equal means
    most = min(window, len(scores))  # windows over a step
    shares = np.subtract(scores, lowest, dtype=np.float64)
    shares /= most
    means = moving_sums(shares, window, margin=window - 1)
    for from_an_end in (means, means[::-1]):
        from_an_end[: most - 1] *= most / np.arange(1, most)
    means += lowest
    return means
