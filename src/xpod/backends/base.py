"""What xpod asks of an array library, answered with the Array API standard alone."""

from collections.abc import Callable, Sequence
from contextlib import AbstractContextManager, nullcontext
from dataclasses import dataclass
from functools import cached_property, reduce
from typing import Any, ClassVar, NamedTuple, Self, TypeVar

import array_api_compat as compat
import numpy as np

from xpod._typing import Array, DType, HostArray, Namespace
from xpod.config import get_config

Carry = TypeVar("Carry")
Result = TypeVar("Result")
FLOAT32, FLOAT64 = np.dtype(np.float32), np.dtype(np.float64)
_ANYWHERE = nullcontext()


class Forward(NamedTuple):
    """Scores that were computed in any way, and how to differentiate them."""

    scores: Array
    score: Callable[[Array], Array]  # gives them in the Array API form
    block_rows: int  # to differentiate at once


@dataclass(frozen=True)
class Backend:
    """An array library on one device. Subclasses add what their library does better."""

    xp: Namespace
    device: Any

    name: ClassVar[str] = "array-api"
    kernels: ClassVar[str | None] = None  # the package of fused forms, under xpod.kernels
    is_lazy: ClassVar[bool] = False  # whether arrays are task graphs that workers compute
    compiles_loops: ClassVar[bool] = False  # whether `repeat` and `fold` trace their step

    @classmethod
    def holding(cls, array: Array) -> Self:
        return cls(compat.array_namespace(array), compat.device(array))

    @classmethod
    def current(cls) -> Self:
        """Return the library on the device where it would put a new array."""
        raise NotImplementedError

    def active(self) -> AbstractContextManager[Any]:
        """Return a context in which operations on this device's arrays may run."""
        return _ANYWHERE

    def synchronize(self) -> None:
        """Wait for the caller's queued work, so that other threads may read its results."""

    def devices(self) -> list[str]:
        return [str(device) for device in self.xp.__array_namespace_info__().devices()]

    @property
    def is_accelerator(self) -> bool:
        return False

    @property
    def is_tracing(self) -> bool:
        """Whether arrays are placeholders whose values cannot be read."""
        return False

    @property
    def is_fused(self) -> bool:
        return self.kernels is not None and get_config().fused

    @property
    def lender(self) -> "Backend | None":
        """The library whose fused kernels score this one's arrays, if they are in use."""
        return None

    @property
    def widest_float(self) -> DType:
        """NumPy's name for the widest float that the device has."""
        return FLOAT64 if "float64" in self._dtypes else FLOAT32

    @property
    def index_dtype(self) -> DType:
        """The integer type that the library gathers with fastest."""
        return self.xp.int32

    @property
    def label_dtype(self) -> DType:
        return self.xp.int64 if self.widest_float is FLOAT64 else self.xp.int32

    @cached_property
    def _dtypes(self) -> Any:
        return self.xp.__array_namespace_info__().dtypes(device=self.device)

    def float_of(self, array: Array) -> DType:
        """Return NumPy's name for the float that `array` is computed in."""
        return FLOAT32 if self.is_float32(array) else self.widest_float

    def is_float32(self, array: Array) -> bool:
        """Return whether `array` is float32, or is read as that."""
        return bool(array.dtype == self.xp.float32) or self.is_half(array)

    def is_half(self, array: Array) -> bool:
        """Return whether `array` has one of the short floats of neural networks."""
        return False

    def widened(self, array: Array) -> Array:
        """Return such an array as float32, and any other as it is."""
        return self.xp.astype(array, self.xp.float32) if self.is_half(array) else array

    @property
    def scratch_bytes(self) -> int:
        """The size to aim for in a block's largest intermediate array."""
        return get_config().working_bytes // 8

    # Moving arrays

    def from_host(self, array: HostArray) -> Array:
        """Put a NumPy array on the device, narrowed if the device has no 64-bit types."""
        return self.xp.asarray(self._narrowed(array), device=self.device, copy=True)

    def rows_from_host(self, array: HostArray) -> Array:
        """Put results on the device, divided between several as the input's rows are."""
        return self.from_host(array)

    def _narrowed(self, array: Array) -> Array:
        is_too_wide = array.dtype.itemsize == 8 and self.widest_float is FLOAT32
        return array.astype(f"{array.dtype.kind}4") if is_too_wide else array

    def to_host(self, array: Array) -> HostArray:
        return np.from_dlpack(array, device="cpu")

    def unsharded(self, array: Array) -> Array:
        """Return `array` on one device."""
        return array

    def host_view(self, array: Array) -> HostArray | None:
        """Return `array` as NumPy if it is better read from the host, at no cost."""
        return None

    def reads(self, other: "Backend") -> bool:
        """Whether arrays held by `other`, of the same library, can be used here as they are."""
        return other == self

    def hold(self, array: Array) -> Array:
        """Return an array of this library, or of NumPy, ready to be kept in a model."""
        is_host = isinstance(array, np.ndarray | np.generic)
        # A new object: kernels remember layouts by identity, and a caller may edit its record.
        return self.from_host(array) if is_host else array[...]

    def seed_words(self, seed: Array) -> Array:
        """Return a seed as an integer, or as a vector of 32-bit words."""
        return seed

    def call_on_host(self, function: Callable[..., Any], like: Any, *arguments: Array) -> Any:
        """Return a pure function of NumPy arrays, whose results have the types of `like`."""
        return function(*map(self.to_host, arguments))

    def lent(self, array: Array) -> AbstractContextManager[Array]:
        """Return a context with an array on a card as CuPy's, in order with the caller's work."""
        raise NotImplementedError

    def adopt(self, array: Array) -> Array:
        """Return a CuPy array that was computed in such a context as this library's."""
        raise NotImplementedError

    # Transformations

    @staticmethod
    def is_compiling() -> bool:
        """Return whether the code that runs now is being recorded, to run many times."""
        return False

    def needs_gradient(self, array: Array) -> bool:
        """Return whether a result must record how it depends on `array`."""
        return False

    def with_gradient(self, X: Array, forward: Callable[[Array], Forward]) -> Array:
        """Return the scores of ``forward(X without a gradient)``, with a gradient."""
        raise NotImplementedError

    # What the standard lacks

    def take(self, array: Array, indices: Array) -> Array:
        """Gather along the first axis. The caller promises indices in range, none negative."""
        return self.xp.take(array, indices, axis=0)

    def detach(self, array: Array) -> Array:
        """Return `array` as a constant to any gradient."""
        return array

    def dot(self, left: Array, right: Array) -> Array:
        """Return dot products along the last axis, at the full precision of the type."""
        return self.xp.sum(left * right, axis=-1)  # vecdot may round to TF32 on a GPU

    def matmul(self, left: Array, right: Array) -> Array:
        """Return a matrix product at the full precision of the type."""
        return left @ right

    def coarse_matmul(self, left: Array, right: Array) -> Array:
        """Return the product of float32 matrices that TF32 holds exactly, so it may be used."""
        return self.matmul(left, right)

    def lowest(self, values: Array, axis: int) -> Array:
        return self.xp.min(values, axis=axis)

    def smallest(self, values: Array, k: int) -> Array:
        """Return the positions of the `k` smallest values of each row, in stable order."""
        return self.xp.argsort(values, axis=1, stable=True)[:, :k]

    def searchsorted(self, table: Array, values: Array, side: str) -> Array:
        return self.xp.searchsorted(table, values, side=side)

    def side_by_side(self, columns: Sequence[Array]) -> Array:
        return self.xp.stack(list(columns), axis=1)

    def erf(self, values: Array) -> Array:
        from scipy.special import erf

        return self.from_host(erf(self.to_host(values)))

    def sort(self, values: Array) -> Array:
        """Return a sorted copy of a vector, on one device and ready for any stream."""
        return self.xp.sort(values, stable=False)

    def bits(self, values: Array) -> Array:
        """Return the bytes of a float matrix as int32, with one or two for each value."""
        return self.from_host(np.ascontiguousarray(self.to_host(values)).view(np.int32))

    def sum_by(self, groups: Array, values: Array, n_groups: int) -> Array:
        """Return the sum of the `values` in each group."""
        sums = np.bincount(self.to_host(groups), self.to_host(values), n_groups)
        return self.xp.astype(self.from_host(sums), values.dtype, copy=False)

    def compile(self, function: Callable[..., Result], *static: str) -> Callable[..., Result]:
        """Return a pure function as one program. Only its `static` keywords may decide shapes."""
        return function

    def repeat(self, step: Callable[[Carry], Carry], carry: Carry, times: int) -> Carry:
        for _ in range(times):
            carry = step(carry)
        return carry

    def repeat_while(
        self, is_due: Callable[[Carry], Array], step: Callable[[Carry], Carry], carry: Carry
    ) -> Carry:
        """Apply `step` while ``is_due(carry)``. All that it reads must be `detach`ed."""
        while is_due(carry):
            carry = step(carry)
        return carry

    def fold(
        self,
        step: Callable[..., Carry],
        carry: Carry,
        arrays: Sequence[Array | None],
        group: int,
    ) -> Carry:
        """Apply ``carry = step(carry, *slices)`` to slices of `group` entries, in order."""
        for start in range(0, leading_size(arrays), group):
            carry = step(carry, *slice_all(arrays, start, start + group))
        return carry


def by_halves(combine: Callable[[Array, Array], Array], values: Array, axis: int) -> Array:
    """Reduce an axis with elementwise operations, in an order fixed by its length."""
    before, odd_ones = (slice(None),) * (axis % values.ndim), []
    while half := (count := values.shape[axis]) // 2:
        if count % 2:
            odd_ones.append(values[*before, -1, ...])
        values = combine(values[*before, :half, ...], values[*before, half : 2 * half, ...])
    return reduce(combine, odd_ones, values[*before, 0, ...])


def leading_size(arrays: Sequence[Array | None]) -> int:
    """Return the length of the first axis, which the arrays share."""
    return int(next(array.shape[0] for array in arrays if array is not None))


def slice_all(arrays: Sequence[Array | None], start: int, stop: int) -> list[Array | None]:
    """Slice the first axis of each array; None stays None."""
    stop = min(stop, leading_size(arrays))
    return [None if array is None else array[start:stop, ...] for array in arrays]
