"""Exported models under onnxruntime, against the detectors' own scores."""

import json
import subprocess
import sys

import numpy as np
import onnx
import onnxruntime
import pandas as pd
import pytest
from numpy.testing import assert_array_equal
from sklearn.exceptions import NotFittedError

import xpod
from tests.detectors.variants import VARIANTS
from tests.libraries import assert_parity
from xpod import export
from xpod.backends import ndonnx as recording


def scorer(model):
    session = onnxruntime.InferenceSession(model.SerializeToString())
    return lambda X: session.run(["score", "label"], {"X": X})


@pytest.fixture
def one_block_size(monkeypatch):
    """Record each score once instead of three times."""
    monkeypatch.setattr(recording, "_BLOCK_RATIO", 2**20)
    monkeypatch.setattr(recording, "_LARGEST_BLOCK", 1)


@pytest.mark.parametrize("name", VARIANTS)
def test_every_detector(name, rng, monkeypatch):
    monkeypatch.setattr(recording, "_LARGEST_BLOCK", 16)
    X, new = (rng.normal(size=(2, 300, 5)) * [1, 2, 3, 1, 5] + 1000).astype(np.float32)
    detector = VARIANTS[name]().fit(X)
    model = xpod.to_onnx(detector)
    onnx.checker.check_model(model, full_check=True)
    new[1], new[2, 3], run = 3e38, -1e20, scorer(model)
    scores, labels = run(new)
    assert (scores.dtype, labels.dtype) == (np.float32, np.int64)
    assert_parity(scores, detector.decision_function(new))
    assert_array_equal(labels, scores > detector.threshold_)

    new[[3, 5, 299], [0, 2, 4]] = np.nan, np.inf, -np.inf
    spoilt, labels = run(new)
    assert np.flatnonzero(spoilt != scores).tolist() == [3, 5, 299]
    assert np.isnan(spoilt[[3, 5, 299]]).all()
    assert labels[[3, 5, 299]].all()


@pytest.mark.usefixtures("one_block_size")
@pytest.mark.parametrize("name", ["iforest", "rshash", "knn", "copod", "mixture"])
def test_float64_keeps_its_digits(name, rng):
    X, new = rng.normal(size=(2, 200, 4)) + 1.77e9
    detector = VARIANTS[name]().fit(X)
    assert_parity(scorer(xpod.to_onnx(detector))(new)[0], detector.decision_function(new))


@pytest.mark.parametrize("function", ["asinh", "sinh"])
def test_functions_that_onnxruntime_has_in_float32_alone(function):
    x = np.array([0, 1e-300, 9e-6, 2e-5, 0.3, 20, 700 if function == "sinh" else 1e300]) * [
        [1],
        [-1],
    ]
    backend = recording.OnnxBackend.holding(None)
    result = backend.to_host(getattr(backend.xp, function)(backend.from_host(x)))
    np.testing.assert_allclose(result, getattr(np, function)(x), rtol=1e-10)


def test_any_row_count(rng):
    X = rng.normal(size=(2400, 3)).astype(np.float32)
    detector = xpod.IsolationForestDetector(5, random_state=0).fit(X)
    run, expected = scorer(xpod.to_onnx(detector)), detector.decision_function(X)
    for count in 0, 1, 7, 8, 33, 255, 256, 1024, 1025, 2400:
        assert_parity(run(X[:count])[0], expected[:count])


@pytest.mark.parametrize(
    ("detector", "shape"),
    [
        (xpod.KNNDetector(3), (2100, 3)),
        (xpod.LOFDetector(3), (26_000, 4)),
        (xpod.LeSiNNDetector(3, 40, random_state=0), (100, 100)),
    ],
    ids=["tiles", "sifted tiles", "sifted sets"],
)
def test_searches_that_loop(detector, shape, rng, monkeypatch):
    monkeypatch.setattr(recording, "_LARGEST_BLOCK", 8)
    X = rng.normal(size=shape)
    X[:90] = 1 + X[:90] * 1e-5  # too close for a sift to tell apart
    new = X[60:100] + rng.normal(size=(40, shape[1])) * 1e-6
    assert_parity(scorer(xpod.to_onnx(detector.fit(X)))(new)[0], detector.decision_function(new))


@pytest.mark.usefixtures("one_block_size")
@pytest.mark.parametrize("unit", [1, 2.0**-110])
def test_a_chosen_type_names_and_a_set_threshold(unit, rng):
    X = (rng.normal(size=(200, 2)) * unit).astype(np.float32)
    detector = xpod.MCDDetector(random_state=0).fit(
        pd.DataFrame(X, columns=["a", "é"], dtype=float)
    )
    detector.threshold_ = 1.5
    model = xpod.to_onnx(detector, dtype="float32")
    scores, labels = scorer(model)(X)
    assert_parity(scores, detector.decision_function(X))
    assert_array_equal(labels, scores > 1.5)
    assert json.loads({p.key: p.value for p in model.metadata_props}["columns"]) == ["a", "é"]


@pytest.mark.filterwarnings("ignore")
def test_what_cannot_be_exported_is_refused(rng, monkeypatch):
    from pythresh.thresholds.iqr import IQR

    X = rng.normal(size=(50, 2))
    with pytest.raises(NotFittedError):
        xpod.to_onnx(xpod.KNNDetector())
    with pytest.raises(TypeError, match="table detector"):
        xpod.to_onnx(xpod.KNNDetector().fit(X).model_)
    detector = xpod.KNNDetector(contamination=IQR()).fit(X)
    for changes in {}, {"contamination": 0.1}:  # which leaves the fitted threshold as it is
        with pytest.raises(TypeError, match="PyThresh"):
            xpod.to_onnx(detector.set_params(**changes))
    for dtype in "float16", "nonsense":
        with pytest.raises(ValueError, match="dtype"):
            xpod.to_onnx(xpod.KNNDetector().fit(X), dtype=dtype)
    monkeypatch.setattr(export, "_MOST_BYTES", 500)
    with pytest.raises(ValueError, match="max_samples"):
        xpod.to_onnx(xpod.KNNDetector().fit(X))


def test_without_the_extra():
    code = "import sys; sys.modules['ndonnx'] = None; from xpod import to_onnx; to_onnx(None)"
    ended = subprocess.run(
        [sys.executable, "-c", code], capture_output=True, text=True, check=False
    )
    assert 'pip install ".[onnx]"' in ended.stderr
