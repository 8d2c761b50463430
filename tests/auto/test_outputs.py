import hashlib
import json
import logging

import numpy as np
import pytest

import xpod
from xpod import AnomalyConfig, AnomalyDetector, UnsupervisedConfig, UnsupervisedPipeline
from xpod.auto import DEPLOY_ARTIFACT_NAME, FitCancelledError, outputs
from xpod.auto.ensemble import default

ARTIFACT = f"deploy/{DEPLOY_ARTIFACT_NAME}"


def contents(folder):
    files = (path for path in folder.rglob("*") if path.is_file())
    return {path.relative_to(folder).as_posix(): path.read_bytes() for path in files}


def events(folder):
    lines = map(json.loads, (folder / "events.ndjson").read_text().splitlines())
    return [(line["event"], line["stage"]) for line in lines]


def test_nothing_is_written_by_default(orders, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    AnomalyDetector().fit(orders)
    assert list(tmp_path.iterdir()) == []


def test_what_a_fit_leaves(mode, orders, tmp_path):
    folder = tmp_path / "new" / "run"
    detector = AnomalyDetector(AnomalyConfig(mode), outputs_dir=str(folder)).fit(orders)
    files = contents(folder)
    assert set(files) == {"events.ndjson", "manifest.json", ARTIFACT}
    assert events(folder) == [
        (event, stage)
        for stage in ("preprocess", f"fit_{mode}", "build_result", "persist")
        for event in ("stage_start", "stage_end")
    ]
    manifest = json.loads(files["manifest.json"])
    assert manifest["sha256"] == hashlib.sha256(files[manifest["artifact"]]).hexdigest()
    assert xpod.load(folder / ARTIFACT).explain_rows(orders) == detector.explain_rows(orders)
    assert not any(b"ring bell" in content for content in files.values())
    assert b"Oslo" not in files["manifest.json"] + files["events.ndjson"]


@pytest.mark.parametrize(
    ("owner", "step", "stage"),
    [
        (default, "fit_table", "fit_auto"),
        (UnsupervisedPipeline, "score_values", "fit_auto"),
        (outputs, "save", "persist"),
    ],
)
def test_cancelling_keeps_the_earlier_artefact(rng, tmp_path, monkeypatch, owner, step, stage):
    X = rng.normal(size=(2000, 2))
    detector = AnomalyDetector(None, UnsupervisedConfig(sample_rows=100), outputs_dir=tmp_path)
    result, before, calls = detector.fit(X).result_, contents(tmp_path), []
    original = getattr(owner, step)

    def cancelling(*arguments):
        calls.append((tmp_path / "CANCEL").touch())
        return original(*arguments)

    monkeypatch.setattr(owner, step, cancelling)
    with xpod.config_context(working_memory=0.01), pytest.raises(FitCancelledError, match="CANCEL"):
        detector.fit(X + 1)
    after = contents(tmp_path)
    assert len(calls) == 1
    assert events(tmp_path)[-1] == ("stage_cancelled", stage)
    assert after == before | {"CANCEL": b"", "events.ndjson": after["events.ndjson"]}
    assert detector.result_ is result


def test_a_failure_is_recorded(tmp_path):
    with pytest.raises(ValueError, match="NaN"):
        AnomalyDetector(preprocessor=None, outputs_dir=tmp_path).fit([[np.nan]])
    assert events(tmp_path)[-1] == ("stage_failed", "preprocess")
    with pytest.raises(TypeError, match="cannot be saved without pickle"):
        AnomalyDetector(AnomalyConfig("single", "KDE"), outputs_dir=tmp_path).fit([[1], [2]])
    assert set(contents(tmp_path)) == {"events.ndjson"}


@pytest.mark.parametrize("is_wanted", [False, True])
def test_the_log_file_needs_a_root_logger_without_handlers(rng, tmp_path, monkeypatch, is_wanted):
    with monkeypatch.context() as patch:
        patch.setattr(logging.getLogger(), "handlers", [])
        AnomalyDetector(outputs_dir=tmp_path, setup_file_logger=is_wanted).fit(rng.random((60, 2)))
        assert logging.getLogger().handlers == logging.getLogger("xpod.auto").handlers == []
    assert (b"stage_end persist" in contents(tmp_path).get("xpod.log", b"")) == is_wanted


def test_a_saved_detector_forgets_its_folder(rng, tmp_path):
    xpod.save(AnomalyDetector(outputs_dir=tmp_path).fit(rng.random((60, 2))), tmp_path / "d")
    assert xpod.load(tmp_path / "d").outputs_dir is None
