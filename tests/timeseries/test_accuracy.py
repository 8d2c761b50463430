"""What the manual says that the detectors find."""

import numpy as np
import pytest

import xpod
from bench.series_accuracy import SEEDS, TARGETS, fitted_scores, found, mean_precision, volumes
from bench.series_data import KINDS, generated, labelled_series, real_series
from bench.vus import vus_pr
from xpod.timeseries import DWTMLEADDetector, TimeSeriesDetector, Windowed


@pytest.mark.parametrize(("kind", "least"), list(zip(KINDS, [10, 10, 7, 10], strict=True)))
def test_the_default_finds_each_kind(kind, least):
    series = [generated(kind, seed) for seed in SEEDS]
    scores = fitted_scores(TimeSeriesDetector(), series)
    assert sum(map(found, scores, (labels for _, labels in series))) >= least


def test_the_default_sees_a_missed_day_among_minutes(rng):
    days = 3 * np.maximum(np.sin(2 * np.pi * np.arange(30_000) / 1440), 0)
    days[14_400:15_120] = 0
    detector = TimeSeriesDetector().fit(days + rng.normal(0, 0.2, len(days)))
    assert 14_400 <= detector.decision_scores_.argmax() < 15_120


@pytest.mark.parametrize("n_channels", [1, 40])
def test_the_default_flags_new_noise_about_as_often_as_asked(n_channels, rng):
    shares = [
        TimeSeriesDetector().fit(old).predict(new).mean()
        for old, new in rng.normal(size=(4, 2, 4000, n_channels))
    ]
    assert 0.02 < np.mean(shares) < 0.25


@pytest.mark.parametrize(
    ("detector", "least"),
    [
        # aeon's figures, less 0.01
        (DWTMLEADDetector(), 0.465),
        (Windowed(xpod.PCADetector(), 100), 0.494),
        (Windowed(xpod.LOFDetector(), 100), 0.407),
        (Windowed(xpod.IsolationForestDetector(random_state=0), 100), 0.357),
    ],
    ids=["dwt_mlead", "pca", "lof", "iforest"],
)
def test_precision_on_real_series(detector, least, labelled_data):
    series = [(values, labels) for _, values, labels in real_series(labelled_data / "series")]
    assert mean_precision(fitted_scores(detector, series), series) >= least


def test_the_default_meets_its_target_on_real_series(labelled_data):
    series = labelled_series(labelled_data / "series")
    assert volumes(TimeSeriesDetector(), series).mean() >= TARGETS["series"]


def test_the_volume_is_one_for_a_perfect_score_and_gives_credit_for_a_near_miss():
    labels = (np.arange(250) // 10 == 12).astype(int)
    assert vus_pr(labels, labels, 0) == 1
    near, far = (vus_pr(labels, np.roll(labels, shift), 20) for shift in (10, 60))
    assert far < 0.1 < 0.2 < near < 0.6
