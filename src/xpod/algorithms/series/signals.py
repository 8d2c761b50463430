"""What is derived once from stacked series (steps, series, channels), and sampled for a fit."""

import numpy as np

from xpod._typing import Array, HostArray
from xpod.algorithms.series.autoregression import Autoregression
from xpod.algorithms.series.features import PADDING, Signals, describe, stride_of
from xpod.algorithms.series.windows import beside, extended, moving_sums, padded
from xpod.backends import backend_for
from xpod.kernels.indexing import positions, take

LEAD_IN = 2  # steps before a window, which its first slope and bend depend on
_BLOCK_VALUES = 2**17


def derive_signals(z: Array, doubt: Array, forecast: Autoregression, lead_in: int) -> Signals:
    """Return the signals. A step's doubt includes that of the `lead_in` steps before it."""
    return backend_for(z).compile(_derive, "lead_in")(
        z, doubt, beside(forecast, z), lead_in=lead_in
    )


def _derive(z: Array, doubt: Array, forecast: Autoregression, lead_in: int) -> Signals:
    xp, earlier = backend_for(z).xp, extended(z, LEAD_IN, 0)
    changes = earlier[1:, ...] - earlier[:-1, ...]
    slopes, bends = xp.abs(changes[1:, ...]), xp.abs(changes[1:, ...] - changes[:-1, ...])
    errors = forecast.squares(z, doubt > PADDING / 2)
    doubt = moving_sums(padded(doubt, lead_in, 0, PADDING), lead_in + 1)
    return Signals(z, slopes, bends, errors, doubt[..., None])


def features_at(
    signals: Signals, starts: HostArray, window: int, views: tuple[str, ...]
) -> dict[str, HostArray]:
    """Return the features of the windows at `starts` (windows, series), on the host."""
    backend, (_, n_series, n_channels) = backend_for(signals.z), signals.z.shape
    budget = backend.scratch_bytes // 32 if backend.is_accelerator else _BLOCK_VALUES
    size = 1 << (budget // (window * n_series * n_channels)).bit_length()
    read = backend.compile(_describe_at, "window", "views")
    parts = [
        read(signals, backend.from_host(starts[at : at + size]), window=window, views=views)
        for at in range(0, len(starts), size)
    ]
    return {
        name: np.concat([backend.to_host(part[name])[0] for part in parts], dtype=float)
        for name in parts[0]
    }


def _describe_at(
    signals: Signals, starts: Array, window: int, views: tuple[str, ...]
) -> dict[str, Array]:
    xp, n_series = backend_for(starts).xp, starts.shape[1]
    steps = positions(window, starts)[:, None, None] + starts
    rows = steps * n_series + positions(n_series, starts)
    windows = (take(xp.reshape(part, (-1, part.shape[2])), rows) for part in signals)
    return describe(Signals(*windows), window, stride_of(window), views)
