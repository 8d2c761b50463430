"""NumPy: cache-sized blocks on a few threads."""

from collections.abc import Callable
from typing import Any

from xpod.backends.threads import map_in_threads, run_in_threads, thread_count
from xpod.config import get_config
from xpod.engine.model import BlockModel
from xpod.engine.runners.base import HostBlocks, Runner

# A block takes milliseconds: long beside Python's overhead, short beside a Ctrl-C.
_BLOCK_WORK = 2**29
# Less work than this takes less time than starting a thread.
_THREAD_WORK = 2**25
_FUSED_ROWS = range(64, 2**16)
_PORTABLE_ROWS = 4096


class NumpyRunner(Runner):
    """Runs on the host."""

    def map(self, task: Callable[[int], Any], starts: range, n_jobs: int | None) -> list[Any]:
        return map_in_threads(task, starts, n_jobs)

    def score_blocks(self, model: BlockModel, blocks: HostBlocks) -> None:
        n_rows, n_features = blocks.shape

        def score_block(start: int, stop: int) -> None:
            blocks.write(start, model.score(blocks.read(start, stop)))

        if n_rows == 1:
            score_block(0, 1)
            return
        threads, work = thread_count(blocks.n_jobs), model.cost.work + n_features
        rows = min(max(_BLOCK_WORK // work, _FUSED_ROWS.start), _FUSED_ROWS.stop)
        if self.backend.is_fused:
            held = n_features + model.cost.held  # a block may need converting
            rows = min(rows, max(1, get_config().working_bytes // (32 * held * threads)))
            threads = min(threads, max(1, n_rows * work // _THREAD_WORK))
        else:
            rows = min(rows, _PORTABLE_ROWS, self.block_rows(model, n_features))
        rows = min(rows, max(-(-n_rows // threads), _FUSED_ROWS.start))
        run_in_threads(
            lambda start: score_block(start, min(start + rows, n_rows)),
            range(0, n_rows, rows),
            threads,
        )


RUNNER_CLASS = NumpyRunner
