"""Score any rows with a model record: on the right backend, in the right float, by blocks."""

import math
from collections.abc import Callable
from dataclasses import replace
from functools import cached_property, partial
from typing import Any

import numpy as np

from xpod._typing import Array, DType, HostArray
from xpod.backends import HOST, Backend, backend_for, to_host
from xpod.backends.base import FLOAT32, FLOAT64, Forward
from xpod.config import Config, config_context, get_config
from xpod.data.in_memory import wrap_rows
from xpod.data.rows import HalfRows, Rows
from xpod.engine.executor import Advance, Executor
from xpod.engine.model import Model, is_on_host, unscaled
from xpod.engine.placement import DeviceCopies, deliver
from xpod.engine.recent import RecentModels
from xpod.engine.runners import HostBlocks, runner_for
from xpod.kernels.scaling import rescale

# From a block's scores to what the caller wants of each row, such as labels.
Postprocess = Callable[[Array], tuple[Array, ...]]
_LITTLE_WORK = 2**23


def scores_alone(scores: Array) -> tuple[Array]:
    """Leave the scores as they are."""
    return (scores,)


@np.errstate(all="ignore")
def _score_quietly(model: Model, X: HostArray) -> HostArray:
    return model.score(X)  # type: ignore[no-any-return]


class Scorer:
    """A model, ready to score rows wherever they are. It gives `row_shape` for each."""

    def __init__(self, model: Model, row_shape: tuple[int, ...] = ()) -> None:
        self.model, self.row_shape = model, row_shape
        self._copies = DeviceCopies(model)
        self._host_models: dict[DType, Model] = {}  # the host's copies, for a faster look-up

    def __reduce__(self) -> tuple[Any, ...]:
        return type(self), (self.model, self.row_shape)

    @cached_property
    def _prescaled_copies(self) -> DeviceCopies[Model]:
        return DeviceCopies(unscaled(self.model))

    @cached_property
    def _suits_float32(self) -> bool:
        return self.model.scaling.suits_float32

    @cached_property
    def _is_spoilt(self) -> bool:
        """Whether a traced fit met a row that is not finite. Kernels must not see such a model."""
        return not np.isfinite(to_host(self.model.scaling.factor)).all()

    @cached_property
    def _rows_at_once(self) -> int:
        """Up to this many rows, planning blocks would take longer than scoring."""
        cost = self.model.cost
        work = cost.work + 16 * (cost.held + self._n_features)
        return _LITTLE_WORK // work if self._suits_float32 and not self._is_spoilt else 0

    @cached_property
    def _n_features(self) -> int:
        return self.model.scaling.n_features

    def at_once(self, X: Any) -> HostArray | None:
        """Return the scores of a few finite rows of NumPy floats, and None for anything else."""
        is_table = type(X) is np.ndarray and X.ndim == 2 and X.shape[1] == self._n_features
        if not (is_table and 0 < len(X) <= self._rows_at_once and get_config().fused):
            return None
        if (model := self._host_models.get(X.dtype)) is None:
            if X.dtype not in (FLOAT32, FLOAT64):
                return None
            model = self._host_models[X.dtype] = self.model_on(HOST, X.dtype)
        scores = _score_quietly(model, X)
        return None if math.isnan(scores.item(scores.argmax())) else scores

    def model_on(self, backend: Backend, dtype: DType) -> Model:
        """Return the model on a device, with floats of NumPy's `dtype`."""
        return self._copies.on(backend, dtype)

    def run_for_a_program(
        self, X: Array, n_jobs: int | None, postprocess: Postprocess
    ) -> tuple[Array, ...]:
        """Return `run` of the NumPy or CuPy rows that a compiled function hands over."""
        n_features, is_host = self.model.scaling.n_features, isinstance(X, np.ndarray)
        if X.shape[1] != n_features:
            raise ValueError(f"X has {X.shape[1]} features, but the model now has {n_features}.")
        if self._is_spoilt:
            return postprocess(backend_for(X).xp.full((len(X), *self.row_shape), np.nan))
        if (scores := self.at_once(X)) is not None:
            return postprocess(scores)
        rows = HalfRows(X) if is_host and X.dtype.kind in "fV" and X.itemsize < 4 else wrap_rows(X)
        rows.may_score_nan = True
        return self.run(rows, Executor(n_jobs=n_jobs), postprocess)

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
        dtype = rows.float_on(backend)
        if backend.is_lazy:
            on_worker = replace(executor, n_jobs=executor.n_jobs or 1, label=None)
            work = partial(_score_partition, on_worker, get_config())
            return postprocess(rows.map_partitions(work, self, self.row_shape, dtype))
        if rows.home.is_tracing:
            with backend.active():
                return postprocess(self._traced(rows, dtype, executor.n_jobs))
        if self._is_spoilt:
            raise ValueError("The model was fitted on no rows, or on one that is not finite.")
        backend = backend.lender or backend
        if dtype is FLOAT32 and not self._suits_float32:
            backend, dtype = backend if backend.widest_float is FLOAT64 else HOST, FLOAT64
        with executor.progress(rows) as advance:
            is_lent = backend.is_accelerator and backend == rows.home.lender
            if rows.array is None or not (is_lent or backend == rows.home):
                rows.home.synchronize()
                return self._from_host(rows, backend, dtype, postprocess, executor.n_jobs, advance)
            with rows.home.active():
                return postprocess(self._on_device(rows, backend, dtype, advance))

    def _traced(self, rows: Rows, dtype: DType, n_jobs: int | None) -> Array:
        backend, recent = rows.home, RecentModels(partial(Scorer, row_shape=self.row_shape))
        known = self if is_on_host(self.model) else None  # a program must keep no placeholders

        def fused(X: Array, given: Model | None) -> tuple[Array, ...]:
            return (known or recent.of(given)).run_for_a_program(X, n_jobs, scores_alone)

        return runner_for(backend).score_traced(self.model_on(backend, dtype), rows.array, fused)

    def _on_device(self, rows: Rows, backend: Backend, dtype: DType, advance: Advance) -> Array:
        home = rows.home
        X: Array = rows.array
        if rows.shape[0] == 0:
            return home.from_host(np.empty((0, *self.row_shape), dtype))

        def scored(block: Array) -> Array:
            scores = runner_for(backend).score_array(self.model_on(backend, dtype), block, advance)
            if not rows.may_score_nan and backend.xp.any(backend.xp.isnan(scores)):
                raise rows.not_finite_error()
            return scores

        if backend == home:
            return scored(X)
        # Another library's rows are scored where they lie. Only short floats are copied, in parts.
        dtype, (n_rows, n_features) = dtype if rows.is_float32 else FLOAT64, rows.shape
        size = max(1, home.scratch_bytes // (4 * n_features)) if home.is_half(X) else n_rows
        parts = []
        for start in range(0, n_rows, size):
            with home.lent(home.widened(X if size >= n_rows else X[start : start + size])) as block:
                parts.append(home.adopt(scored(block)))
        return parts[0] if len(parts) == 1 else home.xp.concat(parts)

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
            block, largest = rows.block(start, stop), np.finfo(dtype).max
            z = np.clip(rescale(block, self._copies.on(HOST, FLOAT64).scaling), -largest, largest)
            return np.where(np.isfinite(block), z, np.nan).astype(dtype)

        def write(start: int, scores: HostArray) -> None:
            count = len(scores)
            if not rows.may_score_nan and np.count_nonzero(scores != scores):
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


def answer(
    scorer_of: Callable[[], Scorer],
    X: Any,
    read: Callable[[Any], Rows],
    executor: Executor,
    postprocess: Postprocess,
) -> tuple[Array, ...]:
    """Return a scorer's `run` of ``read(X)`` in the library of X, with any gradient X requires."""
    home = backend_for(X)
    if not home.needs_gradient(X):
        rows = read(X)
        results = scorer_of().run(rows, executor, postprocess)
        return tuple([deliver(result, rows.home) for result in results])

    def forward(X: Array) -> Forward:
        scorer, rows = scorer_of(), read(X)  # only here are the values of a tensor readable
        model = scorer.model_on(home, rows.float_on(home))
        size = runner_for(home).gradient_rows(model, rows.shape[1])
        return Forward(deliver(scorer.score(rows, executor), home), model.score, size)

    return postprocess(home.with_gradient(X, forward))


def _score_partition(executor: Executor, config: Config, rows: Rows, scorer: Scorer) -> Array:
    with config_context(**vars(config)):
        scores = scorer.score(rows, executor)
    promised = rows.float_on(rows.home)
    return deliver(scores.astype(promised, copy=False), rows.home)
