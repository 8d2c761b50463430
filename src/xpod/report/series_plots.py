"""The plot of a fitted series detector. What it draws does not grow with the steps."""

from typing import Any

import numpy as np
from matplotlib import dates
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator

from xpod._typing import HostArray
from xpod.backends import to_host
from xpod.data.names import name_of
from xpod.report import style
from xpod.report.style import FLAGGED, INK, RANKS_SHOWN, USUAL
from xpod.timeseries import Interval, SeriesDetector, SeriesResult
from xpod.timeseries.series import Series, as_series

CHANNELS_DRAWN, SPANS_DRAWN = 6, 200
_BUCKETS = 1200
_LEAST_MARGIN = 100  # steps on each side of a close-up
_LONGEST_LABEL, _LONGEST_TITLE = 18, 60
_CHANNELS_CLOSE_UP = 3
_LABEL_SHARE = 0.04  # of the width


def plot_series(
    detector: SeriesDetector,
    X: Any,
    *,
    around: int | None = None,
    figure: Figure | None = None,
    result: SeriesResult | None = None,
) -> Figure:
    """Draw a series above its score, with the spans shaded and the highest five numbered.

    It draws 6 channels, with those of the highest spans among them, and the highest 200 spans.
    Clear cases are darker. A long series keeps its peaks. Of many series, it draws the one that
    has the highest span.

    Parameters
    ----------
    detector : detector of `xpod.timeseries`
        Fitted.
    X : series
        The one that it was fitted on, or that `result` is about.
    around : int, optional
        Draw a close-up of the span of this rank, where 1 is the highest.
    figure : matplotlib Figure, optional
        An empty one to draw on, which is resized to the channels. By default, a new one.
    result : SeriesResult, optional
        ``detector.assess(X)``, to draw a new series.

    Returns
    -------
    Figure
        With one Axes for each channel, and a last one for the score.
    """
    result = detector.assess() if result is None else result
    spans = result.intervals(as_rows=True)
    if around is not None and not 1 <= around <= len(spans):
        raise ValueError(f"around must be the rank of one of {len(spans)} spans, got {around!r}.")
    series = as_series(X, detector.schema_, getattr(detector, "by", None))
    return draw_series(series, result, spans, around, figure)


def draw_series(
    series: Series,
    result: SeriesResult,
    positions: list[Interval],
    around: int | None,
    figure: Figure | None,
) -> Figure:
    """Draw as `plot_series` does. `positions` are the result's ranked spans, as rows."""
    style.check_same_rows(series.values.shape[0], result.scores.shape[0])
    spans = list(enumerate(positions, 1))
    rows = np.arange(series.values.shape[0]) if series.order is None else series.order
    step_of, focus = series.by_row(np.arange(len(rows))), spans[(around or 1) - 1 :][:1]
    shown = _steps_shown(series, step_of, focus[0][1] if focus else None, is_close=bool(around))
    spans = [
        (rank, span)
        for rank, span in spans
        if step_of[span.start] < shown.stop and step_of[span.end] >= shown.start
    ][:SPANS_DRAWN]

    x, x_label = _positions(series, rows)
    lines = _channels(series, [span.channel for _, span in focus + spans[:RANKS_SHOWN]], around)
    lines.append(("score", to_host(result.scores)[rows]))
    figure = style.new_figure(10, 4) if figure is None else figure
    figure.set_figheight(0.9 + 1.5 * len(lines))
    axes = figure.subplots(len(lines), sharex=True)
    edges = x[step_of[np.array([span[:2] for _, span in spans], np.intp).reshape(-1, 2)]]
    is_clear = np.array([span.is_clear for _, span in spans], bool)
    for ax, (name, values) in zip(axes, lines, strict=True):
        style.styled(ax, "", _shortened(str(name)))
        kept = shown.start + _extremes(values[shown])
        ax.plot(x[kept], values[kept], color=INK if ax is axes[-1] else USUAL, linewidth=0.8)
        _shade(ax, edges, is_clear)
    axes[-1].axhline(result.decision_threshold, color=FLAGGED, linestyle="--", linewidth=1)
    if is_clear.any():
        axes[-1].axhline(result.clear_threshold, color=INK, linestyle=":", linewidth=1)
    low, high = x[shown].min(), x[shown].max()
    if low < high:
        axes[-1].set_xlim(low, high)
    _number(axes[0], [rank for rank, _ in spans[:RANKS_SHOWN]], edges.mean(axis=1), low, high)
    if series.groups is not None:
        name = series.groups.names[series.groups.numbers[rows[shown.start]]]
        figure.suptitle(_shortened(series_name(name), _LONGEST_TITLE), parse_math=False)
    _label_time(axes[-1], x_label)
    figure.align_ylabels()
    return figure


