"""Detectors as pure functions: a fit returns a record of arrays, and `score` takes one.

The records are NamedTuples, so JAX treats them as pytrees. They are the same records
as a detector's ``model_``, made by the same code.

Examples
--------
>>> import numpy as np
>>> from xpod import functional
>>> X = np.random.default_rng(0).normal(size=(500, 4))
>>> model = functional.fit_forest(X, seed=0)
>>> usual, odd = functional.score(model, np.array([[0.0, 0, 0, 0], [0, 9, 0, 0]]))
>>> bool(usual < 0.5 < odd)
True
"""

from typing import Any, TypeVar

from xpod._typing import Array, Seed
from xpod.algorithms import forest, lesinn, rshash
from xpod.algorithms.forest import ForestModel
from xpod.algorithms.lesinn import LeSiNNModel
from xpod.algorithms.rshash import RSHashModel
from xpod.backends import backend_for
from xpod.data.inputs import as_rows
from xpod.data.rows import Rows
from xpod.engine.executor import Executor
from xpod.engine.model import Model, arrays_of
from xpod.engine.placement import deliver, to_device
from xpod.engine.scorer import Scorer

__all__ = [
    "ForestModel",
    "LeSiNNModel",
    "RSHashModel",
    "fit_forest",
    "fit_lesinn",
    "fit_rshash",
    "score",
]

_Fitted = TypeVar("_Fitted", bound=Model)


def fit_rshash(
    X: Any, *, seed: Seed, n_estimators: int = 100, max_samples: int = 1000
) -> RSHashModel:
    """Fit RSHash; `xpod.RSHashDetector` describes the parameters."""
    rows = as_rows(X)
    model, _ = rshash.fit(
        rows, Executor(), seed=seed, n_estimators=n_estimators, max_samples=max_samples
    )
    return _beside(rows, model)


def fit_lesinn(
    X: Any, *, seed: Seed, n_estimators: int = 50, max_samples: int = 8, standardize: bool = False
) -> LeSiNNModel:
    """Fit LeSiNN; `xpod.LeSiNNDetector` describes the parameters."""
    rows = as_rows(X)
    model, _ = lesinn.fit(
        rows,
        Executor(),
        seed=seed,
        n_estimators=n_estimators,
        max_samples=max_samples,
        standardize=standardize,
    )
    return _beside(rows, model)


def fit_forest(
    X: Any,
    *,
    seed: Seed,
    n_estimators: int = 100,
    max_samples: int = 256,
    extension_level: int | None = None,
    standardize: bool = True,
) -> ForestModel:
    """Fit a forest; `xpod.ExtendedIsolationForestDetector` describes the parameters."""
    rows = as_rows(X)
    model, _ = forest.fit(
        rows,
        Executor(),
        seed=seed,
        n_estimators=n_estimators,
        max_samples=max_samples,
        extension_level=extension_level,
        standardize=standardize,
    )
    return _beside(rows, model)


def score(model: Model, X: Any) -> Array:
    """Return one score for each row of X, as new data; higher is more anomalous.

    The result is in the library and on the device of X. A row that is not finite is a
    ``ValueError``, or scores NaN inside a JAX transformation.
    """
    if not isinstance(model, tuple):
        raise TypeError(
            f"score takes a record, such as a detector's model_, not a {type(model).__name__}."
        )
    rows = as_rows(X)
    for backend in map(backend_for, arrays_of(model)):
        if backend.is_tracing and not rows.home.is_tracing:
            rows = rows.moved_to(backend)
    if rows.shape[1] != model.scaling.n_features or model.scaling.factor.ndim != 1:
        raise ValueError(
            f"X has {rows.shape[1]} columns, but the model's column scales have the shape "
            f"{model.scaling.factor.shape}."
        )
    return deliver(Scorer(model).score(rows, Executor()), rows.home)


def _beside(rows: Rows, model: _Fitted) -> _Fitted:
    """Return the model where its training rows are."""
    if rows.home.is_tracing:
        # No error can be raised on values here, so a bad row makes every score NaN.
        xp = rows.home.xp
        factor = xp.where(xp.all(xp.isfinite(rows.array)), model.scaling.factor, xp.nan)
        return model._replace(scaling=model.scaling._replace(factor=factor))
    return to_device(model, rows.home, rows.home.widest_float)
