"""ndonnx, whose arrays record an ONNX graph. Their shapes are all known while it is recorded."""

from collections.abc import Callable, Sequence
from typing import Any, Self

import ndonnx
import numpy as np
import spox.opset.ai.onnx.v21 as op

from xpod._typing import Array, DType, HostArray
from xpod.backends.base import FLOAT64, Backend, Carry, leading_size, slice_all

_CACHE_BYTES = 2**22
_LARGEST_BLOCK, _BLOCK_RATIO = 1024, 32
_LINEAR = 1e-5  # below it, sinh and asinh are closer to x than their formulas are
_MOST_UNROLLED = 2  # a fold of more groups than this becomes a loop


class _Namespace:
    """ndonnx's functions, where it asks for more than the standard does, or gives less."""

    def __getattr__(self, name: str) -> Any:
        return getattr(ndonnx, name)

    def take(self, array: Array, indices: Array, *, axis: int | None = None) -> Array:
        return ndonnx.take(array, ndonnx.astype(indices, ndonnx.int64), axis=axis)

    def take_along_axis(self, array: Array, indices: Array, *, axis: int = -1) -> Array:
        return ndonnx.take_along_axis(array, ndonnx.astype(indices, ndonnx.int64), axis=axis)

    # ndonnx passes `stable` on as ONNX's `sorted`, so an unstable sort would not sort.

    def sort(self, array: Array, *, stable: bool = True, **options: Any) -> Array:
        return ndonnx.sort(array, **options)

    def argsort(self, array: Array, *, stable: bool = True, **options: Any) -> Array:
        return ndonnx.argsort(array, **options)

    # ndonnx computes these two in float32, as onnxruntime has them for no other type.

    def asinh(self, x: Array) -> Array:
        if x.dtype == ndonnx.float32:
            return ndonnx.asinh(x)
        size = ndonnx.abs(x)
        longer = ndonnx.where(size < 1e150, ndonnx.sqrt(size * size + 1), size)
        return ndonnx.where(size < _LINEAR, x, ndonnx.sign(x) * ndonnx.log(size + longer))

    def sinh(self, x: Array) -> Array:
        if x.dtype == ndonnx.float32:
            return ndonnx.sinh(x)
        return ndonnx.where(ndonnx.abs(x) < _LINEAR, x, (ndonnx.exp(x) - ndonnx.exp(-x)) / 2)


class OnnxBackend(Backend):
    """A graph that is being recorded."""

    name = "ndonnx"
    kernels = "onnx"

    @classmethod
    def holding(cls, array: Array) -> Self:
        return cls(_NAMESPACE, None)

    @property
    def is_tracing(self) -> bool:
        return True

    @property
    def widest_float(self) -> DType:
        return FLOAT64

    @property
    def index_dtype(self) -> DType:
        return ndonnx.int64

    @property
    def scratch_bytes(self) -> int:
        return min(_CACHE_BYTES, super().scratch_bytes)

    def from_host(self, array: HostArray) -> Array:
        return ndonnx.asarray(np.asarray(array))

    def to_host(self, array: Array) -> HostArray:
        return array.unwrap_numpy()  # type: ignore[no-any-return]

    def smallest(self, values: Array, k: int) -> Array:
        count = op.const([min(k, values.shape[1])])
        return ndonnx.asarray(op.top_k(values.unwrap_spox(), count, axis=1, largest=0)[1])

    def repeat_while(
        self, is_due: Callable[[Carry], Array], step: Callable[[Carry], Carry], carry: Carry
    ) -> Carry:
        first = _leaves(carry)

        def restored(variables: Sequence[Any]) -> Carry:
            shaped = zip(map(ndonnx.asarray, variables), first, strict=True)
            return _like(carry, (ndonnx.reshape(new, old.shape) for new, old in shaped))  # type: ignore[no-any-return]

        def condition(state: Carry) -> Any:
            return ndonnx.reshape(is_due(state), (1,)).unwrap_spox()

        def body(_: Any, __: Any, *variables: Any) -> list[Any]:
            state = step(restored(variables))
            return [condition(state), *(array.unwrap_spox() for array in _leaves(state))]

        return restored(
            op.loop(None, condition(carry), [a.unwrap_spox() for a in first], body=body)
        )

    def fold(
        self,
        step: Callable[..., Carry],
        carry: Carry,
        arrays: Sequence[Array | None],
        group: int,
    ) -> Carry:
        count = leading_size(arrays)
        if count // group <= _MOST_UNROLLED:
            return super().fold(step, carry, arrays, group)
        whole = count - count % group

        def next_group(state: tuple[Array, Carry]) -> tuple[Array, Carry]:
            places, carry = state
            some = (None if array is None else self.take(array, places) for array in arrays)
            return places + group, step(carry, *some)

        start = ndonnx.arange(group), carry
        _, carry = self.repeat_while(lambda state: state[0][0] < whole, next_group, start)
        return step(carry, *slice_all(arrays, whole, count)) if whole < count else carry


def score_in_blocks(score: Callable[[Array], Array], X: Array, most_rows: int) -> Array:
    """Score any number of rows in blocks of fixed sizes, so that `score` knows its shapes.

    Large blocks bound the memory. Ever smaller ones take what is left, so a few rows are quick.
    """
    n_rows, size = X.dynamic_shape[0], min(most_rows, _LARGEST_BLOCK)
    parts, done = [], ndonnx.asarray(0)
    while size:
        # A block may pass the end, if at least a quarter of it is of use.
        count = ndonnx.maximum(n_rows - done + size * 3 // 4, 0) // size
        parts.append(_score_blocks(score, X, done, count, size))
        size, done = size // _BLOCK_RATIO or int(size > 1), done + count * size
    return ndonnx.take(ndonnx.concat(parts), ndonnx.arange(n_rows))


def _score_blocks(
    score: Callable[[Array], Array], X: Array, start: Array, count: Array, size: int
) -> Array:
    last = X.dynamic_shape[0] - 1

    def body(number: Any, goes_on: Any) -> list[Any]:
        places = ndonnx.minimum(start + ndonnx.asarray(number) * size + ndonnx.arange(size), last)
        block = ndonnx.reshape(ndonnx.take(X, places, axis=0), (size, X.shape[1]))
        return [goes_on, ndonnx.reshape(score(block), (size,)).unwrap_spox()]

    (scores,) = op.loop(count.unwrap_spox(), op.const([True]), body=body)
    return ndonnx.reshape(ndonnx.asarray(scores), (-1,))


def _leaves(carry: Any) -> list[Array]:
    return (
        [leaf for part in carry for leaf in _leaves(part)] if isinstance(carry, tuple) else [carry]
    )


def _like(carry: Any, leaves: Any) -> Any:
    """Return the next of `leaves` in the nesting of `carry`."""
    if not isinstance(carry, tuple):
        return next(leaves)
    return getattr(carry, "_make", tuple)([_like(part, leaves) for part in carry])


_NAMESPACE = _Namespace()
BACKEND_CLASS = OnnxBackend