def series_name(name: Any) -> str:
    """Return the name of one of many series as text."""
    return ", ".join(map(str, name)) if isinstance(name, tuple) else str(name)


def _steps_shown(
    series: Series, step_of: HostArray, span: Interval | None, *, is_close: bool
) -> slice:
    """Return the steps of the series that has the span, or only those around the span."""
    start, stop = 0, len(step_of)
    if series.groups is not None:
        numbers = series.groups.numbers
        own = step_of[numbers == numbers[0 if span is None else span.peak]]
        start, stop = own.min(), own.max() + 1
    if span is None or not is_close:
        return slice(start, stop)
    first, last = step_of[span.start], step_of[span.end]
    margin = max(2 * (last - first), _LEAST_MARGIN)
    return slice(max(first - margin, start), min(last + margin + 1, stop))


def _channels(series: Series, wanted: list[Any], around: int | None) -> list[tuple[Any, HostArray]]:
    """Return the names and values of the channels to draw, in their own order."""
    names = series.channel_names or range(series.values.shape[1])
    first = [names.index(name) for name in wanted if name in names]
    most = _CHANNELS_CLOSE_UP if around and first else CHANNELS_DRAWN
    chosen = sorted(list(dict.fromkeys([*first, *range(len(names))]))[:most])
    return [(name_of(names[j]), to_host(series.values[:, j])) for j in chosen]


def _positions(series: Series, rows: HostArray) -> tuple[HostArray, str]:
    """Return where each step goes on the x axis, and what that measures."""
    if series.timeline is None:
        return rows.astype(np.float64), "step"
    times = series.timeline.instants()[rows]
    if times.dtype.kind == "M":
        return dates.date2num(times), "date" + " (UTC)" * bool(series.timeline.zone)  # type: ignore[no-untyped-call]
    if times.dtype.kind == "m":
        return times / np.timedelta64(1, "s"), "seconds"
    return times.astype(np.float64), "time"


def _extremes(values: HostArray) -> HostArray:
    """Return the steps that make the same picture: the lowest and highest of each sliver."""
    size = -(-len(values) // _BUCKETS)
    slivers = np.pad(values, (0, -len(values) % size), "edge").reshape(-1, size)
    starts, is_gap = size * np.arange(len(slivers)), np.isnan(slivers)
    lowest = np.where(is_gap, np.inf, slivers).argmin(1)
    highest = np.where(is_gap, -np.inf, slivers).argmax(1)
    return np.unique(np.concat([starts + lowest, starts + highest, [0, len(values) - 1]]))


def _shade(ax: Axes, edges: HostArray, is_clear: HostArray) -> None:
    place = ax.get_xaxis_transform()
    # The outline keeps a span of one step visible.
    for some, alpha in (edges[is_clear], 0.35), (edges[~is_clear], 0.12):
        bars = [(start, end - start) for start, end in some.tolist()]
        ax.broken_barh(bars, (0, 1), transform=place, color=FLAGGED, alpha=alpha, linewidth=1)


def _number(ax: Axes, ranks: list[int], middles: HostArray, low: float, high: float) -> None:
    """Write each rank above its span, unless it would cover a higher one."""
    taken: list[float] = []
    for rank, middle in zip(ranks, middles.tolist(), strict=False):
        is_free = all(abs(middle - other) > _LABEL_SHARE * (high - low) for other in taken)
        if is_free and low <= middle <= high:
            taken.append(middle)
            label = ax.annotate(str(rank), (middle, 1), xycoords=ax.get_xaxis_transform())
            label.set(ha="center", va="bottom", color=FLAGGED, weight="bold")


def _label_time(ax: Axes, label: str) -> None:
    ax.set_xlabel(label)
    if label.startswith("date"):
        locator = dates.AutoDateLocator(minticks=3, maxticks=8)  # type: ignore[no-untyped-call]
        ax.xaxis.set_major_locator(locator)
        ax.xaxis.set_major_formatter(dates.ConciseDateFormatter(locator))  # type: ignore[no-untyped-call]
    elif label == "step":
        ax.xaxis.set_major_locator(MaxNLocator("auto", integer=True))


def _shortened(name: str, most: int = _LONGEST_LABEL) -> str:
    name = "".join(c if c.isprintable() else " " for c in name)  # SVG cannot hold control codes
    end = most // 2 - 1  # channels often differ only in their last letters
    return name if len(name) <= most else f"{name[:end]}...{name[-end:]}"
