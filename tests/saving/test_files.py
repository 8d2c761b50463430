import errno
import json
import os
import pickle
import subprocess
import sys
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import safetensors.numpy
from numpy.testing import assert_allclose, assert_array_equal

import xpod
from tests.detectors.variants import VARIANTS
from tests.saving.damage import rewrite, with_each_array_spoilt
from xpod.registry import DETECTORS
from xpod.saving import migrations

RELEASED = Path(__file__).parent / "format_1"
SAMPLES = {path.stem: path for path in sorted(RELEASED.parent.glob("format_*/*.xpod"))}
every_sample = pytest.mark.parametrize("name", [name for name in VARIANTS if name in SAMPLES])


@pytest.fixture
def X(rng):
    return rng.normal(size=(200, 3)) + np.array([0, 1e6, 0])


@pytest.fixture
def path(tmp_path):
    return tmp_path / "model.xpod"


@pytest.mark.parametrize("name", VARIANTS)
def test_a_model_from_any_backend_opens_whole(xp, name, rng, path):
    X = rng.normal(size=(200, 3))
    detector = VARIANTS[name]().fit(xp(X))
    xpod.save(detector, path)
    loaded = xpod.load(path)
    assert type(loaded) is type(detector)
    assert loaded.get_params() == detector.get_params()
    assert loaded.threshold_ == detector.threshold_
    assert_array_equal(loaded.decision_scores_, xp.host(detector.decision_scores_))
    assert_array_equal(loaded.labels_, xp.host(detector.labels_))
    for method in "decision_function", "p_values", "explain":
        assert_array_equal(getattr(loaded, method)(X), getattr(detector, method)(X))


def test_names_seeds_and_a_set_threshold_are_kept_but_not_the_backend(X, path):
    frame = pd.DataFrame(X, columns=["a", "é\n", "c"])
    detector = xpod.LeSiNNDetector(random_state=np.random.default_rng(1), backend="jax").fit(frame)
    detector.threshold_ = 1.25
    xpod.save(detector, path)
    loaded = xpod.load(path)
    assert (loaded.backend, loaded.threshold_) == (None, 1.25)
    assert loaded.feature_names_in_.tolist() == list(frame)
    assert loaded.random_state.random() == detector.random_state.random()


def test_unfitted_estimators_and_bare_records(X, path):
    xpod.save(xpod.KNNDetector(np.int64(7), random_state=np.random.RandomState(0)), path)
    assert xpod.load(path).n_neighbors == 7
    model = xpod.functional.fit_rshash(X, seed=0)
    xpod.save(model, path)
    assert_array_equal(xpod.functional.score(xpod.load(path), X), xpod.functional.score(model, X))


def test_every_detector_has_a_sample_file():
    assert not DETECTORS.keys() - SAMPLES.keys(), "run python -m tests.saving.add_sample NAME"


@every_sample
def test_sample_files_still_open(xp, name):
    if SAMPLES[name].parent == RELEASED:
        shared = json.loads((RELEASED / "expected.json").read_text())
        expected = {"rows": shared["rows"], **shared[name]}
    else:
        expected = json.loads(SAMPLES[name].with_suffix(".json").read_text())
    detector = xpod.load(SAMPLES[name])
    xp.assert_close(detector.decision_function(xp(expected["rows"])), expected["scores"])
    assert_allclose(detector.explain(expected["rows"]), expected["explained"], atol=1e-9)
    assert detector.threshold_ == expected["threshold"]
    assert detector.feature_names_in_.tolist() == ["a", "b", "c"]


@pytest.mark.filterwarnings("ignore")
def test_what_cannot_be_saved_is_refused(X, path):
    from pythresh.thresholds.iqr import IQR

    with pytest.raises(TypeError, match="own models"):
        xpod.save({"a": 1}, path)
    detector = xpod.PCADetector(contamination=IQR()).fit(X)
    for changes in {}, {"contamination": 0.1}:  # which leaves the fitted threshold as it is
        with pytest.raises(TypeError, match="PyThresh"):
            xpod.save(detector.set_params(**changes), path)
    assert not list(path.parent.iterdir())


def test_a_full_disk_leaves_the_old_file(X, path, monkeypatch):
    xpod.save(xpod.PCADetector().fit(X), path)
    old = path.read_bytes()

    def full(_):
        raise OSError(errno.ENOSPC, "No space left on device")

    monkeypatch.setattr(os, "fsync", full)
    with pytest.raises(OSError, match=r"No space.*model\.xpod"):
        xpod.save(xpod.KNNDetector().fit(X), path)
    assert path.read_bytes() == old
    assert list(path.parent.iterdir()) == [path]


