import numpy as np
import pytest
from numpy.testing import assert_allclose

import xpod
from tests.detectors.variants import VARIANTS


def odd_in_one_column(rows, rng, change):
    columns, each = rng.integers(rows.shape[1], size=len(rows)), np.arange(len(rows))
    rows[each, columns] = change(rows[each, columns])
    return rows, columns


@pytest.mark.parametrize(
    ("name", "width"),
    # Among random directions, a large value is not odd to the cosine.
    [*((name, 20) for name in VARIANTS if "cosine" not in name), ("eif", 150), ("lesinn", 150)],
)
def test_the_odd_column_ranks_first(name, width, rng):
    detector = VARIANTS[name]()
    units = 10 ** rng.uniform(-3, 3, width) if getattr(detector, "standardize", True) else 1
    detector.fit(rng.normal(size=(2000, width)) * units)
    rows, columns = odd_in_one_column(
        rng.normal(size=(200, width)), rng, lambda values: 6 * np.sign(values)
    )
    contributions = detector.explain(rows * units)
    assert contributions.shape == rows.shape
    assert np.mean(contributions.argmax(axis=1) == columns) >= 0.9


@pytest.mark.parametrize(
    "name", ["rshash", "lesinn", "eif", "knn", "knn-cosine", "lof", "mahalanobis", "gmm", "mcd"]
)
def test_a_value_that_is_odd_only_beside_its_correlates(name, rng):
    def draw(n_rows):
        return rng.normal(size=(n_rows, 5)).repeat(4, axis=1) + rng.normal(size=(n_rows, 20)) / 7

    rows, columns = odd_in_one_column(draw(1000), rng, np.negative)
    size = np.abs(rows[np.arange(1000), columns])
    is_ordinary = (size > 1) & (size < 2)
    first = VARIANTS[name]().fit(draw(2000)).explain(rows[is_ordinary]).argmax(axis=1)
    assert np.mean(first == columns[is_ordinary]) >= 0.9


@pytest.mark.parametrize("name", VARIANTS)
def test_one_odd_training_row_on_every_backend(xp, name, rng):
    X = rng.normal(size=(500, 4))
    X[7, 2] = 9
    detector = VARIANTS[name]().fit(X)
    contributions = xp.host(detector.explain(xp(X[:40])))
    assert contributions[7].argmax() == 2
    assert_allclose(contributions, detector.explain(X[:40]), rtol=1e-3, atol=1e-3)


def test_ecod_gives_the_terms_of_its_score(rng):
    X = rng.normal(size=(300, 5))
    detector = xpod.ECODDetector().fit(X)
    assert_allclose(detector.explain(X).sum(axis=1), detector.decision_function(X))
