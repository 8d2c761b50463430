import numpy as np
import polars as pl

import xpod


def test_a_boolean_matrix_scores_as_its_numbers(rng):
    X, config = rng.random((1000, 12)) < 0.2, xpod.AnomalyConfig(random_state=0)
    given, numbers = (xpod.AnomalyDetector(config, preprocessor=None).fit(Z) for Z in (X, X * 1.0))
    np.testing.assert_allclose(given.result_.scores, numbers.result_.scores)


def test_long_codes_are_categories_and_spreadsheet_gaps_are_gaps(rng):
    cards = [str(4 * 10**15 + 7 * card) for card in rng.integers(8, size=400)]
    sizes = [f"{size:.2f}" if row % 4 else "--" for row, size in enumerate(rng.normal(size=400))]
    fitted = xpod.UnsupervisedPreprocessor().fit(pl.DataFrame({"card": cards, "size": sizes}))
    assert fitted.columns_used_ == {"card": "category", "size": "number"}
