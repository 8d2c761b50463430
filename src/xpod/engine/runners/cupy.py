"""CuPy: large blocks on the caller's stream, and host rows through pinned memory."""

import queue
from functools import cache
from typing import Any

import cupy
import cupyx
import numpy as np

from xpod._typing import HostArray
from xpod.backends.threads import run_in_threads, thread_count
from xpod.engine.model import BlockModel
from xpod.engine.runners.base import HostBlocks, Runner

_MOST_VALUES = 2**30  # in a block
# One thread fills pinned memory at a fraction of the rate at which a card empties it.
_MOST_LANES = 8
_LANE_BYTES = 2**24


class CupyRunner(Runner):
    """Runs on one card."""

    def block_rows(self, model: BlockModel, n_features: int) -> int:
        if not self.backend.is_fused:
            return super().block_rows(model, n_features)
        return max(
            1, min(self.backend.scratch_bytes // 8, _MOST_VALUES) // (n_features + model.cost.held)
        )

    def score_blocks(self, model: BlockModel, blocks: HostBlocks) -> None:
        """Run blocks in lanes, so that one lane's copy overlaps another's kernel."""
        n_rows, n_features = blocks.shape
        rows = max(1, _LANE_BYTES // (n_features * blocks.dtype.itemsize))
        rows = min(rows, n_rows, self.block_rows(model, n_features))
        starts = range(0, n_rows, rows)
        count = min(max(2, thread_count(blocks.n_jobs)), _MOST_LANES, len(starts))
        lanes: queue.SimpleQueue[tuple[Any, HostArray]] = queue.SimpleQueue()
        with self.backend.active():
            for lane in _streams(self.backend.device.id)[:count]:
                lanes.put((lane, cupyx.empty_pinned((rows, n_features), blocks.dtype)))

        def score_block(start: int) -> None:
            block = blocks.read(start, min(start + rows, n_rows))
            lane, buffer = lanes.get()
            try:
                with self.backend.active(), lane:
                    pinned = buffer[: len(block)]
                    np.copyto(pinned, block, casting="unsafe")
                    X = cupy.empty(pinned.shape, pinned.dtype)
                    X.set(pinned, stream=lane)
                    scores = cupy.asnumpy(model.score(X))  # waits for the lane
            finally:
                lanes.put((lane, buffer))
            blocks.write(start, scores)

        run_in_threads(score_block, starts, count)


@cache
def _streams(device_id: int) -> list[Any]:
    """Return the current device's lanes. They are kept, as CuPy pools memory by stream."""
    return [cupy.cuda.Stream(non_blocking=True) for _ in range(_MOST_LANES)]


RUNNER_CLASS = CupyRunner
