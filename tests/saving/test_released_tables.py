"""Files of the table workflow that releases have saved. They are never regenerated."""

import json
from contextlib import suppress
from pathlib import Path

import numpy as np
import polars as pl
import pytest
from numpy.testing import assert_allclose

import xpod
from tests.saving.damage import CORRUPTIONS, with_each_array_spoilt
from xpod.cli import main

FOLDER = Path(__file__).parent / "format_1" / "tables"
EXPECTED = json.loads((FOLDER / "expected.json").read_text())
DEFAULT = FOLDER.parents[1] / "format_2" / "tables"
FRAMES = ["detector", "pipeline_auto", "pipeline_single", "pipeline_map"]
MATRICES = ["matrix_pipeline", "matrix_detector"]
COMMANDS = ["command", "command_single"]


def rows_for(name):
    if name in MATRICES:
        return np.array(EXPECTED["matrix"])
    return pl.read_parquet(FOLDER / "new.parquet")


@pytest.mark.parametrize("is_saved_again", [False, True])
@pytest.mark.parametrize("name", FRAMES + MATRICES)
def test_models_saved_from_python_keep_their_scores(name, is_saved_again, tmp_path):
    model, expected = xpod.load(FOLDER / f"{name}.xpod"), dict(EXPECTED[name])
    if is_saved_again:
        xpod.save(model, tmp_path / "again")
        model = xpod.load(tmp_path / "again")
    if training := expected.pop("training_scores", None):
        assert model.result_.scores.tolist() == training
    for method, values in expected.items():
        assert_allclose(getattr(model, method)(rows_for(name)), values, rtol=1e-9, atol=1e-9)
    findings = model.explain_rows(rows_for(name))
    assert [finding["label"] for finding in findings] == expected["predict"]


def test_a_pipeline_keeps_its_settings():
    assert xpod.load(FOLDER / "pipeline_auto.xpod").metadata == {"owner": "sales"}
    assert xpod.load(FOLDER / "pipeline_single.xpod").operating_threshold == 0.55


def test_a_preprocessor_keeps_its_features():
    preprocessor, expected = xpod.load(FOLDER / "preprocessor.xpod"), EXPECTED["preprocessor"]
    assert preprocessor.get_feature_names_out().tolist() == expected["names"]
    assert_allclose(preprocessor.transform(rows_for("")), expected["transform"], atol=1e-12)


@pytest.mark.parametrize("name", COMMANDS)
def test_models_of_the_command_keep_their_scores(name, tmp_path):
    model, out = FOLDER / f"{name}.xpod", tmp_path / "out.parquet"
    assert main(["score", str(FOLDER / "new.csv"), "--model", str(model), "--out", str(out)]) == 0
    scored = pl.read_parquet(out)
    assert_allclose(scored["anomaly_score"], EXPECTED[name]["decision_function"], rtol=1e-9)
    assert scored["is_anomaly"].to_list() == EXPECTED[name]["predict"]


@pytest.mark.parametrize("name", COMMANDS)
def test_models_of_the_command_give_its_scores_in_python(name, tmp_path):
    xpod.save(xpod.load(FOLDER / f"{name}.xpod"), tmp_path / "again")
    model = xpod.load(tmp_path / "again")
    text = pl.read_csv(FOLDER / "new.csv", separator=";", infer_schema=False)
    for rows in (text, text.to_pandas(), text.to_dicts()):
        assert_allclose(model.decision_function(rows), EXPECTED[name]["decision_function"], 1e-9)
    each = [model.decision_function(row)[0] for row in text.to_dicts()]
    assert_allclose(each, EXPECTED[name]["decision_function"], 1e-9)
    assert model.metadata == {}


def test_the_default_of_format_2_keeps_its_scores():
    detector, rows = xpod.load(DEFAULT / "detector.xpod"), pl.read_parquet(DEFAULT / "new.parquet")
    expected = json.loads((DEFAULT / "expected.json").read_text())
    assert detector.result_.scores.tolist() == expected.pop("training_scores")
    for method, values in expected.items():
        assert_allclose(getattr(detector, method)(rows), values, rtol=1e-9, atol=1e-9)


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("corruption", [1, 3, 7], ids=["short", "huge", "narrow"])
def test_a_spoilt_default_is_refused_or_gives_reasons(corruption, tmp_path):
    rows, path = pl.read_parquet(DEFAULT / "new.parquet")[:4], tmp_path / "spoilt"
    for _ in with_each_array_spoilt(DEFAULT / "detector.xpod", path, [CORRUPTIONS[corruption]]):
        with suppress(xpod.ModelFileError):
            assert len(xpod.load(path).explain_rows(rows)) == 4
