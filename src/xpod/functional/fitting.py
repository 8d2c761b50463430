"""Fits that return a record, and also run inside JAX's transformations."""

from collections.abc import Callable
from typing import Any

import numpy as np

from xpod.algorithms import forest, knn, lesinn, mahalanobis, rshash
from xpod.backends import backend_for, is_array, is_compiling
from xpod.data.inputs import as_rows
from xpod.data.rows import DeviceRows, Rows
from xpod.engine.checks import check_fittable, check_flag
from xpod.engine.executor import Executor
from xpod.engine.model import Fit
from xpod.engine.padding import checked_mask, padded, unpadded
from xpod.engine.placement import deliver, to_device


def fit_rshash(
    X: Any,
    *,
    seed: Any,
    n_estimators: int = 100,
    max_samples: int = 1000,
    mask: Any = None,
    return_scores: bool = False,
) -> Any:
    """Fit an `RSHashModel`; `xpod.RSHashDetector` describes the parameters."""
    return _fit(
        rshash.fit,
        X,
        mask,
        return_scores,
        seed=seed,
        n_estimators=n_estimators,
        max_samples=max_samples,
    )


def fit_lesinn(
    X: Any,
    *,
    seed: Any,
    n_estimators: int = 50,
    max_samples: int = 8,
    metric: str = "euclidean",
    standardize: bool = False,
    mask: Any = None,
    return_scores: bool = False,
) -> Any:
    """Fit a `LeSiNNModel`; `xpod.LeSiNNDetector` describes the parameters."""
    return _fit(
        lesinn.fit,
        X,
        mask,
        return_scores,
        seed=seed,
        n_estimators=n_estimators,
        max_samples=max_samples,
        metric=metric,
        standardize=standardize,
    )


def fit_forest(
    X: Any,
    *,
    seed: Any,
    n_estimators: int = 100,
    max_samples: int = 256,
    extension_level: int | None = None,
    standardize: bool = True,
    mask: Any = None,
    return_scores: bool = False,
) -> Any:
    """Fit a `ForestModel`; `xpod.ExtendedIsolationForestDetector` describes the parameters."""
    return _fit(
        forest.fit,
        X,
        mask,
        return_scores,
        seed=seed,
        n_estimators=n_estimators,
        max_samples=max_samples,
        extension_level=extension_level,
        standardize=standardize,
    )


def fit_knn(
    X: Any,
    *,
    n_neighbors: int = 5,
    method: str = "largest",
    metric: str = "euclidean",
    standardize: bool = False,
    mask: Any = None,
    return_scores: bool = False,
) -> Any:
    """Fit a `KNNModel` of all the rows; `xpod.KNNDetector` describes the parameters.

    The metric is "euclidean" or "cosine". Copies of a row are not merged, as the estimator's are.
    """
    return _fit(
        knn.fit_every_row,
        X,
        mask,
        return_scores,
        n_neighbors=n_neighbors,
        method=method,
        metric=metric,
        standardize=standardize,
    )


def fit_mahalanobis(X: Any, *, mask: Any = None, return_scores: bool = False) -> Any:
    """Fit a `MahalanobisModel`, as ``xpod.PCADetector(method="mahalanobis")`` does."""
    return _fit(mahalanobis.fit, X, mask, return_scores)


def _fit(
    algorithm: Callable[..., Fit[Any]], X: Any, mask: Any, return_scores: bool, **parameters: Any
) -> Any:
    check_flag("return_scores", return_scores)
    seed = parameters.get("seed", 0)
    if isinstance(seed, np.random.Generator | np.random.RandomState | None) and is_compiling():
        raise ValueError(
            f"seed={seed!r} would be drawn from only once, while JAX compiles the function. "
            "Pass a jax.random key or an integer."
        )
    rows = as_rows(X)
    for backend in (backend_for(each) for each in (seed, mask) if is_array(each)):
        if backend.is_tracing and not rows.home.is_tracing:
            rows = rows.moved_to(backend)
    home = rows.home
    with home.active(), np.errstate(all="ignore"):
        check_fittable(rows)
        if mask is not None:
            rows = padded(rows, mask := checked_mask(mask, rows))
        if home.is_tracing:
            model, scores = _traced_fit(algorithm, rows, mask, parameters)
        else:
            model, scores = algorithm(rows, Executor().for_fit(rows), **parameters)
            model = to_device(model, home, home.widest_float)
        if not return_scores:
            return model
        return model, deliver(scores() if mask is None else unpadded(scores(), mask), home)


def _traced_fit(
    algorithm: Callable[..., Fit[Any]], rows: Rows, mask: Any, parameters: dict[str, Any]
) -> Fit[Any]:
    """Fit. No error can be raised on values here, so a bad row makes every score NaN."""
    xp = rows.home.xp
    is_finite = xp.isfinite(rows.array)
    is_usable = xp.all(is_finite) & (mask is None or xp.any(mask))
    finite = DeviceRows(xp.where(is_finite, rows.array, xp.zeros_like(rows.array)), rows.home)
    finite.n_real = rows.n_real
    model, scores = algorithm(finite, Executor(), **parameters)
    scaling = model.scaling._replace(factor=xp.where(is_usable, model.scaling.factor, xp.nan))
    return Fit(model._replace(scaling=scaling), lambda: xp.where(is_usable, scores(), xp.nan))
