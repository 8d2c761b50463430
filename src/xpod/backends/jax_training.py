"""Minimise a network's errors with JAX and Optax, on a GPU where JAX has one."""

from collections.abc import Callable, Iterable, Iterator
from functools import partial
from typing import Any, TypeVar

import jax
import jax.numpy as jnp
import optax

from xpod._typing import Array, HostArray
from xpod.backends.jax import start_beside_cupy

Network = TypeVar("Network")
# From a network and the arrays of a batch to errors, and to whether each one counts.
Errors = Callable[..., tuple[Array, Array]]
Batch = tuple[HostArray, ...]


def _optimiser(rate: float) -> Any:
    return optax.chain(optax.clip_by_global_norm(1.0), optax.adam(rate))


def _loss(network: Any, batch: Batch, errors_of: Errors) -> Array:
    """Return the mean Huber loss, under which anomalies in the training series weigh little."""
    errors, counts = errors_of(network, *batch)
    counts = jnp.broadcast_to(counts, errors.shape)
    return jnp.sum(optax.huber_loss(errors), where=counts) / jnp.maximum(jnp.sum(counts), 1)


@partial(jax.jit, static_argnames="errors_of")
def _epoch(
    state: tuple[Any, Any], batches: Batch, unseen: Batch, rate: float, errors_of: Errors
) -> tuple[tuple[Any, Any], Array]:
    def step(state: tuple[Any, Any], batch: Batch) -> tuple[tuple[Any, Any], None]:
        network, moments = state
        updates, moments = _optimiser(rate).update(
            jax.grad(_loss)(network, batch, errors_of), moments
        )
        return (optax.apply_updates(network, updates), moments), None

    state, _ = jax.lax.scan(step, state, batches)
    return state, _loss(state[0], unseen, errors_of)


def descend(
    network: Network, errors_of: Errors, epochs: Iterable[Batch], unseen: Batch, rate: float
) -> Iterator[tuple[Network, float]]:
    """Yield the network on the host after each epoch, with its loss on the `unseen` batch.

    An epoch is a batch with one more leading axis.
    """
    start_beside_cupy()
    state, unseen = (network, _optimiser(rate).init(network)), jax.device_put(unseen)
    for batches in epochs:
        state, loss = _epoch(state, batches, unseen, rate, errors_of)
        yield jax.device_get(state[0]), float(loss)
