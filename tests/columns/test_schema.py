import datetime
import decimal
from contextlib import nullcontext

import numpy as np
import pandas as pd
import polars as pl
import pytest
from numpy.testing import assert_array_equal

import xpod
from xpod.columns import tables
from xpod.columns.tables import fit_schema
from xpod.data.table import as_table

N = 240
ROWS = np.arange(N)
NOISE = np.random.default_rng(1).normal(size=N)
SHUFFLED = np.random.default_rng(2).permutation(N)
DAYS = pd.date_range("2025-01-01", periods=N)


def schema_of(columns, **options):
    return fit_schema(as_table(pd.DataFrame(columns)), **options)


def field_of(name, values, **others):
    schema = schema_of({"kept": NOISE, name: values, **others})
    return next(field for field in schema.fields if field.name == name)


def read(schema, X):
    return schema.read(as_table(X))


@pytest.mark.parametrize(
    ("name", "values", "role"),
    [
        ("x", ROWS % 7, "number"),
        ("x", NOISE.astype(np.float16), "number"),
        ("x", [str(value) for value in NOISE[1:]] + ["N/A"], "number"),
        ("x", [decimal.Decimal(int(row % 9)) / 4 for row in range(N)], "number"),
        ("x", pd.to_timedelta(SHUFFLED, "s"), "number"),
        ("x", [f"{row % 50},50 €" for row in range(N)], "number"),
        ("x", [*(str(1000 + row % 90) for row in range(N)[1:]), "1O45"], "number"),
        ("revenue", 2 * 10**9 + SHUFFLED**3, "number"),
        ("phone_calls", ROWS % 40, "number"),
        ("lines of code", ROWS % 40, "number"),
        ("cpu_time", 10**9 + SHUFFLED**3, "number"),
        ("paid", ROWS % 40, "number"),
        ("x", [True, False, None] * 80, "boolean"),
        ("x", ["Yes", "no", ""] * 80, "boolean"),
        ("x", DAYS.date, "date"),
        ("x", DAYS.strftime("%d/%m/%Y"), "date"),
        ("x", ["Jan 5, 2025", "6 March 2025"] * 120, "date"),
        ("x", [datetime.time(row % 24, 30) for row in range(N)], "date"),
        ("x", ["a", 1, None] * 80, "category"),
        ("x", ["007", "010"] * 120, "category"),
        ("x", ["1.2.10", "1.3.11"] * 120, "category"),
        ("x", ["Yes", "No"] * 115 + ["Maybe"] * 10, "category"),
        ("x", [f"{21_000 + row % 30}{'A' * (row % 30 == 7)}" for row in range(N)], "category"),
        ("x", [f"Room {row % 9}" for row in range(N)], "category"),
        ("x", ["1st", "2nd", "3rd"] * 80, "category"),
        ("x", pd.Categorical(ROWS % 3), "category"),
        ("x", 4 * 10**15 + ROWS % 9, "category"),
        ("storeId", ROWS % 3, "category"),
        ("customer_id", ROWS % 60 * 1.0, "category"),
        ("town", [f"{'bcdfghjklm'[row // 24]}ville" for row in range(N)], "category"),
    ],
)
def test_roles(name, values, role):
    assert field_of(name, values).role == role


@pytest.mark.parametrize(
    ("name", "values"),
    [
        ("created_at", DAYS.as_unit("s").asi8),
        ("ts", DAYS.as_unit("ms").asi8.astype(str)),
        ("OrderDateKey", DAYS.strftime("%Y%m%d").astype(int)),
        ("Date", 45_658.0 + ROWS),
    ],
)
def test_numbers_that_are_named_as_dates_and_could_be(name, values):
    schema = schema_of({name: values})
    assert "is read as dates" in schema.notes[name]
    for X in ({name: values}, {name: DAYS}):
        assert_array_equal(read(schema, X)[:, 0], DAYS.as_unit("s").asi8)


