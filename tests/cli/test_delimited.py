import csv
import gzip
import io
import warnings

import polars as pl
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from tests.cli.reading import values_in
from xpod.cli.files import source
from xpod.cli.files.delimited import DelimitedSource, Notices
from xpod.cli.files.source import Input

HEADER = "day,city,kg"
ROWS = [f"2024-01-{i + 1:02},{('Köln', 'Oslo', 'Lima')[i % 3]},{i * 1.25}" for i in range(20)]
CLEAN = "\n".join([HEADER, *ROWS, ""])


@pytest.fixture
def clean(write):
    return values_in(write(CLEAN, "clean.csv"))


SILENT = {
    "semicolons": CLEAN.replace(",", ";"),
    "tabs": CLEAN.replace(",", "\t"),
    "bars": CLEAN.replace(",", "|"),
    "decimal commas": CLEAN.replace(",", ";").replace(".", ","),
    "CRLF": CLEAN.replace("\n", "\r\n"),
    "CR": CLEAN.replace("\n", "\r"),
    "no last line end": CLEAN.rstrip(),
    "BOM": CLEAN.encode("utf-8-sig"),
    "UTF-16": CLEAN.encode("utf-16"),
    "UTF-16 big-endian": ("\ufeff" + CLEAN).encode("utf-16-be"),
    "quotes": "\n".join('"' + line.replace(",", '","') + '"' for line in [HEADER, *ROWS]),
    "spaces": CLEAN.replace(",", ", "),
    "spaces and quotes": CLEAN.replace(",Oslo", ',"Oslo"').replace(",", ", "),
    "a separator after each row": "\n".join([HEADER, *(row + "," for row in ROWS)]),
    "a unit in each cell": "\n".join([HEADER, *(row + " kg" for row in ROWS)]),
    "letter case": CLEAN.replace("Oslo", "OSLO ", 1),
    "a full stop": CLEAN.replace("Oslo", "Oslo.", 1),
    "decomposed accent": CLEAN.replace("ö", "o\u0308", 1),
}
ANNOUNCED = {
    "blank rows": (CLEAN.replace("\n2024-01-05", "\n\n  \n,,\n2024-01-05"), "3 blank.*line 6"),
    "title": ("Weights, by city\n\n" + CLEAN, "1 line.s. above"),
    "padded title": ("Weights,,\n,,\n" + CLEAN, "1 line.s. above"),
    "details": ("Exported,2024-02-01\nRows,20\n" + CLEAN, "2 line.s. above"),
    "group names": ("where,,what\n" + CLEAN, "1 line.s. above"),
    "comments": ("# made by, a, scale\n" + CLEAN, "1 line.s. above"),
    "Excel's hint": ("sep=;\n" + CLEAN.replace(",", ";"), "1 line.s. above"),
    "units": (CLEAN.replace("kg", "kg\n,,kg", 1), "line 2, which holds units"),
    "no units": (CLEAN.replace("kg", "kg\n,,-", 1), "line 2, which holds units"),
    "units of all": (CLEAN.replace("kg", "kg\nY-M-D,name,[kg]", 1), "line 2, which holds units"),
    "stray separators": (CLEAN + ",,,,,,\n;;\n , ;,\n", "3 blank.*line 22"),
    "stray separators above": (CLEAN.replace("kg\n", "kg\n" + ";;;\n" * 30), "30 blank"),
    "totals": (CLEAN + "Total,,237.5\n", "line 22.*totals"),
}


@pytest.mark.parametrize("form", SILENT)
def test_other_forms_give_the_clean_table(form, write, clean):
    assert values_in(write(SILENT[form])).equals(clean)


@pytest.mark.parametrize("form", ANNOUNCED)
def test_what_is_skipped_is_announced(form, write, clean):
    content, message = ANNOUNCED[form]
    with pytest.warns(UserWarning, match=message):
        assert values_in(write(content)).equals(clean)


