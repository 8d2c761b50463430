import json
from pathlib import Path

import numpy as np
import polars as pl
import pytest

from tests.cli.reading import VISITS, cells_of
from xpod.timeseries import TimeSeriesDetector

VALUES = pl.read_csv(VISITS, try_parse_dates=True)
OUTAGE = 328  # a row of it


@pytest.fixture
def series(command, write):
    def run(table, *flags, **form):
        return json.loads(command("series", write(table.write_csv(**form)), "--json", *flags).out)

    return run


def covers(span, row):
    return span["first_row"] <= row <= span["last_row"]


def test_it_prints_writes_and_draws_what_python_finds(command):
    out = command("series", VISITS, "--out", "o.csv", "--report", "r.html").out
    detector = TimeSeriesDetector(random_state=0).fit(VALUES)
    assert [row[:-2] for row in cells_of("o.csv")] == cells_of(VISITS)
    np.testing.assert_array_equal(pl.read_csv("o.csv")["anomaly_score"], detector.decision_scores_)
    start, end, _ = detector.intervals()[0]
    assert f"{start:%Y-%m-%d %H:%M}  {end:%Y-%m-%d %H:%M}" in out
    assert str(start) in Path("r.html").read_text()


@pytest.mark.parametrize(
    ("time", "flags"),
    [
        (pl.col("hour").dt.strftime("%d %b %Y %I:%M %p"), []),
        (pl.col("hour").dt.epoch("ms").alias("ts"), []),
        ((pl.int_range(pl.len()) / 2).alias("Time (s)"), []),
        ((pl.int_range(pl.len()) * 2).alias("depth"), ["--time", "depth"]),
        (pl.col("hour"), ["--columns", "visits"]),
    ],
)
def test_the_time_column_is_found(time, flags, series):
    found = series(VALUES.select("visits", time), *flags)
    assert list(found["columns_used"].values()) == ["time", "channel"]
    assert any(covers(span, OUTAGE) for span in found["top_spans"])


def test_a_rising_first_column_is_the_time(series):
    table = VALUES.select((pl.int_range(pl.len()) / 4).alias("depth"), "visits")
    assert series(table)["columns_used"] == {"depth": "time", "visits": "channel"}


def test_the_newest_row_may_come_first(series):
    forward, backward = (series(table)["top_spans"][0] for table in (VALUES, VALUES.reverse()))
    assert (forward["start"], forward["score"]) == (backward["start"], backward["score"])


def test_other_columns_are_left_out_and_named(series):
    table = VALUES.with_row_index().with_columns(site=pl.lit("a"), is_anomaly=0, seen="hour")
    found = series(table)
    assert list(found["columns_left_out"]) == ["index", "site", "is_anomaly", "seen"]
    assert found["top_spans"] == series(VALUES)["top_spans"]


def test_a_bare_vector(command):
    np.save("x.npy", VALUES["visits"].to_numpy())
    spans = json.loads(command("series", "x.npy", "--json").out)["top_spans"]
    assert list(spans[0]) == ["first_row", "last_row", "score"]
    assert any(covers(span, OUTAGE) for span in spans)


def test_mixed_series_are_announced(command, write):
    assert (
        "1,008 times are repeats" in command("series", write(VALUES.vstack(VALUES).write_csv())).err
    )


@pytest.mark.parametrize(
    ("content", "flags", "message"),
    [
        ("t,x\n2024-01-01,1\n,5\n2024-01-03,2\n", [], "line 3, column 't': the time is missing"),
        ("x\n1\n3\ninf\n4\n", [], "line 4, column 'x': the value is infinite"),
        (
            "t,x\n2024-01-01,1 kg\n" + "2024-01-02,2 kg\n" * 9 + "2024-01-03,5 g\n",
            [],
            "line 12, column 'x': '5 g' is not a number in kg",
        ),
        ("t,x\n2024-01-01,a\n2024-01-02,b\n", [], "no numeric channel"),
        ("k,x\na,1\nb,5\n", ["--time", "k"], "neither dates nor numbers"),
        ("x\n1.5\n", [], "table.csv has 1"),
    ],
)
def test_errors_name_the_cause(content, flags, message, command, write):
    assert message in command("series", write(content), *flags, status=1).err


def test_a_logger_file_gives_what_python_finds_in_its_text(command, write):
    text = VALUES.select(
        Date=pl.col("hour").dt.strftime("%d/%m/%Y"),
        Time=pl.col("hour").dt.strftime("%H.%M.%S"),
        Level=pl.format("{},0 °C", "visits"),
    )
    header, rows = text.write_csv(separator=";").split("\n", 1)
    path = write(f"{header}\n;;°C\n{rows};;;;\n")
    found = json.loads(command("series", path, "--json", "--out", "o.parquet").out)
    assert found["columns_used"] == {"Date": "time", "Time": "time", "Level": "channel"}
    assert found["top_spans"][0]["start"] == "17/01/2026 08.00.00"
    for table in (text, VALUES):
        expected = TimeSeriesDetector(random_state=0).fit(table).decision_scores_
        np.testing.assert_array_equal(pl.read_parquet("o.parquet")["anomaly_score"], expected)
