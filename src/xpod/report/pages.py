"""What the report on a table and the report on a series say."""

import os
from collections.abc import Callable, Mapping, Sequence
from functools import partial
from typing import Any

import numpy as np

from xpod.auto import MATERIAL_Z, AnomalyDetector, UnsupervisedPipeline
from xpod.data.names import name_of
from xpod.data.table import Table, as_table
from xpod.report import series_plots, table_plots
from xpod.report.markup import Cell, Section, picture, write_page
from xpod.report.style import check_same_rows
from xpod.timeseries import SeriesDetector

_ROWS_LISTED, _COLUMNS_LISTED, _NAMES_LISTED = 25, 30, 200
_LONGEST_CELL = 40
_CLOSE_UPS, _LONG_SERIES = 2, 1500
_HALF, _WHOLE = (5.4, 3.4), (11, 4)


def write_table_report(
    detector: AnomalyDetector,
    X: Any,
    path: str | os.PathLike[str],
    *,
    title: str = "Anomalies",
    shown: Any = None,
    first_row: int = 0,
    caveats: Sequence[str] = (),
) -> None:
    """Write one HTML page on what a fit found in a table. It quotes the 25 highest rows.

    Parameters
    ----------
    detector : AnomalyDetector
        Fitted.
    X : table
        The rows that it was fitted on.
    path : path
        An existing file is replaced only once the page is complete.
    title : str, default "Anomalies"
        The heading.
    shown : table, optional
        The same rows as they should be quoted, such as without a private column. By default, X.
    first_row : int, default 0
        The number of the first row.
    caveats : sequence of str, default ()
        Sentences to list before the detector's own.
    """
    table, quoted = as_table(X), as_table(X if shown is None else shown)
    scores, _ = table_plots.training_results(detector)
    for rows in (table, quoted):
        check_same_rows(rows.n_rows, len(scores))
    summary, result = detector.explain(), detector.result_

    def plot(draw: Callable[..., object], size: tuple[float, float], *data: Any) -> str:
        return picture(lambda figure: draw(detector, *data, ax=figure.add_subplot()), *size)

    sections = [
        Section(
            "Scores",
            "Rows far to the right of the threshold are the clear cases.",
            plot(table_plots.plot_scores, _HALF),
            is_half=True,
        ),
        Section(
            "Contamination sweep",
            "Where the curve is flat, further flags are ordinary rows.",
            plot(table_plots.plot_sweep, _HALF),
            is_half=True,
        ),
        Section(
            "Map",
            "Similar rows lie close together. A row can be odd in a way that two axes do not show.",
            plot(table_plots.plot_map, _WHOLE, X),
        ),
        _top_rows(detector, table, quoted, first_row),
        *_columns(summary["columns_used"], summary["columns_left_out"]),
        _caveats(summary["contamination"], "rows", [*caveats, *summary.get("caveats", [])]),
        Section(
            "Detectors",
            summary.get("scoring_rule", ""),
            points=[
                f"{each['name']}: {each.get('reason', 'chosen by name.')}"
                for each in summary["detectors"]
            ],
        ),
    ]
    lead = (
        f"{result.n_anomalies:,} of {table.n_rows:,} rows are flagged: "
        f"those with a score above {result.decision_threshold:.3g}."
    )
    write_page(path, title, lead, sections)


def _top_rows(detector: AnomalyDetector, table: Table, quoted: Table, first_row: int) -> Section:
    findings = detector.result_.findings[:_ROWS_LISTED]
    if not findings:
        return Section("Top rows", "No row is flagged.")
    top, pipeline = np.array([finding["row"] for finding in findings]), detector.to_pipeline()
    reasons = pipeline.reasons(table.take(top), np.ones(len(top)))
    quoted = quoted.take(top)
    names = quoted.names[:_COLUMNS_LISTED]
    columns = {name: quoted.column(j).cells() for j, name in enumerate(names)}
    rows = []
    for i, finding in enumerate(findings):
        features = finding["top_features"]
        odd = {each["source_column"] for each in features if abs(each["z_score"]) >= MATERIAL_Z}
        numbers = i + 1, f"{finding['row'] + first_row:,}", f"{finding['score']:.3g}"
        rows.append(
            [
                *(Cell(str(number), "number") for number in numbers),
                *(_quote(columns[name][i], name, pipeline, name in odd) for name in names),
            ]
        )
    note = f"The {len(rows)} highest scores. Cells that stand out are shaded."
    note += f" The first {len(names)} columns are shown." * (len(names) < len(quoted.names))
    header = ["rank", "row", "score", *(_short(name_of(name)) for name in names)]
    return Section("Top rows", note, header=header, rows=rows, remarks=reasons.tolist())


