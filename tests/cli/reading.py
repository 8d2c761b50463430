"""Read a file as the commands do."""

import argparse

from xpod.cli import options
from xpod.cli.tables import loading


def parsed(path, *flags):
    parser = argparse.ArgumentParser()
    options.add_file(parser)
    options.add_columns(parser)
    return parser.parse_args([str(path), *flags])


def load(path, *flags):
    return loading.load(parsed(path, *flags), lambda stage, done: None)
