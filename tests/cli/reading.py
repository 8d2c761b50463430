"""Read a file as the commands do."""

import argparse
import csv
from pathlib import Path

from xpod.cli import options
from xpod.cli.files import loading

EXAMPLES = Path(__file__).parents[2] / "examples"
ORDERS, VISITS = EXAMPLES / "orders.csv", EXAMPLES / "visits.csv"


def parsed(path, *flags):
    parser = argparse.ArgumentParser()
    options.add_file(parser)
    options.add_columns(parser)
    return parser.parse_args([str(path), *flags])


def load(path, *flags):
    return loading.load(parsed(path, *flags), lambda stage, done: None)


def cells_of(path, separator=",", encoding="utf-8"):
    with Path(path).open(newline="", encoding=encoding) as file:
        return list(csv.reader(file, delimiter=separator))
