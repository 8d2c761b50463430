import csv
import datetime
import decimal
import io
import json
import runpy
import subprocess
import sys
from pathlib import Path

import numba
import numpy as np
import polars as pl
import pytest

import xpod
from tests.cli.reading import EXAMPLES, ORDERS, cells_of
from xpod.cli import terminal
from xpod.kernels.cpu.compiling import inlined

ADDED = ["anomaly_score", "is_anomaly", "reason"]


def test_the_example_is_what_its_script_makes_and_its_planted_rows_lead(command):
    script = runpy.run_path(str(EXAMPLES / "generate.py"))
    assert script["orders"]().equals(pl.read_csv(ORDERS, try_parse_dates=True))
    top = json.loads(command("detect", ORDERS, "--json").out)["top_rows"]
    reasons = {row["cells"]["order_id"]: row["reason"] for row in top}
    for order, changes in script["ODD_ORDERS"].items():
        assert all(column in reasons[order] for column in changes)


def test_it_prints_rows_and_columns_and_repeats(command):
    _, out, err = command("detect", ORDERS, "--top", 3)
    assert out.startswith("25 of 500 rows flagged")
    assert " 58  A-10058 " in out
    assert out.count(" A-1") == 3
    assert "Left out: order_id (identifier" in out
    assert (out, "") == (command("detect", ORDERS, "--top", 3).out, err)


def test_the_output_is_the_input_with_the_results_of_python(command):
    flags = "--detector", "knn", "--contamination", 0.02, "--exclude", "discount"
    command("detect", ORDERS, "--out", "out.csv", *flags)
    assert [row[:-3] for row in cells_of("out.csv")] == cells_of(ORDERS)
    table = pl.read_csv(ORDERS, try_parse_dates=True).drop("discount")
    config = xpod.AnomalyConfig("single", "knn", 0.02, random_state=0)
    result, out = xpod.AnomalyDetector(config).fit(table).result_, pl.read_csv("out.csv")
    np.testing.assert_array_equal(out["anomaly_score"], result.scores)
    np.testing.assert_array_equal(out["is_anomaly"], result.labels)
    np.testing.assert_array_equal(out["reason"].is_not_null(), result.labels == 1)


def test_a_german_export_comes_back_as_one(command, write):
    command("detect", ORDERS, "--out", "clean.csv")
    german = ORDERS.read_text().replace(",", ";").replace(".", ",")
    command("detect", write(german.encode("utf-16")), "--out", "out.csv")
    rows = cells_of("out.csv", ";", "utf-8-sig")
    assert Path("out.csv").read_bytes().startswith(b"\xef\xbb\xbf")
    assert [row[:-3] for row in rows] == [line.split(";") for line in german.splitlines()]
    assert [row[-3] for row in rows] == [r[-3].replace(".", ",") for r in cells_of("clean.csv")]


def test_cells_are_kept_and_formulas_guarded(command):
    harmless = ["007", "-1.5", "-1,5 €", "+49 30 1234", "-", ' a"b,\r\nc ', "12345678901234567890"]
    formulas = ["=1+1", "@SUM(A1)", "-2+3", "+cmd|' /C calc'!A0", "\t=1", " =1"]
    rows = [[cell, str(i**3), ""] for i, cell in enumerate(harmless + formulas)]
    with Path("in.csv").open("w", newline="", encoding="utf-8") as file:
        csv.writer(file).writerows([["", "=x", "=x"], *rows])
    command("detect", "in.csv", "--out", "out.tsv", "--columns", "=x")
    header, *written = cells_of("out.tsv", "\t")
    assert header == ["", "'=x", "'=x", *ADDED]
    assert [row[0] for row in written] == harmless + [f"'{cell}" for cell in formulas]
    assert not any(row[-1].startswith("=") for row in written)


def test_text_becomes_numbers_in_parquet_only_without_loss(command, write):
    rows = [f"{i:03},{10**19 + i},{i},{i / 2 if i else ''}" for i in range(12)]
    command("detect", write("\n".join(["zip,long,n,x", *rows])), "--out", "out.parquet")
    assert pl.read_parquet("out.parquet").row(1)[:4] == ("001", str(10**19 + 1), 1, 0.5)


