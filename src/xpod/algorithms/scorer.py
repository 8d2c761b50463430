"""Score any rows with a model record: on the right backend, in the right float, by blocks."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import cached_property, partial
from typing import Any, Generic

import numpy as np

from xpod._typing import Array, DType, HostArray
from xpod.algorithms.model import Model, Record, arrays_of, map_arrays
from xpod.algorithms.scaling import unscaled
from xpod.backends import HOST, Backend, choose_backend, holder
from xpod.backends.base import FLOAT32, FLOAT64, Stream
from xpod.backends.rows import Rows
from xpod.config import Config, config_context, get_config
from xpod.kernels.scaling import rescale_rows

# From a block's scores to what the caller wants of each row.
Finish = Callable[[Array], tuple[Array, ...]]


@np.errstate(over="ignore")
def place(record: Record, backend: Backend, dtype: DType) -> Record:
    """Return the record on the backend's device, with floats of NumPy's `dtype`."""

    def move(array: Array) -> Array:
        source = holder(array)
        if source.name != backend.name or source is HOST or not backend.reads(source):
            source, array = HOST, source.to_host(array).view()
        xp = source.xp
        target = getattr(xp, dtype.name)
        if array.dtype != target and xp.isdtype(array.dtype, "real floating"):
            array, largest = xp.astype(array, target), float(np.finfo(dtype).max)
            if source.is_tracing or not xp.all(xp.isfinite(array)):
                array = xp.asarray(xp.clip(array, -largest, largest))
        return backend.hold(array)

    return map_arrays(move, record)


class Copies(Generic[Record]):
    """An array or a record, with its copy on each device where it has been used."""

    def __init__(self, original: Record) -> None:
        self._original = original
        self._copies: dict[tuple[Backend, DType], Record] = {}

    def on(self, backend: Backend, dtype: DType) -> Record:
        if (copy := self._copies.get((backend, dtype))) is None:
            copy = place(self._original, backend, dtype)
            # What is computed during a trace must not outlive it.
            if not any(holder(array).is_tracing for array in arrays_of(copy)):
                backend.synchronize()  # other streams will read it
                self._copies[backend, dtype] = copy
        return copy


class Scorer:
    """A model, ready to score rows wherever they are. It gives `row_shape` for each."""

    def __init__(self, model: Model, row_shape: tuple[int, ...] = ()) -> None:
        self.model, self.row_shape = model, row_shape
        self._copies = Copies(model)

    def __reduce__(self) -> tuple[Any, ...]:
        return type(self), (self.model, self.row_shape)

    @cached_property
    def _prescaled_copies(self) -> Copies[Model]:
        return Copies(unscaled(self.model))

    # Overflow far from the data is expected, and so are rows that are not finite.
    @np.errstate(all="ignore")
    def run(
        self,
        rows: Rows,
        backend: Backend,
        finish: Finish | None = None,
        n_jobs: int | None = None,
        advance: Callable[[int], Any] = lambda rows: None,
    ) -> tuple[Array, ...]:
        """Return ``finish(scores)``: on the device if the rows are scored there, else on the host.

        A row that is not finite is an error, or has the score NaN while tracing.
        """
        finish = finish or _unchanged
        dtype = FLOAT32 if rows.is_float32 else backend.widest_float
        if backend.is_lazy:
            work = partial(_score_partition, backend.device, get_config(), n_jobs or 1)
            return finish(rows.lazily(work, self, self.row_shape, dtype))
        if rows.array is None or backend != rows.home:
            rows.home.synchronize()
            return self._run_from_host(rows, backend, dtype, finish, n_jobs, advance)
        with backend.active():
            if rows.shape[0] == 0:
                return finish(backend.from_host(np.empty((0, *self.row_shape), dtype)))
            scores = backend.score_array(self._copies.on(backend, dtype), rows.array, advance)
            if not backend.is_tracing and backend.xp.any(backend.xp.isnan(scores)):
                raise rows.not_finite_error()
            return finish(scores)

    def _run_from_host(
        self,
        rows: Rows,
        backend: Backend,
        dtype: DType,
        finish: Finish,
        n_jobs: int | None,
        advance: Callable[[int], Any],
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
            for number, part in enumerate(finish(scores)):
                if count == n_rows:
                    outputs[number] = part
                    continue
                if number not in outputs:  # setdefault, as another thread may be here too
                    outputs.setdefault(number, np.empty((n_rows, *part.shape[1:]), part.dtype))
                outputs[number][start : start + count] = part
            advance(count)

        if n_rows == 0:
            return finish(np.empty((0, *self.row_shape), dtype))
        read = read_prescaled if is_prescaled else rows.block
        model = (self._prescaled_copies if is_prescaled else self._copies).on(backend, dtype)
        backend.score_stream(model, Stream(rows.shape, read, write, dtype, n_jobs))
        return tuple(outputs.values())


def _score_partition(
    backend: str | None, config: Config, n_jobs: int, rows: Rows, scorer: Scorer
) -> Array:
    with config_context(**vars(config)):
        (scores,) = scorer.run(rows, choose_backend(backend, rows.home), None, n_jobs)
    promised = FLOAT32 if rows.is_float32 else rows.home.widest_float
    return deliver(scores.astype(promised, copy=False), rows.home)


def _unchanged(scores: Array) -> tuple[Array]:
    return (scores,)


def deliver(result: Array, home: Backend) -> Array:
    """Return a result in the library and on the device of the input."""
    return home.rows_from_host(result) if isinstance(result, np.ndarray) else result


@contextmanager
def progress(n_rows: int, label: str) -> Iterator[Callable[[int], Any]]:
    """Show a progress bar, and yield the function that advances it."""
    from tqdm.auto import tqdm

    with tqdm(total=n_rows, desc=label, unit="rows", unit_scale=True) as bar:

        def advance(count: int) -> None:
            with bar.get_lock():
                bar.update(count)

        yield advance
