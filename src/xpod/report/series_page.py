"""The report on a series."""

import os
from collections.abc import Mapping, Sequence
from functools import partial
from typing import Any

from xpod.report import series_plots
from xpod.report.markup import Cell, Section, picture, write_page
from xpod.report.sections import (
    HALF,
    ROWS_LISTED,
    WHOLE,
    caveats_section,
    column_sections,
)
from xpod.timeseries import SeriesDetector

_CLOSE_UPS, _LONG_SERIES = 2, 1500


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
    sections = [Section("Series and score", note, plot(WHOLE[0]))]
    for rank in range(1, 1 + min(len(spans), _CLOSE_UPS) * (n_steps > _LONG_SERIES)):
        sections.append(Section(f"Span {rank}", picture=plot(HALF[0], rank), is_half=True))
    has_times = spans != positions
    rows = [
        [
            Cell(str(rank), "number"),
            *(Cell(str(time)) for time in span[:2] if has_times),
            *(Cell(f"{row + first_row:,}", "number") for row in position[:2]),
            Cell(f"{span.score:.3g}", "number"),
        ]
        for rank, span, position in zip(range(1, ROWS_LISTED + 1), spans, positions, strict=False)
    ]
    header = ["rank", *["start", "end"] * has_times, "first row", "last row", "score"]
    names = getattr(detector, "feature_names_in_", range(n_channels))
    sections += [
        Section("Top spans", "No step is flagged." * (not rows), header=header, rows=rows),
        *column_sections(dict.fromkeys(names, "channel"), left_out or {}),
        caveats_section(detector.contamination, "steps", caveats),
    ]
    lead = f"{int(detector.labels_.sum()):,} of {n_steps:,} steps are flagged, in {len(spans):,}"
    write_page(path, title, f"{lead} span{'s' * (len(spans) != 1)}.", sections)
