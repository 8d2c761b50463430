"""RSHash's fused fit, and its kernel for one row, against the general forms."""

import numpy as np
import pytest

import xpod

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
def test_one_row_gets_its_batch_score_bit_for_bit(name, rng):
    X = TABLES[name](rng)
    model = xpod.functional.fit_rshash(X, seed=0, n_estimators=37)
    rows = np.vstack([X[:50] + scale * rng.normal(size=X[:50].shape) for scale in (0, 1, 1e300)])
    score_row = model.row_scorer()
    assert [score_row(row.tobytes()) for row in rows] == model.score(rows).tolist()
    with pytest.raises(ValueError, match="number of columns"):
        score_row(rows[:2].tobytes())
