import json
from pathlib import Path

import numpy as np
import polars as pl
import pytest

import xpod
from tests.cli.reading import ORDERS, cells_of
from xpod.cli.files import source

TEXT = ORDERS.read_text()


@pytest.fixture
def fit(command):
    return lambda path, *flags: command("fit", path, "--model", "m", "--detector", "pca", *flags)


@pytest.fixture
def score(command, monkeypatch):
    """Score in many batches, and return the three new columns."""

    def run(path, *flags):
        with monkeypatch.context() as patch:
            patch.setattr(source, "BATCH_BYTES", 6000)
            command("score", path, "--model", "m", "--out", "out.parquet", *flags)
        return pl.read_parquet("out.parquet")[:, -3:]

    return run


@pytest.fixture
def orders():
    return pl.read_csv(ORDERS, try_parse_dates=True)


def test_batches_give_what_the_saved_pipeline_gives(command, score, orders):
    assert json.loads(command("fit", ORDERS, "--model", "m", "--json").out)["n_rows"] == 500
    found, out = xpod.load("m").assess(orders), score(ORDERS)
    np.testing.assert_allclose(out["anomaly_score"], found.scores, rtol=1e-12)
    assert out["reason"].fill_null("").to_list() == found.reasons.tolist()
    counts = json.loads(command("score", ORDERS, "--model", "m", "--out", "o.csv", "--json").out)
    assert counts == {
        "n_rows": 500,
        "n_anomalies": found.labels.sum(),
        "n_clear": 5,
        "out": "o.csv",
    }
    assert [row[:-3] for row in cells_of("o.csv")] == cells_of(ORDERS)


def test_other_forms_of_a_file_score_alike(fit, score, write, orders):
    fit(ORDERS)
    clean = score(ORDERS)["anomaly_score"]
    orders.write_parquet("orders.parquet")
    forms = [
        TEXT.upper().replace("_", " "),
        TEXT.partition("\n")[2],
        orders.select(*reversed(orders.columns[1:]), more=pl.lit("x")).write_csv(),
        orders.write_csv(separator=";", decimal_comma=True, datetime_format="%d/%m/%Y %H:%M"),
    ]
    for path in ["orders.parquet", *(write(form, f"{i}.csv") for i, form in enumerate(forms))]:
        np.testing.assert_allclose(score(path)["anomaly_score"], clean, rtol=1e-12)


def test_a_few_rows_are_read_as_the_training_file_was(fit, score, write, rng):
    rows = [f"{i % 3 + 1:02};{i % 28 + 1:02}/02/2024;{rng.integers(1, 9)}.000" for i in range(60)]
    lines = ["store_id;day;kg", "01;03/02/2024;-999", *rows, "02;04/02/2024;2,5"]
    fit(write("\n".join(lines), "train.csv"), "--missing=-999")
    expected = xpod.load("m").decision_function(
        pl.read_csv(b"store_id,day,kg\n1,2024-02-03,\n2,2024-02-05,4000", try_parse_dates=True)
    )
    new = write("store_id;day;kg\n01;03/02/2024;-999\n02;05/02/2024;4.000")
    np.testing.assert_allclose(score(new)["anomaly_score"], expected, rtol=1e-12)


def test_a_late_error_leaves_the_old_output(fit, command, write, monkeypatch, tmp_path):
    fit(ORDERS)
    monkeypatch.setattr(source, "BATCH_BYTES", 6000)
    path = write(TEXT + "A-1,2026-04-05 10:00,North,lamp,two,24,0,3\n")
    for name in ("out.csv", "out.parquet"):
        write("old", name)
        err = command("score", path, "--model", "m", "--out", name, status=1).err
        assert "line 502, column 'quantity': 'two' is not a number" in err
        assert Path(name).read_text() == "old"
    assert len(list(tmp_path.iterdir())) == 4


@pytest.mark.parametrize("preprocessor", ["default", None])
def test_a_model_of_a_matrix_from_python(preprocessor, score, command, rng):
    X = rng.normal(size=(600, 3))
    config = xpod.AnomalyConfig("single", "pca")
    xpod.save(detector := xpod.AnomalyDetector(config, preprocessor=preprocessor).fit(X), "m")
    np.save("x.npy", X)
    pl.DataFrame(X).write_csv("x.csv")
    for name in ("x.npy", "x.csv"):
        np.testing.assert_allclose(score(name)["anomaly_score"], detector.decision_function(X))
    np.save("x.npy", X[:, :2])
    err = command("score", "x.npy", "--model", "m", "--out", "o.csv", status=1).err
    assert "has 2 columns, but the model was fitted on 3" in err


def test_no_rows_give_no_rows(fit, score, write, orders):
    fit(ORDERS)
    orders.clear().write_parquet("none.parquet")
    assert score(write(TEXT.partition("\n")[0])).shape == score("none.parquet").shape == (0, 3)


def test_what_does_not_fit_is_named(fit, command, write):
    def error(path, model):
        return command("score", path, "--model", model, "--out", "o.csv", status=1).err

    fit(ORDERS)
    assert "(missing: 'region'; not seen in fit: 'ion')" in error(
        write(TEXT.replace("reg", "")), "m"
    )
    assert "not an xpod model" in error(ORDERS, write("x", "other"))
    xpod.save(xpod.PCADetector(), "plain")
    assert "holds a PCADetector" in error(ORDERS, "plain")
    assert "pickle" in command("fit", ORDERS, "--model", "m", "--detector", "kde", status=1).err
    assert "an input" in command("fit", "table.csv", "--model", "table.csv", status=1).err
