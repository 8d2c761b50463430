"""What an operator relies on in `TimeSeriesDetector`."""

import dask.array as da
import numpy as np
import pandas as pd
import pytest
from scipy.signal import lfilter

from xpod.timeseries import TimeSeriesDetector

STEPS = np.arange(2000)
CYCLE = np.sin(STEPS * np.pi / 12)


def fit(X):
    return TimeSeriesDetector().fit(X)


def hourly(values, start="2024-01-01", zone=None):
    return pd.Series(values, pd.date_range(start, periods=len(values), freq="h", tz=zone))


def traffic(times, rng):
    """Return counts that peak at noon, and are lower at weekends."""
    height = np.where(times.day_of_week < 5, 100, 25) * np.sin(np.pi * times.hour / 24) ** 2
    return pd.Series(10 + height + rng.normal(0, 2, len(times)), times)


def clear_cases(detector, X=None):
    return [span for span in detector.intervals(X, as_rows=True) if span.is_clear]


FAULTS = {
    "spike": (1, "spike", lambda x, rng: x + 15),
    "placeholder": (1, "spike", lambda x, rng: -9999),
    "shift": (60, "level", lambda x, rng: x + 12),
    "frozen": (60, "frozen", lambda x, rng: x[0]),
    "frozen for longer than is flagged": (500, "frozen", lambda x, rng: x[0]),
    "dead": (60, "frozen", lambda x, rng: rng.normal(0, 0.01, len(x))),
    "gap": (60, "gap", lambda x, rng: np.nan),
    "chatter": (60, "rhythm", lambda x, rng: x + rng.normal(0, 7, len(x))),
}


@pytest.mark.parametrize("n_channels", [1, 6])
@pytest.mark.parametrize("fault", FAULTS)
def test_a_fault_is_one_tight_clear_span_with_its_channel_and_reason(fault, n_channels, rng):
    (length, reason, spoil), channel = FAULTS[fault], n_channels // 2
    values = lfilter([1], [1, -0.5], rng.normal(size=(2000, n_channels)), axis=0)
    values[1203 : 1203 + length, channel] = spoil(values[1203 : 1203 + length, channel], rng)
    (span,) = clear_cases(fit(values))
    assert (span.reason, span.channel) == (reason, channel)
    assert span[:2] == pytest.approx((1203, 1202 + length), abs=3 * (length > 1))
    assert span.start <= span.peak <= span.end


CLEAN = {
    "noise": lambda rng: rng.normal(size=2000),
    "cycle": lambda rng: CYCLE + rng.normal(0, 0.1, 2000),
    "counts": lambda rng: rng.poisson(3, 2000),
    "zero at night": lambda rng: np.maximum(CYCLE, 0) * rng.normal(10, 1, 2000),
    "rounded": lambda rng: lfilter([1], [1, -0.95], rng.normal(0, 0.3, 2000)).round(),
    "scattered gaps": lambda rng: np.where(rng.random(2000) < 0.1, np.nan, rng.normal(size=2000)),
    "weeks": lambda rng: traffic(hourly(STEPS).index, rng),
    "trend": lambda rng: STEPS / 20 + 5 * CYCLE + rng.normal(size=2000),
    "falling with times": lambda rng: hourly(5 * CYCLE - STEPS / 20 + rng.normal(size=2000)),
    "curved trend": lambda rng: (STEPS / 200) ** 2 + rng.normal(size=2000),
    "growth": lambda rng: np.exp(STEPS / 700) * (5 + CYCLE + rng.normal(0, 0.2, 2000)),
    "counter": lambda rng: rng.poisson(20, 2000).cumsum(),
    "random walk": lambda rng: rng.normal(size=2000).cumsum(),
}


@pytest.mark.parametrize("kind", CLEAN)
def test_a_clean_series_has_about_no_clear_case_and_goes_on_without_many_flags(kind, rng):
    n_clear, shares = 0, []
    for values in (CLEAN[kind](rng) for _ in range(6)):
        detector = fit(values[:1600])
        later = detector.assess(values[1600:])
        n_clear += detector.assess().n_clear + later.n_clear
        shares.append(later.labels.mean())
    assert n_clear <= 1  # by chance, about one series in fifty has one
    assert np.mean(shares) < 0.25


def test_a_jump_after_a_trend_is_news(rng):
    values = hourly(CLEAN["trend"](rng))
    values.iloc[1900:] += 30
    (span,) = clear_cases(fit(values[:1900]), values[1900:1924])
    assert span.start == 0


