"""Frames, times and spans."""

import datetime as dt
from zoneinfo import ZoneInfo

import dask.array as da
import jax
import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest

from tests.timeseries.conftest import waves
from xpod.timeseries import TimeSeriesDetector

VALUES = waves(300, spike=200)[:, 0]
HOURS = pd.date_range("2024-03-25", periods=300, freq="h")
DAYS = pd.date_range("2024", periods=300)
TEXT = HOURS.strftime("%Y-%m-%d %H:%M:%S").tolist()
FRAMES = {"pandas": pd.DataFrame, "polars": pl.DataFrame, "arrow": pa.table}


def fit(X):
    return TimeSeriesDetector(10).fit(X)


@pytest.fixture(params=FRAMES)
def frame(request):
    return FRAMES[request.param]


@pytest.fixture(scope="module")
def plain():
    return fit(VALUES)


def assert_as_plain(detector, plain, times):
    np.testing.assert_array_equal(detector.decision_scores_, plain.decision_scores_)
    expected = [(times[start], times[end], score) for start, end, score in plain.intervals()]
    assert detector.intervals() == expected
    assert detector.intervals(as_rows=True) == plain.intervals()


@pytest.mark.parametrize(
    "X",
    [
        VALUES.tolist(),
        VALUES[:, None],
        np.repeat(VALUES, 2)[::2],
        da.from_array(VALUES, chunks=100),
        pl.Series(VALUES),
        pa.chunked_array([VALUES]),
        pd.Series(VALUES, index=np.arange(300)[::-1]),
        pd.Series(VALUES, index=[f"step {n}" for n in range(300)]),
        pd.Series(VALUES, index=[f"01/{n % 12 + 1:02}/{2000 + n // 12}" for n in range(300)]),
        pl.LazyFrame({"value": VALUES}),
        pd.DataFrame({"time": VALUES}),
    ],
)
def test_without_times_intervals_give_rows(X, plain):
    assert_as_plain(fit(X), plain, range(300))


@pytest.mark.parametrize(
    ("column", "times"),
    [
        (HOURS.to_numpy(), HOURS),
        (HOURS.to_numpy().astype("M8[ns]"), HOURS),
        (TEXT, HOURS),
        ([text.replace(" ", "T") + "+02:00" for text in TEXT], HOURS.tz_localize("+02:00")),
        ([str(day) for day in DAYS.date], DAYS),
        ((HOURS - HOURS[0]).to_numpy(), HOURS - HOURS[0]),
        (1_700_000_000 + 60 * np.arange(300), 1_700_000_000 + 60 * np.arange(300)),
    ],
    ids=["datetime", "ns", "text", "offset", "days", "duration", "epoch"],
)
def test_a_time_column_gives_times(frame, column, times, plain):
    assert_as_plain(fit(frame({"value": VALUES, "timestamp": column})), plain, times)


@pytest.mark.parametrize("index", [HOURS, HOURS.to_period(), TEXT])
def test_a_time_index_gives_times(index, plain):
    series = pd.Series(VALUES, index=index)
    assert_as_plain(fit(series), plain, HOURS)
    assert_as_plain(fit(series.to_frame()), plain, HOURS)


@pytest.mark.parametrize("convert", [pd.DataFrame, pl.from_pandas, pa.table])
def test_the_time_zone_is_kept_over_a_clock_change(convert, plain):
    times = HOURS.tz_localize("UTC").tz_convert("Europe/Paris")
    detector = fit(convert(pd.DataFrame({"at": times, "value": VALUES})))
    assert_as_plain(detector, plain, times)
    assert detector.intervals()[0].start.tzinfo == ZoneInfo("Europe/Paris")


def test_a_fixed_offset_is_kept():
    start = fit(pd.Series(VALUES, HOURS.tz_localize("-03:30"))).intervals()[0].start
    assert start.utcoffset() == -dt.timedelta(hours=3.5)


def test_dates_stay_dates(frame, plain):
    days = DAYS.date.tolist()
    assert_as_plain(fit(frame({"day": days, "value": VALUES})), plain, days)


def test_dates_in_an_index_stay_dates(plain):
    assert_as_plain(fit(pd.Series(VALUES, DAYS.date)), plain, DAYS.date)


def test_text_with_a_changing_offset_is_read_as_instants(frame, plain):
    times = HOURS.tz_localize("UTC").tz_convert("Europe/Paris")
    assert_as_plain(fit(frame({"at": list(map(str, times)), "value": VALUES})), plain, times)


def test_nanoseconds_are_not_rounded(plain):
    times = np.datetime64("2024-01-01", "ns") + 7 * np.arange(300)
    assert_as_plain(fit(pl.DataFrame({"at": times, "value": VALUES})), plain, times)


