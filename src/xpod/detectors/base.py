"""What the estimators of tables share: input, backend and threads around a model record."""

from abc import abstractmethod
from typing import Any

import numpy as np

from xpod._typing import Array
from xpod.algorithms.model import LeftOut, Model
from xpod.algorithms.scorer import Finish, Scorer, deliver, progress
from xpod.backends import Backend, choose_backend, holder
from xpod.backends.inputs import as_rows
from xpod.backends.rows import Rows
from xpod.backends.threads import check_n_jobs
from xpod.detectors.contract import Detector

# The end of each estimator's list of parameters.
_SHARED_PARAMETERS = """\
backend : {None, "numpy", "cupy", "jax", "auto"}, default None
    Where to compute. None: where the input lives. "auto": on a working GPU if there is one.
n_jobs : int or None, default None
    Threads on the CPU. None and -1: all usable cores. Scores do not depend on it.
verbose : bool, default False
    Show a progress bar.
"""


class TableDetector(Detector):
    """A detector whose fitted state is one record of arrays."""

    backend: str | None
    n_jobs: int | None
    verbose: bool

    def __init_subclass__(cls, **options: Any) -> None:
        super().__init_subclass__(**options)
        if cls.__doc__ and "{shared}" in cls.__doc__:
            indent = cls.__doc__.partition("{shared}")[0].rpartition("\n")[2]
            shared = _SHARED_PARAMETERS.rstrip().replace("\n", f"\n{indent}")
            cls.__doc__ = cls.__doc__.replace("{shared}", shared)

    @abstractmethod
    def _fit_model(self, rows: Rows) -> tuple[Model, LeftOut | None]:
        """Return the model, and how training rows are kept out of their own scores."""

    @property
    def model_(self) -> Any:
        """The record that `xpod.functional.score` takes, as NumPy arrays."""
        self._check_fitted()
        return self._scorer.model

    def _fit_scores(self, X: Any) -> Array:
        check_n_jobs(self.n_jobs)
        rows = as_rows(X)
        if rows.home.is_tracing:
            raise TypeError(
                "An estimator cannot be fitted inside a JAX transformation. "
                "Use the fit functions of xpod.functional there."
            )
        backend = choose_backend(self.backend, rows.home)
        with np.errstate(all="ignore"):
            model, left_out = self._fit_model(rows)
        scorer = Scorer(model)
        (scores,) = self._run(scorer, rows, backend, None)
        if left_out is not None:
            scores = holder(scores).update(scores, left_out.rows, left_out.rescore)
        self._adopt_model(scorer, rows.column_names)
        return deliver(scores, rows.home)

    def _adopt_model(self, scorer: Scorer, column_names: list[Any] | None) -> None:
        self._scorer, self._column_names = scorer, column_names
        self.n_features_in_ = int(scorer.model.scaling.factor.shape[0])
        self.__dict__.pop("feature_names_in_", None)
        if column_names is not None and all(isinstance(name, str) for name in column_names):
            self.feature_names_in_ = np.array(column_names, dtype=object)

    def _score(self, X: Any, finish: Finish | None) -> tuple[Array, ...]:
        rows = as_rows(X, self._column_names)
        if rows.shape[1] != self.n_features_in_:
            raise ValueError(
                f"X has {rows.shape[1]} features, but {type(self).__name__} is expecting "
                f"{self.n_features_in_} features as input."
            )
        home = rows.home
        if home.is_tracing:
            self._traced_by = home
        results = self._run(self._scorer, rows, choose_backend(self.backend, home), finish)
        return tuple([deliver(result, home) for result in results])

    def _run(
        self, scorer: Scorer, rows: Rows, backend: Backend, finish: Finish | None
    ) -> tuple[Array, ...]:
        if not self.verbose or backend.is_tracing:
            return scorer.run(rows, backend, finish, self.n_jobs)
        with progress(rows.shape[0], type(self).__name__) as advance:
            return scorer.run(rows, backend, finish, self.n_jobs, advance)

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = True
        return tags
