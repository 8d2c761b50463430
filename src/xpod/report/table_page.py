"""The report on a table."""

import os
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from xpod.auto import MATERIAL_Z, AnomalyDetector, UnsupervisedPipeline
from xpod.data.names import name_of
from xpod.data.table import Table, as_table
from xpod.messages import count_cases
from xpod.report import table_plots
from xpod.report.markup import Cell, Section, picture, write_page
from xpod.report.sections import (
    HALF,
    ROWS_LISTED,
    WHOLE,
    caveats_section,
    column_sections,
    shortened,
)
from xpod.report.style import check_same_rows

_COLUMNS_LISTED = 30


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
        *_top_rows(detector, table, quoted, first_row),
        *_shared_reasons(result.groups, first_row),
        Section(
            "Scores",
            "A set share of the rows is flagged. Only those far to the right are clear cases.",
            plot(table_plots.plot_scores, HALF),
            is_half=True,
        ),
        Section(
            "Contamination sweep",
            "Where the curve is flat, further flags are ordinary rows.",
            plot(table_plots.plot_sweep, HALF),
            is_half=True,
        ),
        Section(
            "Map",
            "Similar rows lie close together. A row can be odd in a way that two axes do not show.",
            plot(table_plots.plot_map, WHOLE, X),
        ),
        *column_sections(summary["columns_used"], summary["columns_left_out"]),
        caveats_section(summary["contamination"], "rows", [*caveats, *summary.get("caveats", [])]),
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
        f"{count_cases(result.n_clear, result.n_anomalies)}."
    )
    write_page(path, title, lead, sections)


def _top_rows(
    detector: AnomalyDetector, table: Table, quoted: Table, first_row: int
) -> list[Section]:
    findings = detector.result_.findings[:ROWS_LISTED]
    if not findings:
        return [Section("Top rows", "No row is flagged.")]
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
    note = "Cells that stand out are shaded."
    note += f" The first {len(names)} columns are shown." * (len(names) < len(quoted.names))
    header = ["rank", "row", "score", *(shortened(name_of(name)) for name in names)]
    n_clear, sections = min(detector.result_.n_clear, len(rows)), []
    for title, lead, own in (
        ("Clear cases", f"The highest {n_clear}. ", slice(n_clear)),
        ("Least usual rows", "Clean data has such rows too. ", slice(n_clear, None)),
    ):
        if rows[own]:
            sections.append(
                Section(
                    title, lead + note, header=header, rows=rows[own], remarks=reasons[own].tolist()
                )
            )
    return sections


def _shared_reasons(groups: list[dict[str, Any]], first_row: int) -> list[Section]:
    rows = [
        [
            Cell(f"{each['n_rows']:,}", "number"),
            Cell(shortened(name_of(each["column"]))),
            Cell(each["reason"]),
            Cell(", ".join(str(row + first_row) for row in each["rows"]), "prose"),
        ]
        for each in groups[:ROWS_LISTED]
    ]
    header = ["rows", "column", "reason", "highest rows"]
    return [Section("Shared reasons", header=header, rows=rows)] if rows else []


def _quote(value: Any, column: Any, pipeline: UnsupervisedPipeline, is_odd: bool) -> Cell:
    text = "" if value is None else f"{value:.7g}" if isinstance(value, float) else str(value)
    looks = ["number"] * (pipeline.columns_used.get(column) == "number") + ["odd"] * is_odd
    return Cell(shortened(text), " ".join(looks))
