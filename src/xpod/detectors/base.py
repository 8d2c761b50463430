"""What the estimators of tables share: input, backend and threads around a model record."""

import copy
import inspect
import re
import textwrap
from collections.abc import Callable
from dataclasses import dataclass
from functools import cache, cached_property, partial
from typing import Any, ClassVar, Self

import numpy as np

from xpod._typing import Array
from xpod.algorithms.explanation import (
    Contributions,
    Expectations,
    Overview,
    overview_positions,
)
from xpod.backends import backend_for
from xpod.backends.threads import check_n_jobs
from xpod.data.inputs import as_rows
from xpod.data.rows import Rows
from xpod.detectors.contract import Decide, Detector, record_columns
from xpod.engine.checks import check_fittable
from xpod.engine.executor import Executor
from xpod.engine.model import Fit, Model
from xpod.engine.placement import deliver
from xpod.engine.scorer import Postprocess, Scorer, answer, scores_alone
from xpod.engine.thresholds import Threshold
from xpod.savable import require

# A line such as {contamination} in an estimator's docstring is replaced by its text here.
_PARAMETER_DOCS = {
    "contamination": """\
contamination : float in (0, 0.5] or a PyThresh object, default 0.1
    The share of training rows to flag.""",
    "random_state": """\
random_state : int, numpy.random.Generator or None, default None
    One seed means one model on every backend.""",
    "metric": """\
metric : {"euclidean", "cosine", "mahalanobis"} or a matrix, default "euclidean"
    "cosine" is ``1 - cos``, for embeddings. "mahalanobis" measures under the covariance of the
    kept rows, with the ridge of `PCADetector`, and a matrix is a covariance of your own.""",
    "standardize": """\
standardize : bool, default False
    Measure distances in each column's standard deviations.""",
    "shared": """\
backend : {None, "numpy", "cupy", "jax", "torch", "auto"}, default None
    Where to compute. None: where the input lives. "auto": on a working GPU if there is one.
n_jobs : int or None, default None
    Threads on the CPU. None and -1: all usable cores. Scores do not depend on it.
verbose : bool, default False
    Show a progress bar.""",
}


