"""Read a file as the commands do."""

import argparse
import csv
from pathlib import Path

import polars as pl

from xpod.cli import options
from xpod.cli.files import loading
from xpod.columns.recognition import guess_field
from xpod.columns.tables import fit_schema

EXAMPLES = Path(__file__).parents[2] / "examples"
ORDERS, VISITS = EXAMPLES / "orders.csv", EXAMPLES / "visits.csv"


def parsed(path, *flags):
    parser = argparse.ArgumentParser()
    options.add_file(parser)
    options.add_columns(parser)
    return parser.parse_args([str(path), *flags])


def cells_in(path, *flags):
    with loading.open_source(parsed(path, *flags)) as source:
        return loading.load(source, lambda stage, done: None)


def values_in(path, *flags):
    """Return the columns as the commands read them, with identifiers and each category tidy."""
    table = cells_in(path, *flags)
    texts = loading.named(table.source, parsed(path, *flags).text, "--text")
    guesses = {name: guess_field(table, j).field for j, name in enumerate(table.names)}
    roles = {name: "category" if name in texts or not f else f.role for name, f in guesses.items()}
    schema = fit_schema(
        table,
        categories=[name for name, role in roles.items() if role == "category"],
        numbers=[name for name, role in roles.items() if role == "number"],
    )
    columns = {}
    for field, values in zip(schema.fields, schema.read(table).T, strict=True):
        column = pl.Series(values, nan_to_null=True)
        if field.role == "category":
            column = pl.Series(field.levels, dtype=pl.String).gather(column.cast(int))
        elif field.role == "date":
            column = (column * 1000).cast(int).cast(pl.Datetime("ms"))
        columns[field.name] = column
    return pl.DataFrame({name: columns[name] for name in table.names if name in columns})


def cells_of(path, separator=",", encoding="utf-8"):
    with Path(path).open(newline="", encoding=encoding) as file:
        return list(csv.reader(file, delimiter=separator))
