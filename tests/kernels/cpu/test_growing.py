"""The fused fits give the models and training scores of the Array API form."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy.stats import chisquare

import xpod
from xpod import functional
from xpod.algorithms.sampling import draw_samples
from xpod.engine.model import arrays_of

TABLES = {
    "dense": lambda rng: rng.normal(size=(300, 5)),
    "wide, float32": lambda rng: rng.normal(size=(70, 150)).astype(np.float32),
    "mostly constant": lambda rng: (rng.random((90, 37)) < 0.01).astype(np.float32),
    "integers": lambda rng: rng.integers(3, size=(200, 2)),
    "huge values": lambda rng: (
        rng.normal(size=(100, 2)) * np.where(np.arange(100) < 4, 1e99, 1)[:, None]
    ),
    "constant": lambda rng: np.ones((9, 3)),
    "one row": lambda rng: np.ones((1, 3)),
}
FITS = {
    "forest": lambda X, **options: functional.fit_forest(X, extension_level=0, **options),
    "oblique forest": functional.fit_forest,
    "rshash": functional.fit_rshash,
}


@pytest.mark.parametrize("is_masked", [False, True])
@pytest.mark.parametrize("table", TABLES)
@pytest.mark.parametrize("fit", FITS)
def test_both_forms_fit_one_model(fit, table, is_masked, rng):
    X = TABLES[table](rng)
    mask = np.arange(len(X)) % 7 == 0 if is_masked else None
    options = {"seed": 0, "n_estimators": 7, "max_samples": 60, "return_scores": True, "mask": mask}
    model, scores = FITS[fit](X, **options)
    with xpod.config_context(fused=False):
        expected_model, expected = FITS[fit](X, **options)
    for ours, theirs in zip(arrays_of(model), arrays_of(expected_model), strict=True):
        assert_allclose(ours, theirs, rtol=1e-12, atol=1e-12)
    assert_allclose(scores, expected, rtol=1e-5)


def test_every_column_that_varies_is_cut_as_often(rng):
    X = np.zeros((4, 20))
    X[:, [0, 1, 2, 19]] = rng.normal(size=(4, 4))
    trees = functional.fit_forest(X, seed=0, n_estimators=4000, extension_level=0).trees
    columns, counts = np.unique(trees.columns[:, 1], return_counts=True)
    assert columns.tolist() == [0, 1, 2, 19]
    assert chisquare(counts).pvalue > 0.01


@pytest.mark.parametrize(("population", "size"), [(50, 8), (50, 40), (5000, 300)])
def test_samples_are_even_and_hold_no_row_twice(population, size, rng):
    samples = draw_samples(rng, population, size, 400)
    assert (np.diff(samples) > 0).all()
    counts = np.bincount(samples.ravel())
    assert len(counts) == population
    assert chisquare(counts).pvalue > 0.01
