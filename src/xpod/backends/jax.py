"""JAX on one device, on a sharding of several, or while tracing."""

import os
from collections.abc import Callable, Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager
from dataclasses import dataclass
from functools import cache, partial
from importlib.util import find_spec
from typing import Any, Self

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax
from jax.extend.core import Primitive
from jax.interpreters import mlir
from jax.sharding import NamedSharding, PartitionSpec

from xpod._typing import Array, DType, HostArray
from xpod.backends.base import (
    FLOAT32,
    FLOAT64,
    Backend,
    Carry,
    Result,
    by_halves,
    leading_size,
    slice_all,
)
from xpod.backends.lending import cupy_beside
from xpod.backends.numpy import HOST
from xpod.backends.threads import PROCESS_SETTINGS
from xpod.config import get_config

# Its result is a placeholder exactly when operations are being recorded, as in jax.jit.
# It needs no device, so it does not start JAX.
_probe = Primitive("xpod_probe")
_probe.def_impl(lambda: np.False_)
_probe.def_abstract_eval(lambda: jax.typeof(np.False_))
mlir.register_lowering(_probe, mlir.lower_fun(lambda: np.False_, multiple_results=False))
_PREALLOCATE = "XLA_PYTHON_CLIENT_PREALLOCATE"
_MEMORY_SETTINGS = _PREALLOCATE, "XLA_PYTHON_CLIENT_MEM_FRACTION", "XLA_CLIENT_MEM_FRACTION"


@cache
def start_beside_cupy() -> None:
    """Start JAX so that it takes a card's memory as it needs it, and not three quarters at once.

    Nothing changes if CuPy is not installed, JAX has started, or the user has made a choice.
    """
    with PROCESS_SETTINGS:
        if find_spec("cupy") is None or any(name in os.environ for name in _MEMORY_SETTINGS):
            return
        os.environ[_PREALLOCATE] = "false"
        try:
            jax.devices()  # which reads it
        finally:
            del os.environ[_PREALLOCATE]


