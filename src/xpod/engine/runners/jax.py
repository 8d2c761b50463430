"""JAX: one compiled loop over blocks of rows."""

import math
from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax

from xpod._typing import Array
from xpod.backends.base import leading_size
from xpod.backends.jax import JaxBackend, has_explicit_axes, on_each_device, standard_promotion
from xpod.backends.jax_callback import Forms, either, result_types
from xpod.backends.threads import run_in_threads, thread_count
from xpod.config import get_config
from xpod.engine.model import BlockModel, arrays_of, is_on_host
from xpod.engine.runners.base import HostBlocks, Runner

_MOST_CPU_ROWS = 2**14
_FEWEST_ROWS = 16
# A callback must recognise a model that is an argument at each call. This is the cost, for the
# call and for each byte of the model, in units of `Cost.work` in the Array API form.
_WORK_FOR_A_CALL, _WORK_FOR_A_BYTE = 2**20, 4
_GATHERING = 16  # in that form, an ensemble whose members gather is this many times slower


class JaxRunner(Runner):
    """Runs on a device or a sharding, or records the work in a trace."""

    backend: JaxBackend

    def map_members(
        self,
        step: Callable[..., tuple[Array, ...]],
        arrays: Sequence[Array | None],
        width: int,
        n_jobs: int | None = None,
    ) -> tuple[Array, ...]:
        def one_member(member: list[Array | None]) -> tuple[Array, ...]:
            return tuple(part[0] for part in step(*jax.tree.map(lambda a: a[None], member)))

        count = leading_size(arrays)
        most = max(1, get_config().working_bytes // (64 * width))
        group = max(size for size in range(1, min(most, count) + 1) if count % size == 0)
        return tuple(lax.map(one_member, list(arrays), batch_size=group))

    def block_rows(self, model: BlockModel, n_features: int) -> int:
        rows = max(_FEWEST_ROWS, super().block_rows(model, n_features))
        rows = rows if self.backend.is_accelerator else min(rows, _MOST_CPU_ROWS)
        return 1 << (rows.bit_length() - 1)  # rounded down to a power of two

    def score_array(self, model: BlockModel, X: Array, advance: Callable[[int], Any]) -> Array:
        n_rows, rows = X.shape[0], self.block_rows(model, X.shape[1])
        if self.backend.is_tracing or self.backend.is_sharded:
            return _score(model, X, rows)
        # Filled up with its own rows: a made-up one may be equally near to all stored points.
        scores = _score(model, jnp.resize(X, (_bucket(n_rows), X.shape[1])), rows)
        advance(n_rows)
        return scores[:n_rows]

    def score_traced(self, model: BlockModel, X: Array, fused: Callable[..., Any]) -> Array:
        known, rows = model if is_on_host(model) else None, self.block_rows(model, X.shape[1])

        def portable(X: Array, given: BlockModel | None) -> tuple[Array]:
            return (_score(given or known, X, rows),)

        forms, types = Forms(portable, fused), result_types(portable, X, model)
        if known:
            return either(forms, X, None, types)[0]
        size = sum(array.size * array.dtype.itemsize for array in arrays_of(model))
        cost = model.cost
        work = cost.work * (_GATHERING if cost.gathers and cost.members > 1 else 1)
        fewest_rows = 1 + (_WORK_FOR_A_CALL + _WORK_FOR_A_BYTE * size) // work
        return either(forms, X, model, types, fewest_rows)[0]

    def score_blocks(self, model: BlockModel, blocks: HostBlocks) -> None:
        n_rows, n_features = blocks.shape
        rows = self.block_rows(model, n_features)
        size = min(rows, _bucket(n_rows))

        def score_block(start: int) -> None:
            block = blocks.read(start, min(start + size, n_rows))
            padded = np.resize(block.astype(blocks.dtype, copy=False), (size, n_features))
            with jax.enable_x64(self.backend.has_x64):  # a caller's context ends at its own thread
                scores = _score(model, jax.device_put(padded, self.backend.device), rows)
            blocks.write(start, np.array(scores)[: len(block)])

        # On a GPU, one thread copies while the other's block is computed.
        threads = 2 if self.backend.is_accelerator else thread_count(blocks.n_jobs)
        run_in_threads(score_block, range(0, n_rows, size), threads)


def _bucket(n_rows: int) -> int:
    """Round a row count up to one of a few, so that each is compiled once."""
    bits = (n_rows - 1).bit_length()
    if bits <= 16:
        return max(_FEWEST_ROWS, 4 ** ((bits + 1) // 2))
    step = 2 ** (bits - 3)
    return -(-n_rows // step) * step  # type: ignore[no-any-return]


@partial(jax.jit, static_argnames="rows")
@standard_promotion()
def _score(model: BlockModel, X: Array, rows: int) -> Array:
    # Given constants, XLA would fold the two parts of the centre into one rounded number.
    model = lax.optimization_barrier(model)
    if has_explicit_axes(X):
        return on_each_device(partial(_loop_over_blocks, rows=rows, devices=1))(model, X)
    return _loop_over_blocks(model, X, rows, jax.device_count())


def _loop_over_blocks(model: BlockModel, X: Array, rows: int, devices: int) -> Array:
    """Score a block of each device's share at a time, so that sharded rows stay in place."""
    n_rows = X.shape[0]
    if not isinstance(n_rows, int):
        shares, rows = 1, jax.core.min_dim(rows, n_rows)
    elif n_rows == 0:
        return _loop_over_blocks(model, jnp.zeros((1, X.shape[1]), X.dtype), rows, 1)[:0]
    elif n_rows // (shares := math.gcd(n_rows, devices)) <= rows and shares == 1:
        return model.score(X)
    else:
        rows = min(rows, n_rows // shares)
    X = X.reshape(shares, n_rows // shares, X.shape[1])
    score = jax.checkpoint(jax.vmap(model.score))  # a gradient keeps no block's intermediates

    def score_block(block: Array, scores: Array) -> Array:
        # A slice that would pass the end is moved back, and scores some rows again.
        some = lax.dynamic_slice_in_dim(X, block * rows, rows, axis=1)
        return lax.dynamic_update_slice_in_dim(scores, score(some), block * rows, axis=1)

    each = jax.eval_shape(score, X[:, :1])
    # Like X, so that it varies over the same axes of a shard_map.
    empty = jnp.zeros_like(X, each.dtype, (*X.shape[:2], *each.shape[2:]))
    scores = lax.fori_loop(0, (X.shape[1] + rows - 1) // rows, score_block, empty)
    return scores.reshape(n_rows, *each.shape[2:])


RUNNER_CLASS = JaxRunner
