"""Gaps, runs, the grid of time, rhythms and drift."""

import numpy as np
import pytest

from xpod.algorithms.series.clock import Clock, lay_out
from xpod.algorithms.series.drift import find_drift, find_growth
from xpod.algorithms.series.gaps import filled, find_runs
from xpod.algorithms.series.rhythm import fit_rhythm
from xpod.algorithms.series.units import fit_units

STEPS = np.arange(24 * 35)
HOURS = np.datetime64("2024-01-01T00:20") + STEPS * np.timedelta64(1, "h")
DAILY = np.sin(STEPS * np.pi / 12)


def test_gaps_are_interpolated_and_an_empty_channel_is_zero(xp):
    values = np.array([[np.nan, 1, np.nan, np.nan, 7, np.nan], [np.nan] * 6, range(6)]).T
    xp.assert_close(filled(xp(values)), np.array([[1, 1, 3, 5, 7, 7], [0] * 6, range(6)]).T)


def test_runs_end_with_their_channel(xp):
    values = np.array([[2, 2.05, 2, 1, np.nan, np.nan], [np.nan, 5, 5, 6, 6, 6.05]]).T
    runs = find_runs(xp(values), np.array([0.1, 0]))
    assert xp.host(runs.length).T.tolist() == [[3, 3, 3, 1, 2, 2], [1, 2, 2, 2, 2, 1]]
    assert xp.host(runs.elapsed).T.tolist() == [[0, 1, 2, 0, 0, 1], [0, 0, 1, 0, 1, 0]]


def test_a_slow_slope_is_no_run():
    assert find_runs(np.arange(99.0)[:, None], np.array([5.0])).length[1:-1].max() == 1


def test_wild_values_set_no_unit_and_a_rare_move_does(rng):
    values = np.stack([rng.normal(5, 2, 100_000), np.zeros(100_000)], axis=1)
    values[::50, 0], values[77_777, 1] = -9999, 1e-9
    centre, spread = fit_units(values)
    assert [centre[0], spread[0]] == pytest.approx([5, 2], rel=0.03)
    assert spread[1] < 1e-10


def test_a_pause_takes_few_slots_and_keeps_its_doubt():
    assert lay_out(Clock(np.array([0, 10, 21, 30]), None), 10) is None
    grid = lay_out(Clock(np.array([0, 10, 30, 30, 1030]), None), 10)
    assert grid.slots.tolist() == [0, 1, 3, 4, 9]
    assert grid.doubt.tolist() == [0, 0, 1, 0, 1, 1, 1, 1, 1, 95]
    assert grid.steps.tolist() == [0, 1, 2, 2, 3, 4, 4, 4, 4, 4]


def test_each_channel_gets_its_own_rhythm_despite_a_trend(rng):
    day = STEPS // 24 % 7
    true = np.stack([0 * DAILY, DAILY, DAILY * (day < 5), DAILY * (day != 2)], axis=1)
    rhythm, _ = fit_rhythm(
        true + STEPS[:, None] / 2000 + rng.normal(0, 0.05, true.shape), HOURS, 3600
    )
    assert not rhythm.week[:, 0].any()
    assert (rhythm.at(HOURS) - true).std(axis=0).max() < 0.05
    np.testing.assert_allclose(
        rhythm.matching(true[55:85], 30, 3600), rhythm.at(HOURS[55:85]), atol=1e-9
    )


def test_a_day_is_left_out_of_its_own_usual_values(rng):
    values = (DAILY + rng.normal(0, 0.1, len(DAILY)))[:120, None]
    rhythm, own = fit_rhythm(values, HOURS[:120], 3600)
    days = values.reshape(5, 24)
    others = np.concat([np.median(np.delete(days, day, 0), axis=0) for day in range(5)])
    assert np.ptp(own[:, 0] - others) < 1e-9
    assert np.ptp(rhythm.at(HOURS[:24])[:, 0] - np.median(days, axis=0)) < 1e-9


def test_noise_has_no_rhythm(rng):
    assert fit_rhythm(rng.normal(size=(len(HOURS), 20)), HOURS, 3600) is None


def test_trends_drift_and_shifts_and_cycles_do_not(rng):
    steps = np.linspace(0, 1, len(STEPS))
    levels = [3 * steps, -5 * steps**2, 0 * steps, 9.0 * (steps > 0.6), 9 * DAILY]
    sample = np.stack(levels, axis=1) + rng.normal(size=(len(steps), 5))
    assert find_drift(sample).is_drifting.tolist() == [True, True, False, False, False]
    growing = np.stack([np.exp(2 * steps) * (5 + DAILY), 5 + 30 * steps + DAILY], axis=1)
    assert (find_growth(growing) > 0).tolist() == [True, False]
