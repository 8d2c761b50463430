"""From a record to scores, and from scores to thresholds, labels and p-values."""

from functools import partial
from typing import Any

import numpy as np

from xpod._typing import Array
from xpod.backends import HOST, backend_for, is_array, to_host
from xpod.data.inputs import as_rows
from xpod.data.rows import Rows
from xpod.engine.executor import Executor
from xpod.engine.model import Model, arrays_of
from xpod.engine.placement import to_device
from xpod.engine.recent import RecentByOwner
from xpod.engine.scorer import Scorer, answer, scores_alone
from xpod.engine.thresholds import check_share, labels_above
from xpod.engine.training import p_values_by_rank

_scorers = RecentByOwner(Scorer)


def score(model: Model, X: Any) -> Array:
    """Return one score for each row of X, as new data; higher is more anomalous.

    The result is in the library and on the device of X, and a scalar for a 1-D array, which is
    one row. A row that is not finite is a ``ValueError``, or scores NaN inside a JAX
    transformation.
    """
    if not hasattr(model, "scaling"):
        raise TypeError(
            f"score takes a record, such as a detector's model_, not a {type(model).__name__}."
        )
    if is_array(X) and X.ndim == 1:
        return score(model, X[None, ...])[0]
    traced = next((each for each in map(backend_for, arrays_of(model)) if each.is_tracing), None)

    def read(X: Any) -> Rows:
        rows = as_rows(X)
        if rows.shape[1] != model.scaling.n_features or model.scaling.factor.ndim != 1:
            raise ValueError(
                f"X has {rows.shape[1]} columns, but the model's column scales have the shape "
                f"{model.scaling.factor.shape}."
            )
        return rows.moved_to(traced) if traced and not rows.home.is_tracing else rows

    return answer(
        partial(Scorer if traced else _scorers.of, model), X, read, Executor(), scores_alone
    )[0]


def threshold(training_scores: Array, contamination: Any = 0.1) -> Array:
    """Return the score above which a `contamination` share of rows like the training rows lie.

    It is the interpolated quantile of the scores from ``return_scores=True``, without NaN.
    `score` of the training rows would give one that is too low, as the model has seen them.
    """
    ordered, count = _ordered(training_scores)
    backend = backend_for(ordered)
    xp, is_traced = backend.xp, is_array(contamination) and backend_for(contamination).is_tracing
    share = contamination if is_traced else check_share(_as_number(contamination))
    with backend.active(), np.errstate(invalid="ignore"):
        # Counted from the top, where float32 has digits to spare. A whole rank must stay whole.
        depth = xp.astype(count - 1, ordered.dtype) * share
        is_whole = xp.abs(depth - xp.round(depth)) <= depth * 4 * float(xp.finfo(depth.dtype).eps)
        depth = xp.where(is_whole, xp.round(depth), depth)
        upper = count - 1 - xp.astype(depth, count.dtype)
        above, below = xp.unstack(
            backend.take(ordered, xp.maximum(xp.stack([upper, upper - 1]), 0))
        )
        return xp.where(count > 0, above - (above - below) * (depth - xp.floor(depth)), xp.nan)


def labels(scores: Array, threshold: Any) -> Array:
    """Return 1 for each score above the threshold, and for NaN, and 0 for the others."""
    if is_array(threshold) and not backend_for(threshold).is_tracing:
        is_apart = backend_for(threshold).name != backend_for(scores).name
        threshold = float(threshold) if is_apart else threshold
    return labels_above(scores, threshold)


def p_values(scores: Array, training_scores: Array) -> Array:
    """Return the share of training scores that are at least as high, counting the new one.

    For rows like the training rows it is close to uniform. NaN among those is left out.
    """
    ordered, count = _ordered(training_scores)
    backend = backend_for(ordered if backend_for(ordered).is_tracing else scores)
    xp = backend.xp
    with backend.active():
        scores = xp.asarray(scores) if backend.is_tracing else backend.detach(scores)
        table = to_device(ordered, backend, backend.float_of(scores))
        count = count if backend.is_tracing else int(count)
        p = p_values_by_rank(scores, backend.searchsorted(table, scores, "left"), count)
        return xp.where(table[0] < xp.inf, p, xp.nan)  # no training score is left


def _as_number(value: Any) -> Any:
    return to_host(value)[()] if is_array(value) else value


def _ordered(scores: Array) -> tuple[Array, Array]:
    """Return training scores in ascending order, and how many come before those that were NaN."""
    backend = backend_for(scores)
    if backend.is_lazy or backend is HOST:
        backend, scores = HOST, to_host(scores)
    xp = backend.xp
    if scores.ndim != 1 or scores.shape[0] == 0 or not xp.isdtype(scores.dtype, "real floating"):
        raise ValueError(
            "The training scores must be a vector of floats, as return_scores=True gives it, got "
            f"{scores.dtype} of shape {tuple(scores.shape)}."
        )
    with backend.active():
        scores = backend.widened(backend.detach(scores))
        is_missing = xp.isnan(scores)
        count = xp.sum(xp.astype(~is_missing, xp.int32), dtype=xp.int32)
        return xp.sort(xp.where(is_missing, xp.inf, scores), stable=False), count