@dataclass(frozen=True)
class JaxBackend(Backend):
    """`device` is a device or a sharding, or None while tracing."""

    has_x64: bool

    name = "jax"
    kernels = "xla"
    compiles_loops = True

    @classmethod
    def holding(cls, array: Array) -> Self:
        is_tracing = isinstance(array, jax.core.Tracer) or cls.is_compiling()
        return cls(jnp, None if is_tracing else array.device, jax.config.jax_enable_x64)

    @classmethod
    def current(cls) -> Self:
        start_beside_cupy()
        return cls.holding(jnp.zeros(()))

    def active(self) -> AbstractContextManager[Any]:
        return standard_promotion()

    def devices(self) -> list[str]:
        return [f"{device.device_kind} {device.id}" for device in jax.devices()]

    @property
    def is_accelerator(self) -> bool:
        if self.device is None:
            return bool(jax.default_backend() != "cpu")
        device = next(iter(self.device.device_set)) if self.is_sharded else self.device
        return bool(device.platform != "cpu")

    @property
    def is_tracing(self) -> bool:
        return self.device is None

    @property
    def is_sharded(self) -> bool:
        return isinstance(self.device, jax.sharding.Sharding)

    @property
    def lender(self) -> Backend | None:
        if self.is_tracing or self.is_sharded or not self.is_fused:
            return None
        if not self.is_accelerator:
            return HOST if HOST.is_fused else None
        is_cuda = "cuda" in self.device.client.platform_version.lower()
        return cupy_beside(self, self.device.local_hardware_id) if is_cuda else None

    @contextmanager
    def lent(self, array: Array) -> Iterator[Array]:
        from xpod.backends.cupy import CupyBackend, borrowed

        with CupyBackend.on(self.device.local_hardware_id).active():
            yield borrowed(array)

    def adopt(self, array: Array) -> Array:
        from xpod.backends.cupy import CupyBackend

        CupyBackend.holding(array).synchronize()  # JAX may free the rows once they are given back
        # A copy, so that CuPy's pool can have its memory back. from_dlpack makes none on a card.
        return jax.device_put(jnp.from_dlpack(array), may_alias=False).block_until_ready()

    def is_half(self, array: Array) -> bool:
        return array.dtype.itemsize < 4 and bool(jnp.issubdtype(array.dtype, jnp.floating))

    @property
    def widest_float(self) -> DType:
        return FLOAT64 if self.has_x64 else FLOAT32

    @property
    def scratch_bytes(self) -> int:
        config = get_config()  # XLA keeps few intermediates
        return config.gpu_working_bytes if self.is_accelerator else config.working_bytes // 4

    def from_host(self, array: HostArray) -> Array:
        array = self._narrowed(array)
        if self.is_tracing:
            return jnp.asarray(array)
        everywhere = self.device.update(spec=PartitionSpec()) if self.is_sharded else self.device
        return jax.device_put(array, everywhere)

    def rows_from_host(self, array: HostArray) -> Array:
        if not isinstance(self.device, NamedSharding):
            return self.from_host(array)
        by_rows = self.device.update(spec=PartitionSpec(*self.device.spec[:1]))
        return jax.device_put(self._narrowed(array), by_rows)

    def to_host(self, array: Array) -> HostArray:
        return np.asarray(array, FLOAT32 if self.is_half(array) else None)

    def unsharded(self, array: Array) -> Array:
        # Through the host: a direct move could keep an explicit mesh in the array's type.
        return jax.device_put(np.asarray(array)) if len(array.devices()) > 1 else array

    def host_view(self, array: Array) -> HostArray | None:
        # Slicing and padding in NumPy spares XLA a compilation for each new row count.
        is_plain = not (self.is_tracing or self.is_sharded or self.is_accelerator)
        is_number = array.dtype.kind in "fiub" or self.is_half(array)
        return np.asarray(array) if is_plain and is_number else None

    def reads(self, other: Backend) -> bool:
        return self.is_tracing or other.device == self.device

    def hold(self, array: Array) -> Array:
        # What is made while tracing must not outlive the trace, so NumPy arrays stay such.
        if not isinstance(array, np.ndarray | np.generic):
            return array
        return (self._narrowed if self.is_tracing else self.from_host)(np.asarray(array))

    def seed_words(self, seed: Array) -> Array:
        is_key = jnp.issubdtype(seed.dtype, jax.dtypes.prng_key)
        return jax.random.key_data(seed) if is_key else seed

    def call_on_host(self, function: Callable[..., Any], like: Any, *arguments: Array) -> Any:
        # As bytes, since a callback's thread may lack the 64-bit types of the caller's.
        given, types = [(a.dtype, a.shape) for a in arguments], jax.eval_shape(lambda a: a, like)

        def on_host(*arrays: Array) -> Any:
            values = [
                np.asarray(a).view(t).reshape(s) for a, (t, s) in zip(arrays, given, strict=True)
            ]
            return jax.tree.map(lambda a, t: _bytes(a.astype(t.dtype)), function(*values), types)

        sizes = jax.eval_shape(partial(jax.tree.map, _bytes), types)
        results = jax.pure_callback(
            on_host, sizes, *map(_bytes, arguments), vmap_method="sequential"
        )
        return jax.tree.map(lambda a, t: a.view(t.dtype).reshape(t.shape), results, types)

    @staticmethod
    def is_compiling() -> bool:
        return isinstance(_probe.bind(), jax.core.Tracer)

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

    def detach(self, array: Array) -> Array:
        return lax.stop_gradient(array)

    # XLA fuses elementwise steps with what feeds them, but on the CPU not reductions.

    def dot(self, left: Array, right: Array) -> Array:
        return by_halves(jnp.add, left * right, -1)

    def matmul(self, left: Array, right: Array) -> Array:
        return jnp.matmul(left, right, precision=lax.Precision.HIGHEST)  # not TF32

    def coarse_matmul(self, left: Array, right: Array) -> Array:
        is_card = self.is_accelerator and jax.default_backend() == "gpu"  # a TPU would keep 8 bits
        return jnp.matmul(left, right, precision="tensorfloat32" if is_card else "highest")

    def lowest(self, values: Array, axis: int) -> Array:
        return by_halves(jnp.minimum, values, axis)

    def smallest(self, values: Array, k: int) -> Array:
        if jax.device_count() > 1:  # top_k would bring sharded rows together
            return super().smallest(values, k)
        return lax.top_k(-values, k)[1]

    def searchsorted(self, table: Array, values: Array, side: str) -> Array:
        search = partial(jnp.searchsorted, side=side)
        return (on_each_device(search) if has_explicit_axes(values) else search)(table, values)

    def erf(self, values: Array) -> Array:
        return lax.erf(values)

    def sort(self, values: Array) -> Array:
        with jax.ensure_compile_time_eval():  # the result is kept
            return jnp.sort(self.unsharded(values), stable=False)

    def bits(self, values: Array) -> Array:
        return values.view(jnp.int32)

    def sum_by(self, groups: Array, values: Array, n_groups: int) -> Array:
        return jax.ops.segment_sum(values, groups, n_groups)

    def compile(self, function: Callable[..., Result], *static: str) -> Callable[..., Result]:
        # Step by step, JAX would compile each operation anew for each shape.
        return jax.jit(function, static_argnames=static)  # type: ignore[no-any-return]

    def repeat(self, step: Callable[[Carry], Carry], carry: Carry, times: int) -> Carry:
        return lax.fori_loop(0, times, lambda _, carry: step(carry), carry)  # type: ignore[no-any-return]

    def repeat_while(
        self, is_due: Callable[[Carry], Array], step: Callable[[Carry], Carry], carry: Carry
    ) -> Carry:
        return lax.while_loop(is_due, step, carry)  # type: ignore[no-any-return]

    def fold(
        self,
        step: Callable[..., Carry],
        carry: Carry,
        arrays: Sequence[Array | None],
        group: int,
    ) -> Carry:
        count, step = leading_size(arrays), jax.checkpoint(step)  # a gradient keeps carries alone

        def apply(number: Array, carry: Carry) -> Carry:
            cut = partial(lax.dynamic_slice_in_dim, start_index=number * group, slice_size=group)
            return step(carry, *jax.tree.map(cut, list(arrays)))

        whole = count - count % group if count > group else 0
        if whole:
            carry = lax.fori_loop(0, whole // group, apply, carry)
        return step(carry, *slice_all(arrays, whole, count)) if whole < count else carry


def _bytes(array: Array) -> Array:
    return array.ravel().view(np.uint8)


@contextmanager
def standard_promotion() -> Iterator[None]:
    """Broadcast and promote as the Array API does, however strict the caller's own code is."""
    with jax.numpy_rank_promotion("allow"), jax.numpy_dtype_promotion("standard"):
        yield


def has_explicit_axes(array: Array) -> bool:
    """Return whether the array's type says how it is sharded."""
    return bool(jax.typeof(array).sharding.mesh.explicit_axes)


def on_each_device(function: Callable[[Any, Array], Array]) -> Callable[[Any, Array], Array]:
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


BACKEND_CLASS = JaxBackend
