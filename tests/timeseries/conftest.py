import functools
import warnings

import numpy as np
import pytest

import xpod
from xpod import timeseries as ts

WINDOW = 10
SMALL = {
    "default": lambda: ts.TimeSeriesDetector(WINDOW),
    "windowed": lambda: ts.Windowed(xpod.PCADetector(method="mahalanobis"), WINDOW),
    "dwt_mlead": lambda: ts.DWTMLEADDetector(start_level=2),
    "autoencoder": lambda: ts.AutoencoderDetector(
        WINDOW, hidden_size=8, code_size=3, max_epochs=10, learning_rate=0.01, random_state=0
    ),
    "lstm": lambda: ts.LSTMDetector(WINDOW, hidden_size=4, max_epochs=5, random_state=0),
    "black_forest": lambda: ts.RandomBlackForestDetector(
        WINDOW, n_estimators=2, n_trees=3, max_depth=4, random_state=0
    ),
    "arima": lambda: ts.ARIMADetector((2, 0, 1)),
}
TRAINED_WITH = {"autoencoder": "optax", "lstm": "optax", "arima": "statsmodels"}


def waves(n_steps=600, seed=0, spike=None):
    """Return two noisy channels of period 20, in different units."""
    angles = (np.arange(n_steps)[:, None] + 3 * seed) * np.pi / 10 + [0, 1]
    values = np.sin(angles) + np.random.default_rng(seed).normal(0, 0.1, angles.shape)
    if spike is not None:
        values[spike, 0] += 6
    return values * [1, 50] + [0, 1000]


def fit_allowing_ties(detector, X):
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", r"\d+ rows were flagged")
        return detector.fit(X)


@functools.cache
def fitted_on_waves(name):
    return SMALL[name]().fit(waves(spike=400))


@pytest.fixture(params=SMALL)
def name(request):
    return request.param


@pytest.fixture
def detector(name):
    """Each detector, small and not fitted."""
    if name in TRAINED_WITH:  # a machine with a card may lack them
        pytest.importorskip(TRAINED_WITH[name])
    return SMALL[name]()


@pytest.fixture
def fitted(name, detector):
    """Each detector, fitted on `waves` with a spike at step 400. Tests share it."""
    return fitted_on_waves(name)
