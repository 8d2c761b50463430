"""The plot of a fitted series detector. What it draws does not grow with the steps."""

from typing import Any

import numpy as np
from matplotlib import dates
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator

from xpod._typing import HostArray
from xpod.backends import to_host
from xpod.report import style
from xpod.report.style import FLAGGED, INK, RANKS_SHOWN, USUAL
from xpod.timeseries import SeriesDetector
from xpod.timeseries.series import Series, as_series

CHANNELS_DRAWN, SPANS_DRAWN = 6, 200
_BUCKETS = 1200
_LEAST_MARGIN = 100  # steps on each side of a close-up
_LONGEST_LABEL = 18


def plot_series(
    detector: SeriesDetector, X: Any, *, around: int | None = None, figure: Figure | None = None
) -> Figure:
    """Draw a series above its score, with the flagged spans shaded and the highest five numbered.

    It draws the first 6 channels and the highest 200 spans. A long series keeps its peaks.

    Parameters
    ----------
    detector : detector of `xpod.timeseries`
        Fitted.
    X : series
        The one that it was fitted on.
    around : int, optional
        Draw a close-up of the span of this rank, where 1 is the highest.
    figure : matplotlib Figure, optional
        An empty one to draw on, which is resized to the channels. By default, a new one.

    Returns
    -------
    Figure
        With one Axes for each channel, and a last one for the score.
    """
    spans = detector.intervals(as_rows=True)
    if around is not None and not 1 <= around <= len(spans):
        raise ValueError(f"around must be the rank of one of {len(spans)} spans, got {around!r}.")
    series, scores = as_series(X, detector.schema_), detector.decision_scores_
    style.check_same_rows(len(series.values), scores.shape[0])
    order = np.arange(len(series.values)) if series.order is None else series.order
    step_of = np.empty_like(order)
    step_of[order] = np.arange(len(order))
    edges = step_of[np.array([span[:2] for span in spans], np.intp).reshape(-1, 2)]
    shown = slice(0, len(order))
    if around is not None:
        first, last = edges[around - 1]
        margin = max(2 * (last - first), _LEAST_MARGIN)
        shown = slice(max(first - margin, 0), last + margin + 1)

    x, x_label = _positions(series, order)
    names = series.channel_names or [f"x{j}" for j in range(series.values.shape[1])]
    lines = [*zip(names[:CHANNELS_DRAWN], series.values.T, strict=False)]
    lines.append(("score", to_host(scores)[order]))
    figure = style.new_figure(10, 4) if figure is None else figure
    figure.set_figheight(0.9 + 1.5 * len(lines))
    axes = figure.subplots(len(lines), sharex=True)
    for ax, (name, values) in zip(axes, lines, strict=True):
        style.styled(ax, "", _shortened(str(name)))
        kept = shown.start + _extremes(values[shown])
        ax.plot(x[kept], values[kept], color=INK if ax is axes[-1] else USUAL, linewidth=0.8)
        _shade(ax, x[edges[:SPANS_DRAWN]])
    axes[-1].axhline(detector.threshold_, color=FLAGGED, linestyle="--", linewidth=1)
    low, high = x[shown][[0, -1]]
    if low < high:
        axes[-1].set_xlim(low, high)
    for rank, middle in enumerate(x[edges[:RANKS_SHOWN]].mean(axis=1), 1):
        place = axes[0].get_xaxis_transform()
        axes[0].annotate(str(rank), (middle, 1), xycoords=place, ha="center", va="bottom").set(
            color=FLAGGED, weight="bold", visible=bool(low <= middle <= high)
        )
    _label_time(axes[-1], x_label)
    figure.align_ylabels()
    return figure


def _positions(series: Series, order: HostArray) -> tuple[HostArray, str]:
    """Return where each step goes on the x axis, and what that measures."""
    if series.timeline is None:
        return order.astype(np.float64), "step"
    times = series.timeline.instants()[order]
    if times.dtype.kind == "M":
        return dates.date2num(times), "date" + " (UTC)" * bool(series.timeline.zone)  # type: ignore[no-untyped-call]
    if times.dtype.kind == "m":
        return times / np.timedelta64(1, "s"), "seconds"
    return times.astype(np.float64), "time"


def _extremes(values: HostArray) -> HostArray:
    """Return the steps that make the same picture: the lowest and highest of each sliver."""
    size = -(-len(values) // _BUCKETS)
    slivers = np.pad(values, (0, -len(values) % size), "edge").reshape(-1, size)
    starts = size * np.arange(len(slivers))
    ends = [0, len(values) - 1]
    return np.unique(np.concat([starts + slivers.argmin(1), starts + slivers.argmax(1), ends]))


def _shade(ax: Axes, edges: HostArray) -> None:
    bars = [(start, end - start) for start, end in edges.tolist()]
    place = ax.get_xaxis_transform()
    # The outline keeps a span of one step visible.
    for some, alpha in (bars[:RANKS_SHOWN], 0.3), (bars[RANKS_SHOWN:], 0.12):
        ax.broken_barh(some, (0, 1), transform=place, color=FLAGGED, alpha=alpha, linewidth=1)


def _label_time(ax: Axes, label: str) -> None:
    ax.set_xlabel(label)
    if label.startswith("date"):
        locator = dates.AutoDateLocator(minticks=3, maxticks=8)  # type: ignore[no-untyped-call]
        ax.xaxis.set_major_locator(locator)
        ax.xaxis.set_major_formatter(dates.ConciseDateFormatter(locator))  # type: ignore[no-untyped-call]
    elif label == "step":
        ax.xaxis.set_major_locator(MaxNLocator("auto", integer=True))


def _shortened(name: str) -> str:
    name = "".join(c if c.isprintable() else " " for c in name)  # SVG cannot hold control codes
    end = _LONGEST_LABEL // 2 - 1  # channels often differ only in their last letters
    return name if len(name) <= _LONGEST_LABEL else f"{name[:end]}...{name[-end:]}"
