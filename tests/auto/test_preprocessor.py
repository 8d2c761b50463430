import datetime
import decimal
import pickle

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from hypothesis import given
from hypothesis import strategies as st
from sklearn.exceptions import NotFittedError
from sklearn.utils.estimator_checks import check_estimator

import xpod
from tests.auto.conftest import make_orders
from xpod import UnsupervisedConfig, UnsupervisedPreprocessor

N = 120
ROWS = np.arange(N)
NOISE = np.random.default_rng(1).normal(size=N)
DAYS = [datetime.date(2025, 1, 1) + datetime.timedelta(int(day)) for day in ROWS]


def fit(X, **config):
    return UnsupervisedPreprocessor(UnsupervisedConfig(**config)).fit(X)


def features(preprocessor, X):
    return dict(zip(preprocessor.get_feature_names_out(), preprocessor.transform(X).T, strict=True))


@pytest.mark.parametrize("n_rows", [300, 1500])
def test_every_library_gives_the_same_features(convert, n_rows):
    orders = make_orders(n_rows)
    orders["wait"] = pd.to_timedelta(orders["km"], "h").dt.round("s")
    orders["size"] = pd.Categorical(orders["items"].clip(upper=2).map({0: "S", 1: "M"}))
    orders.loc[:40, ["city", "placed"]] = None
    expected = fit(orders)
    np.testing.assert_array_equal(expected.transform(convert(orders)), expected.transform(orders))
    own = fit(convert(orders))
    assert own.source_columns_ == expected.source_columns_
    np.testing.assert_array_equal(own.transform(orders), expected.transform(orders))


def test_features_know_their_source(orders):
    preprocessor = fit(orders)
    assert preprocessor.source_columns_["city=Oslo"] == "city"
    assert set(preprocessor.source_columns_.values()) == set(orders) - {"order_id", "note"}
    assert len(preprocessor.source_columns_) == preprocessor.transform(orders).shape[1]


def test_feature_names_stay_distinct():
    preprocessor = fit(pl.DataFrame({"a": NOISE, "a:missing": NOISE}))
    assert list(preprocessor.source_columns_.values()) == ["a", "a", "a:missing", "a:missing"]


@pytest.mark.filterwarnings("ignore:Columns left out")
def test_types_of_arrow_and_polars():
    table = pa.table(
        {
            "view": pa.array(["a", "b", None] * 400, pa.string_view()),
            "coded": pa.array([1, 2, None] * 400).dictionary_encode(),
            "price": pa.array([decimal.Decimal("1.5"), decimal.Decimal(2), None] * 400),
            "huge": [2**62 + 1, 3, None] * 400,
            "list": [[1]] * 1200,
            "blob": [b"\xff"] * 1200,
        }
    )
    for X in (table, pl.from_arrow(table).with_columns(wide=pl.col("coded").cast(pl.Int128))):
        preprocessor = fit(X)
        assert list(preprocessor.columns_left_out_) == ["list", "blob"]
        found = features(preprocessor, X)
        for column in preprocessor.columns_used_:
            assert found[f"{column}:missing"].tolist() == [0, 0, 1] * 400
        assert len(
            xpod.AnomalyDetector(xpod.AnomalyConfig(contamination=1e-4)).fit(X).explain_rows(X)
        )


def test_no_usable_column_is_an_error():
    with pytest.raises(ValueError, match=r"no usable column .*'id': identifier"):
        fit(pl.DataFrame({"id": ROWS}))


def test_the_configuration_overrides_recognition():
    frame = pl.DataFrame({"id": ROWS, "grade": ROWS % 3, "x": NOISE, "day": DAYS})
    preprocessor = fit(
        frame,
        numeric_columns="id",
        categorical_columns=["grade"],
        ignore_columns=["x"],
        date_features=False,
    )
    assert preprocessor.columns_used_ == {"id": "number", "grade": "category"}
    with pytest.raises(ValueError, match="X lacks: 'y'"):
        fit(frame, ignore_columns=["y"])
    with pytest.raises(ValueError, match="'x' is named more than once"):
        fit(frame, ignore_columns=["x"], numeric_columns=["x"])


def test_scaling_ignores_wild_values(rng):
    X = rng.uniform(size=(1000, 1))
    X[:50] = 1e9
    scaled = fit(X).transform(X)[:, 0]
    np.testing.assert_allclose([np.median(scaled), scaled[50:].std()], [0, 1], atol=1e-12)


@pytest.mark.parametrize("jitter", [0, 1e-16])
def test_scaling_survives_a_zero_interquartile_range(rng, jitter):
    X = np.where(np.arange(1000) < 200, rng.uniform(1, 1e4, 1000), rng.normal(0, jitter, 1000))
    assert 1 < fit(X[:, None]).transform(X[:, None])[:, 0].max() < 20


