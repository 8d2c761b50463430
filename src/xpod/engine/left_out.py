"""Training scores of a model that holds a sample: each row is left out of its own score.

Which copy of a row was sampled is chance. So rows are recognised by value, and copies share
the mean of their changes.
"""

from collections.abc import Callable
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from xpod._typing import Array
from xpod.backends import backend_for, to_host
from xpod.config import get_config
from xpod.data.rows import Rows
from xpod.engine.executor import Executor
from xpod.engine.model import Model
from xpod.engine.padding import count_real, filled
from xpod.engine.scorer import Scorer
from xpod.kernels.counting import sort_keys
from xpod.kernels.ensembles import Cost
from xpod.kernels.fingerprints import KnownRows, fingerprints, substitute
from xpod.kernels.indexing import take
from xpod.kernels.scaling import Scaling


class _Fingerprints(NamedTuple):
    scaling: Scaling

    @property
    def cost(self) -> Cost:
        width = self.scaling.n_features
        return Cost(16 * width, 1, 4 * width, gathers=False, held=width + 2, has_cuda_form=True)

    def score(self, X: Array) -> Array:
        return fingerprints(X, self.scaling)


class _WithKnownRows(NamedTuple):
    """Scores as `model` does, except for the rows that it knows."""

    scaling: Scaling
    model: Model
    known: KnownRows

    @property
    def cost(self) -> Cost:
        cost, hashing = self.model.cost, _Fingerprints(self.scaling).cost
        return cost._replace(work=cost.work + hashing.work, held=cost.held + hashing.held)

    def score(self, X: Array) -> Array:
        scores = self.model._replace(scaling=self.scaling).score(X)
        return substitute(scores, fingerprints(X, self.scaling), self.known)


def with_known_scores(
    model: Model, rows: Rows, executor: Executor, sampled: Array, scores: Array
) -> Array:
    """Return every row's score, given the left-out `scores` of the distinct `sampled` rows."""
    if sampled.shape[0] == rows.shape[0]:
        return rows.aligned(scores)
    (keys,) = _score_some([_Fingerprints(model.scaling)], rows, executor, sampled)
    return _score_all(model, rows, executor, known_rows(keys, scores))


def known_rows(keys: Array, scores: Array) -> KnownRows:
    """Return the table of rows with these fingerprints (rows, 2) and scores."""
    keys, order = _sorted(keys)
    return KnownRows(keys, take(scores, order))


def with_member_changes(
    model: Model,
    rows: Rows,
    executor: Executor,
    sampled: Array,
    changes: Array,
    apply: Callable[[Array, Array], Array],
) -> Array:
    """Return every row's score under an ensemble whose members hold the `sampled` rows.

    `changes` has the shape of `sampled`: what leaving that row out does to that member.
    ``apply(score, sum of the changes)`` is a row's score without itself.
    """
    backend, n_rows = rows.fit_backend, rows.shape[0]
    xp = backend.xp
    which = xp.reshape(sampled, (-1,))
    if takes_all := backend.is_tracing or rows.n_real is not None or n_rows <= which.shape[0]:
        listed = np.arange(n_rows)
    else:
        listed, which = np.unique(which, return_inverse=True)
    if backend.is_tracing:
        scores, keys = Scorer(model).score(rows, executor), fingerprints(rows.array, model.scaling)
    else:
        scores, keys = _score_some([model, _Fingerprints(model.scaling)], rows, executor, listed)
    changes = backend.sum_by(which, xp.reshape(changes, (-1,)), len(listed))
    # Where most rows are not sampled, only the sampled copies count, whichever rows are listed.
    is_few = count_real(n_rows, rows.n_real) <= which.shape[0]
    is_counted = xp.ones_like(changes, dtype=xp.bool)
    if is_few is not True:
        times = backend.sum_by(which, xp.ones_like(which, dtype=changes.dtype), len(listed))
        is_counted = (times > 0) | is_few
    keys, order = _sorted(filled(keys, rows.n_real, 0))  # padding is no copy of the first row
    scores = take(scores, order)
    changes, copies = _mean_over_copies(keys, take(changes, order), take(is_counted, order))
    largest = float(xp.finfo(scores.dtype).max)
    left_out = xp.astype(xp.minimum(apply(scores, changes), largest), scores.dtype)
    # Copies may tie at the threshold, and one more of them must then not pass it.
    left_out = xp.where(copies > 1, xp.maximum(left_out, scores), left_out)
    if takes_all:
        return rows.aligned(backend.sum_by(order, left_out, n_rows))
    return _score_all(model, rows, executor, KnownRows(keys, left_out))


def _score_some(models: list[Model], rows: Rows, executor: Executor, listed: Array) -> list[Array]:
    """Return each model's result for the `listed` rows, where the fit is made."""
    if len(listed) == rows.shape[0] and not rows.home.is_lazy:
        return [to_host(Scorer(model).score(rows, executor)) for model in models]
    step = max(1, get_config().working_bytes // (16 * rows.shape[1]))
    scorers, quiet = list(map(Scorer, models)), replace(executor, label=None)
    subsets = (rows.subset(listed[at : at + step]) for at in range(0, len(listed), step))
    parts = [[to_host(scorer.score(some, quiet)) for scorer in scorers] for some in subsets]
    return [np.concat(part) for part in zip(*parts, strict=True)]


def _sorted(keys: Array) -> tuple[Array, Array]:
    """Return fingerprints (rows, 2) as sorted keys (2, rows), and the order that sorts them."""
    keys, order = sort_keys(keys.T[None, ...])
    return keys[0, ...], order[0, ...]


def _mean_over_copies(keys: Array, values: Array, is_counted: Array) -> tuple[Array, Array]:
    """Return, for each of the sorted keys, the mean value and the number of its counted equals."""
    backend = backend_for(values)
    xp, count = backend.xp, values.shape[0]
    is_new = xp.astype(xp.any(keys[:, 1:] != keys[:, :-1], axis=0), xp.int32)
    group = xp.cumulative_sum(is_new, include_initial=True)
    sums, copies = (
        backend.sum_by(group, each, count) for each in (values, xp.astype(is_counted, values.dtype))
    )
    return take(sums / xp.maximum(copies, 1.0), group), take(copies, group)


def _score_all(model: Model, rows: Rows, executor: Executor, known: KnownRows) -> Array:
    return Scorer(_WithKnownRows(model.scaling, model, known)).score(rows, executor)