def test_gzip(write, clean):
    packed = gzip.compress(CLEAN.encode())
    assert values_in(write(packed, "t.csv.gz")).equals(clean)
    with pytest.raises(ValueError, match="Cannot decompress"):
        values_in(write(packed[:-20], "cut.csv.gz"))


def test_an_encoding_without_a_mark_is_asked_for(write, clean):
    path = write(CLEAN.encode("cp1252"))
    with pytest.raises(ValueError, match=r"not utf-8 text, near .*K\\xf6ln.*--encoding cp1252"):
        values_in(path)
    assert values_in(path, "--encoding", "cp1252").equals(clean)


@pytest.mark.parametrize(
    ("content", "names", "n_rows"),
    [
        ("a,a,,a_2\n1,2,3,4\n5,6,7,9\n", ["a", "a_3", "column_3", "a_2"], 2),
        (",a\n0,x\n1,y\n", ["column_1", "a"], 2),
        ("#,kg\n1,5\n2,7\n", ["#", "kg"], 2),
        ("a,b\nx,y\nz,y\n", ["a", "b"], 2),
        ("value\n1.5\n2.5\n", ["value"], 2),
        ("kg;m\n1,5;2,5\n3,5;4,5\n", ["kg", "m"], 2),
        ("kg, net;m\n1,5;2\n3,5;4\n", ["kg, net", "m"], 2),
        ("a,tags\n1,x;y\n2,x;z\n", ["a", "tags"], 2),
        ('"a\nb",c\n1,2\n3,5\n', ["a\nb", "c"], 2),
        ("a b\n1  2\n3 4.5\n", ["a", "b"], 2),
        ("^a.*$,*\n1,x\n3,x\n", ["^a.*$_", "*_"], 2),
    ],
)
def test_headers(content, names, n_rows, write):
    values = values_in(write(content))
    assert (values.columns, len(values)) == (names, n_rows)


@pytest.mark.parametrize(
    "content",
    ["\n".join(ROWS), "1.5e+00 2.0e+00\n3.0e+00 4.0e+00", "0\n8\n9", "0,x\n1,y", "x,p\nx,q\ny,p"],
)
def test_a_first_row_of_data_is_kept(content, write):
    with pytest.warns(UserWarning, match="no header"):
        values = values_in(write(content))
    assert len(values) == len(content.splitlines())
    assert values.columns[0] == "column_1"


@pytest.mark.parametrize("header", [",0,1", "land,2019,2020", "1,oops,2", "x,NA,NA"])
def test_a_header_that_could_be_data_is_announced(header, write):
    with pytest.warns(UserWarning, match="took line 1 for the header"):
        assert len(values_in(write(f"{header}\nPeru,5,6\nMali,7,9\n"))) == 2


def test_the_header_line_can_be_given(write):
    assert values_in(write("x,y\n10,30\n1,2\n"), "--header-line", "2").columns == ["10", "30"]
    assert len(values_in(write("x,y\nz,w\n"), "--header-line", "0")) == 2


def test_a_title_with_a_comma_above_two_columns(write):
    with pytest.warns(UserWarning, match="above"):
        assert values_in(write("Sales, north\n\nday,kg\n1,2\n3,5\n")).columns == ["day", "kg"]


def test_short_rows_are_announced(write):
    with pytest.warns(UserWarning, match="1 row.* fewer cells.*line 22"):
        values = values_in(write(CLEAN + "2024-02-01,Oslo\n"))
    assert values.row(-1)[1:] == ("Oslo", None)


