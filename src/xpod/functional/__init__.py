"""Detectors as pure functions: a fit returns a record of arrays, and `score` takes one.

The records are NamedTuples, so JAX treats them as pytrees. They are the same records as a
detector's ``model_``, and their shapes follow from the shape of X and the parameters alone.
Every function runs under ``jax.jit``. The fits share these parameters:

seed : int, JAX key or traced integer
    One seed means one model on every backend, and ``jax.random.key(7)`` means 7. Outside a
    compiled function it may also be None or a NumPy generator.
mask : booleans of shape (n_rows,), optional
    Fit on the rows where it is true, whatever the others hold. The model scores as one fitted
    on ``X[mask]`` does.
return_scores : bool, default False
    Return ``(model, training scores)``. These are a detector's ``decision_scores_``: each row
    is left out of its own score, so they serve `threshold` and `p_values`. A row that the mask
    leaves out has NaN.

Examples
--------
>>> import numpy as np
>>> from xpod import functional
>>> X = np.random.default_rng(0).normal(size=(500, 4))
>>> model, training = functional.fit_forest(X, seed=0, return_scores=True)
>>> scores = functional.score(model, np.array([[0.0, 0, 0, 0], [0, 9, 0, 0]]))
>>> functional.labels(scores, functional.threshold(training, 0.05))
array([0, 1])
"""

from xpod.algorithms.forest import ForestModel
from xpod.algorithms.knn import KNNModel
from xpod.algorithms.lesinn import LeSiNNModel
from xpod.algorithms.mahalanobis import MahalanobisModel
from xpod.algorithms.rshash import RSHashModel
from xpod.functional.fitting import fit_forest, fit_knn, fit_lesinn, fit_mahalanobis, fit_rshash
from xpod.functional.scoring import labels, p_values, score, threshold

__all__ = [
    "ForestModel",
    "KNNModel",
    "LeSiNNModel",
    "MahalanobisModel",
    "RSHashModel",
    "fit_forest",
    "fit_knn",
    "fit_lesinn",
    "fit_mahalanobis",
    "fit_rshash",
    "labels",
    "p_values",
    "score",
    "threshold",
]
