import numpy as np
import pandas as pd
import polars as pl
import pytest

import xpod
from xpod.timeseries import TimeSeriesDetector
from xpod.timeseries.series import as_series


@pytest.mark.parametrize("name", ["time", "timestamp"])
def test_a_numeric_clock_may_step_back(name, rng):
    seconds, values = 1.7e9 + 60 * np.arange(600), rng.normal(size=600)
    order = np.r_[0:300, 301, 300, 302:600]
    detector = TimeSeriesDetector().fit(pl.DataFrame({name: seconds[order], "v": values[order]}))
    expected = TimeSeriesDetector().fit(values).decision_scores_
    np.testing.assert_array_equal(detector.decision_scores_, expected[order])


def test_a_time_taken_is_a_channel(rng):
    frame = pl.DataFrame({"time": rng.gamma(2, size=600), "v": rng.normal(size=600)})
    assert TimeSeriesDetector().fit(frame).n_features_in_ == 2


LOCAL = pd.date_range("2024-10-26", periods=60, freq="h", tz="Europe/Paris")


@pytest.mark.parametrize(
    "times", [LOCAL, list(map(str, LOCAL)), LOCAL.tz_convert("dateutil/Europe/Paris")]
)
def test_a_step_has_its_instant_and_its_local_time(times, tmp_path):
    xpod.save(as_series({"at": times, "v": np.arange(60.0)}).timeline, tmp_path / "t")
    timeline = xpod.load(tmp_path / "t")
    np.testing.assert_array_equal(timeline.instants(), LOCAL.tz_convert(None))
    np.testing.assert_array_equal(timeline.wall_clock(), LOCAL.tz_localize(None))


def test_unix_times_are_dates_and_other_numbers_are_not():
    seconds, values = 1.7e9 + 60 * np.arange(9), np.ones(9)
    timeline = as_series({"ts": 1000 * seconds, "v": values}).timeline
    np.testing.assert_array_equal(timeline.wall_clock(), seconds.astype("M8[s]"))
    assert as_series({"step": np.arange(9), "v": values}).timeline.wall_clock() is None


def test_a_new_series_is_read_as_the_saved_one_was(rng, tmp_path):
    hours = pd.date_range("2024-01-01", periods=900, freq="h")
    typed = pd.DataFrame({"When": hours, "Load": rng.integers(1100, 9000, 900)})
    text = pd.DataFrame(
        {
            "When": hours.strftime("%d/%m/%Y %H:%M"),
            "Load": typed["Load"].map("{:,} kW".format).str.replace(",", "."),
        }
    )
    text.loc[0, "Load"] = text.loc[0, "Load"].replace(" ", ",0 ")
    xpod.save(TimeSeriesDetector(10).fit(text), tmp_path / "m")
    detector, new = xpod.load(tmp_path / "m"), slice(760, 900)  # in February, up to the 7th
    np.testing.assert_array_equal(
        detector.decision_function(text[new].rename(columns=str.lower)),
        detector.decision_function(typed[new]),
    )
    np.testing.assert_array_equal(as_series(text[new], detector.schema_).timeline.times, hours[new])


def test_times_of_day_need_a_date_once_they_start_again():
    hours = pd.date_range("2024-01-01", periods=60, freq="h")
    table = pd.DataFrame({"at": hours.time, "v": np.arange(60.0)})
    assert as_series(table[:24]).order is None
    with pytest.raises(ValueError, match="'at' holds times of day without a date"):
        as_series(table)
    np.testing.assert_array_equal(as_series(table.assign(on=hours.date)).timeline.times, hours)


def test_a_time_index_comes_before_a_loosely_named_clock_and_a_falling_one_is_a_channel():
    table = pd.DataFrame({"year": 2000 + np.arange(60) // 12, "T": -np.arange(60.0)})
    assert as_series(table).channel_names == ["T"]
    assert as_series(table[["T", "year"]].set_axis(LOCAL)).channel_names == ["T", "year"]


def test_the_fitted_clock_is_known_in_a_single_new_row(rng):
    table = pl.DataFrame({"step": np.arange(201), "v": rng.normal(size=201)})
    detector = TimeSeriesDetector().fit(table[:200])
    assert detector.intervals(table[200:].with_columns(v=50.0))[0].peak == 200
