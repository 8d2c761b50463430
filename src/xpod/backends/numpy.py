"""NumPy: cache-sized blocks on a few threads."""

from collections.abc import Callable
from typing import Any

import numpy as np

from xpod._typing import Array, DType, HostArray
from xpod.backends.base import FLOAT64, Backend, Scores, Stream
from xpod.backends.threads import run_in_threads, thread_count
from xpod.config import get_config

# A block takes milliseconds: long beside Python's overhead, short beside a Ctrl-C.
_BLOCK_WORK = 2**28
# Less work than this is done sooner than a thread starts.
_THREAD_WORK = 2**25
_FUSED_ROWS = range(64, 2**16)
_PORTABLE_ROWS = 4096
_CACHE_BYTES = 2**23


class NumpyBackend(Backend):
    """The host."""

    name = "numpy"
    kernels = "cpu"

    def devices(self) -> list[str]:
        return [f"CPU, {thread_count(None)} threads"]

    @property
    def widest_float(self) -> DType:
        return FLOAT64

    @property
    def index_dtype(self) -> DType:
        return np.intp

    @property
    def scratch_bytes(self) -> int:
        return min(_CACHE_BYTES, super().scratch_bytes // thread_count(None))

    def from_host(self, array: HostArray) -> Array:
        return array

    def to_host(self, array: Array) -> HostArray:
        return np.asarray(array)

    def host_view(self, array: Array) -> HostArray:
        return np.asarray(array)

    def take(self, array: Array, indices: Array) -> Array:
        return array.take(indices, axis=0, mode="wrap")  # the mode with the cheapest check

    def dot(self, left: Array, right: Array) -> Array:
        if right.shape[-2] == 1 and left.shape[-2] > 4:  # BLAS is twice as fast
            return (left @ right.mT)[..., 0]
        return np.einsum("...i,...i->...", left, right)

    def update(
        self, scores: Array, indices: HostArray, change: Callable[[HostArray], HostArray]
    ) -> Array:
        scores[indices] = change(scores[indices])
        return scores

    def order_statistics(self, scores: Array, ranks: tuple[int, int]) -> HostArray:
        # One rank at a time takes NumPy's vectorised selection.
        split = np.partition(scores, ranks[0])
        return np.array([split[ranks[0]], split[ranks[1] :].min()])

    def map(self, task: Callable[[int], Any], starts: range, n_jobs: int | None) -> list[Any]:
        results: dict[int, Any] = {}
        run_in_threads(lambda start: results.update({start: task(start)}), starts, n_jobs)
        return [results[start] for start in starts]

    def score_stream(self, model: Scores, stream: Stream) -> None:
        n_rows, n_features = stream.shape

        def score_block(start: int, stop: int) -> None:
            stream.write(start, model.score(stream.read(start, stop)))

        if n_rows == 1:
            score_block(0, 1)
            return
        threads, work = thread_count(stream.n_jobs), model.cost.work + n_features
        rows = min(max(_BLOCK_WORK // work, _FUSED_ROWS.start), _FUSED_ROWS.stop)
        if self.is_fused:
            held = n_features + model.cost.held  # a block may need converting
            rows = min(rows, max(1, get_config().working_bytes // (32 * held * threads)))
        else:
            rows = min(rows, _PORTABLE_ROWS, self.block_rows(model, n_features))
        threads = min(threads, max(1, n_rows * work // _THREAD_WORK)) if self.is_fused else threads
        rows = min(rows, max(-(-n_rows // threads), _FUSED_ROWS.start))
        run_in_threads(
            lambda start: score_block(start, min(start + rows, n_rows)),
            range(0, n_rows, rows),
            threads,
        )


HOST = NumpyBackend(np, "cpu")
