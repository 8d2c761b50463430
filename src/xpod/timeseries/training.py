"""Train a network on sampled windows, and stop when it no longer does better on unseen steps."""

import math
from collections.abc import Callable
from numbers import Real
from typing import Any, Protocol, TypeVar

import numpy as np
from tqdm.auto import tqdm

from xpod._typing import Array, HostArray
from xpod.algorithms.series.units import bounded
from xpod.algorithms.series.windows import windows_at, windows_of
from xpod.backends import backend_for, to_host
from xpod.engine.checks import check_count
from xpod.timeseries.extra import need

Network = TypeVar("Network")

_BATCHES = 32  # in an epoch
_UNSEEN_BATCHES = 8
_LEAST_GAIN = 0.005  # the share by which the loss must fall for an epoch to count as better


class Settings(Protocol):
    """The parameters that both networks' estimators have."""

    max_epochs: int
    patience: int
    learning_rate: float
    verbose: bool


def train(
    settings: Settings,
    network: Network,
    errors_of: Callable[..., tuple[Array, Array]],
    z: Array,
    is_unseen: HostArray,
    *,
    window: int,
    batch_size: int,
    noise: float,
    rng: np.random.Generator,
) -> Network:
    """Return the network as it was after its best epoch.

    ``errors_of(network, noisy, clean, counts)`` gets windows as rows, and for each of their
    steps whether its error counts. The steps that `is_unseen` marks count only for stopping.
    """
    max_epochs = check_count("max_epochs", settings.max_epochs)
    patience = check_count("patience", settings.patience)
    rate = check_amount("learning_rate", settings.learning_rate)
    need(settings, "jax", "optax")
    from xpod.backends.jax_training import descend

    if not backend_for(z).xp.any(z != 0):  # an untrained network gets a constant series right
        return network

    def batch(counts: HostArray, ends: HostArray, *shape: int) -> tuple[HostArray, ...]:
        starts = np.maximum(rng.choice(ends, shape) - (window - 1), 0)
        clean = bounded(to_host(windows_at(z, starts, window))).astype(np.float32)
        noisy = clean + noise * rng.standard_normal(clean.shape, np.float32) if noise else clean
        return noisy, clean, windows_of(counts[:, None], window)[starts]

    unseen = batch(is_unseen, np.flatnonzero(is_unseen), _UNSEEN_BATCHES * batch_size)
    is_seen, every_end = ~is_unseen, np.arange(window - 1, z.shape[0])
    epochs = (batch(is_seen, every_end, _BATCHES, batch_size) for _ in range(max_epochs))
    best, lowest, waited = network, math.inf, 0
    label, is_quiet = type(settings).__name__, not settings.verbose
    with tqdm(total=max_epochs, desc=label, unit="epoch", disable=is_quiet) as bar:
        for trained, loss in descend(network, errors_of, epochs, unseen, rate):
            bar.set_postfix(loss=loss, refresh=False)
            bar.update()
            waited = 0 if loss < lowest * (1 - _LEAST_GAIN) else waited + 1
            if loss < lowest:
                best, lowest = trained, loss
            if waited == patience:
                break
    if lowest == math.inf:
        raise ValueError(f"Training diverged. Lower learning_rate, which is {rate:g}.")
    return best


def check_amount(name: str, value: Any, *, may_be_zero: bool = False) -> float:
    """Return a parameter that is a finite size, as a float."""
    if isinstance(value, Real) and (0 < float(value) < math.inf or (may_be_zero and value == 0)):
        return float(value)
    raise ValueError(f"{name} must be a positive number{' or 0' * may_be_zero}, got {value!r}.")
