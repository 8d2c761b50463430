"""float32 rows whose units lie near the ends of float32's range."""

import numpy as np
import pytest
from numpy.testing import assert_allclose

from tests.detectors.variants import VARIANTS


def assert_as_in_float64(xp, name, X):
    expected = VARIANTS[name]().fit(X.astype(np.float64))
    detector = VARIANTS[name]().fit(xp(X))
    assert_allclose(xp.host(detector.decision_scores_), expected.decision_scores_, rtol=1e-4)
    assert (xp.host(detector.predict(xp(X))) == expected.predict(X.astype(np.float64))).all()


@pytest.mark.parametrize(
    ("name", "unit"), [("lesinn", 1e-37), ("mahalanobis", 1e-40), ("ecod", 1e38)]
)
def test_extreme_units_lose_nothing(xp, name, unit, rng):
    assert_as_in_float64(xp, name, (rng.uniform(-3, 3, (300, 6)) * unit).astype(np.float32))


@pytest.mark.parametrize("name", ["rshash", "mahalanobis"])
def test_denormals_stay_on_the_card(card, name, rng):
    X = (rng.normal(size=(300, 6)) * 1e-38).astype(np.float32)
    assert_as_in_float64(card, name, X)
    detector, rows = VARIANTS[name]().fit(X), card(X)
    assert card.traffic(lambda: detector.decision_function(rows)).bytes_to_host == 1