@pytest.mark.parametrize(
    ("name", "values", "reason"),
    [
        ("x", SHUFFLED, "identifier"),
        ("x", ROWS * 1.0, "identifier"),
        ("x", 4 * 10**15 + ROWS**5, "identifier"),
        ("x", 12 * 10**17 + ROWS**5, "identifier"),
        ("x", [f"{7000 + row}-{chr(65 + row % 26)}QX" for row in range(N)], "identifier"),
        ("__index_level_0__", ROWS % 100, "identifier"),
        ("Unnamed: 0", SHUFFLED**2, "identifier"),
        ("x", [f"user{row}@example.org" for row in range(N)], "identifier"),
        ("Invoice No", 540_000 + ROWS // 4, "used up"),
        ("x", [f"{'C' * (row % 50 == 7)}{540_000 + row // 4}" for row in range(N)], "used up"),
        ("x", [f"we waited {row} minutes" for row in range(N)], "free text"),
        ("x", [f"{row} {('kg', 'g')[row % 2]}" for row in range(N)], "seems to hold numbers"),
        (
            "x",
            [f"{row % 28 + 1}. März {1900 + row // 2}" for row in range(N)],
            "seems to hold dates",
        ),
        ("x", ["01/02/2024", "03/04/2024"] * 120, "dates='dmy' or dates='mdy'"),
        ("x", [None] * N, "empty"),
        ("x", ["N/A"] * N, "empty"),
        ("x", NOISE * 1j, "unsupported"),
        ("x", [bytes([200, row]) for row in range(N)], "unsupported"),
    ],
)
def test_what_is_left_out_is_told_unless_it_is_an_identifier(name, values, reason):
    is_told = reason not in ("identifier", "used up")
    with pytest.warns(UserWarning, match=reason) if is_told else nullcontext():
        schema = schema_of({"kept": NOISE, name: values})
    assert schema.roles == {"kept": "number"}
    assert reason in schema.left_out[name]


def test_numbers_among_words_are_a_category_with_a_warning():
    with pytest.warns(UserWarning, match="seems to hold numbers, but '(few|many)' does not fit"):
        assert field_of("x", ["1", "2", "3", "few", "many"] * 48).role == "category"


def test_dates_tell_invoices_from_stores_in_any_order_of_the_rows():
    panel = pd.DataFrame({"store_id": ROWS // 20, "day": DAYS[ROWS % 20]})
    panel["lot"] = [f"L{row % 20}" for row in range(N)]
    for rows in (panel, panel.iloc[SHUFFLED], panel.sort_values("day")):
        assert list(schema_of(rows).left_out) == ["lot"]


@pytest.mark.parametrize(
    ("name", "values", "progression", "moves_on"),
    [
        ("year", 2000 + ROWS % 16, "year", True),
        ("year_of_birth", 1940 + ROWS % 60, "", False),
        ("BirthYear", 1940 + ROWS % 60, "year", False),
        ("order_month", 4 + ROWS % 2, "month", True),
        ("month", 1 + ROWS % 12, "month", False),
        ("Month", ["April", "May"] * 120, "month", True),
        ("week", [f"2026-W{row % 52:02}x" for row in range(N)], "week", True),
        ("day", 1 + ROWS % 10, "day", True),
        ("month", ROWS % 72, "", False),
        ("cups_per_day", 1 + ROWS % 5, "", False),
        ("hour", 9 + ROWS % 8, "", False),
        ("meter", np.cumsum(5 + NOISE), "counter", True),
        ("meter", np.cumsum(5 + NOISE)[::-1], "counter", True),
        ("meter", np.cumsum(5 + NOISE) * np.where(ROWS == 200, 10, 1), "", False),
        ("price", np.sort(NOISE), "", False),
    ],
)
def test_progressions(name, values, progression, moves_on):
    field = field_of(name, values)
    assert (field.progression, field.moves_on) == (progression, moves_on)


def test_a_counter_is_found_by_the_dates_and_a_lone_column_is_always_judged():
    meter = np.cumsum(5 + NOISE)
    assert field_of("meter", meter[SHUFFLED], day=DAYS[SHUFFLED]).moves_on
    assert not schema_of({"meter": meter}).fields[0].moves_on


def test_a_matrix_has_numbers_only_and_is_not_copied():
    X = np.stack([ROWS, NOISE], axis=1)
    schema = fit_schema(as_table(X))
    assert [(field.role, field.moves_on) for field in schema.fields] == [("number", False)] * 2
    assert np.shares_memory(read(schema, X), X)


def test_levels_are_the_commonest_spellings_up_to_the_limit(monkeypatch):
    monkeypatch.setattr(tables, "MOST_LEVELS", 3)
    schema = schema_of({"c": ["b", "B", "B.", "B", "a", "a", "a", "EU", "EU", "z", "n/a"] * 3})
    assert schema.fields[0].levels == ("B", "a", "EU")
    assert "commonest 3" in schema.notes["c"]
    codes = read(schema, {"c": ["A ", "b", "z", "new", None, "NULL"]})
    assert_array_equal(codes[:, 0], [1, 0, -1, -1, np.nan, np.nan])


def test_thousands_of_levels_are_kept(rng):
    codes = rng.integers(3000, size=20_000)
    table = pl.DataFrame({"product": [f"P{code}" for code in codes], "user_id": codes})
    schema = fit_schema(as_table(table))
    for field, own in zip(schema.fields, read(schema, table).T, strict=True):
        assert_array_equal(np.array(field.levels)[own.astype(int)], table[field.name].cast(str))


def test_a_date_and_a_time_in_two_columns_are_one_field():
    moments = DAYS + pd.to_timedelta(SHUFFLED * 5, "min")
    table = {"end_time": moments.strftime("%I:%M %p"), "start date": DAYS, "call time": "00:03:10"}
    table |= {"End date": DAYS.strftime("%d.%m.%Y"), "start time": moments.time}
    schema = schema_of(table)
    assert [field.time_column for field in schema.fields] == [None, "end_time", "start time"]
    assert list(schema.roles) == list(table)
    assert_array_equal(read(schema, pd.DataFrame(table)).T[1:], [moments.as_unit("s").asi8] * 2)


def test_one_row_is_read_as_its_training_was_and_a_new_spelling_as_its_cells_show():
    schema = schema_of({"a": ["1.234,5"] * 9, "b": ["7.5"] * 9, "c": ["31/01/1970"] * 9})
    assert read(schema, {"a": "1.234", "b": "2.5", "c": "01/02/1970"}).tolist() == [
        [1234, 2.5, 31 * 86_400]
    ]
    schema = schema_of({"a": ["1.5"] * 9, "b": ["7.5"] * 9})
    assert read(schema, {"a": "1.234", "b": "2,5"}).tolist() == [[1234, 2.5]]


def test_a_block_is_read_as_its_whole_table_is():
    table = as_table(pl.DataFrame({"x": ["987"] * 5000 + ["1.234"] * 3 + ["5,5"]}))
    schema = schema_of({"x": NOISE})
    assert schema.read(table.slice(4999, 5001))[:, 0].tolist() == [987, 1234]


def test_another_unit_is_never_taken_for_the_fitted_one():
    schema = schema_of({"x": [f"{row % 9} kg" for row in range(N)]})
    assert_array_equal(read(schema, {"x": ["2KG", "500 g", "3"]})[:, 0], [2, np.nan, 3])
    with pytest.raises(ValueError, match="number in kg, but now holds text such as '0 lb'"):
        read(schema, {"x": [f"{row} lb" for row in range(N)]})


def test_the_configuration_says_how_cells_are_written():
    config = xpod.UnsupervisedConfig(decimal=",", dates="dmy", missing=[-999, "?!"])
    table = {"a": ["1.000", "-999", "2.000"], "b": ["01/02/1970", "?!", None], "c": [1, -999, 3]}
    schema = xpod.AnomalyDetector(None, config).fit(table).to_pipeline().schema
    assert_array_equal(read(schema, table)[:2], [[1000, 31 * 86_400, 1], [np.nan] * 3])


@pytest.mark.parametrize("mark", ";\t|,")
def test_a_frame_that_was_not_split_is_an_error(mark):
    with pytest.raises(ValueError, match="plainly several that were not split"):
        schema_of({f"city{mark}size": [f"Oslo{mark}{row % 3}" for row in range(N)]})
    assert schema_of({"kg, net": ["1,5", "2,5"]}).roles == {"kg, net": "number"}


def test_a_matrix_stays_on_its_device(xp, rng):
    X = rng.normal(size=(300, 3)).astype(np.float32)
    X[:, 1] = np.nan
    with pytest.warns(UserWarning, match="empty"):
        schema = fit_schema(as_table(xp(X)))
    values = read(schema, xp(X))
    assert_array_equal(values if isinstance(values, np.ndarray) else xp.host(values), X[:, ::2])


def test_one_code_among_thousands_of_digits_is_enough():
    cells = [f"{'C' * (row == 3001)}{540_000 + row // 3}" for row in range(9000)]
    assert "used up" in schema_of({"kept": np.arange(9000) % 7, "x": cells}).left_out["x"]
