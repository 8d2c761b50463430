import datetime
import math
from zoneinfo import ZoneInfo

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

from xpod.columns.dates import parse_dates, utc_offsets
from xpod.columns.numbers import number_shapes, parse_number, parse_numbers
from xpod.columns.words import key_of, words_of

FORMS = {
    "%Y-%m-%dT%H:%M:%S.%f": "dmy",
    "%d/%m/%Y %H:%M:%S,%f": "dmy",
    "%m-%d-%y %I:%M:%S.%f %p": "mdy",
    "%y-%m-%d %H:%M:%S.%f": "ymd",
    "%d.%m.%Y, %H:%M:%S.%f": "mdy",
    "%A, %B %d, %Y %H:%M:%S.%f": "dmy",
    "%Y%m%dT%H%M%S.%f": "dmy",
}
MOMENTS = st.datetimes(datetime.datetime(1969, 1, 1), datetime.datetime(2068, 12, 31))


@pytest.mark.parametrize("form", FORMS)
@given(st.lists(MOMENTS, max_size=9))
def test_written_dates_come_back(form, moments):
    texts = [moment.strftime(form) for moment in moments]
    wall = parse_dates([*texts, "", "no\ndate é"], FORMS[form]).wall
    assert wall.tolist() == [*moments, None, None]


@pytest.mark.parametrize(
    "text",
    ["2023-02-29", "2024-13-01", "2024-01-00", "2024-01-01 25:00", "1.2.10", "5 Foo 2024", "1/2/3"],
)
def test_what_is_no_date(text):
    assert np.isnat(parse_dates([text], "dmy").wall[0])


def test_offsets_stand_beside_the_time_as_written():
    texts = [
        "2024-10-27T02:30+02:00",
        "2024-10-27 02:30-0330",
        "27 Oct 2024 2:30 GMT",
        "2024-10-27 02:30",
    ]
    wall, offsets = parse_dates(texts, "dmy")
    assert set(wall.tolist()) == {datetime.datetime(2024, 10, 27, 2, 30)}
    np.testing.assert_array_equal(offsets, [7200, -12_600, 0, np.nan])


@pytest.mark.parametrize("zone", ["America/New_York", "Australia/Lord_Howe"])
def test_the_offsets_of_a_zone_are_those_of_pandas(zone):
    instants = pd.date_range("2023-01-01", "2024-01-01", freq="25min")
    local = instants.tz_localize("UTC").tz_convert(zone).tz_localize(None)
    expected = (local - instants).total_seconds()
    np.testing.assert_array_equal(utc_offsets(instants.to_numpy(), ZoneInfo(zone)), expected)


@pytest.mark.parametrize(
    ("text", "value", "unit"),
    [
        ("15.21 °C", 15.21, "°c"),
        ("-3℃", -3, "°c"),
        ("9.81 m/s²", 9.81, "m/s2"),
        ("1,200 sq ft", 1200, "sq ft"),
        ("2 Days", 2, "day"),
        ("300 K", 300, "k"),
        ("R$ -1,000.5", -1000.5, ""),
        ("(12) €", -12, ""),
        ("CHF 1'200", 1200, "chf"),
    ],
)
def test_units(text, value, unit):
    assert parse_number(text, ".") == (value, unit)


@pytest.mark.parametrize(
    "text", ["Room 12", "4th", "5pm", "3k", "1_000", "1-2", "--1", "(1", "kg", "1 h 30"]
)
def test_what_is_no_number(text):
    assert math.isnan(parse_number(text, ".")[0])


@given(st.lists(st.text("0123456789.,", max_size=9), max_size=6), st.sampled_from(".,"))
def test_a_shape_is_as_readable_as_its_text(texts, decimal):
    for text in texts:
        own, shape = parse_numbers([text, *number_shapes([text])], decimal)
        assert math.isnan(own) == math.isnan(shape)


def test_the_spellings_of_a_category_share_a_key():
    assert len(set(map(key_of, ["Köln", " KÖLN", "ko\u0308ln."]))) == 1
    assert len(set(map(key_of, ["7", "7.0", "007"]))) == 1
    assert key_of("7.5") != key_of("75")


def test_names_split_into_words():
    assert words_of("customerID_Año2") == "customer id año 2"
