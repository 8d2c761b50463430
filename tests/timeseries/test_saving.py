"""Model files of series detectors.

The files in ``saved`` were written by release 0.1.0 and must never be written again. Each holds
a `SMALL` detector fitted on ``as_frame(waves(120, spike=80))``, and ``scores.json`` has a series
and what each gave for it. The default was cut to three subsamples, to keep its file small.
``format_2/fleet.xpod`` holds the default fitted on ``two_sites(80)``, and must stay as it is too.
"""

import json
import subprocess
import sys
from pathlib import Path

import numpy as np
import polars as pl
import pytest

import xpod
from tests.timeseries.conftest import SMALL, waves
from xpod.saving import FORMAT_VERSION
from xpod.saving.encoding import decode, encode
from xpod.timeseries import TimeSeriesDetector

SAVED = Path(__file__).with_name("saved")
FLEET = SAVED / "format_2" / "fleet.xpod"
REFUSALS = (ArithmeticError, AttributeError, LookupError, TypeError, ValueError)  # as `load` has


def as_frame(values):
    hours = np.datetime64("2024-01-01", "us") + np.arange(len(values)) * np.timedelta64(1, "h")
    at = pl.Series(hours).dt.replace_time_zone("Asia/Tokyo")
    return pl.DataFrame(values, schema=["a", "b"]).with_columns(at=at)


def test_a_loaded_detector_answers_alike(fitted, tmp_path):
    xpod.save(fitted, tmp_path / "model.xpod")
    loaded, new = xpod.load(tmp_path / "model.xpod"), waves(100, seed=1)
    assert repr(loaded) == repr(fitted)
    assert loaded.intervals() == fitted.intervals()
    np.testing.assert_array_equal(loaded.decision_function(new), fitted.decision_function(new))


def test_times_and_names_are_saved(tmp_path):
    detector = TimeSeriesDetector().fit(as_frame(waves()).reverse())
    xpod.save(detector, tmp_path / "model.xpod")
    loaded = xpod.load(tmp_path / "model.xpod")
    assert repr(loaded.intervals()) == repr(detector.intervals())
    assert loaded.feature_names_in_.tolist() == ["a", "b"]


def test_files_of_the_first_release_score_the_same(name):
    expected, detector = (
        json.loads((SAVED / "scores.json").read_text()),
        xpod.load(SAVED / f"{name}.xpod"),
    )
    assert type(detector) is type(SMALL[name]())
    np.testing.assert_allclose(
        detector.decision_function(expected["series"]), expected[name], atol=1e-8
    )
    assert detector.intervals()[0].start.isoformat() == expected["first starts"][name]


def test_scoring_and_the_default_need_no_training_library_and_no_pandas():
    script = f"""
import pathlib, sys

class Absent:
    def find_spec(self, name, *_):
        if name in ("jax", "optax", "statsmodels", "pandas", "pyod"):
            raise ModuleNotFoundError(name)

sys.meta_path.insert(0, Absent())
import numpy as np, polars as pl, xpod

values = np.random.default_rng(0).normal(size=(200, 2))
files = pathlib.Path({str(SAVED)!r}).glob("*.xpod")
print(sum(len(xpod.load(path).decision_function(values)) for path in files))
frame = pl.DataFrame({{"at": np.arange(200).astype("M8[D]"), "value": values[:, 0]}})
print(xpod.timeseries.TimeSeriesDetector().fit(frame).intervals()[0].start.year)
"""
    run = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True)
    assert run.stdout.split() == [str(200 * len(SMALL)), "1970"], run.stderr


def places(tree):
    """Yield each container in a JSON tree with each of its keys."""
    for key in range(len(tree)) if isinstance(tree, list) else list(tree):
        yield tree, key
        if isinstance(tree[key], dict | list):
            yield from places(tree[key])


