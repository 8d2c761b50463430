"""RSHash's fused fit, and its kernels for streams, against the general forms."""

import numpy as np
import pytest

import xpod
from xpod.algorithms import rshash
from xpod.kernels.cpu.stream_cells import CountedGrids

TABLES = {
    "window": lambda rng: rng.normal(size=(2500, 17)),
    "offset": lambda rng: rng.normal(1.77e9, size=(300, 3)),
    "float32": lambda rng: rng.normal(size=(300, 5)).astype(np.float32),
    "counts": lambda rng: rng.poisson(0.5, (1200, 4)),
    "sparse": lambda rng: rng.random((1500, 40)) < 0.001,
    "constant": lambda rng: np.ones((50, 2)),
    "one row": lambda rng: rng.normal(size=(1, 1)),
}


@pytest.mark.parametrize("name", TABLES)
def test_fused_fit_is_the_portable_fit(name, rng):
    X, detector = TABLES[name](rng), xpod.RSHashDetector(37, contamination=1e-9, random_state=0)
    grids, scores = detector.fit(X).model_.grids, detector.decision_scores_
    with xpod.config_context(fused=False):
        detector.fit(X)
    for field, expected in zip(grids, detector.model_.grids, strict=True):
        np.testing.assert_array_equal(field, expected, strict=True)
    np.testing.assert_allclose(scores, detector.decision_scores_, rtol=1e-5, atol=1e-12)


@pytest.mark.parametrize("name", TABLES)
def test_a_streams_grids_give_the_detectors_scores(name, rng):
    X = TABLES[name](rng).astype(float)
    detector = xpod.RSHashDetector(37, contamination=1e-9, random_state=0).fit(X)
    scaling = detector.model_.scaling
    laid = rshash.window_grids(X, scaling, seed=0, n_estimators=37, max_samples=1000)
    grids = CountedGrids(X, scaling, *laid)
    rows = np.vstack([X[:50] + scale * rng.normal(size=X[:50].shape) for scale in (0, 1, 1e300)])
    np.testing.assert_allclose(grids.score(rows), detector.decision_function(rows), atol=1e-12)

    # The detector also gives equal rows the mean of their training scores.
    copies = np.unique(X, axis=0, return_inverse=True)[1]
    means = np.bincount(copies, grids.training_scores) / np.bincount(copies)
    np.testing.assert_allclose(means[copies], detector.decision_scores_, atol=1e-9)

    with pytest.raises(ValueError, match="number of columns"):
        grids.score(np.hstack([rows, rows]))
    with pytest.raises(ValueError, match="number of columns"):
        grids.row_ranker(np.ones(3), np.zeros((6, X.shape[1])))(rows[:2].tobytes())
