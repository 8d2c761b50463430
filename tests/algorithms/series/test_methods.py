"""Each method against a plain reference, or the library that fitted it."""

import numpy as np
import pytest
from scipy.signal import lfilter
from scipy.special import expit
from sklearn.base import clone
from sklearn.tree import DecisionTreeRegressor

from tests.timeseries.conftest import SMALL, WINDOW, fitted_on_waves, waves
from xpod.algorithms.series import black_forest
from xpod.algorithms.series.forecasts import held_out
from xpod.algorithms.series.windows import windows_of
from xpod.backends import backend_for
from xpod.engine.executor import Executor
from xpod.engine.placement import to_device
from xpod.kernels.trees import Trees
from xpod.timeseries import ARIMADetector, DWTMLEADDetector


def plain_dwt_mlead(x, start_level, epsilon):
    depth = int(np.ceil(np.log2(len(x))))
    approximation, counts = np.resize(x, 2**depth), np.zeros(2**depth)
    for level in range(1, depth - 2):  # above these, all windows are equally likely
        pairs = approximation.reshape(-1, 2) / np.sqrt(2)
        approximation, detail = pairs.sum(axis=1), pairs[:, 0] - pairs[:, 1]
        size = max(2, depth - level - start_level + 1)
        for band in (approximation, detail) if level >= start_level else ():
            windows = np.array([band[at : at + size] for at in range(len(band) - size + 1)])
            windows -= windows.mean(axis=0)
            precision = np.linalg.inv(windows.T @ windows / len(windows))
            likelihoods = np.array([-window @ precision @ window for window in windows])
            for at in np.flatnonzero(likelihoods < np.quantile(likelihoods, epsilon)):
                counts[at * 2**level : (at + size) * 2**level] += 1
    return np.where(counts < 2, 0, counts)[: len(x)]


@pytest.mark.parametrize("n_steps", [100, 512, 1500])
@pytest.mark.parametrize(("start_level", "epsilon"), [(3, 0.01), (1, 0.05), (2, 0)])
def test_dwt_mlead_counts_as_the_paper_does(n_steps, start_level, epsilon):
    values = waves(n_steps, spike=60)
    expected = sum(plain_dwt_mlead(channel, start_level, epsilon) for channel in values.T)
    scores = DWTMLEADDetector(start_level, epsilon).fit(values).decision_scores_
    np.testing.assert_array_equal(scores, expected)


@pytest.mark.parametrize("shift", [0, 5, 21])
def test_dwt_mlead_knows_a_cycle_in_any_alignment_and_sees_the_last_step(shift, rng):
    values = np.sin(np.arange(8000) * np.pi / 32) + rng.normal(0, 0.05, 8000)
    detector, new = DWTMLEADDetector().fit(values[:4096]), values[4096 + shift :]
    assert detector.predict(new).mean() < 0.25
    before = detector.decision_function(new)[-1]
    new[-1] += 20
    assert detector.decision_function(new)[-1] >= before + 6