def test_a_category_named_total_stays(write):
    assert len(values_in(write("sex,n\nTotal,5\nMen,2\nTotal,7\n"))) == 3


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("", "is empty"),
        (HEADER, "no rows"),
        (CLEAN.replace(",0.0", ",oops"), "line 2, column 'kg': 'oops' is not a number"),
        (CLEAN + "2024-02-01,Oslo,1,5\n", "line 22: 4 cells, but the table has 3"),
        (CLEAN.replace(",Oslo", ',"Oslo', 1), "line 3: a quotation mark"),
        (CLEAN.replace(",Oslo", ',"Oslo', 2), "line 3: a quotation mark"),
        ("value\n1,5\n2,5\n3,25\n", "line 2: 2 cells.*--separator"),
        ("1,2\n3,5,7\n4,6,9\n", "line 1 does not fit.*--header-line"),
        ("a,b\n1,2\n".encode("utf-16-le"), "--encoding utf-16le"),
        ("a,ö\n1,2\n".encode("utf-16-le"), "--encoding utf-16le"),
        (b"\x89PNG\r\n\x1a\n\0\0\0\rIHDR\0\0\1\0", "is a binary file of a kind that"),
        (b"SQLite format 3" + bytes(500), "is a binary file of a kind that"),
    ],
)
def test_what_cannot_be_read_is_named(content, message, write):
    with pytest.raises(ValueError, match=message):
        values_in(write(content))


def test_names_are_neither_patterns_nor_addresses(write, tmp_path, monkeypatch, clean):
    monkeypatch.chdir(tmp_path)
    for name in ("a[1]*.parquet", "~/k=1/b.parquet"):
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        clean.write_parquet(tmp_path / name)
        assert values_in(name).equals(clean)
    with pytest.raises(ValueError, match="no such file"):
        values_in("*.parquet")


CELLS = st.text('a1 ,;"\r\né\0', max_size=4) | st.sampled_from(["x^", "\ufeff", "1.5", "b"])


@settings(max_examples=150)
@given(
    rows=st.lists(st.lists(CELLS, min_size=2, max_size=2), max_size=8),
    line_end=st.sampled_from(["\n", "\r\n", "\r"]),
    quoting=st.sampled_from([csv.QUOTE_MINIMAL, csv.QUOTE_ALL]),
    size=st.sampled_from([3, 16, 1000]),
)
def test_cells_survive_any_batch_size(rows, line_end, quoting, size, write, monkeypatch):
    monkeypatch.setattr(source, "BATCH_BYTES", size)
    lines = []
    for row in [["p", "q"], *rows]:
        csv.writer(text := io.StringIO(), quoting=quoting).writerow(row)
        lines.append(text.getvalue()[:-2] + line_end)
    with warnings.catch_warnings(action="ignore"):
        table = DelimitedSource(Input(write("".join(lines)), "table"), "utf-8", ",", 1)
    table._dialect, table._skipped = table._dialect._replace(is_spaced=False), 1
    with warnings.catch_warnings(action="ignore"):
        read = pl.concat(batch.cells for batch in table.batches()).fill_null("").rows()
    assert read == [tuple(row) for row in rows if "".join(row).strip(" ,;\r\n")]


@settings(max_examples=300)
@given(st.lists(st.sampled_from(["a,b\n", "1,", "2\n", *',"\n\r ', '"c,d"', "\r\n"]), max_size=8))
def test_the_quick_reader_agrees_with_the_csv_module_or_declines(write, pieces):
    table, block = DelimitedSource(Input(write("p,q\n1,2\n"), ""), "utf-8", ",", 1), "".join(pieces)
    if quick := table._read_regular(block, 1):
        slow, _, _ = table._read_any(block, 1, notices := Notices(), is_last=True)
        assert quick.cells.fill_null("").equals(slow.cells.fill_null(""))
        assert quick.places.to_list() == slow.places.to_list()
        assert not notices.messages()


@pytest.mark.parametrize("form", ["CRLF", "quotes", "no last line end", "a separator"])
def test_ordinary_files_take_the_quick_reader(form, write, monkeypatch):
    monkeypatch.delattr(DelimitedSource, "_read_any")
    assert len(values_in(write(SILENT.get(form, CLEAN.replace("Oslo", '"O, slo"'))))) == 20
