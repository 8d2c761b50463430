"""Score any rows with a model record: on the right backend, in the right float, by blocks."""

from collections.abc import Callable
from dataclasses import replace
from functools import cached_property, partial
from typing import Any

import numpy as np

from xpod._typing import Array, DType, HostArray
from xpod.backends import HOST, Backend
from xpod.backends.base import FLOAT32, FLOAT64
from xpod.config import Config, config_context, get_config
from xpod.data.rows import Rows
from xpod.engine.executor import Advance, Executor
from xpod.engine.model import Model, unscaled
from xpod.engine.placement import DeviceCopies, deliver
from xpod.engine.runners import HostBlocks, runner_for
from xpod.kernels.scaling import rescale_rows

# From a block's scores to what the caller wants of each row, such as labels.
Postprocess = Callable[[Array], tuple[Array, ...]]


def scores_alone(scores: Array) -> tuple[Array]:
    """Leave the scores as they are."""
    return (scores,)


class Scorer:
    """A model, ready to score rows wherever they are. It gives `row_shape` for each."""

    def __init__(self, model: Model, row_shape: tuple[int, ...] = ()) -> None:
        self.model, self.row_shape = model, row_shape
        self._copies = DeviceCopies(model)

    def __reduce__(self) -> tuple[Any, ...]:
        return type(self), (self.model, self.row_shape)

    @cached_property
    def _prescaled_copies(self) -> DeviceCopies[Model]:
        return DeviceCopies(unscaled(self.model))

    @cached_property
    def _suits_float32(self) -> bool:
        return self.model.scaling.suits_float32

    def score(self, rows: Rows, executor: Executor) -> Array:
        """Return the scores: on the device if the rows are scored there, else on the host.

        A row that is not finite is an error, or has the score NaN while tracing.
        """
        return self.run(rows, executor, scores_alone)[0]

    # Overflow far from the data is expected, and so are rows that are not finite.
    @np.errstate(all="ignore")
    def run(self, rows: Rows, executor: Executor, postprocess: Postprocess) -> tuple[Array, ...]:
        """Return `postprocess` of the scores, which may be applied block by block."""
        backend = executor.backend_for(rows.home)
        dtype = FLOAT32 if rows.is_float32 else backend.widest_float
        if backend.is_lazy:
            on_worker = replace(executor, n_jobs=executor.n_jobs or 1, label=None)
            work = partial(_score_partition, on_worker, get_config())
            return postprocess(rows.map_partitions(work, self, self.row_shape, dtype))
        if dtype is FLOAT32 and not backend.is_tracing and not self._suits_float32:
            backend, dtype = backend if backend.widest_float is FLOAT64 else HOST, FLOAT64
        with executor.progress(rows) as advance:
            if rows.array is None or backend != rows.home:
                rows.home.synchronize()
                return self._from_host(rows, backend, dtype, postprocess, executor.n_jobs, advance)
            with backend.active():
                return postprocess(self._on_device(rows, dtype, advance))

    def _on_device(self, rows: Rows, dtype: DType, advance: Advance) -> Array:
        backend = rows.home
        if rows.shape[0] == 0:
            return backend.from_host(np.empty((0, *self.row_shape), dtype))
        model = self._copies.on(backend, dtype)
        scores = runner_for(backend).score_array(model, rows.array, advance)
        if not backend.is_tracing and backend.xp.any(backend.xp.isnan(scores)):
            raise rows.not_finite_error()
        return scores

    def _from_host(
        self,
        rows: Rows,
        backend: Backend,
        dtype: DType,
        postprocess: Postprocess,
        n_jobs: int | None,
        advance: Advance,
    ) -> tuple[HostArray, ...]:
        n_rows = rows.shape[0]
        # Wider input is centred on the host before a float32-only backend narrows it.
        is_prescaled = dtype is FLOAT32 and not rows.is_float32
        outputs: dict[int, HostArray] = {}

        def read_prescaled(start: int, stop: int) -> HostArray:
            z, zeros = rescale_rows(rows.block(start, stop), self._copies.on(HOST, FLOAT64).scaling)
            largest = np.finfo(dtype).max
            return np.clip(z + zeros[:, None], -largest, largest).astype(dtype)  # type: ignore[no-any-return]

        def write(start: int, scores: HostArray) -> None:
            count = len(scores)
            if np.count_nonzero(scores != scores):
                raise rows.not_finite_error()
            for number, part in enumerate(postprocess(scores)):
                if count == n_rows:
                    outputs[number] = part
                    continue
                if number not in outputs:  # setdefault, as another thread may be here too
                    outputs.setdefault(number, np.empty((n_rows, *part.shape[1:]), part.dtype))
                outputs[number][start : start + count] = part
            advance(count)

        if n_rows == 0:
            return postprocess(np.empty((0, *self.row_shape), dtype))
        read = read_prescaled if is_prescaled else rows.block
        model = (self._prescaled_copies if is_prescaled else self._copies).on(backend, dtype)
        runner_for(backend).score_blocks(model, HostBlocks(rows.shape, read, write, dtype, n_jobs))
        return tuple(outputs.values())


def _score_partition(executor: Executor, config: Config, rows: Rows, scorer: Scorer) -> Array:
    with config_context(**vars(config)):
        scores = scorer.score(rows, executor)
    promised = FLOAT32 if rows.is_float32 else rows.home.widest_float
    return deliver(scores.astype(promised, copy=False), rows.home)
