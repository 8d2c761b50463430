import gzip
import io
import json
import os
import sys
import threading
from pathlib import Path

import numpy as np
import pandas as pd
import polars as pl
import pytest
import xlsxwriter

from tests.cli.reading import ORDERS, cells_in, values_in
from xpod.cli.files import source

TABLE = pl.read_csv(ORDERS, try_parse_dates=True)


@pytest.fixture
def scores(command):
    def run(path, *flags):
        command("detect", path, "--detector", "pca", "--out", "out.parquet", *flags)
        return pl.read_parquet("out.parquet")["anomaly_score"].to_numpy()

    return run


def write_folder(path):
    (path / "part=0").mkdir(parents=True)
    TABLE[:200].write_parquet(path / "part=0" / "a.parquet")
    TABLE[200:].write_parquet(path / "part=0" / "b.parquet")
    (path / "_SUCCESS").touch()
    (path / "part=0" / ".a.parquet.crc").write_text("x")


WRITERS = {
    "t.xlsx": TABLE.write_excel,
    "t[1]*.jsonl": TABLE.write_ndjson,
    "t.jsonl.gz": lambda path: path.write_bytes(gzip.compress(TABLE.write_ndjson().encode())),
    "t.feather": TABLE.to_pandas().to_feather,
    "t.arrow": TABLE.write_ipc,
    "no suffix": TABLE.write_parquet,
    "folder": write_folder,
    "filtered.parquet": TABLE.to_pandas().set_axis(np.arange(500) ** 2).to_parquet,
    "named.parquet": TABLE.to_pandas().set_axis(pd.Index(np.sin(range(500)), name="k")).to_parquet,
    "filtered.csv": TABLE.to_pandas().set_axis(np.arange(500) ** 2).to_csv,
}


@pytest.mark.parametrize("name", WRITERS)
def test_every_format_gives_the_result_of_the_csv(name, scores, command, tmp_path):
    WRITERS[name](tmp_path / name)
    np.testing.assert_allclose(scores(name), scores(ORDERS), rtol=1e-9)
    command("fit", ORDERS, "--detector", "pca", "--model", "m")
    assert "of 500 rows" in command("score", name, "--model", "m", "--out", "o.csv").out


@pytest.mark.parametrize("form", ["csv", "gzip", "parquet", "ndjson"])
def test_standard_input(form, scores, monkeypatch):
    getattr(TABLE, f"write_{form.replace('gzip', 'csv')}")(data := io.BytesIO())
    data = gzip.compress(data.getvalue()) if form == "gzip" else data.getvalue()
    monkeypatch.setattr(sys, "stdin", io.TextIOWrapper(io.BytesIO(data)))
    np.testing.assert_allclose(scores("-"), scores(ORDERS), rtol=1e-9)


@pytest.mark.skipif(os.name != "posix", reason="needs a named pipe")
def test_a_named_pipe(command):
    os.mkfifo("pipe")
    threading.Thread(target=Path("pipe").write_text, args=["a,b\n1,2\n3,4,5\n"]).start()
    assert "pipe, line 3" in command("detect", "pipe", "--header-line", 1, status=1).err


def test_a_sheet_as_people_lay_it_out(tmp_path):
    with xlsxwriter.Workbook(path := tmp_path / "t.xlsx") as book:
        book.add_worksheet("Notes").write(0, 0, "see the next sheet")
        sheet = book.add_worksheet("Data")
        sheet.write(1, 1, "Weights")
        sheet.write_row(3, 1, ["Date", "Time", "Mass"])
        sheet.write(4, 3, "kg")
        day, clock = (book.add_format({"num_format": form}) for form in ("d/m/yy", "hh:mm"))
        for row in (5, 6, 8):
            sheet.write(row, 1, 45_292 + row, day)
            sheet.write(row, 2, row / 24, clock)
            sheet.write(row, 3, row * 1e-12)
        sheet.write(7, 3, "?")
        sheet.write(7, 1, 45_299, day)
        sheet.write(7, 2, 7 / 24, clock)
        sheet.write_row(10, 1, ["Total", None, 19e-12])
    with pytest.warns(UserWarning, match=r"t\.xlsx") as told:
        values = values_in(path, "--sheet", "Data")
    for notice, words in zip(told, ["See --sheet", "above", "units", "row 11"], strict=True):
        assert words in str(notice.message)
    assert values.drop_nulls().rows() == [
        (pd.Timestamp(2024, 1, 1 + n, n), n * 1e-12) for n in (5, 6, 8)
    ]
    with pytest.raises(ValueError, match="no sheet 'x', only 'Notes', 'Data'"):
        cells_in(path, "--sheet", "x")


def test_json_lines_may_differ_in_keys_and_types(write):
    rows = [{"a": 1}] * 300 + [{"a": "n/a", "b": "x"}, {"a": 2.5}]
    values = values_in(write("\n".join(map(json.dumps, rows)), "t.jsonl"))
    assert values.tail(2).rows() == [(None, "x"), (2.5, None)]


def test_nothing_is_written_into_an_input_folder(command, tmp_path):
    write_folder(tmp_path / "in")
    assert "is in an input" in command("detect", "in", "--out", "in/o.parquet", status=1).err
    (tmp_path / "empty").mkdir()
    assert "holds no .parquet file" in command("detect", "empty", status=1).err


@pytest.mark.parametrize(
    "array",
    [
        np.arange(6.0).reshape(3, 2),
        np.asfortranarray(np.arange(6, dtype=">i2").reshape(3, 2)),
        np.arange(6, dtype=np.float16).reshape(3, 2),
        np.array([(0, 1), (2, 3), (4, 5)], dtype=[("a", "i4"), ("b", "f8")]),
    ],
)
def test_arrays(array, tmp_path, monkeypatch):
    monkeypatch.setattr(source, "BATCH_BYTES", 32)
    np.save(tmp_path / "x.npy", array)
    assert values_in(tmp_path / "x.npy").rows() == [(0, 1), (2, 3), (4, 5)]


@pytest.mark.parametrize("array", [np.zeros((2, 2, 2)), np.zeros(3, complex), np.array([{}, {}])])
def test_arrays_that_are_no_tables(array, tmp_path):
    np.save(tmp_path / "x.npy", array)
    with pytest.raises(ValueError, match=r"x\.npy"):
        values_in(tmp_path / "x.npy")


@pytest.mark.parametrize("name", ["x.npy", "x.parquet", "x.xlsx", "x.jsonl", "x.feather", "x.zip"])
@pytest.mark.parametrize("content", ["", "a,b\n1,2\n", "PK\x03\x04"])
def test_files_that_are_not_what_they_say(name, content, write):
    with pytest.raises(ValueError, match=name):
        values_in(write(content, name))
