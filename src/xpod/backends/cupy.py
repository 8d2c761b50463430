"""CuPy on one card, and on the caller's stream."""

import math
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager
from functools import cache
from types import ModuleType, SimpleNamespace
from typing import Any, Self

import array_api_compat.cupy as compat
import cupy
import numpy as np

from xpod._typing import Array, DType, HostArray
from xpod.backends.base import FLOAT64, Backend
from xpod.config import get_config

_TALL = 2**16
_TF32_TENSOR_OP_MATH = 3  # of cublasMath_t; CuPy has no name for it


def _clip(x: Array, /, min: Any = None, max: Any = None) -> Array:
    """Clip in one launch. array-api-compat does it with masks, and waits for the card 4 times."""
    return x.clip(min, max).astype(x.dtype, copy=False)


@cupy.fuse  # type: ignore[untyped-decorator]
def _widened(x: Array, bits: Array) -> Array:
    denormal = (bits & 0x007FFFFF).astype(np.float64) * 2.0**-149
    denormal = cupy.where(bits < 0, -denormal, denormal)
    return cupy.where((bits & 0x7F800000) == 0, denormal, x.astype(np.float64))


def _astype(x: Array, dtype: DType, /, **options: Any) -> Array:
    """Widen float32 exactly. CuPy's own kernels take a denormal as 0."""
    if x.dtype == np.float32 and dtype == np.float64 and x.size and "device" not in options:
        return _widened(x, x.view(np.int32))
    return compat.astype(x, dtype, **options)


def _in_two_steps(reduce: Callable[..., Array], combine: Callable[..., Array]) -> Any:
    """Reduce a tall matrix by groups of rows. CuPy gives a few results only a few threads."""

    def reduced(x: Array, /, *, axis: Any = None, **options: Any) -> Array:
        if axis != 0 or x.ndim != 2 or not x.shape[0] >= _TALL > 64 * x.shape[1] > 0:
            return reduce(x, axis=axis, **options)
        size = math.isqrt(x.shape[0])
        whole = x.shape[0] - 1 - (x.shape[0] - 1) % size
        parts = reduce(x[:whole].reshape(-1, size, x.shape[1]), axis=1), reduce(x[whole:], axis=0)
        return combine(cupy.vstack(parts), axis=0, **options)

    return reduced


xp = ModuleType(compat.__name__)
vars(xp).update(vars(compat), astype=_astype, clip=_clip)
for _name in "min", "max", "sum", "all", "any", "count_nonzero":
    _last = compat.sum if _name == "count_nonzero" else getattr(compat, _name)
    setattr(xp, _name, _in_two_steps(getattr(compat, _name), _last))


class CupyBackend(Backend):
    """CuPy on one card."""

    name = "cupy"
    kernels = "cuda"

    @classmethod
    def holding(cls, array: Array) -> Self:
        return cls(xp, array.device)

    @classmethod
    def current(cls) -> Self:
        try:
            cupy.cuda.runtime.getDeviceCount()
        except RuntimeError as error:
            raise RuntimeError(f"CuPy is installed, but finds no usable GPU ({error}).") from None
        return cls(xp, cupy.cuda.Device())

    @classmethod
    def on(cls, device_id: int) -> Self:
        return cls(xp, cupy.cuda.Device(device_id))

    def __hash__(self) -> int:
        return hash(self.device.id)  # a Device has no hash

    def devices(self) -> list[str]:
        runtime = cupy.cuda.runtime
        cards = map(runtime.getDeviceProperties, range(runtime.getDeviceCount()))
        return [card["name"].decode() for card in cards]

    def active(self) -> AbstractContextManager[Any]:
        return cupy.cuda.Device(self.device.id)  # type: ignore[no-any-return]

    def synchronize(self) -> None:
        with self.active():
            cupy.cuda.get_current_stream().synchronize()

    @property
    def is_accelerator(self) -> bool:
        return True

    @property
    def widest_float(self) -> DType:
        return FLOAT64

    @property
    def scratch_bytes(self) -> int:
        return get_config().gpu_working_bytes

    def from_host(self, array: HostArray) -> Array:
        with self.active():
            # Blocking, since a model goes on to be read by other streams.
            return cupy.asarray(array, order="C", blocking=True)

    def to_host(self, array: Array) -> HostArray:
        with self.active():
            return cupy.asnumpy(array)  # type: ignore[no-any-return]

    def hold(self, array: Array) -> Array:
        with self.active():  # without waiting: a whole record is waited for once
            return cupy.asarray(array, order="C")[...]

    def take(self, array: Array, indices: Array) -> Array:
        with self.active():
            return array.take(indices, axis=0)

    def coarse_matmul(self, left: Array, right: Array) -> Array:
        if (cublas := _cublas()) is None:
            return left @ right
        # Each thread has its own handle. CuPy's switch for TF32 would reach every thread.
        handle = cupy.cuda.Device().cublas_handle
        mode = cublas.getMathMode(handle)
        cublas.setMathMode(handle, _TF32_TENSOR_OP_MATH)
        try:
            return left @ right
        finally:
            cublas.setMathMode(handle, mode)

    def erf(self, values: Array) -> Array:
        from cupyx.scipy.special import erf

        return erf(values)

    def bits(self, values: Array) -> Array:
        return cupy.ascontiguousarray(values).view(np.int32)

    def sort(self, values: Array) -> Array:
        with self.active():
            ordered = cupy.sort(values)
        self.synchronize()  # it is kept, for any stream
        return ordered


@cache
def _cublas() -> ModuleType | None:
    """Load cuBLAS, which takes a while. If it is missing, it is for a product to say so."""
    try:
        return cupy.cuda.cublas  # type: ignore[no-any-return]
    except ImportError:
        return None


@contextmanager
def on_stream(device_id: int, handle: int) -> Iterator[None]:
    """Queue CuPy's work on another library's stream."""
    foreign = SimpleNamespace(__cuda_stream__=lambda: (0, handle))
    with cupy.cuda.Device(device_id), cupy.cuda.Stream.from_external(foreign):
        yield


def borrowed(array: Array) -> Array:
    """Return another library's array as CuPy's, ready for the current stream."""
    return cupy.from_dlpack(array)


def view_of(buffer: Any, device_id: int) -> Array:
    """Return C-ordered memory on a card as an array. DLPack would mark an input as read-only."""
    address, size = buffer.__cuda_array_interface__["data"][0], math.prod(buffer.shape)
    memory = cupy.cuda.UnownedMemory(address, size * buffer.dtype.itemsize, buffer, device_id)
    return cupy.ndarray(buffer.shape, buffer.dtype, cupy.cuda.MemoryPointer(memory, 0))


BACKEND_CLASS = CupyBackend
