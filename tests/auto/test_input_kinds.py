import json

import numpy as np
import pandas as pd
import polars as pl
import pytest
from sklearn.preprocessing import StandardScaler

import xpod
from tests.auto.conftest import fitted, make_orders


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
    respelt = {
        "total": frame["total"].cast(str) + " kg",
        "day": frame["day"].dt.strftime("KW%V/%a"),
    }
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


@pytest.mark.parametrize("preprocessor", ["default", None, StandardScaler()])
def test_findings_carry_the_labels_of_a_pandas_index(preprocessor, rng):
    frame = pd.DataFrame(rng.normal(size=(200, 2)), [f"r{row}" for row in range(200)], ["a", "b"])
    frame.loc["r17", "a"] = 50
    detector = fitted(frame, preprocessor, mode="single", detector_name="knn")
    assert list(detector.result_.findings[0].items())[:2] == [("row", 17), ("index", "r17")]
    frame.index = pd.MultiIndex.from_arrays([frame.index, pd.date_range("2025", periods=200)])
    assert detector.explain_rows(frame[1:3])[1]["index"] == ["r2", "2025-01-03T00:00:00"]


def test_dicts_score_as_their_frame(on_orders, orders):
    expected = on_orders.decision_function(orders)
    records = orders.to_dict("records")
    for X in (
        records,
        orders.to_dict("list"),
        dict(orders),
        json.loads(orders.to_json(orient="records", date_format="iso", double_precision=15)),
    ):
        np.testing.assert_allclose(on_orders.decision_function(X), expected, atol=1e-9)
    assert on_orders.decision_function(records[5]) == expected[5]
    np.testing.assert_array_equal(fitted(records).result_.scores, on_orders.result_.scores)


def test_the_order_of_the_columns_changes_only_the_listings(on_orders, orders):
    backwards = fitted(orders[orders.columns[::-1]])
    assert backwards.result_.findings == on_orders.result_.findings
    own, usual = backwards.preprocessor_, on_orders.preprocessor_
    assert list(own.columns_used_) == list(usual.columns_used_)[::-1]
    assert list(dict.fromkeys(own.source_columns_.values())) == list(own.columns_used_)


def test_a_frame_of_text_gives_the_result_of_its_values(on_orders, orders):
    orders["amount"] = orders["amount"].round(2) * 100
    text = orders.assign(
        amount=orders["amount"].map("${:,.2f}".format),
        km=orders["km"].map("{} km".format, na_action="ignore").str.replace(".", ","),
        placed=orders["placed"].dt.strftime("%d/%m/%Y %H:%M:%S"),
        is_gift=orders["is_gift"].map({True: "Yes", False: "no"}),
        city=orders["city"].mask(orders.index % 5 == 0, orders["city"].str.upper() + " "),
    )
    np.testing.assert_allclose(
        fitted(text).result_.scores, fitted(orders).result_.scores, atol=1e-6
    )
    odd = text[:1].assign(amount="$1,000,000.00")
    assert on_orders.explain_rows(odd)[0]["top_features"][0]["value"] == 10**6


def test_later_rows_are_not_odd_for_their_calendar_parts_and_counters(orders):
    def dated(table, month, start):
        meter = start + np.cumsum(table["items"] + 1) * 3.5
        return table.assign(year=2020 + month, month=month, Quarter=f"Q{month // 3}", meter=meter)

    detector = fitted(dated(orders, 4, 0))
    later = dated(make_orders(1000, seed=1), 7, 50_000)
    assert detector.predict(later).mean() < 0.09
    (finding,) = detector.explain_rows(later[:1].assign(month=13))
    assert "Flagged" in finding["narrative"]
    assert "month = 13, outside the values that it can have" in finding["narrative"]
