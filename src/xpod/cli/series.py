"""``xpod series``: find the odd spans of a time series."""

import argparse
from pathlib import Path
from typing import TYPE_CHECKING, Any, cast

import xpod
from xpod.cli import options, terminal

if TYPE_CHECKING:
    from xpod.cli.files.source import FileTable
    from xpod.columns.schema import Schema
    from xpod.timeseries import Interval, SeriesDetector
    from xpod.timeseries.series import Series

_CONTAMINATION = 0.1
_LONGEST_NAME = 40


def add_arguments(parser: argparse.ArgumentParser) -> None:
    """Declare the options."""
    options.add_results(parser, "spans")
    add = parser.add_argument
    add("--time", metavar="NAME", help="the time column (default: the first found)")
    add("--by", action="append", default=[], metavar="NAMES", help="judge each series by itself")
    add = parser.add_mutually_exclusive_group().add_argument
    add("--save", type=Path, metavar="MODEL", help="save the fitted model")
    add("--model", type=Path, metavar="MODEL", help="score with a saved model, and fit none")
    options.add_fitting(parser, _CONTAMINATION, detector=False)
    options.add_columns(parser, text=False)
    options.add_file(parser)


def run(arguments: argparse.Namespace) -> None:
    """Fit or load a detector, write what was asked for, and print the highest spans."""
    inputs = [arguments.file, *filter(None, [arguments.model])]
    options.check_outputs(inputs, [arguments.out, arguments.report, arguments.save])
    import polars as pl

    from xpod.cli.files.output import write_table
    from xpod.cli.learning import errors_about, footnotes
    from xpod.columns.series import key_names
    from xpod.messages import count_cases

    with terminal.progress() as advance, terminal.noting_warnings() as notices:
        loaded = _load(arguments) if arguments.model else None
        table, series = _read(arguments, loaded, advance)
        schema = cast("Schema", series.schema)  # a table has one
        keys, times = key_names(schema), schema.time.columns if schema.time else []
        left_out = {
            n: why for n, why in table.worth_naming(schema.left_out).items() if n not in keys
        }
        advance("fitting" if loaded is None else "scoring", 0)
        with errors_about(table.title):
            detector = _fit(arguments, series, keys) if loaded is None else loaded
            result = detector.assess(None if loaded is None else series)
        if arguments.save:
            xpod.save(detector, arguments.save)
        if arguments.out:
            added = pl.DataFrame({"anomaly_score": result.scores, "is_anomaly": result.labels})
            write_table(arguments.out, table, schema, added, advance)
        if arguments.report:
            advance("drawing", 0)
            from xpod.report import write_series_report

            write_series_report(
                detector,
                series,
                arguments.report,
                title=f"Anomalies in {Path(table.title).name}",
                left_out=left_out,
                first_row=1,
                caveats=notices,
                result=result,
            )
    spans = result.intervals(as_rows=True)
    roles = {"series": keys, "time": times, "channel": schema.roles}
    summary: dict[str, Any] = {
        "n_rows": table.n_rows,
        "n_series": len(series.groups.names) if series.groups else 1,
        "n_anomalies": int(result.labels.sum()),
        "n_spans": len(spans),
        "n_clear": sum(span.is_clear for span in spans),
        "contamination": detector.contamination,
        "decision_threshold": result.decision_threshold,
        "clear_threshold": result.clear_threshold,
        "columns_used": {name: role for role, names in roles.items() for name in names},
        "columns_left_out": left_out,
    }
    top = [_describe(span, table, times, keys) for span in spans[: arguments.top]]
    if arguments.json:
        terminal.show_json(summary | {"top_spans": top})
        return
    headline = "{n_anomalies:,} of {n_rows:,} steps" + " of {n_series:,} series" * bool(keys)
    headline += " flagged (contamination {contamination:g}), in {n_spans:,} span"
    headline += "s: " if len(spans) != 1 else ": "
    saved = f"Saved the model to {arguments.save}. It holds the series' latest steps."
    terminal.show(
        headline.format(**summary) + count_cases(summary["n_clear"], len(spans)),
        _ranking(top, len(schema.fields)),
        footnotes(summary),
        terminal.plain(saved) if arguments.save else "",
    )


def _load(arguments: argparse.Namespace) -> "SeriesDetector":
    from xpod.timeseries import SeriesDetector

    if arguments.by:
        raise ValueError("--by cannot be given with --model, which knows its own series.")
    detector = xpod.load(arguments.model)
    if not (isinstance(detector, SeriesDetector) and detector.__sklearn_is_fitted__()):
        raise ValueError(
            f"{arguments.model} holds a {type(detector).__name__}. This command needs what "
            "xpod series --save writes, or a fitted detector of xpod.timeseries."
        )
    if arguments.contamination is not _CONTAMINATION:  # a parsed value is another object
        detector.set_contamination(arguments.contamination)
    detector.backend = arguments.backend
    return detector


def _fit(arguments: argparse.Namespace, series: "Series", keys: list[str]) -> "SeriesDetector":
    from xpod.timeseries import TimeSeriesDetector

    return TimeSeriesDetector(
        contamination=arguments.contamination,
        random_state=arguments.seed,
        by=keys or None,
        backend=arguments.backend,
    ).fit(series)


def _read(
    arguments: argparse.Namespace, loaded: "SeriesDetector | None", advance: terminal.Advance
) -> tuple["FileTable", "Series"]:
    from xpod.cli.files.loading import EXCLUDED, load, named, not_chosen, open_source
    from xpod.timeseries.series import read_table

    with open_source(arguments) as source:
        time = named(source, [arguments.time], "--time")[0] if arguments.time else None
        by = named(source, arguments.by, "--by") or getattr(loaded, "by", None)
        left_out = not_chosen(source, arguments)
        table = load(source, advance)
    no_times = [name for name, why in left_out.items() if why == EXCLUDED and name != time]
    fitted = None if loaded is None else loaded.schema_
    return table, read_table(table, fitted, by=by, time=time, ignore=left_out, no_times=no_times)


def _describe(
    span: "Interval", table: "FileTable", times: list[str], keys: list[str]
) -> dict[str, Any]:
    """Return a span with its series and its times as the file has them."""

    def cells(row: int, names: list[str]) -> str:
        return " ".join(str(table.batch.cells[row, name]) for name in names)

    ends = {"start": span.start, "end": span.end, "peak": span.peak}
    return {
        **({"series": cells(span.peak, keys)} if keys else {}),
        **{name: cells(row, times) for name, row in ends.items() if times},
        "first_row": span.start + 1,
        "last_row": span.end + 1,
        "peak_row": span.peak + 1,
        "score": span.score,
        "is_clear": span.is_clear,
        "channel": span.channel,
        "reason": span.reason,
    }


def _ranking(spans: list[dict[str, Any]], n_channels: int) -> str:
    """Return the spans as a table: by their times if they have any, and else by their rows."""
    if not spans:
        return ""
    places = (
        ["start", "end", "peak"] if "start" in spans[0] else ["first_row", "last_row", "peak_row"]
    )
    shown = ["series", *places, "score", *["channel"] * (n_channels > 1), "reason"]
    shown = [key for key in shown if spans[0].get(key) is not None]
    lines = [
        [f"{span[key]:.3g}" if key == "score" else str(span[key])[:_LONGEST_NAME] for key in shown]
        for span in spans
    ]
    align = "".join(">" if key.endswith(("row", "score")) else "<" for key in shown)
    header = [key.replace("_", " ") for key in shown]
    return terminal.ranking(header, lines, align, sum(span["is_clear"] for span in spans))
