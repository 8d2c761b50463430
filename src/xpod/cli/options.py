"""The options that the commands on files share. Nothing here is slow to import."""

import argparse
from collections.abc import Sequence
from pathlib import Path

_TABLE_SUFFIXES = (".csv", ".tsv", ".parquet")


def add_file(parser: argparse.ArgumentParser) -> None:
    """Declare the input, and how to read it."""
    formats = "CSV, Parquet or a folder of it, Arrow, JSON Lines, Excel, .npy, or - for a pipe"
    parser.add_argument("file", type=Path, metavar="FILE", help=formats)
    parser.add_argument("--json", action="store_true", help="print the result as JSON")
    add = parser.add_argument_group("reading (needed only if a message asks for it)").add_argument
    add("--encoding", default="utf-8", metavar="NAME", help="such as cp1252 (default: utf-8)")
    add("--separator", type=_separator, metavar="CHAR", help="one character, or tab")
    add("--header-line", type=_count, metavar="N", help="the line of the header, or 0 for none")
    add("--sheet", metavar="NAME", help="the sheet of a workbook (default: the first)")
    add("--decimal", choices=[".", ","], metavar="MARK", help="the decimal mark: . or ,")
    add("--dates", choices=["dmy", "mdy", "ymd"], help="the order of day, month and year")
    add("--missing", action="append", default=[], metavar="WORD", help="a further word for a gap")


def add_columns(parser: argparse.ArgumentParser, *, text: bool = True) -> None:
    """Declare the choice of columns."""
    group = parser.add_argument_group("columns (names joined by commas)")
    helps = {"--columns": "use only these", "--exclude": "leave these out"}
    if text:
        helps["--text"] = "take these as categories, whatever they look like"
    for option, summary in helps.items():
        group.add_argument(option, action="append", default=[], metavar="NAMES", help=summary)


def add_fitting(parser: argparse.ArgumentParser, contamination: float, *, detector: bool) -> None:
    """Declare what a fit depends on."""
    parser.add_argument(
        "--contamination",
        type=_share,
        default=contamination,
        metavar="SHARE",
        help="the share of rows to flag (default: %(default)s)",
    )
    if detector:
        parser.add_argument(
            "--detector",
            type=str.lower,
            default="auto",
            metavar="NAME",
            help="one detector, such as iforest, eif or knn (default: auto, the ensemble)",
        )
    parser.add_argument("--seed", type=_count, default=0, metavar="N", help="(default: 0)")
    add_backend(parser)


def add_backend(parser: argparse.ArgumentParser) -> None:
    """Declare where to compute."""
    parser.add_argument(
        "--backend", metavar="NAME", help="numpy (the default), jax, cupy, or auto for any GPU"
    )


def add_results(parser: argparse.ArgumentParser, noun: str) -> None:
    """Declare the outputs of a command that ranks."""
    add_out(parser, required=False)
    parser.add_argument("--report", type=Path, metavar="FILE.html", help="write a page with plots")
    parser.add_argument(
        "--top", type=_count, default=10, metavar="N", help=f"{noun} to print (default: 10)"
    )


def add_out(parser: argparse.ArgumentParser, *, required: bool) -> None:
    """Declare the scored copy of the input."""
    parser.add_argument(
        "--out",
        type=_table_path,
        required=required,
        metavar="FILE",
        help="write all rows with their scores, as .csv, .tsv or .parquet",
    )


def check_outputs(inputs: Sequence[Path], outputs: Sequence[Path | None]) -> None:
    """Refuse, before any work is done, a path that cannot be written or must not be."""
    taken = list(inputs)
    for path in filter(None, outputs):
        for other in taken:
            both_exist = path.exists() and other.exists()
            is_same = path.samefile(other) if both_exist else path.resolve() == other.resolve()
            if is_same or (other.is_dir() and other.resolve() in path.resolve().parents):
                role = "an input" if other in inputs else "another output"
                raise ValueError(
                    f"Cannot write to {path}: it is {'in ' * (not is_same)}{role} of this command."
                )
        if path.is_dir() or not path.parent.is_dir():
            cause = "it is a folder" if path.is_dir() else f"there is no folder {path.parent}"
            raise ValueError(f"Cannot write to {path}: {cause}.")
        taken.append(path)


def _table_path(text: str) -> Path:
    if Path(text).suffix.lower() not in _TABLE_SUFFIXES:
        raise argparse.ArgumentTypeError(f"{text!r} must end in .csv, .tsv or .parquet")
    return Path(text)


def _separator(text: str) -> str:
    mark = "\t" if text in ("tab", r"\t") else text
    if len(mark) != 1 or not mark.isascii() or mark.isalnum() or mark in '"\r\n':
        raise argparse.ArgumentTypeError(f"{text!r} must be one punctuation mark, a space or tab")
    return mark


def _count(text: str) -> int:
    if not text.isdecimal():
        raise argparse.ArgumentTypeError(f"{text!r} must be a whole number, 0 or more")
    return int(text)


def _share(text: str) -> float:
    try:
        if 0 < float(text) <= 0.5:
            return float(text)
    except ValueError:
        pass
    raise argparse.ArgumentTypeError(f"{text!r} must be a number above 0 and at most 0.5")
