"""From steps to sliding windows, and from the windows' scores back to steps."""

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from xpod._typing import HostArray
from xpod.algorithms.scorer import place
from xpod.backends import BACKEND_NAMES, HOST, Backend
from xpod.backends.base import FLOAT32, Scores, Stream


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
    model: Scores, windows: HostArray, backend: Backend, n_jobs: int | None
) -> HostArray:
    """Return ``model.score(windows)``, copying one block of them at a time."""
    backend = streaming(backend)
    dtype = FLOAT32 if windows.dtype == FLOAT32 else backend.widest_float
    parts: dict[int, HostArray] = {}

    def read(start: int, stop: int) -> HostArray:
        return np.ascontiguousarray(windows[start:stop], dtype)

    stream = Stream(windows.shape, read, parts.__setitem__, dtype, n_jobs)
    backend.score_stream(place(model, backend, dtype), stream)
    return np.concat([parts[start] for start in sorted(parts)])


def moving_sums(values: HostArray, width: int) -> HostArray:
    """Return the sum of each `width` consecutive values, along the first axis.

    Each is the end of one block plus the start of the next. Differences of one running sum
    would lose every small value that follows a huge one.
    """
    count, rest = len(values), values.shape[1:]
    blocks = np.zeros((count // width + 1, width, *rest))
    blocks.reshape(-1, *rest)[:count] = values
    sums = np.cumsum(blocks[:, ::-1], axis=1)[:, ::-1].copy()
    sums[:-1, 1:] += np.cumsum(blocks[1:, :-1], axis=1)
    return sums.reshape(-1, *rest)[: count - width + 1]


def covering_means(scores: HostArray, window: int) -> HostArray:
    """Return, for each step, the mean score of the windows that cover it."""
    lowest = float(scores.min())  # taken out, so that equal scores give exactly equal means
    shares = np.pad((scores.astype(np.float64) - lowest) / window, window - 1)
    rising = np.arange(1, len(scores) + window)
    covers = np.minimum(np.minimum(rising, rising[::-1]), min(window, len(scores)))
    with np.errstate(over="ignore"):  # by rounding, at the largest float
        return moving_sums(shares, window) * (window / covers) + lowest
