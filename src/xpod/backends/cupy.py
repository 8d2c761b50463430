"""CuPy: large blocks on the caller's stream, and host rows through pinned memory."""

import queue
from collections.abc import Callable
from contextlib import AbstractContextManager
from functools import cache
from typing import Any, Self

import array_api_compat.cupy as xp
import cupy
import cupyx
import numpy as np

from xpod._typing import Array, DType, HostArray
from xpod.backends.base import FLOAT64, Backend, Scores, Stream
from xpod.backends.threads import run_in_threads, thread_count
from xpod.config import get_config

_MOST_VALUES = 2**30  # in a block
# One thread fills pinned memory at a fraction of the rate at which a card empties it.
_MOST_LANES = 8
_LANE_BYTES = 2**24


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
        return get_config().working_bytes

    def from_host(self, array: HostArray) -> Array:
        with self.active():
            # Blocking, since a model goes on to be read by other streams.
            return cupy.asarray(array, order="C", blocking=True)

    def to_host(self, array: Array) -> HostArray:
        with self.active():
            return cupy.asnumpy(array)  # type: ignore[no-any-return]

    def hold(self, array: Array) -> Array:
        # Kernels remember their layouts by identity, and a caller may edit its own record.
        return super().hold(array).view()

    def take(self, array: Array, indices: Array) -> Array:
        with self.active():
            return array.take(indices, axis=0)

    def erf(self, values: Array) -> Array:
        from cupyx.scipy.special import erf

        return erf(values)

    def update(
        self, scores: Array, indices: HostArray, change: Callable[[HostArray], HostArray]
    ) -> Array:
        at = self.from_host(indices)
        scores[at] = self.from_host(change(self.to_host(scores[at])).astype(scores.dtype))
        return scores

    def sort(self, scores: Array) -> Array:
        with self.active():
            ordered = cupy.sort(scores)
        self.synchronize()  # it is kept, for any stream
        return ordered

    def block_rows(self, model: Scores, n_features: int) -> int:
        if not self.is_fused:
            return super().block_rows(model, n_features)
        return max(1, min(self.scratch_bytes // 8, _MOST_VALUES) // (n_features + model.cost.held))

    def score_stream(self, model: Scores, stream: Stream) -> None:
        """Run blocks in lanes, so that one lane's copy overlaps another's kernel."""
        n_rows, n_features = stream.shape
        rows = max(1, _LANE_BYTES // (n_features * stream.dtype.itemsize))
        rows = min(rows, n_rows, self.block_rows(model, n_features))
        starts = range(0, n_rows, rows)
        count = min(max(2, thread_count(stream.n_jobs)), _MOST_LANES, len(starts))
        lanes: queue.SimpleQueue[tuple[Any, HostArray]] = queue.SimpleQueue()
        with self.active():
            for lane in _streams(self.device.id)[:count]:
                lanes.put((lane, cupyx.empty_pinned((rows, n_features), stream.dtype)))

        def score_block(start: int) -> None:
            block = stream.read(start, min(start + rows, n_rows))
            lane, buffer = lanes.get()
            try:
                with self.active(), lane:
                    pinned = buffer[: len(block)]
                    np.copyto(pinned, block, casting="unsafe")
                    X = cupy.empty(pinned.shape, pinned.dtype)
                    X.set(pinned, stream=lane)
                    scores = cupy.asnumpy(model.score(X))  # waits for the lane
            finally:
                lanes.put((lane, buffer))
            stream.write(start, scores)

        run_in_threads(score_block, starts, count)


@cache
def _streams(device_id: int) -> list[Any]:
    """Return the current device's lanes. They are kept, as CuPy pools memory by stream."""
    return [cupy.cuda.Stream(non_blocking=True) for _ in range(_MOST_LANES)]


BACKEND_CLASS = CupyBackend