@given(st.lists(st.floats(), min_size=1, max_size=30), st.lists(st.floats(), max_size=5))
def test_features_are_finite(training, new):
    preprocessor = fit(np.array([*training, 0.0])[:, None])
    values = np.array(training + new)
    Z = preprocessor.transform(values[:, None])
    assert np.isfinite(Z).all()
    np.testing.assert_array_equal(Z[:, 1], ~np.isfinite(values))


def test_categories_are_capped_and_have_a_place_for_unseen_ones():
    preprocessor = fit(pl.DataFrame({"c": list("aaaabbbcc") * 9}), max_categories=2)
    assert list(preprocessor.source_columns_) == ["c=a", "c=b", "c:other", "c:missing"]
    Z = preprocessor.transform(pl.DataFrame({"c": ["a", " b", "c", "new", None, ""]}))
    np.testing.assert_array_equal(Z, np.eye(4)[[0, 1, 2, 2, 3, 3]])


def test_a_column_may_change_type_between_batches():
    frame = pl.DataFrame({"n": ROWS % 5, "store_id": ROWS % 3, "day": DAYS, "ok": ROWS % 2 == 0})
    preprocessor = fit(frame)
    expected = preprocessor.transform(frame)
    for other in (
        frame.cast(pl.String),
        frame.cast({"n": pl.Float32, "store_id": pl.Float64, "day": pl.Datetime, "ok": pl.Int8}),
    ):
        np.testing.assert_array_equal(preprocessor.transform(other), expected)
    for gap in (None, np.nan):
        found = features(preprocessor, pa.table(dict.fromkeys(frame.columns, pa.array([gap]))))
        assert all(values == name.endswith(":missing") for name, values in found.items())
    with pytest.raises(ValueError, match="'day' held dates in training"):
        preprocessor.transform(frame.with_columns(day=1.5))
    with pytest.raises(ValueError, match="'n' held numbers in training"):
        preprocessor.transform(frame.with_columns(n=pl.col("day")))


def test_dates_give_the_local_clock_and_the_weekend(convert):
    hours = pd.date_range("2025-01-01", periods=500, freq="h", tz="Asia/Tokyo")
    preprocessor = fit(pd.DataFrame({"t": hours}))
    new = pd.to_datetime(["2030-06-01 06:00", "2030-06-03 00:00", "1900-01-01 12:00"])
    found = features(
        preprocessor, convert(pd.DataFrame({"t": new.tz_localize("Asia/Tokyo").tz_convert("UTC")}))
    )
    np.testing.assert_allclose(found["t:time_sin"], [1, 0, 0], atol=1e-9)
    assert found["t:weekend"].tolist() == [1, 0, 0]
    assert found["t:other_era"].tolist() == [0, 0, 1]


def test_a_fixed_offset_carries_over_to_another_library(convert):
    zone = datetime.timezone(-datetime.timedelta(hours=3, minutes=30))
    frame = pd.DataFrame({"t": pd.date_range("2025-01-01", periods=500, freq="h", tz=zone)})
    preprocessor, in_utc = fit(frame), frame.assign(t=frame["t"].dt.tz_convert("UTC"))
    expected = preprocessor.transform(frame)
    np.testing.assert_array_equal(preprocessor.transform(convert(in_utc)), expected)


def test_a_record_batch_is_a_table(orders):
    assert fit(pa.RecordBatch.from_pandas(orders)).columns_used_ == fit(orders).columns_used_


@pytest.mark.parametrize("X", ["orders.csv", None])
def test_what_is_no_table(X):
    with pytest.raises(TypeError, match="must be a data frame, a dict or a matrix, not a"):
        fit(X)


def test_a_cycle_that_the_training_did_not_cover_is_no_feature():
    morning = pd.date_range("2025-01-01 06:00", periods=200, freq="min")
    assert list(fit(pd.DataFrame({"t": morning})).source_columns_) == ["t:other_era", "t:missing"]


def test_saving_and_pickling(orders, tmp_path):
    preprocessor = fit(orders)
    xpod.save(preprocessor, tmp_path / "p")
    for copy in (xpod.load(tmp_path / "p"), pickle.loads(pickle.dumps(preprocessor))):
        np.testing.assert_array_equal(copy.transform(orders), preprocessor.transform(orders))
    with pytest.raises(NotFittedError):
        UnsupervisedPreprocessor().transform(orders)


def test_scikit_learn_checks():
    check_estimator(UnsupervisedPreprocessor(), on_skip=None)