def assert_refused_or_usable(tree, arrays, new=None):
    new = waves(50) if new is None else new
    try:
        detector = decode(tree, dict(arrays), FORMAT_VERSION)
    except REFUSALS:
        return
    if not detector.__sklearn_is_fitted__():
        return
    detector.intervals()
    try:
        scores = detector.decision_function(new)
    except ValueError as error:
        message = str(error)
    else:
        assert scores.shape == (len(new),)
        assert np.isfinite(scores).all()
        return
    assert "needs at least" in message or "smoothing must" in message


def wrong_arrays(array):
    wrong = [array[None], array.astype(bool), np.full(array.shape, np.nan)]
    wrong += [np.delete(array, 0, axis) for axis in range(array.ndim)]
    return wrong + [array + 10**6] * (array.dtype.kind == "i")


def test_a_file_with_a_wrong_array_is_refused_or_harmless(name):
    tree, arrays = encode(xpod.load(SAVED / f"{name}.xpod"))
    for key, array in arrays.items():
        for changed in wrong_arrays(array):
            assert_refused_or_usable(tree, arrays | {key: changed})


def test_a_file_with_a_wrong_value_is_refused_or_harmless(name):
    tree, arrays = encode(xpod.load(SAVED / f"{name}.xpod"))
    (state,) = tree.values()
    for parent, key in places(state["fitted"]):
        original = parent[key]
        for parent[key] in (None, -1, 10**15, "text", []):
            assert_refused_or_usable(tree, arrays)
        parent[key] = original


@pytest.mark.parametrize(
    ("place", "wrong", "message"),
    [(("name", "at"), [], "time column has no name"), ((1, "<M8[us]"), "M8[as]", "unknown unit")],
)
def test_times_that_cannot_be_used_are_refused(place, wrong, message):
    tree, arrays = encode(TimeSeriesDetector().fit(as_frame(waves(20))))
    for parent, key in places(tree):
        if (key, parent[key]) == place:
            parent[key] = wrong
    with pytest.raises(ValueError, match=message):
        decode(tree, arrays, FORMAT_VERSION)


def test_an_explosive_moving_average_is_refused(tmp_path):
    detector = xpod.load(SAVED / "arima.xpod")
    processes = detector.model_.forecaster.processes
    processes[0] = processes[0]._replace(ma=np.array([1.0, 3.0]))
    xpod.save(detector, tmp_path / "model.xpod")
    with pytest.raises(xpod.ModelFileError, match="cannot be inverted"):
        xpod.load(tmp_path / "model.xpod")


def two_sites(n_steps):
    """Return a table that needs every kind of record: a rhythm, growth, gaps and two cohorts."""
    steps, rng = np.arange(n_steps), np.random.default_rng(0)
    hours = np.datetime64("2024-01-01", "us") + 4 * steps * np.timedelta64(1, "h")
    cycle = 1 + np.sin(steps * np.pi / 3) / 3 + rng.normal(0, 0.02, n_steps)
    grown = pl.DataFrame({"site": "a", "at": hours, "v": cycle * np.exp(steps / 30)})
    plain = grown.with_columns(site=pl.lit("b"), v=pl.Series(cycle).scatter(55, None))
    return pl.concat([grown, plain[50:]]).sort("at", "site")


def test_the_sample_of_many_series_scores_the_same():
    expected, detector = json.loads((FLEET.with_suffix(".json")).read_text()), xpod.load(FLEET)
    new = two_sites(100)[-40:].with_columns(v=pl.Series(expected["values"]))
    np.testing.assert_allclose(detector.decision_function(new), expected["scores"], atol=1e-8)
    top = detector.intervals(new)[0]
    assert [top.series, top.peak.isoformat(), top.reason] == expected["top span"]


def test_a_wrong_file_of_many_series_is_refused_or_harmless():
    (tree, arrays), new = encode(xpod.load(FLEET)), two_sites(100)[-40:]
    for key, array in list(arrays.items())[::3]:
        for changed in wrong_arrays(array):
            assert_refused_or_usable(tree, arrays | {key: changed}, new)