def test_a_trend_may_go_on_for_long_but_not_anywhere(rng):
    values = hourly(np.arange(8000) / 20 + rng.normal(size=8000))
    detector, day = fit(values[:1000]), values[-24:]
    assert not clear_cases(detector, day)
    for wrong in day + 100_000, day * 1000:
        (span,) = clear_cases(detector, wrong)
        assert (span.start, span.end, span.reason) == (0, 23, "level")


def test_a_few_shifts_in_training_are_no_drift(rng):
    values = rng.normal(size=3000) + np.repeat([6, -15, 0, 40], [400, 200, 2000, 400])
    (span,) = clear_cases(fit(values[:2000]), values[2000:])
    assert (span.start, span.end, span.reason) == (pytest.approx(600, abs=3), 999, "level")


def test_a_nightly_job_is_no_clear_case(rng):
    values = rng.normal(size=14 * 288)
    values[np.arange(14) * 288 + rng.integers(130, 150, 14)] += 40
    values = pd.Series(values, pd.date_range("2024-01-01", periods=len(values), freq="5min"))
    detector = fit(values[: 7 * 288])
    assert clear_cases(detector) == clear_cases(detector, values[7 * 288 :]) == []


@pytest.mark.parametrize("rate", [0.008, 0.1])
def test_among_rare_events_a_burst_is_clear_and_a_quiet_stretch_is_not(rate):
    counts = np.random.default_rng(0).poisson(rate, 5000)
    assert not clear_cases(fit(counts))
    counts[4000] = 12
    assert clear_cases(fit(counts))[0].peak == 4000


def test_placeholders_all_over_a_series_leave_other_cases_clear(rng):
    values = rng.normal(size=3000)
    values[50::100], values[2010:2040] = -9999, 8
    assert any(span.start <= 2020 <= span.end for span in clear_cases(fit(values)))


def test_a_long_fault_that_takes_all_flags_hides_no_clear_case(rng):
    values = rng.normal(size=(3000, 2))
    values[2000:2800, 0], values[500, 1] = 0, 15
    assert [span.reason for span in clear_cases(fit(values))] == ["frozen", "spike"]


def test_the_channel_is_that_of_the_reason(rng):
    values = rng.normal(size=(2000, 2))
    values[1000:1060, 0], values[1030, 1] = np.nan, 15
    assert [(span.reason, span.channel) for span in clear_cases(fit(values))] == [("gap", 0)]


def test_a_short_freeze_of_rounded_noise_is_clear(rng):
    values = rng.normal(0, 2, 240).round(1)
    values[60:100] = 1.5
    assert [(*span[:2], span.reason) for span in clear_cases(fit(values))] == [(60, 99, "frozen")]


def test_a_weekday_like_a_weekend_is_found_and_a_change_of_clocks_is_not(rng):
    values = traffic(hourly(STEPS, "2024-02-05", "Europe/Paris").index, rng)
    values["2024-04-10"] = values["2024-04-07"].to_numpy()
    span = fit(values).intervals()[0]
    assert span.is_clear
    assert (span.start.day, span.end.day, span.reason) == (10, 10, "rhythm")
    winter, summer = fit(values[:"2024-03-24"]), values["2024-03-25":"2024-04-08"]
    assert not clear_cases(winter, summer)
    in_utc = winter.decision_function(summer.tz_convert("UTC"))
    np.testing.assert_array_equal(in_utc, winter.decision_function(summer))


def test_a_model_with_a_rhythm_finds_the_phase_of_a_series_without_times(rng):
    values = CLEAN["weeks"](rng)
    new = values.to_numpy()[1711:].copy()
    new[100] += 40
    assert [span.peak for span in clear_cases(fit(values[:1600]), new)] == [100]


@pytest.mark.parametrize("signal", ["daily", "other cycle", "wandering"])
@pytest.mark.parametrize("waits", [[10], [10] * 20 + [20, 30], [5, 10, 15, 25]])
def test_uneven_steps_and_pauses_are_no_anomalies(signal, waits, rng):
    waits = rng.choice(waits, 2000)
    waits[[300, 700, 1500]] = 410, 655, 9000
    minutes = waits.cumsum()
    values = {
        "daily": 5 * np.sin(2 * np.pi * minutes / 1440),
        "other cycle": 5 * np.sin(2 * np.pi * minutes / 1000),
        "wandering": (0.1 * np.sqrt(waits) * rng.normal(size=2000)).cumsum(),
    }[signal] + rng.normal(0, 0.2, 2000)
    values[1100] += 6
    detector = fit(pd.Series(values, pd.Timestamp("2024") + pd.to_timedelta(minutes, "min")))
    assert [span.peak for span in clear_cases(detector)] == [1100]


