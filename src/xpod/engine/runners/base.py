"""A runner for any Array API library: one block after another."""

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

from xpod._typing import Array, DType, HostArray
from xpod.backends import Backend
from xpod.backends.base import leading_size, slice_all
from xpod.backends.threads import thread_count
from xpod.config import get_config
from xpod.engine.model import BlockModel
from xpod.kernels.ensembles import members_at_once

_MOST_THREADS_FOR_SMALL_MEMBERS = 4


class HostBlocks(NamedTuple):
    """Host rows to be scored block by block. Its functions may be called from any thread."""

    shape: tuple[int, int]
    read: Callable[[int, int], HostArray]  # (start, stop) -> rows
    write: Callable[[int, HostArray], None]  # (start, scores)
    dtype: DType  # NumPy's name for the float to compute in
    n_jobs: int | None


class Runner:
    """Runs work on one backend, in pieces that keep to the memory budget."""

    def __init__(self, backend: Backend) -> None:
        self.backend = backend

    def map_members(
        self,
        step: Callable[..., tuple[Array, ...]],
        arrays: Sequence[Array | None],
        width: int,
        n_jobs: int | None = None,
    ) -> tuple[Array, ...]:
        """Join ``step(*slices)`` over an ensemble whose members each take `width` values."""
        group = max(1, self.backend.scratch_bytes // (8 * width))
        starts = range(0, leading_size(arrays), group)
        if group > 1:  # small members spend much of their time in Python, which one thread runs
            n_jobs = min(thread_count(n_jobs), _MOST_THREADS_FOR_SMALL_MEMBERS)
        parts = self.map(
            lambda start: step(*slice_all(arrays, start, start + group)), starts, n_jobs
        )
        if len(parts) == 1:
            return tuple(parts[0])
        return tuple(self.backend.xp.concat(part) for part in zip(*parts, strict=True))

    def map(self, task: Callable[[int], Any], starts: range, n_jobs: int | None) -> list[Any]:
        """Return `task` of each of `starts`."""
        return [task(start) for start in starts]

    def block_rows(self, model: BlockModel, n_features: int) -> int:
        """Return how many rows to score at once."""
        cost = model.cost
        width = max(n_features, cost.held, members_at_once(self.backend, cost) * cost.width)
        return max(1, self.backend.scratch_bytes // (8 * width))

    def gradient_rows(self, model: BlockModel, n_features: int) -> int:
        """Return how many rows to differentiate at once. A gradient keeps every member's values."""
        cost = model.cost
        kept = cost.work - cost.searching + cost.members * cost.width + cost.held + n_features
        return max(1, get_config().working_bytes // (16 * kept))

    def copied_columns(self, model: BlockModel, X: Array) -> int:
        """Return how many values of each row of X a block may hold a copy of."""
        return int(X.shape[1])

    def score_array(self, model: BlockModel, X: Array, advance: Callable[[int], Any]) -> Array:
        """Score rows that are on the device."""
        rows = self.block_rows(model, self.copied_columns(model, X))
        parts = []
        for start in range(0, X.shape[0], rows):
            parts.append(model.score(X[start : min(start + rows, X.shape[0]), ...]))
            advance(parts[-1].shape[0])
        return parts[0] if len(parts) == 1 else self.backend.xp.concat(parts)

    def score_traced(self, model: BlockModel, X: Array, fused: Callable[..., Any]) -> Array:
        """Score placeholders. A program may get its scores from ``fused(rows, model)``.

        That model is None if its arrays were known while tracing.
        """
        return self.score_array(model, X, lambda _: None)

    def score_blocks(self, model: BlockModel, blocks: HostBlocks) -> None:
        """Score rows that are on the host."""
        backend, (n_rows, n_features) = self.backend, blocks.shape
        rows = self.block_rows(model, n_features)
        for start in range(0, n_rows, rows):
            block = blocks.read(start, min(start + rows, n_rows)).astype(blocks.dtype)
            blocks.write(start, backend.to_host(model.score(backend.from_host(block))).copy())
