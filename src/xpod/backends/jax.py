"""JAX: one compiled loop over blocks of rows, and within it one over the ensemble."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any, Self

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax
from jax.sharding import NamedSharding, PartitionSpec

from xpod._typing import Array, DType, HostArray
from xpod.backends.base import (
    FLOAT32,
    FLOAT64,
    Backend,
    Carry,
    Cost,
    Scores,
    Stream,
    by_halves,
    leading_size,
    slice_all,
)
from xpod.backends.threads import run_in_threads, thread_count
from xpod.config import get_config

_MOST_CPU_ROWS = 2**14
_FEWEST_ROWS = 16
_MOST_MEMBERS = 10  # in one step of a loop

# Its result is a placeholder exactly when operations are being recorded, as in jax.jit.
_probe = jax.jit(lambda: 0)


@dataclass(frozen=True)
class JaxBackend(Backend):
    """JAX on a device or a sharding of several, or while tracing, when `device` is None."""

    has_x64: bool

    name = "jax"
    kernels = "xla"

    @classmethod
    def holding(cls, array: Array) -> Self:
        is_tracing = isinstance(array, jax.core.Tracer) or isinstance(_probe(), jax.core.Tracer)
        return cls(jnp, None if is_tracing else array.device, jax.config.jax_enable_x64)

    @classmethod
    def current(cls) -> Self:
        return cls.holding(_probe())

    def devices(self) -> list[str]:
        return [f"{device.device_kind} {device.id}" for device in jax.devices()]

    @property
    def is_accelerator(self) -> bool:
        if self.device is None:
            return bool(jax.default_backend() != "cpu")
        device = next(iter(self.device.device_set)) if self._is_sharded else self.device
        return bool(device.platform != "cpu")

    @property
    def is_tracing(self) -> bool:
        return self.device is None

    @property
    def _is_sharded(self) -> bool:
        return isinstance(self.device, jax.sharding.Sharding)

    @property
    def widest_float(self) -> DType:
        return FLOAT64 if self.has_x64 else FLOAT32

    @property
    def scratch_bytes(self) -> int:
        return get_config().working_bytes // (1 if self.is_accelerator else 4)  # XLA keeps few

    def from_host(self, array: HostArray) -> Array:
        array = self._narrowed(array)
        if self.is_tracing:
            return jnp.asarray(array)
        everywhere = self.device.update(spec=PartitionSpec()) if self._is_sharded else self.device
        return jax.device_put(array, everywhere)

    def rows_from_host(self, array: HostArray) -> Array:
        if not isinstance(self.device, NamedSharding):
            return self.from_host(array)
        by_rows = self.device.update(spec=PartitionSpec(*self.device.spec[:1]))
        return jax.device_put(self._narrowed(array), by_rows)

    def to_host(self, array: Array) -> HostArray:
        return np.asarray(array)

    def host_view(self, array: Array) -> HostArray | None:
        # Slicing and padding in NumPy spares XLA a compilation for each new row count.
        is_plain = not (self.is_tracing or self._is_sharded or self.is_accelerator)
        return np.asarray(array) if is_plain and array.dtype.kind in "fiub" else None

    def reads(self, other: Backend) -> bool:
        return self.is_tracing or other.device == self.device

    def hold(self, array: Array) -> Array:
        # What is made while tracing must not outlive the trace, so NumPy arrays stay such.
        if self.is_tracing and isinstance(array, np.ndarray | np.generic):
            return self._narrowed(array)
        return super().hold(array)

    def forget_traces(self) -> None:
        jax.clear_caches()

    def take(self, array: Array, indices: Array) -> Array:
        sharding = jax.typeof(indices).sharding
        if isinstance(self.device, NamedSharding):
            sharding = self.device.update(spec=sharding.spec)
        elif not sharding.mesh.explicit_axes:
            sharding = jax.typeof(array).sharding.update(spec=PartitionSpec())
        gather = jnp.asarray(array).at[indices].get
        return gather(
            mode="promise_in_bounds",
            wrap_negative_indices=False,
            out_sharding=sharding if sharding.mesh.explicit_axes else None,
        )

    # XLA fuses elementwise steps with what feeds them, but on the CPU not reductions.

    def dot(self, left: Array, right: Array) -> Array:
        return by_halves(jnp.add, left * right, -1)

    def matmul(self, left: Array, right: Array) -> Array:
        return jnp.matmul(left, right, precision=lax.Precision.HIGHEST)  # not TF32

    def lowest(self, values: Array, axis: int) -> Array:
        return by_halves(jnp.minimum, values, axis)

    def smallest(self, values: Array, k: int) -> Array:
        if jax.device_count() > 1:  # top_k would bring sharded rows together
            return super().smallest(values, k)
        return lax.top_k(-values, k)[1]

    def searchsorted(self, table: Array, values: Array, side: str) -> Array:
        search = partial(jnp.searchsorted, side=side)
        return (_on_each_device(search) if _has_explicit_axes(values) else search)(table, values)

    def erf(self, values: Array) -> Array:
        return lax.erf(values)

    def update(
        self, scores: Array, indices: HostArray, change: Callable[[HostArray], HostArray]
    ) -> Array:
        if self._is_sharded:
            return super().update(scores, indices, change)
        return scores.at[indices].set(change(np.asarray(scores[indices])).astype(scores.dtype))

    def sort(self, scores: Array) -> Array:
        with jax.ensure_compile_time_eval():  # the result is kept
            return jnp.sort(self._whole(scores), stable=False)

    def total(self, term: Callable[[Array], Array], scores: Array) -> float:
        return super().total(term, self._whole(scores))

    def _whole(self, scores: Array) -> Array:
        """Return scores on one device. A direct move could keep an explicit mesh in their type."""
        return jax.device_put(np.asarray(scores)) if len(scores.devices()) > 1 else scores

    def repeat(self, step: Callable[[Carry], Carry], carry: Carry, times: int) -> Carry:
        return lax.fori_loop(0, times, lambda _, carry: step(carry), carry)  # type: ignore[no-any-return]

    def fold(
        self,
        step: Callable[..., Carry],
        carry: Carry,
        arrays: Sequence[Array | None],
        group: int,
    ) -> Carry:
        count = leading_size(arrays)
        whole = count - count % group if count > group else 0
        if whole:
            groups = jax.tree.map(
                lambda array: array[:whole].reshape(-1, group, *array.shape[1:]), list(arrays)
            )
            carry, _ = lax.scan(lambda carry, some: (step(carry, *some), None), carry, groups)
        return step(carry, *slice_all(arrays, whole, count)) if whole < count else carry

    def members_at_once(self, cost: Cost) -> int:
        if cost.gathers and not self.is_accelerator:
            return 1  # it stays in the cache
        most = min(_MOST_MEMBERS, super().members_at_once(cost))
        return max(group for group in range(1, most + 1) if cost.members % group == 0)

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

    def block_rows(self, model: Scores, n_features: int) -> int:
        rows = max(_FEWEST_ROWS, super().block_rows(model, n_features))
        return 1 << (rows if self.is_accelerator else min(rows, _MOST_CPU_ROWS)).bit_length() - 1

    def score_array(self, model: Scores, X: Array, advance: Callable[[int], Any]) -> Array:
        n_rows, rows = X.shape[0], self.block_rows(model, X.shape[1])
        if self.is_tracing or self._is_sharded:
            return _score(model, X, rows)
        scores = _score(model, jnp.pad(X, ((0, _bucket(n_rows) - n_rows), (0, 0))), rows)
        advance(n_rows)
        return scores[:n_rows]

    def score_stream(self, model: Scores, stream: Stream) -> None:
        n_rows, n_features = stream.shape
        rows = self.block_rows(model, n_features)
        size = min(rows, _bucket(n_rows))

        def score_block(start: int) -> None:
            block = stream.read(start, min(start + size, n_rows))
            padded = np.zeros((size, n_features), stream.dtype)
            padded[: len(block)] = block
            with jax.enable_x64(self.has_x64):  # a caller's context ends at its own thread
                scores = _score(model, jax.device_put(padded, self.device), rows)
            stream.write(start, np.array(scores)[: len(block)])

        # On a GPU, one thread copies while the other's block is computed.
        threads = 2 if self.is_accelerator else thread_count(stream.n_jobs)
        run_in_threads(score_block, range(0, n_rows, size), threads)


def _bucket(n_rows: int) -> int:
    """Round a row count up to one of a few, so that each is compiled once."""
    bits = (n_rows - 1).bit_length()
    if bits <= 16:
        return max(_FEWEST_ROWS, 4 ** ((bits + 1) // 2))
    step = 2 ** (bits - 3)
    return -(-n_rows // step) * step  # type: ignore[no-any-return]


@partial(jax.jit, static_argnames="rows")
def _score(model: Scores, X: Array, rows: int) -> Array:
    # Given constants, XLA would fold the two parts of the centre into one rounded number.
    model = lax.optimization_barrier(model)
    if _has_explicit_axes(X):
        return _on_each_device(partial(_score_blocks, rows=rows, devices=1))(model, X)
    return _score_blocks(model, X, rows, jax.device_count())


def _has_explicit_axes(array: Array) -> bool:
    return bool(jax.typeof(array).sharding.mesh.explicit_axes)


def _on_each_device(function: Callable[[Any, Array], Array]) -> Callable[[Any, Array], Array]:
    """Apply ``function(model, rows)`` to each device's rows, with the whole model."""

    def apply(model: Any, X: Array) -> Array:
        sharding = jax.typeof(X).sharding
        specs = PartitionSpec(), PartitionSpec(sharding.spec[0])
        model, X = (
            jax.reshard(a, sharding.update(spec=s)) for a, s in zip((model, X), specs, strict=True)
        )
        options = {"mesh": sharding.mesh, "in_specs": specs, "out_specs": specs[1]}
        return jax.shard_map(function, check_vma=False, **options)(model, X)

    return apply


def _score_blocks(model: Scores, X: Array, rows: int, devices: int) -> Array:
    """Score a block of each device's share at a time, so that sharded rows stay in place."""
    n_rows = X.shape[0]
    if not isinstance(n_rows, int):
        shares, rows = 1, jax.core.min_dim(rows, n_rows)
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
    empty = jnp.zeros((*X.shape[:2], *each.shape[2:]), each.dtype)
    scores = lax.fori_loop(0, (X.shape[1] + rows - 1) // rows, score_block, empty)
    return scores.reshape(n_rows, *each.shape[2:])


BACKEND_CLASS = JaxBackend
