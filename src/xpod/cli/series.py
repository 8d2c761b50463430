"""``xpod series``: find the odd spans of a time series."""

import argparse
from pathlib import Path
from typing import TYPE_CHECKING, Any

from xpod.cli import options, terminal

if TYPE_CHECKING:
    from xpod.cli.files.source import FileTable
    from xpod.columns.schema import Schema
    from xpod.timeseries import Interval
    from xpod.timeseries.series import Series

_MOST_REPEATED = 0.1  # of the times; more are no accident


def add_arguments(parser: argparse.ArgumentParser) -> None:
    """Declare the options."""
    options.add_results(parser, "spans")
    parser.add_argument("--time", metavar="NAME", help="the time column (default: the first found)")
    options.add_fitting(parser, 0.1, detector=False)
    options.add_columns(parser, text=False)
    options.add_file(parser)


def run(arguments: argparse.Namespace) -> None:
    """Fit the default detector, write what was asked for, and print the highest spans."""
    options.check_outputs([arguments.file], [arguments.out, arguments.report])
    import polars as pl

    from xpod.cli.files.output import write_table
    from xpod.cli.learning import errors_about, footnotes

    with terminal.progress() as advance, terminal.noting_warnings() as notices:
        table, schema, series = _read(arguments, advance)
        left_out = table.worth_naming(schema.left_out)
        advance("fitting", 0)
        from xpod.timeseries import TimeSeriesDetector

        detector = TimeSeriesDetector(
            contamination=arguments.contamination,
            random_state=arguments.seed,
            backend=arguments.backend,
        )
        with errors_about(table.title):
            scores, labels = detector.fit(series).decision_scores_, detector.labels_
        if arguments.out:
            added = pl.DataFrame({"anomaly_score": scores, "is_anomaly": labels})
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
            )
    spans = detector.intervals(as_rows=True)
    times = schema.time.columns if schema.time else []
    summary = {
        "n_rows": len(scores),
        "n_anomalies": int(labels.sum()),
        "n_spans": len(spans),
        "contamination": arguments.contamination,
        "decision_threshold": detector.threshold_,
        "columns_used": dict.fromkeys(times, "time") | dict.fromkeys(schema.roles, "channel"),
        "columns_left_out": left_out,
    }
    top = [_describe(span, table, times) for span in spans[: arguments.top]]
    if arguments.json:
        terminal.show_json(summary | {"top_spans": top})
    else:
        headline = (
            "{n_anomalies:,} of {n_rows:,} steps flagged, in {n_spans:,} span(s) (score above "
            "{decision_threshold:.3g}, contamination {contamination:g})".format(**summary)
        )
        terminal.show(headline, _ranking(top), footnotes(summary))


def _read(
    arguments: argparse.Namespace, advance: terminal.Advance
) -> tuple["FileTable", "Schema", "Series"]:
    import numpy as np

    from xpod.cli.files.loading import EXCLUDED, load, named, not_chosen, open_source
    from xpod.columns.series import fit_series_schema
    from xpod.timeseries.series import read_series

    with open_source(arguments) as source:
        time = named(source, [arguments.time], "--time")[0] if arguments.time else None
        left_out = not_chosen(source, arguments)
        table = load(source, advance)
    no_times = [name for name, why in left_out.items() if why == EXCLUDED and name != time]
    schema = fit_series_schema(table, time=time, ignore=left_out, no_times=no_times)
    series = read_series(table, schema)
    if series.timeline is not None and schema.time is not None:
        times = np.sort(series.timeline.times)
        if (repeated := np.count_nonzero(times[1:] == times[:-1])) > _MOST_REPEATED * len(times):
            source.file.warn(
                f"column {schema.time.name!r}: {repeated:,} times are repeats. If the file mixes "
                "several series, split it first."
            )
    return table, schema, series


def _describe(span: "Interval", table: "FileTable", time_columns: list[str]) -> dict[str, Any]:
    """Return a span with its times as the file has them."""
    times = {
        end: " ".join(str(table.batch.cells[row, name]) for name in time_columns)
        for end, row in {"start": span.start, "end": span.end}.items()
        if time_columns
    }
    return times | {"first_row": span.start + 1, "last_row": span.end + 1, "score": span.score}


def _ranking(spans: list[dict[str, Any]]) -> str:
    if not spans:
        return ""
    header = [key.replace("_", " ") for key in spans[0]]
    lines = [list((span | {"score": f"{span['score']:.3g}"}).values()) for span in spans]
    return terminal.table(header, lines, "<" * (len(header) - 3) + ">>>")