def test_pauses_and_repeats_leave_each_row_one_score(rng):
    times = HOURS[0] + pd.to_timedelta(rng.choice([0, 1, 1, 1, 500], 300).cumsum(), "h")
    detector = fit(pd.Series(VALUES, times))
    assert detector.decision_scores_.shape == (300,)
    assert detector.intervals()[0].peak == times[200]


def test_rows_out_of_order_are_scored_in_time_and_returned_in_place(plain, rng):
    order = rng.permutation(300)
    series = pd.Series(VALUES, HOURS)
    detector, ordered = fit(series.iloc[order]), fit(series)
    np.testing.assert_array_equal(detector.decision_scores_, plain.decision_scores_[order])
    np.testing.assert_array_equal(
        detector.decision_function(series[::-1]), plain.decision_function(VALUES)[::-1]
    )
    assert detector.intervals() == ordered.intervals()
    assert detector.intervals(series[::-1]) == ordered.intervals(series)


def test_nulls_are_missing_values(frame):
    counts = [None if step % 7 == 3 else round(100 * x) for step, x in enumerate(VALUES)]
    expected = fit(np.array(counts, float)).decision_scores_
    np.testing.assert_array_equal(fit(frame({"n": counts})).decision_scores_, expected)


def test_channels_are_matched_by_name():
    frame = pl.DataFrame(waves(300), schema=["a", "b"]).with_columns(at=HOURS.to_numpy())
    detector = fit(frame)
    assert detector.feature_names_in_.tolist() == ["a", "b"]
    np.testing.assert_array_equal(
        detector.decision_function(frame.select("b", "a")), detector.decision_function(frame)
    )
    with pytest.raises(ValueError, match="missing: 'b'"):
        detector.decision_function(frame.drop("b"))


@pytest.mark.parametrize(
    ("columns", "message"),
    [
        ({"host": ["a"] * 300}, "'host' holds text"),
        ({"at": ["03/04/2024"] * 300}, "'at': '03/04/2024' can be read as a date in more"),
        ({"at": [*TEXT[:-1], "2024-13-45 00:00:00"]}, "row 299, column 'at': .* is not a date"),
        ({"at": [*TEXT[:5], None, *TEXT[6:]]}, "row 5, column 'at': the time is missing"),
        ({"at": [TEXT[0] + "Z", *TEXT[1:]]}, "with and without a UTC offset"),
        ({"at": TEXT, "until": TEXT}, r"more than one time column \('at', 'until'\)"),
        ({"rate": [1.0] * 299 + [np.inf]}, "infinity at row 299, channel 'rate'"),
        ({"rate": [np.nan] * 300}, "Every value of channel 'rate' is missing"),
    ],
)
def test_a_bad_column_is_named(frame, columns, message):
    with pytest.raises(ValueError, match=message):
        fit(frame({"value": VALUES, **columns}))


@pytest.mark.parametrize(
    ("X", "message"),
    [
        (np.zeros((50, 2, 2)), r"\(n_steps,\) or \(n_steps, n_channels\)"),
        ("data.csv", "got a str"),
        (np.zeros((50, 0)), "no numeric channel"),
        (pl.DataFrame({"at": TEXT}), "no numeric channel"),
        (["a"] * 50, "must hold numbers"),
        (np.zeros(50, complex), "Complex"),
        ([], "at least 4 steps, but X has 0"),
    ],
    ids=["cube", "path", "no columns", "only times", "text", "complex", "empty"],
)
def test_what_is_no_series_is_refused(X, message):
    with pytest.raises(ValueError, match=message):
        fit(X)


def test_a_jax_transformation_is_refused(plain):
    with pytest.raises(TypeError, match="JAX transformation"):
        jax.jit(plain.decision_function)(VALUES)


def test_a_named_backend_returns_to_the_input_library():
    expected, detector = TimeSeriesDetector(4).fit(VALUES), TimeSeriesDetector(4, backend="jax")
    scores = detector.fit(VALUES + 1.77e9).decision_scores_
    assert isinstance(scores, np.ndarray)
    np.testing.assert_allclose(scores, expected.decision_scores_, atol=1e-3)
    scores = detector.fit(jax.numpy.asarray(VALUES)).decision_scores_
    assert isinstance(scores, jax.Array)
    np.testing.assert_allclose(scores, expected.decision_scores_, atol=1e-3)


def test_intervals_follow_the_threshold():
    detector = fit(VALUES).set_contamination(0.5)
    assert len(detector.intervals()) > 1
    assert [span[:2] for span in detector.set_contamination(0.01).intervals()] == [(200, 200)]
