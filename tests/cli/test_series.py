import json
from pathlib import Path

import numpy as np
import polars as pl
import pytest

import xpod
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
    assert "start" not in spans[0]
    assert any(covers(span, OUTAGE) for span in spans)


def test_spans_have_a_peak_a_channel_and_a_reason_and_clear_ones_come_first(command, write, rng):
    load = rng.normal(50, 2, len(VALUES))
    load[500:560] = load[500]
    path = write(VALUES.with_columns(load=load).write_csv())
    found = json.loads(command("series", path, "--json", "--contamination", "0.4").out)
    clear = {(s["channel"], s["reason"]) for s in found["top_spans"] if s["is_clear"]}
    assert clear == {("load", "frozen"), ("visits", "level")}
    assert found["n_clear"] == 3 < found["n_spans"]
    lines = command("series", path, "--contamination", "0.4").out.splitlines()
    assert "3 clear cases, and" in lines[0]
    assert lines[2].split() == ["start", "end", "peak", "score", "channel", "reason"]
    assert lines[6] == "Only the least usual:"


def two_sites(rng):
    other = VALUES.with_columns(visits=pl.Series(rng.poisson(30, len(VALUES))), site=pl.lit("b"))
    return pl.concat([VALUES.with_columns(site=pl.lit("a")), other]).sort("hour", "site")


@pytest.mark.parametrize("flags", [[], ["--by", "Site"]])
def test_interleaved_series_are_judged_apart(flags, series, rng):
    found, alone = series(two_sites(rng), *flags), series(VALUES)
    assert (found["n_series"], found["columns_used"]["site"]) == (2, "series")
    assert [(span["series"], span["start"]) for span in found["top_spans"][:2]] == [
        ("a", span["start"]) for span in alone["top_spans"][:2]
    ]


def test_series_in_blocks_may_each_count_their_own_steps(series, rng):
    table = two_sites(rng).sort("site", "hour").drop("hour")
    found = series(table.with_columns(step=pl.int_range(pl.len()).over("site")))
    assert found["columns_used"] == {"site": "series", "step": "time", "visits": "channel"}


def test_series_that_nothing_tells_apart_are_refused(command, write, rng):
    path = write(two_sites(rng).drop("site").write_csv())
    assert "several series with the same times" in command("series", path, status=1).err


def test_parts_of_the_date_are_no_channels(series):
    at = pl.col("hour").dt
    table = VALUES.select("visits", at="hour", month=at.month(), day=at.day(), hour=at.hour())
    assert list(series(table)["columns_left_out"]) == ["month", "day", "hour"]


def test_a_saved_model_scores_the_next_day(command, write, rng):
    table = two_sites(rng)
    old, day = table[: 2 * 744], table[2 * 744 : 2 * 768]
    assert "latest steps" in command("series", write(old.write_csv()), "--save", "m.xpod").out
    flags = "--model", "m.xpod", "--json", "--out", "o.csv", "--report", "r.html"
    (span,) = json.loads(command("series", write(day.write_csv()), *flags).out)["top_spans"][:1]
    assert (span["series"], span["start"][:13], span["is_clear"]) == ("a", "2026-02-05T02", True)
    expected = TimeSeriesDetector(by="site").fit(old).decision_function(day)
    np.testing.assert_array_equal(pl.read_csv("o.csv")["anomaly_score"], expected)
    assert "Clear cases" in Path("r.html").read_text()
    path = write(day.drop("site").write_csv())
    assert "no column 'site'" in command("series", path, "--model", "m.xpod", status=1).err
    assert "is an input" in command("series", path, "--save", path, status=1).err


def test_a_model_of_a_table_is_refused(command):
    xpod.save(xpod.KNNDetector(), "m.xpod")
    assert "holds a KNNDetector" in command("series", VISITS, "--model", "m.xpod", status=1).err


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
    assert found["top_spans"][0]["start"] == "05/02/2026 02.00.00"
    for table in (text, VALUES):
        expected = TimeSeriesDetector(random_state=0).fit(table).decision_scores_
        np.testing.assert_array_equal(pl.read_parquet("o.parquet")["anomaly_score"], expected)
