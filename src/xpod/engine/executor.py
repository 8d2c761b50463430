"""Where, and on how many threads, a caller wants the work done."""

from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext
from dataclasses import dataclass, replace
from typing import Any

from xpod.backends import Backend, choose_backend
from xpod.data.rows import Rows

Advance = Callable[[int], Any]  # is told how many more rows are done
_NO_PROGRESS = nullcontext(lambda count: None)


@dataclass(frozen=True)
class Executor:
    """An estimator's ``backend``, ``n_jobs`` and ``verbose``, for the layers below it."""

    backend: str | Backend | None = None
    n_jobs: int | None = None
    label: str | None = None  # of the progress bar; None for no bar

    def backend_for(self, home: Backend) -> Backend:
        """Return the backend that computes on input held by `home`."""
        if isinstance(self.backend, Backend):
            return self.backend
        return choose_backend(self.backend, home)

    def for_fit(self, rows: Rows) -> "Executor":
        """Return the executor of a fit. If the rows are on a GPU, host samples go there too."""
        follows_rows = self.backend is None and rows.home.is_accelerator
        return replace(self, backend=rows.home.name) if follows_rows else self

    def progress(self, rows: Rows) -> AbstractContextManager[Advance]:
        """Return a context that shows a progress bar, if one is wanted."""
        if self.label is None or rows.home.is_tracing:
            return _NO_PROGRESS
        return _progress_bar(rows.shape[0], self.label)


@contextmanager
def _progress_bar(n_rows: int, label: str) -> Iterator[Advance]:
    from tqdm.auto import tqdm

    with tqdm(total=n_rows, desc=label, unit="rows", unit_scale=True) as bar:

        def advance(count: int) -> None:
            with bar.get_lock():
                bar.update(count)

        yield advance
