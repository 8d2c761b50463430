from datetime import datetime

import numpy as np
import pytest

from tests.cli.reading import parsed, values_in
from xpod.cli.files import source
from xpod.cli.files.loading import not_chosen, open_source
from xpod.cli.files.source import FileTable
from xpod.columns.field import Field
from xpod.columns.schema import Schema


@pytest.fixture
def column(write):
    """The values of cells in a file's second column."""

    def read(cells, *flags, separator=";"):
        lines = [f'{i}{separator}"{cell}"' for i, cell in enumerate(cells)]
        path = write("\n".join([f"n{separator}x", *lines]))
        return values_in(path, "--header-line", "1", *flags)["x"].to_list()

    return read


@pytest.mark.parametrize(
    ("cells", "values"),
    [
        (["1,234.5", "7"], [1234.5, 7]),
        (["1.234,5", "1.000"], [1234.5, 1000]),
        (["1\xa0234,5", "2 000"], [1234.5, 2000]),
        (["1'234.5", "-2'000"], [1234.5, -2000]),
        (["1,234,567", "1,000"], [1234567, 1000]),
        (["12,34,567.5"], [1234567.5]),
        (["0,123", "1,500"], [0.123, 1.5]),
        (["$1,200.50", "($3.00)", "-$4", "5-", "\u22126"], [1200.5, -3, -4, -5, -6]),
        (["12,5 €", "3 €"], [12.5, 3]),
        (["12.5%", "50 %"], [0.125, 0.5]),
        (["1,5E+03", " 2 ", "\uff13"], [1500, 2, 3]),
        (["1.5", "inf", "N/A", "null", "#DIV/0!", "-", "NaN", " "], [1.5, np.inf, *[None] * 6]),
        (["12 kg", "1,5KG", "3 kg"], [12, 1.5, 3]),
        (["USD 1", "2 usd"], [1, 2]),
        (["01", "02", "12"], [1, 2, 12]),
        (["TRUE", "no", "Yes", ""], [True, False, True, None]),
    ],
)
def test_numbers_and_truths(cells, values, column):
    assert column(cells) == values


@pytest.mark.parametrize(
    "cell",
    [
        "2024-01-31 14:05",
        "2024-01-31T14:05:00.000Z",
        "2024-01-31T14:05:00+02:00",
        "2024/01/31 14:05:00",
        "31/01/2024 14:05",
        "1/31/24 2:05 PM",
        "31.01.2024, 14:05:00",
        "31-Jan-24 14:05",
        "2024-01-31 14:05:00 CEST",
        "Wed, 31 Jan 2024 14:05:00 GMT",
        "January 31st, 2024 2:05pm",
    ],
)
def test_dates(cell, column):
    assert column([cell]) == [datetime(2024, 1, 31, 14, 5)]


def test_dates_of_mixed_precision(column):
    cells = ["2024-01-31 01:02:03.5", "2024-02-01", "2024-03", "Apr 2024", "1 May 2024 12:30 am"]
    assert column(cells) == [
        datetime(2024, 1, 31, 1, 2, 3, 500_000),
        *(datetime(2024, month, 1) for month in (2, 3, 4)),
        datetime(2024, 5, 1, 0, 30),
    ]


@pytest.mark.parametrize(
    "cells",
    [
        ["01234", "98765"],
        ["12345678901234567", "12345678901234568"],
        ["1.2.10", "2.0.11"],
        ["192.168.100.101"],
    ],
)
def test_codes_stay_text(cells, column):
    assert column(cells) == cells


def test_na_is_a_gap_except_among_codes(column):
    assert column(["red", "NA", "n/a"]) == ["red", None, None]
    assert column(["EU", "NA", "N/A"]) == ["EU", "NA", None]


@pytest.mark.parametrize(
    ("cells", "option", "choice", "value"),
    [
        (["1.234", "987"], "--decimal", ",", 1234),
        (["1,234", "987"], "--decimal", ",", 1.234),
        (["01/02/2024", "03/04/2024"], "--dates", "dmy", datetime(2024, 2, 1)),
        (["24-01-15", "24-01-16"], "--dates", "ymd", datetime(2024, 1, 15)),
    ],
)
def test_doubt_is_an_error_that_an_option_lifts(cells, option, choice, value, column):
    with pytest.raises(ValueError, match=f"column 'x': '{cells[0]}'.*{option} {choice}"):
        column(cells)
    assert column(cells, option, choice)[0] == value


def test_other_columns_and_the_separator_settle_doubt(write, column):
    assert values_in(write("a;b\n1.234;0,5\n987;2\n"))["a"].to_list() == [1234, 987]
    assert column(["1.234"], separator=",") == [1.234]
    with pytest.warns(UserWarning, match="'1,234' is read as thousands"):
        assert column(["1,234"], separator=",") == [1234]


@pytest.mark.parametrize(
    ("usual", "bad"),
    [("1.5", "abc"), ("1.5", "1,5"), ("2", "1.2.3"), ("2024-01-31", "2024-02-30"), ("2", "$")],
)
def test_a_late_bad_cell_is_named(usual, bad, column):
    cells = [usual] * 3000 + [bad]
    with pytest.raises(ValueError, match=r"line 3,002, column 'x': .* is not a .*--missing"):
        column(cells)
    assert column(cells, "--missing", bad)[-1] is None
    assert column(cells, "--text", "x")[-1] == bad


def test_a_number_can_mean_missing(column):
    assert column(["5.5", "-999.0", "-999"], "--missing=-999") == [5.5, None, None]


def test_a_nearly_empty_column_is_still_numeric(column):
    assert column(["NA"] * 20_000 + ["1,5"])[-1] == 1.5


@pytest.mark.parametrize(
    ("role", "early", "late", "value"),
    [("date", "01/02/1970", "01/13/1970", 86_400), ("number", "1.234", "5,5", 1234)],
)
def test_the_last_batch_can_settle_the_first(role, early, late, value, write, monkeypatch):
    monkeypatch.setattr(source, "BATCH_BYTES", 100)
    schema = Schema(["n", "x"], [Field("x", role)])
    with open_source(parsed(write("n;x\n" + f"7;{early}\n" * 50 + f"7;{late}\n"))) as file:
        values = np.concat([schema.read(FileTable(file, batch)) for batch in file.batches()])
    assert values[:-1, 0].tolist() == [value] * 50


def test_choosing_columns(write):
    def left_out(*flags):
        arguments = parsed(write('A,"b,c",d,is_anomaly\n1,2,4,0\n5,7,9,1\n'), *flags)
        with open_source(arguments) as file:
            return not_chosen(file, arguments)

    assert left_out() == {"is_anomaly": "named like a result"}
    assert list(left_out("--columns", "a,D", "--columns", "b,c")) == ["is_anomaly"]
    assert list(left_out("--exclude", "d")) == ["is_anomaly", "d"]
    with pytest.raises(ValueError, match=r"no column 'e', which --exclude needs.* are A"):
        left_out("--exclude", "e")