def test_another_rate_of_steps_is_refused(rng):
    values = hourly(rng.normal(size=2000))
    with pytest.raises(ValueError, match=r"every 86400 s, but .* every 3600 s"):
        fit(values[:500]).decision_function(values[::24])


def test_wild_readings_hide_nothing(rng):
    values, new = CLEAN["cycle"](rng), CLEAN["cycle"](rng)[:300]
    values[[200, 500, 1100, 1500, 1800]], values[800:830], new[150] = (
        -9999,
        values[800:830] + 3,
        -9999,
    )
    detector = fit(values)
    assert sorted(span.peak // 100 for span in clear_cases(detector)) == [2, 5, 8, 11, 15, 18]
    assert [span[:2] for span in clear_cases(detector, new)] == [(150, 150)]


@pytest.mark.parametrize("wrap", [hourly, np.asarray])
@pytest.mark.parametrize("n_new", [1, 5, 24])
def test_a_few_new_steps_are_read_after_the_training_series(wrap, n_new, rng):
    values = wrap(CLEAN["cycle"](rng)[: 1900 + n_new])
    detector = fit(values[:1900])
    assert not clear_cases(detector, values[1900:])
    spoilt = values[1900:] + 4 * (np.arange(n_new) == n_new // 2)
    assert [span.peak for span in clear_cases(detector, spoilt)] == [n_new // 2]


def test_a_new_day_without_a_value_of_one_channel_is_a_gap(rng):
    frame = pd.DataFrame({"a": hourly(CLEAN["cycle"](rng)), "b": rng.normal(size=2000)})
    (span,) = clear_cases(fit(frame[:1976]), frame[1976:].assign(b=np.nan))
    assert (*span[:2], span.channel, span.reason) == (0, 23, "b", "gap")


def test_the_training_series_scores_about_the_same_as_new(rng):
    values = CLEAN["cycle"](rng)
    values[900:948] = np.sin(STEPS[:48] * np.pi / 6)
    detector = fit(values)
    again = detector.decision_function(values)
    assert np.corrcoef(again, detector.decision_scores_)[0, 1] > 0.98
    assert 900 <= again.argmax() < 948


def test_blocks_and_threads_do_not_matter(monkeypatch, rng):
    values = rng.normal(size=(1000, 2))
    expected = fit(values).decision_scores_
    monkeypatch.setattr("xpod.algorithms.series.consensus._BLOCK_ROWS", 1)
    monkeypatch.setattr("xpod.algorithms.series.signals._BLOCK_VALUES", 1000)
    np.testing.assert_array_equal(
        TimeSeriesDetector(n_jobs=1).fit(values).decision_scores_, expected
    )


def test_every_library_follows_a_drift_with_gaps_as_numpy_does(xp, rng):
    values = rng.normal(size=(128, 2)) + STEPS[:128, None] * [0.5, 0]
    values[70:73, 1] = np.nan
    values = values.astype(float if xp.has_float64 else np.float32)
    detector = TimeSeriesDetector(4).fit(values[:64])
    scores = xp.host(detector.decision_function(xp(values[64:])))
    np.testing.assert_allclose(scores, detector.decision_function(values[64:]), atol=1e-3)


def test_a_tensor_is_read_in_place_without_its_gradient(monkeypatch, rng):
    torch = pytest.importorskip("torch")
    values = rng.normal(size=(300, 2))
    monkeypatch.delattr("xpod.backends.base.Backend.fold")  # which the slow form needs
    scores = fit(torch.tensor(values, requires_grad=True)).decision_scores_
    np.testing.assert_array_equal(scores.numpy(), fit(values).decision_scores_)


def test_a_fit_sends_only_samples_to_the_host(card, rng):
    def fit_on_the_card(n_steps):
        X = card(rng.normal(size=n_steps))
        return card.traffic(lambda: TimeSeriesDetector(4).fit(X), warm=False)

    short, long = map(fit_on_the_card, [17_000, 34_000])
    assert "match_windows" in long.kernels
    assert long.bytes_to_host - short.bytes_to_host < 17_000


def test_a_named_card_and_dask_of_cupy_score_as_the_host_does(card, rng):
    values = CLEAN["scattered gaps"](rng)[:200]
    expected = TimeSeriesDetector(4).fit(values).decision_scores_
    named = card.traffic(lambda: TimeSeriesDetector(4, backend="cupy").fit(values), warm=False)
    assert "match_windows" in named.kernels
    np.testing.assert_allclose(named.result.decision_scores_, expected, atol=1e-5)
    lazy = TimeSeriesDetector(4).fit(da.from_array(card(values), chunks=70))
    np.testing.assert_allclose(card.host(lazy.decision_scores_), expected, atol=1e-5)
    assert lazy.intervals()[0].peak == expected.argmax()
