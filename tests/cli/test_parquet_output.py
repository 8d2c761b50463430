import polars as pl
import pytest

from xpod.cli import main


@pytest.mark.parametrize(
    ("separator", "options"), [(";", []), (";", ["--exclude", "n"]), (",", ["--text", "n"])]
)
def test_a_point_that_is_no_decimal_point_stays_text(separator, options, tmp_path):
    cells, mark = [f"1.{row % 7}10" for row in range(100)], "," if separator == ";" else "."
    lines = [f"{cell}{separator}{row * row % 101}{mark}5" for row, cell in enumerate(cells)]
    (tmp_path / "in.csv").write_text("\n".join([f"n{separator}kg", *lines]))
    out = tmp_path / "out.parquet"
    assert main(["detect", str(tmp_path / "in.csv"), "--out", str(out), *options]) == 0
    assert pl.read_parquet(out)["n"].to_list() == cells
