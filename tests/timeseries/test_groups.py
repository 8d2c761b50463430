"""Many series in one table."""

import numpy as np
import pandas as pd
import pytest

import xpod
from tests.timeseries.test_default import CLEAN
from xpod.timeseries import ARIMADetector, TimeSeriesDetector

LENGTHS = {"north": 500, "south": 431, "east": 90, "west": 3, "new": 1}


def sites(rng, lengths=LENGTHS):
    """Return sites of different sizes and lengths, in the order of time."""
    parts = []
    for number, (site, n_steps) in enumerate(lengths.items()):
        steps = np.arange(500 - n_steps, 500)
        load = 10.0**number * (5 + np.sin(steps * np.pi / 12) + rng.normal(0, 0.1, n_steps))
        at = pd.Timestamp("2024") + pd.to_timedelta(steps, "h")
        parts.append(pd.DataFrame({"at": at, "site": site, "load": load}))
    return pd.concat(parts).sort_values("at", kind="stable", ignore_index=True)


def test_each_series_scores_as_it_does_alone(rng):
    table = sites(rng)
    old, new = table[table["at"] < "2024-01-20"], table[table["at"] >= "2024-01-20"]
    new = new[new.site.isin(old.site)].sample(frac=1, random_state=0)
    detector = TimeSeriesDetector(by="site").fit(old)
    scores = detector.decision_function(new)
    for site in "north", "south", "east":
        alone = TimeSeriesDetector().fit(old[old.site == site].drop(columns="site"))
        np.testing.assert_allclose(
            detector.decision_scores_[old.site == site], alone.decision_scores_, atol=1e-9
        )
        expected = alone.decision_function(new[new.site == site].drop(columns="site"))
        np.testing.assert_allclose(scores[new.site == site], expected, atol=1e-9)
    only = detector.decision_function(new[new.site == "south"].assign(site=" SOUTH"))
    np.testing.assert_allclose(only, scores[new.site == "south"], atol=1e-9)


def test_series_with_the_same_times_learn_nothing_from_each_other(rng, tmp_path):
    values = {kind: np.asarray(make(rng), float)[::5] for kind, make in CLEAN.items()}
    at = pd.date_range("2024", periods=400, freq="5h")
    table = pd.concat(pd.DataFrame({"at": at, "kind": k, "v": v}) for k, v in values.items())
    xpod.save(TimeSeriesDetector(by="kind").fit(table[table.index < 360]), tmp_path / "m")
    scores = xpod.load(tmp_path / "m").decision_function(table[table.index >= 360])
    for own, series in zip(scores.reshape(-1, 40), values.values(), strict=True):
        series = pd.Series(series, at)
        alone = TimeSeriesDetector().fit(series[:360])
        np.testing.assert_allclose(own, alone.decision_function(series[360:]), atol=1e-9)


def test_spans_are_ranked_together_and_never_leave_their_series(rng, tmp_path):
    table = sites(rng)
    north, south = (table.index[table.site == site] for site in ("north", "south"))
    table.loc[north[-30:], "load"], table.loc[south[:30], "load"] = 5, np.nan
    xpod.save(TimeSeriesDetector(by="site").fit(table), tmp_path / "m")
    spans = xpod.load(tmp_path / "m").intervals(as_rows=True, max_gap=5)
    assert {(span.series, span.reason, *span[:2]) for span in spans if span.is_clear} == {
        ("north", "frozen", north[-30], north[-1]),
        ("south", "gap", south[0], south[29]),
    }


def test_several_columns_may_name_a_series(rng):
    table = sites(rng, {"a1": 200, "a2": 200, "b1": 200})
    table = table.assign(rack=table.site.str[1].astype(int), site=table.site.str[0])
    table.loc[301, "load"] *= 3
    assert TimeSeriesDetector(by=["site", "rack"]).fit(table).intervals()[0].series == ("a", 2)
    with pytest.raises(ValueError, match="several series with the same times"):
        TimeSeriesDetector(by="site").fit(table.drop(columns="rack"))


def test_a_series_that_the_fit_lacked_is_judged_by_itself(rng):
    table = sites(rng)
    detector = TimeSeriesDetector(by="site").fit(table[table.site != "south"])
    with pytest.warns(UserWarning, match="no series 'south'"):
        scores = detector.decision_function(table)
    alone = TimeSeriesDetector().fit(table[table.site == "south"].drop(columns="site"))
    np.testing.assert_allclose(scores[table.site == "south"], alone.decision_scores_, atol=1e-9)


@pytest.mark.parametrize("detector", [TimeSeriesDetector(), ARIMADetector()])
def test_interleaved_series_are_never_scored_as_one(detector, rng):
    table = sites(rng, {1: 200, 2: 200, 3: 200})
    unnamed = table.drop(columns="site")
    for X, message in (
        (table, "'site' tells apart"),
        (table.astype({"site": str}).replace({"site": {"1": "a"}}), "by="),
        (unnamed, "same times"),
        (unnamed.loc[table.sort_values(["site", "at"]).index], "same times"),
    ):
        with pytest.raises(ValueError, match=message):
            detector.fit(X)


def test_times_that_are_coarser_than_the_steps_are_one_series(rng):
    seconds = pd.Timestamp("2024") + pd.to_timedelta(np.arange(600) // 3, "s")
    table = pd.DataFrame({"at": seconds, "load": rng.normal(size=600)})
    expected = TimeSeriesDetector().fit(table["load"].to_numpy()).decision_scores_
    np.testing.assert_array_equal(TimeSeriesDetector().fit(table).decision_scores_, expected)


@pytest.mark.parametrize(
    ("X", "message"), [(np.zeros(50), "needs a frame"), ({"v": [1] * 9}, "no column")]
)
def test_by_needs_its_column(X, message):
    with pytest.raises(ValueError, match=message):
        TimeSeriesDetector(by="site").fit(X)