def _quote(value: Any, column: Any, pipeline: UnsupervisedPipeline, is_odd: bool) -> Cell:
    text = "" if value is None else f"{value:.7g}" if isinstance(value, float) else str(value)
    looks = ["number"] * (pipeline.columns_used.get(column) == "number") + ["odd"] * is_odd
    return Cell(_short(text), " ".join(looks))


def _short(text: str) -> str:
    return text if len(text) <= _LONGEST_CELL else text[:_LONGEST_CELL] + "..."


def _columns(used: Mapping[Any, str], left_out: Mapping[Any, str]) -> list[Section]:
    def section(title: str, heading: str, columns: Mapping[Any, str]) -> Section:
        rows = [[Cell(_short(name_of(n))), Cell(text, "prose")] for n, text in columns.items()]
        note = f"The first {_NAMES_LISTED} of {len(rows):,}." * (len(rows) > _NAMES_LISTED)
        header, rows = ["column", heading], rows[:_NAMES_LISTED]
        return Section(title, note if rows else "None.", header=header, rows=rows, is_half=True)

    return [section("Columns used", "read as", used), section("Columns left out", "why", left_out)]


def _caveats(contamination: Any, noun: str, others: Sequence[str]) -> Section:
    share = f" ({contamination:.2g})" if isinstance(contamination, float) else ""
    always = (
        f"The contamination{share} sets the share of {noun} that are flagged, even in clean data. "
        "Scores rank them, and are not probabilities."
    )
    return Section("Caveats", points=[always, *others[:_NAMES_LISTED]])


def write_series_report(
    detector: SeriesDetector,
    X: Any,
    path: str | os.PathLike[str],
    *,
    title: str = "Anomalies",
    left_out: Mapping[str, str] | None = None,
    first_row: int = 0,
    caveats: Sequence[str] = (),
) -> None:
    """Write one HTML page on what a fit found in a series. It lists the 25 highest spans.

    The parameters are those of `write_table_report`, with a detector of `xpod.timeseries`.
    `left_out` gives the columns that were dropped before the fit, each with the reason.
    """
    spans, positions = detector.intervals(), detector.intervals(as_rows=True)
    n_steps, n_channels = detector.decision_scores_.shape[0], detector.n_features_in_

    def plot(width: float, around: int | None = None) -> str:
        draw = partial(series_plots.plot_series, detector, X, around=around)
        return picture(lambda figure: draw(figure=figure), width, 4)

    note = "Flagged spans are shaded, and the dashed line is the threshold."
    if n_channels > series_plots.CHANNELS_DRAWN:
        note += f" The first {series_plots.CHANNELS_DRAWN} of {n_channels} channels are drawn."
    if len(spans) > series_plots.SPANS_DRAWN:
        note += f" The highest {series_plots.SPANS_DRAWN} spans are drawn."
    sections = [Section("Series and score", note, plot(_WHOLE[0]))]
    for rank in range(1, 1 + min(len(spans), _CLOSE_UPS) * (n_steps > _LONG_SERIES)):
        sections.append(Section(f"Span {rank}", picture=plot(_HALF[0], rank), is_half=True))
    has_times = spans != positions
    rows = [
        [
            Cell(str(rank), "number"),
            *(Cell(str(time)) for time in span[:2] if has_times),
            *(Cell(f"{row + first_row:,}", "number") for row in position[:2]),
            Cell(f"{span.score:.3g}", "number"),
        ]
        for rank, span, position in zip(range(1, _ROWS_LISTED + 1), spans, positions, strict=False)
    ]
    header = ["rank", *["start", "end"] * has_times, "first row", "last row", "score"]
    names = getattr(detector, "feature_names_in_", range(n_channels))
    sections += [
        Section("Top spans", "No step is flagged." * (not rows), header=header, rows=rows),
        *_columns(dict.fromkeys(names, "channel"), left_out or {}),
        _caveats(detector.contamination, "steps", caveats),
    ]
    lead = f"{int(detector.labels_.sum()):,} of {n_steps:,} steps are flagged, in {len(spans):,}"
    write_page(path, title, f"{lead} span{'s' * (len(spans) != 1)}.", sections)
