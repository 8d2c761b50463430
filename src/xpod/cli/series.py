"""``xpod series``: find the odd spans of a time series."""

import argparse
from typing import TYPE_CHECKING, Any

from xpod.cli import options, terminal

if TYPE_CHECKING:
    from xpod.cli.files.channels import Channels
    from xpod.timeseries import Interval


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

    from xpod.cli.files.channels import load_channels
    from xpod.cli.learning import errors_about, footnotes

    with terminal.progress() as advance, terminal.noting_warnings() as notices:
        channels = load_channels(arguments, advance)
        advance("fitting", 0)
        from xpod.timeseries import TimeSeriesDetector

        detector = TimeSeriesDetector(
            contamination=arguments.contamination,
            random_state=arguments.seed,
            backend=arguments.backend,
        )
        with errors_about(arguments.file):
            scores, labels = detector.fit(channels.table).decision_scores_, detector.labels_
        if arguments.out:
            added = pl.DataFrame({"anomaly_score": scores, "is_anomaly": labels})
            channels.loaded.write(arguments.out, added, advance)
        if arguments.report:
            advance("drawing", 0)
            from xpod.report import write_series_report

            write_series_report(
                detector,
                channels.table,
                arguments.report,
                title=f"Anomalies in {arguments.file.name}",
                left_out=channels.left_out,
                first_row=1,
                caveats=notices,
            )
    spans = detector.intervals(as_rows=True)
    summary = {
        "n_rows": len(scores),
        "n_anomalies": int(labels.sum()),
        "n_spans": len(spans),
        "contamination": arguments.contamination,
        "decision_threshold": detector.threshold_,
        "columns_used": channels.used,
        "columns_left_out": channels.left_out,
    }
    top = [_describe(span, channels) for span in spans[: arguments.top]]
    if arguments.json:
        terminal.show_json(summary | {"top_spans": top})
    else:
        headline = (
            "{n_anomalies:,} of {n_rows:,} steps flagged, in {n_spans:,} span(s) (score above "
            "{decision_threshold:.3g}, contamination {contamination:g})".format(**summary)
        )
        terminal.show(headline, _ranking(top), footnotes(summary))


def _describe(span: "Interval", channels: "Channels") -> dict[str, Any]:
    """Return a span with its times as the file has them."""
    times = {}
    if channels.time is not None:
        cells = channels.loaded.rows.cells[channels.time]
        times = {"start": str(cells[span.start]), "end": str(cells[span.end])}
    return times | {"first_row": span.start + 1, "last_row": span.end + 1, "score": span.score}


def _ranking(spans: list[dict[str, Any]]) -> str:
    if not spans:
        return ""
    header = [key.replace("_", " ") for key in spans[0]]
    lines = [list((span | {"score": f"{span['score']:.3g}"}).values()) for span in spans]
    return terminal.table(header, lines, "<" * (len(header) - 3) + ">>>")