def test_a_process_ended_while_saving_leaves_the_old_file(X, path):
    xpod.save(xpod.PCADetector().fit(X), path)
    old = path.read_bytes()
    code = "import os, sys, xpod; os.fsync = os._exit; xpod.save(xpod.KNNDetector(), sys.argv[1])"
    assert subprocess.run([sys.executable, "-c", code, path], check=False).returncode > 1
    assert path.read_bytes() == old


@pytest.mark.skipif(os.name != "posix", reason="needs links and modes")
def test_replacing_keeps_links_and_permissions(path):
    path.touch(0o600)
    link = path.with_name("link")
    link.symlink_to(path)
    xpod.save(xpod.KNNDetector(), link)
    assert link.is_symlink()
    assert path.stat().st_mode & 0o777 == 0o600
    with pytest.raises(OSError, match="folder"):
        xpod.save(xpod.KNNDetector(), path.parent)
    with pytest.raises(FileNotFoundError, match="absent"):
        xpod.save(xpod.KNNDetector(), path.parent / "absent" / "model")


def test_foreign_and_newer_files(X, path):
    for content in b"", pickle.dumps(xpod.KNNDetector()), safetensors.numpy.save({"w": X}):
        path.write_bytes(content)
        with pytest.raises(xpod.ModelFileError, match="not an xpod model"):
            xpod.load(path)
    xpod.save(xpod.KNNDetector(), path)
    rewrite(path, lambda metadata, _: metadata.update(content='{"os.system": {}}'))
    with pytest.raises(xpod.ModelFileError, match=r"'os\.system' is unknown"):
        xpod.load(path)
    rewrite(path, lambda metadata, _: metadata.update(xpod_format="3"))
    with pytest.raises(xpod.ModelFileError, match=r"version 3.*newer release"):
        xpod.load(path)


def test_a_migration_sees_older_files_only_and_its_result_is_checked(path, monkeypatch):
    def renamed(fields):
        return migrations.Record("detector.lof", fields)

    xpod.save(xpod.KNNDetector(), path)
    monkeypatch.setitem(migrations._MIGRATIONS, (1, "detector.knn"), [renamed])
    assert type(xpod.load(path)) is xpod.KNNDetector
    with pytest.raises(xpod.ModelFileError, match="valid model"):
        xpod.load(RELEASED / "knn.xpod")


def test_any_cut_or_flipped_byte_is_noticed(rng, path):
    whole = (RELEASED / "eif.xpod").read_bytes()
    for at in [*range(8), *rng.integers(len(whole), size=300)]:
        flipped = whole[:at] + bytes([whole[at] ^ 1 << rng.integers(8)]) + whole[at + 1 :]
        for damaged in whole[:at], flipped:
            path.write_bytes(damaged)
            with pytest.raises(xpod.ModelFileError):
                xpod.load(path)


@pytest.mark.filterwarnings("ignore::RuntimeWarning")
@every_sample
def test_inconsistent_arrays_never_reach_a_kernel(name, rng, path):
    rows, refused = rng.normal(size=(70, 3)), 0
    for _ in with_each_array_spoilt(SAMPLES[name], path):
        try:
            model = xpod.load(path).model_
        except xpod.ModelFileError:
            refused += 1
            continue
        # What passes is a model of other numbers, on which both forms still agree.
        fused = xpod.functional.score(model, rows)
        with xpod.config_context(fused=False):
            assert fused.shape == xpod.functional.score(model, rows).shape
    assert refused >= 4 * len(safetensors.numpy.load_file(SAMPLES[name]))


def test_a_record_of_another_class_is_refused(X, path):
    model = xpod.ECODDetector().fit(X).model_
    xpod.save(model._replace(columns=xpod.functional.fit_rshash(X, seed=0).grids), path)
    with pytest.raises(xpod.ModelFileError, match="columns is of another class"):
        xpod.load(path)


def test_a_record_of_any_package_opens_in_a_fresh_process():
    saved = RELEASED.parents[1] / "timeseries" / "saved" / "default.xpod"
    code = "import sys, xpod; print(type(xpod.load(sys.argv[1])).__name__)"
    assert b"TimeSeriesDetector" in subprocess.check_output([sys.executable, "-c", code, saved])