def test_the_lstm_follows_its_equations():
    model = fitted_on_waves("lstm").model_
    (gates, head), z = model.forecaster.network, model.units.of(waves(47, seed=1))
    expected = []
    for step in range(WINDOW, len(z)):
        state = cell = np.zeros(4)
        for latest in z[(step // WINDOW - 1) * WINDOW : step]:
            i, f, o, g = np.split(np.append(latest, state) @ gates.weights + gates.bias, 4)
            cell = expit(f) * cell + expit(i) * np.tanh(g)
            state = expit(o) * np.tanh(cell)
        expected.append(z[step] - np.append(latest, state) @ head.weights - head.bias)
    np.testing.assert_allclose(model.forecaster.errors(z, Executor()), expected, atol=1e-12)


def test_the_forward_passes_run_in_any_library(xp):
    pytest.importorskip("optax")
    dtype = np.dtype(float if xp.has_float64 else np.float32)
    X = windows_of(np.random.default_rng(0).normal(size=(14, 2)), WINDOW).astype(dtype)
    networks = {
        "score": fitted_on_waves("autoencoder").model_.network,
        "errors": fitted_on_waves("lstm").model_.forecaster.network,
    }
    for method, network in networks.items():
        result = getattr(to_device(network, backend_for(xp(X)), dtype), method)(xp(X))
        xp.assert_close(result, getattr(network, method)(X.astype(float)))


def test_the_networks_learn_the_cycle():
    new = waves(seed=1)  # whose noise is 0.14 of its deviation
    assert fitted_on_waves("autoencoder").decision_function(new).mean() < 0.2
    model = fitted_on_waves("lstm").model_
    assert model.forecaster.errors(model.units.of(new), Executor()).std() < 0.2


def test_training_stops_early_and_shows_its_progress(capsys, rng):
    detector = SMALL["autoencoder"]().set_params(max_epochs=1000, patience=2, verbose=True)
    detector.fit(rng.normal(size=(600, 2)))
    last = capsys.readouterr().err.split("\r")[-1]
    assert "AutoencoderDetector" in last
    assert 3 <= int(last.split("/1000")[0].split()[-1]) < 50


def test_training_that_diverges_is_an_error():
    with pytest.raises(ValueError, match="diverged"):
        SMALL["autoencoder"]().set_params(learning_rate=1e38).fit(waves())


@pytest.mark.parametrize(("n_steps", "first"), [(2, 0), (7, 5), (19, 0), (1010, 10)])
def test_some_steps_are_held_out_and_most_are_not(n_steps, first):
    marks = held_out(n_steps, first)
    assert not marks[:first].any()
    assert marks.sum() == pytest.approx((n_steps - first) / 5, abs=0.6)
    assert marks.any()


@pytest.mark.parametrize("depth", [1, 4, 9])
def test_our_descent_forecasts_as_scikit_learn_does(depth, rng):
    z = rng.integers(0, 5, (200, 2)) * 0.2
    columns = np.array([4, 0, 3])
    tree = DecisionTreeRegressor(max_depth=depth, min_samples_leaf=5)
    tree.fit(windows_of(z[:-1], 3)[:, columns], z[3:])
    cuts, offsets, leaves = black_forest.as_heap(tree.tree_, columns, depth)
    channels = [Trees(cuts[None, :, None], None, offsets[None], own[None]) for own in leaves.T]
    new = rng.integers(0, 9, (200, 2)) * 0.1  # half of these lie on cuts
    expected = new[3:] - tree.predict(windows_of(new[:-1], 3)[:, columns])
    errors = black_forest.BlackForest(3, channels).errors(new, Executor())
    np.testing.assert_allclose(errors, expected, atol=1e-12)


def test_the_forest_does_not_depend_on_the_threads():
    detector = fitted_on_waves("black_forest")
    alone = clone(detector).set_params(n_jobs=1).fit(waves(spike=400))
    np.testing.assert_array_equal(alone.decision_scores_, detector.decision_scores_)


@pytest.mark.parametrize("d", [0, 1])
def test_arima_scores_the_standardised_error_of_statsmodels(d, rng):
    from statsmodels.tsa.arima.model import ARIMA

    values = lfilter([1, 0.4], [1, -0.6], rng.normal(size=1500))
    values = values.cumsum() if d else values
    errors = ARIMA(values, order=(1, d, 1), trend="t" if d else "c").fit().resid[50:]
    scores = ARIMADetector((1, d, 1)).fit(values).decision_scores_[50:]
    np.testing.assert_allclose(scores, np.abs(errors - errors.mean()) / errors.std(), atol=0.02)


def test_arima_finds_each_channels_order(rng):
    noise = rng.normal(size=(4, 2000))
    channels = [
        noise[0],
        lfilter([1], [1, -0.5, 0.4], noise[1]),
        lfilter([1, 0.7], [1], noise[2]).cumsum(),
        np.arange(2000.0),
        np.ones(2000),
    ]
    orders = ARIMADetector().fit(np.stack(channels, axis=1)).orders_
    assert orders == [(0, 0, 0), (2, 0, 0), (0, 1, 1), (0, 1, 0), (0, 0, 0)]


def test_arima_learns_from_before_a_long_standstill(rng):
    values = np.append(lfilter([1], [1, -0.8], rng.normal(size=1000)), np.zeros(6000))
    detector = ARIMADetector((1, 0, 0), contamination=0.01).fit(values)
    (process,) = detector.model_.forecaster.processes
    assert process.ar[1] == pytest.approx(-0.8, abs=0.05)


def test_smoothing_finds_what_no_single_step_shows(rng):
    values = rng.normal(size=3000)
    values[1000:1200] *= 1.5
    values[2500] = 7
    assert ARIMADetector((0, 0, 0)).fit(values).decision_scores_.argmax() == 2500
    smooth = ARIMADetector((0, 0, 0), smoothing=100).fit(values)
    assert 1000 <= smooth.decision_scores_.argmax() < 1200
    np.testing.assert_array_equal(smooth.decision_function(values), smooth.decision_scores_)
