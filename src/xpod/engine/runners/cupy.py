"""CuPy: large blocks on the caller's stream, and host rows through pinned memory."""

import queue
from contextlib import suppress
from functools import cache
from typing import Any

import cupy
import cupyx
import numpy as np

from xpod._typing import Array, DType, HostArray
from xpod.backends.threads import run_in_threads, thread_count
from xpod.engine.model import BlockModel, arrays_of
from xpod.engine.runners.base import HostBlocks, Runner

_MOST_VALUES = 2**30  # in a block
_TILED_COLUMNS = 64  # so many always fit in shared memory
# One thread fills pinned memory at a fraction of the rate at which a card empties it.
_MOST_LANES = 8
_LANE_BYTES = 2**26  # a smaller block is copied sooner than Python can start the next


class CupyRunner(Runner):
    """Runs on one card."""

    def block_rows(self, model: BlockModel, n_features: int) -> int:
        if not self._is_fused(model):
            return super().block_rows(model, n_features)
        values = min(self.backend.scratch_bytes // 8, _MOST_VALUES)
        return max(1, values // (n_features + model.cost.held + 2))

    def copied_columns(self, model: BlockModel, X: Array) -> int:
        # The card idles at the end of each launch, so rows read in place go in far larger blocks.
        is_same = X.dtype.kind == "f" and any(X.dtype == array.dtype for array in arrays_of(model))
        is_in_place = is_same and X.flags.c_contiguous and X.shape[1] <= _TILED_COLUMNS
        return 1 if is_in_place and self._is_fused(model) else int(X.shape[1])

    def _is_fused(self, model: BlockModel) -> bool:
        return self.backend.is_fused and model.cost.has_cuda_form

    def score_blocks(self, model: BlockModel, blocks: HostBlocks) -> None:
        """Run blocks in lanes, so that one lane's copy overlaps another's kernel."""
        n_rows, n_features = blocks.shape
        most = max(1, _LANE_BYTES // (n_features * blocks.dtype.itemsize))
        even = max(-(-n_rows // _MOST_LANES), most // 4)  # so that a smaller table overlaps too
        rows = min(most, even, n_rows, self.block_rows(model, n_features))
        starts = range(0, n_rows, rows)
        count = min(max(2, thread_count(blocks.n_jobs)), _MOST_LANES, len(starts))
        lanes: queue.SimpleQueue[Any] = queue.SimpleQueue()
        with self.backend.active():
            for lane in _streams(self.backend.device.id)[:count]:
                lanes.put(lane)

        def score_block(start: int) -> None:
            block, lane = blocks.read(start, min(start + rows, n_rows)), lanes.get()
            try:
                with self.backend.active(), lane:
                    pinned = _pinned(block, blocks.dtype)
                    X = cupy.empty(pinned.shape, pinned.dtype)
                    X.set(pinned, stream=lane)
                    scores = model.score(X)
                    # A copy to pageable memory would hold up the other lanes' calls.
                    scores = cupy.asnumpy(scores, out=cupyx.empty_like_pinned(scores, order="C"))
            finally:
                lanes.put(lane)
            blocks.write(start, scores.copy() if rows == n_rows else scores)

        run_in_threads(score_block, starts, count)


def _pinned(block: HostArray, dtype: DType) -> HostArray:
    """Return the block in memory that the card can read directly. CuPy pools that memory."""
    if block.dtype == dtype and block.flags.c_contiguous:
        with suppress(cupy.cuda.runtime.CUDARuntimeError):
            kind = cupy.cuda.runtime.pointerGetAttributes(block.ctypes.data).type
            if kind == cupy.cuda.runtime.memoryTypeHost:
                return block
    pinned: HostArray = cupyx.empty_pinned(block.shape, dtype)
    np.copyto(pinned, block, casting="unsafe")
    return pinned


@cache
def _streams(device_id: int) -> list[Any]:
    """Return the current device's lanes. They are kept, as CuPy pools memory by stream."""
    return [cupy.cuda.Stream(non_blocking=True) for _ in range(_MOST_LANES)]


RUNNER_CLASS = CupyRunner