@dataclass(eq=False, repr=False, kw_only=True)
class TableDetector(Detector):
    """A detector whose fitted state is one record of arrays."""

    backend: str | None = None
    n_jobs: int | None = None
    verbose: bool = False

    _algorithm: ClassVar[Callable[..., Fit[Any]]]  # fit(rows, executor, **parameters)
    _records: ClassVar[tuple[type, ...]]  # the types that its model may have
    _following = None  # an `engine.following.Following`, once JAX has traced a method

    def __init_subclass__(cls, **options: Any) -> None:
        super().__init_subclass__(**options)
        cls.__doc__ = cls.__doc__ and re.sub(
            rf"(?m)^( *){{({'|'.join(_PARAMETER_DOCS)})}}$",
            lambda found: textwrap.indent(_PARAMETER_DOCS[found[2]], found[1]),
            cls.__doc__,
        )

    def _fit_model(self, rows: Rows, executor: Executor) -> Fit[Any]:
        """Call the algorithm with the parameters that it names. Its `seed` is `random_state`."""
        fit = type(self)._algorithm
        parameters = {
            name: getattr(self, "random_state" if name == "seed" else name)
            for name in _keywords(fit)
        }
        return fit(rows, executor, **parameters)

    @property
    def _executor(self) -> Executor:
        return Executor(self.backend, self.n_jobs, type(self).__name__ if self.verbose else None)

    @property
    def model_(self) -> Any:
        """The record that `xpod.functional.score` takes, as NumPy arrays."""
        self._check_fitted()
        return self._scorer.model

    def explain(self, X: Any) -> Array:
        """Return each column's contribution to each row's score, of shape (n_rows, n_features).

        It is how far the score moves when the value is replaced by what the row's other values
        predict, discounted where the value was close to that anyway. Contributions are in
        the score's units, and need not add up to it. In a wide table, the 32 most
        unexpected values of a row are tried, and the others get 0. ECOD gives the terms
        of its sum instead, and `ContextDetector` each value's surprise.

        Examples
        --------
        >>> import numpy as np, xpod
        >>> X = np.random.default_rng(0).normal(size=(500, 4))
        >>> detector = xpod.IsolationForestDetector(random_state=0).fit(X)
        >>> detector.explain([[0, 1, 7, -1]]).argmax(axis=1)
        array([2])
        """
        self._check_fitted()
        return self._answer(X, lambda own: (own._explainer, scores_alone))[0]

    @cached_property
    def _explainer(self) -> Scorer:
        return Scorer(self._contributions(), (self.n_features_in_,))

    def _contributions(self) -> Model:
        return Contributions.of(self.model_, self._overview.expectations)

    def _fit_scores(self, X: Any) -> Array:
        check_n_jobs(self.n_jobs)
        rows = as_rows(X)
        if rows.home.is_tracing:
            raise TypeError(
                "An estimator cannot be fitted inside a JAX transformation. "
                "Use the fit functions of xpod.functional there."
            )
        self._executor.backend_for(rows.home)  # a missing backend is an error before any work
        check_fittable(rows)
        overview_rows = overview_positions(*rows.shape)
        rows.prefetch(overview_rows)
        with np.errstate(all="ignore"):
            model, training_scores = self._fit_model(rows, self._executor.for_fit(rows))
            overview = Overview(rows.take(overview_rows), model.scaling)
            scores = training_scores()
        self._adopt_model(Scorer(model), overview, rows.column_names)
        return deliver(scores, rows.home)

    def _adopt_model(
        self, scorer: Scorer, overview: Overview, column_names: list[Any] | None
    ) -> None:
        self._scorer, self._overview, self._column_names = scorer, overview, column_names
        self.__dict__.pop("_explainer", None)
        record_columns(self, scorer.model.scaling.n_features, column_names)

    def _fitted_rows(self, X: Any) -> Rows:
        rows = as_rows(X, self._column_names)
        if rows.shape[1] != self.n_features_in_:
            raise ValueError(
                f"X has {rows.shape[1]} features, but {type(self).__name__} is expecting "
                f"{self.n_features_in_} features as input."
            )
        return rows

    def _score(self, X: Any, postprocess: Postprocess) -> tuple[Array, ...]:
        is_plain = self.backend is None and not self.verbose
        if is_plain and (scores := self._scorer.at_once(X)) is not None:
            return postprocess(scores)
        return self._answer(X, lambda own: (own._scorer, postprocess))

    def _decisions(self, X: Any, decide: Decide, *, labels: bool) -> tuple[Array, ...]:
        def plan(own: Self) -> tuple[Scorer, Postprocess]:
            if labels and not own._threshold.is_blockwise:
                raise ValueError("A PyThresh object cannot label rows inside a JAX transformation.")
            return own._scorer, partial(decide, own._threshold)

        if backend_for(X).is_tracing:
            return self._answer(X, plan)
        return super()._decisions(X, decide, labels=labels)

    def _answer(
        self, X: Any, plan: Callable[[Self], tuple[Scorer, Postprocess]]
    ) -> tuple[Array, ...]:
        """Score by the `plan` for this detector: under JAX, as it is when the function runs."""
        if not backend_for(X).is_tracing:
            scorer, postprocess = plan(self)
            return answer(lambda: scorer, X, self._fitted_rows, self._executor, postprocess)
        if X.ndim == 1:  # as vmap over rows gives it
            return tuple(result[0] for result in self._answer(X[None], plan))
        from xpod.engine.following import Following

        rows = self._fitted_rows(X)
        self._executor.backend_for(rows.home)  # refuses another library
        self._following = self._following or Following(self._snapshot())
        return self._following.answer(rows, plan, self.n_jobs)

    def _adopt_threshold(self, threshold: Threshold, labels: Array) -> None:
        super()._adopt_threshold(threshold, labels)
        if self._following is not None:
            self._following = self._following.moved_to(self._snapshot())

    def _snapshot(self) -> Self:
        """Return a copy that a later fit leaves alone."""
        snapshot = object.__new__(type(self))
        snapshot.__dict__ = {**vars(self), "_following": None}
        if backend_for(self.decision_scores_).name == "jax":
            # A callback must not wait for JAX. This brings the training scores to the host.
            snapshot._threshold = copy.deepcopy(self._threshold)
        return snapshot

    def __getstate__(self) -> dict[str, Any]:
        return {
            name: value for name, value in super().__getstate__().items() if name != "_following"
        }

    def _fitted_state(self) -> dict[str, Any]:
        return {
            "model": self.model_,
            "expectations": self._overview.expectations,
            "column_names": self._column_names,
        }

    def _restore(self, state: dict[str, Any]) -> None:
        model, expectations, names = state["model"], state["expectations"], state["column_names"]
        require(isinstance(model, self._records), "the model is of another detector")
        require(isinstance(expectations, Expectations), "the expectations are missing")
        expectations.check_for(model.scaling.n_features)
        require(names is None or len(names) == model.scaling.n_features, "a column name is missing")
        check_n_jobs(self.n_jobs)
        self._adopt_model(Scorer(model), Overview(expectations), names)

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = True
        return tags


@cache
def _keywords(function: Callable[..., Any]) -> list[str]:
    return inspect.getfullargspec(function).kwonlyargs