def test_parquet_keeps_its_types_and_names(command, rng):
    n = 60
    table = pl.DataFrame(
        {
            " x": np.append(rng.normal(size=n - 1), np.inf).astype(np.float32),
            "digits": [str(i % 7) for i in range(n)],
            "at": [datetime.datetime(2024, 1, 1, i % 24, tzinfo=datetime.UTC) for i in range(n)],
            "took": [datetime.timedelta(seconds=i % 9) for i in range(n)],
            "price": [decimal.Decimal(i % 5) / 4 for i in range(n)],
            "kind": pl.Series(["a", "=b"] * (n // 2), dtype=pl.Categorical),
            "^tags$": [[i] for i in range(n)],
        }
    )
    table.write_parquet("in.parquet")
    out = command(
        "detect", "in.parquet", "--out", "out.parquet", "--report", "r.html", "--json"
    ).out
    assert "Infinity" in [row["cells"]["x"] for row in json.loads(out)["top_rows"]]
    written = pl.read_parquet("out.parquet")
    assert written.columns == table.columns + ADDED
    assert [row[:-3] for row in written.rows()] == table.rows()
    assert "Write .parquet" in command("detect", "in.parquet", "--out", "o.csv", status=1).err
    table[:, :-1].write_parquet("in.parquet")
    command("detect", "in.parquet", "--out", "o.csv")
    assert cells_of("o.csv")[2][3:6] == ["PT1S", "0.25", "'=b"]


def test_an_earlier_output_gives_the_same_scores(command):
    command("detect", ORDERS, "--out", "once.csv")
    assert "anomaly_score_2" in command("detect", "once.csv", "--out", "twice.csv").err
    twice = pl.read_csv("twice.csv")
    assert twice["anomaly_score"].equals(twice["anomaly_score_2"])


def test_text_stays_text_in_the_terminal_and_the_page(command, write):
    nasty = "<script>\x1b[2J\u202e"
    rows = [f"{i % 7},a" for i in range(99)]
    path = write("\n".join([f"n,k{nasty}", "", *rows, f"900,{nasty}"]))
    out = command("detect", path, "--report", "r.html").out
    assert "\x1b" not in out
    assert r"k<script>\x1b[2J" in out
    page = Path("r.html").read_text()
    assert "<script" not in page
    assert not {"\x1b", "\u202e"} & set(page)
    assert r"k&lt;script&gt;\x1b[2J\u202e" in page
    assert "skipped 1 blank row" in page


@pytest.mark.parametrize(
    ("flags", "status", "message"),
    [
        (["--out", "table.csv"], 1, "it is an input"),
        (["--out", "link.csv"], 1, "it is an input"),
        (["--report", "hard.csv"], 1, "it is an input"),
        (["--out", "a.csv", "--report", "./a.csv"], 1, "another output"),
        (["--out", "nowhere/a.csv"], 1, "no folder nowhere"),
        (["--out", "a.xlsx"], 2, "must end in .csv"),
        (["--contamination", "5"], 2, "at most 0.5"),
        (["--seed", "-1"], 2, "whole number"),
        (["--separator", "ab"], 2, "one punctuation mark"),
        (["--encoding", "klingon"], 1, "no known encoding"),
        (["--detector", "nonesuch"], 1, "iforest"),
        (["--backend", "nonesuch"], 1, "numpy"),
        (["--columns", "order_id"], 1, "table.csv has no usable column"),
    ],
)
def test_errors_take_one_line_and_change_nothing(flags, status, message, command, write, tmp_path):
    path = write(ORDERS.read_bytes())
    Path("link.csv").symlink_to(path)
    Path("hard.csv").hardlink_to(path)
    _, out, err = command("detect", "table.csv", *flags, status=status)
    assert message in err
    assert (out, err.count("\n")) == ("", 1)
    assert path.read_bytes() == ORDERS.read_bytes()
    assert len(list(tmp_path.iterdir())) == 3


@pytest.mark.parametrize("name", ["out.csv", "out.parquet"])
def test_a_full_disk_leaves_the_old_output(name, command, write, tmp_path):
    resource = pytest.importorskip("resource")
    command("detect", ORDERS)  # compiled kernels are cached before the limit
    write("old", name)
    limits = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (4096, limits[1]))
    try:
        err = command("detect", ORDERS, "--out", name, status=1).err
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)
    assert "File too large" in err
    assert [path.read_text() for path in tmp_path.iterdir()] == ["old"]


def test_progress_shows_on_a_terminal(command, monkeypatch):
    screen = io.StringIO()
    screen.isatty = lambda: True
    monkeypatch.setattr(sys, "stderr", screen)
    command("detect", ORDERS, "--out", "out.csv")
    assert all(stage in screen.getvalue() for stage in ("reading", "fitting", "writing"))


@pytest.mark.parametrize("is_terminal", [True, False])
def test_a_terminal_is_told_once_that_kernels_are_compiled(is_terminal, monkeypatch):
    screen = io.StringIO()
    screen.isatty = lambda: is_terminal
    monkeypatch.setattr(sys, "stderr", screen)
    with terminal.announcing_compilation():
        for value in 1, 1.0:
            inlined(lambda x: x).compile((numba.typeof(value),))
    assert screen.getvalue().count("compiling kernels") == is_terminal


def test_a_second_run_loads_no_compiler_and_no_scikit_learn():
    code = (
        f"import sys; from xpod.cli import main; main(['detect', {str(ORDERS)!r}]); "
        "sys.exit(bool({'sklearn', 'matplotlib', 'numba.np.linalg'} & set(sys.modules)))"
    )
    runs = [subprocess.run([sys.executable, "-c", code], capture_output=True) for _ in range(2)]
    assert (runs[1].returncode, runs[1].stdout) == (0, runs[0].stdout)


def test_wide_characters_align_and_any_terminal_can_print_them(monkeypatch):
    assert terminal.table(["a", "b"], [["東京", 1]], "<>") == "a     b\n東京  1"
    monkeypatch.setattr(sys, "stdout", io.TextIOWrapper(io.BytesIO(), "ascii", write_through=True))
    terminal.show("Köln")
    assert sys.stdout.buffer.getvalue().strip() == rb"K\xf6ln"


def test_options_are_declared_without_a_heavy_import():
    code = (
        "import sys; from xpod.cli import detect, fit, score, series; "
        "sys.exit(bool({'numpy', 'polars', 'sklearn', 'matplotlib'} & set(sys.modules)))"
    )
    assert subprocess.run([sys.executable, "-c", code], check=False).returncode == 0


def test_no_top_rows_leave_the_summary(command):
    assert json.loads(command("detect", ORDERS, "--top", 0, "--json").out)["top_rows"] == []
    assert "of 500 rows flagged" in command("detect", ORDERS, "--top", 0).out
