"""The report on a series."""

import os
from collections.abc import Mapping, Sequence
from functools import partial
from typing import Any

from xpod.backends import to_host
from xpod.columns.series import key_names
from xpod.data.names import name_of
from xpod.messages import count_cases
from xpod.report import series_plots
from xpod.report.markup import Cell, Section, picture, write_page
from xpod.report.sections import (
    HALF,
    ROWS_LISTED,
    WHOLE,
    caveats_section,
    column_sections,
    shortened,
)
from xpod.timeseries import Interval, SeriesDetector, SeriesResult
from xpod.timeseries.series import Series, as_series

_CLOSE_UPS, _LONG_SERIES = 4, 500


def write_series_report(
    detector: SeriesDetector,
    X: Any,
    path: str | os.PathLike[str],
    *,
    title: str = "Anomalies",
    left_out: Mapping[str, str] | None = None,
    first_row: int = 0,
    caveats: Sequence[str] = (),
    result: SeriesResult | None = None,
) -> None:
    """Write one HTML page on what a detector found in a series. It lists the 25 highest spans.

    The parameters are those of `write_table_report`, with a detector of `xpod.timeseries`.
    `left_out` gives the columns that were dropped before the fit, each with the reason.
    For a new series, give ``result=detector.assess(X)``.
    """
    result = detector.assess() if result is None else result
    series = as_series(X, detector.schema_, getattr(detector, "by", None))
    spans, positions = result.intervals(), result.intervals(as_rows=True)
    n_steps, n_channels = series.values.shape

    def plot(width: float, around: int | None = None) -> str:
        draw = partial(series_plots.draw_series, series, result, positions, around)
        return picture(draw, width, 4)

    note = "Spans are shaded, and clear cases darker. The dashed line is the threshold."
    note += " A clear case reaches the dotted one." * (result.n_clear > 0)
    if series.groups is not None:
        note += f" Of {len(series.groups.names):,} series, this one has the highest span."
    if n_channels > series_plots.CHANNELS_DRAWN:
        note += f" {series_plots.CHANNELS_DRAWN} of {n_channels} channels are drawn."
    if len(spans) > series_plots.SPANS_DRAWN:
        note += f" The highest {series_plots.SPANS_DRAWN} spans are drawn."
    sections = [Section("Series and score", note, plot(WHOLE[0]))]
    n_close = min(len(spans), _CLOSE_UPS if result.n_clear > 2 else 2) * (n_steps > _LONG_SERIES)
    for rank, span in enumerate(spans[:n_close], 1):
        heading = f"Span {rank}" + f": {span.reason}" * bool(span.reason)
        sections.append(Section(heading, picture=plot(HALF[0], rank), is_half=True))
    used = dict.fromkeys(key_names(series.schema), "series")
    used |= dict.fromkeys(series.channel_names or range(n_channels), "channel")
    sections += [
        *_span_sections(spans[:ROWS_LISTED], positions, series, first_row),
        *column_sections(used, left_out or {}),
        caveats_section(detector.contamination, "steps", caveats),
    ]
    n_flagged = int(to_host(result.labels).sum())
    lead = f"{n_flagged:,} of {n_steps:,} steps are flagged, in {len(spans):,} span"
    lead += f"{'s' * (len(spans) != 1)}: {count_cases(result.n_clear, len(spans))}."
    write_page(path, title, lead, sections)


def _span_sections(
    spans: list[Interval], positions: list[Interval], series: Series, first_row: int
) -> list[Section]:
    """Return the lists of the clear cases and of the other spans."""

    def cells(rank: int, span: Interval, position: Interval) -> dict[str, Cell]:
        own = {"rank": Cell(str(rank), "number")}
        if series.groups is not None:
            own["series"] = Cell(shortened(series_plots.series_name(span.series)))
        own["score"] = Cell(f"{span.score:.3g}", "number")
        if span.reason is not None:
            own |= {"channel": Cell(shortened(name_of(span.channel))), "reason": Cell(span.reason)}
        if series.timeline is not None:
            own |= {name: Cell(str(getattr(span, name))) for name in ("start", "end", "peak")}
        rows = {"first row": position.start, "last row": position.end, "peak row": position.peak}
        own |= {name: Cell(f"{row + first_row:,}", "number") for name, row in rows.items()}
        return own

    sections = []
    for title, note, is_clear in (
        ("Clear cases", "", True),
        ("Least usual spans", "A clean series has such spans too.", False),
    ):
        ranked = enumerate(zip(spans, positions, strict=False), 1)
        if rows := [cells(rank, *pair) for rank, pair in ranked if pair[0].is_clear == is_clear]:
            sections.append(
                Section(title, note, header=[*rows[0]], rows=[[*r.values()] for r in rows])
            )
    return sections or [Section("Top spans", "No step is flagged.")]
