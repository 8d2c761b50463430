import numpy as np
import polars as pl
import pytest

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


def test_a_column_in_another_spelling_is_an_error_and_a_few_bad_cells_are_not(rng):
    days = np.datetime64("2025-01-01") + rng.integers(90, size=400)
    frame = pl.DataFrame({"total": rng.normal(50, 5, 400), "day": days, "city": ["a", "b"] * 200})
    detector = xpod.AnomalyDetector().fit(frame)
    respelt = {"total": "$" + frame["total"].cast(str), "day": frame["day"].dt.strftime("%d/%m/%Y")}
    for name, column in respelt.items():
        with pytest.raises(ValueError, match=f"{name}.* now holds text"):
            detector.predict(frame.with_columns(column.alias(name)))
    some = [f"?{row}" if row < 30 else str(total) for row, total in enumerate(frame["total"])]
    assert detector.predict(frame.with_columns(total=pl.Series(some)))[:30].all()
    gaps = frame[:2].with_columns(city=pl.Series(["N/A", None]))
    assert all("missing" in reason for reason in detector.to_pipeline().assess(gaps).reasons)


def test_a_detector_name_without_single_mode_warns():
    with pytest.warns(UserWarning, match="mode='single'"):
        xpod.AnomalyConfig(detector_name="knn")
