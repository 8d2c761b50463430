"""Plots of a fitted `AnomalyDetector`. What they draw does not grow with the rows."""

from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.ticker import NullFormatter, PercentFormatter, StrMethodFormatter
from sklearn.utils.validation import check_is_fitted

from xpod._typing import HostArray
from xpod.auto import AnomalyDetector
from xpod.auto.result import highest
from xpod.backends import to_host
from xpod.data.table import as_table
from xpod.report import style
from xpod.report.style import FLAGGED, INK, RANKS_SHOWN, USUAL

_BINS = 60
_USUAL_DRAWN, _FLAGGED_DRAWN = 4000, 1000
_COUNT = "{x:,.0f}"


def training_results(detector: AnomalyDetector) -> tuple[HostArray, HostArray]:
    """Return the training scores, and which rows are flagged."""
    check_is_fitted(detector)
    result = detector.result_
    return to_host(result.scores), to_host(result.labels) == 1


def plot_scores(detector: AnomalyDetector, *, ax: Axes | None = None) -> Axes:
    """Draw the histogram of the training scores, with the threshold.

    Counts are on a log scale, so that single rows show. So is a long tail of scores.

    Parameters
    ----------
    detector : AnomalyDetector
        Fitted.
    ax : matplotlib Axes, optional
        Where to draw. By default, on a new figure.

    Returns
    -------
    Axes
    """
    scores, is_flagged = training_results(detector)
    threshold = detector.result_.decision_threshold
    ax = style.styled(ax, "anomaly score", "rows")
    usual_reach = max(abs(threshold), abs(float(scores.min())))
    if scores.max() > 20 * usual_reach > 0:
        ax.set_xscale("symlog", linthresh=10 ** np.ceil(np.log10(usual_reach)))
        ax.xaxis.set_major_formatter("{x:g}")
    scale = ax.xaxis.get_transform()
    drawn, (cut,) = scale.transform(scores), scale.transform(np.array([threshold]))
    # One edge lies on the threshold, so that no bar holds both kinds of row.
    step = float(np.ptp(drawn)) / _BINS or 1 / _BINS
    bins = np.ceil((drawn - cut) / step).astype(np.intp)
    bins = np.where(is_flagged, np.maximum(bins, 1), np.minimum(bins, 0))
    for chosen, colour, label in (~is_flagged, USUAL, "usual"), (is_flagged, FLAGGED, "flagged"):
        if len(own := bins[chosen]):
            edges = cut + step * np.arange(own.min() - 1, own.max() + 1)
            counts = np.bincount(own - own.min())
            ax.stairs(counts, scale.inverted().transform(edges), fill=True, fc=colour, label=label)
    ax.axvline(threshold, color=INK, linestyle="--", lw=1, label=f"threshold {threshold:.3g}")
    if detector.result_.n_clear:
        clear = detector.result_.clear_threshold
        ax.axvline(clear, color=INK, linestyle=":", lw=1, label=f"clear from {clear:.3g}")
    ax.set_yscale("log")
    ax.set_ylim(0.7, max(ax.get_ylim()[1], 10))
    ax.yaxis.set(major_formatter=StrMethodFormatter(_COUNT), minor_formatter=NullFormatter())
    style.legend_above(ax)
    return ax


def plot_sweep(detector: AnomalyDetector, *, ax: Axes | None = None) -> Axes:
    """Draw the threshold that each contamination would give, and mark the fitted one.

    Where the curve flattens, a higher contamination adds rows that differ little from the rest.
    The parameters and the result are those of `plot_scores`.
    """
    sweep, fitted = detector.contamination_diagnostics(), detector.explain()["contamination"]
    sweep |= detector.contamination_diagnostics([fitted])
    shares = sorted(sweep)
    ax = style.styled(ax, "contamination", "threshold")
    ax.plot(shares, [sweep[share]["threshold"] for share in shares], color=USUAL)
    label = f"fitted: {100 * fitted:g}%, which flags {sweep[fitted]['n_anomalies']:,} rows"
    ax.plot(fitted, sweep[fitted]["threshold"], "o", color=FLAGGED, label=label)
    ax.set_xlim(left=0)
    ax.locator_params("x", nbins=5, steps=[1, 2, 5, 10])
    ax.xaxis.set_major_formatter(PercentFormatter(1, decimals=0))
    style.legend_above(ax)
    return ax


def plot_map(detector: AnomalyDetector, X: Any, *, ax: Axes | None = None) -> Axes:
    """Draw the training rows in two dimensions, and number the five with the highest scores.

    Of a large table, it draws 4,000 usual rows and the 1,000 highest flagged ones.

    Parameters
    ----------
    detector : AnomalyDetector
        Fitted.
    X : table
        The rows that it was fitted on.
    ax : matplotlib Axes, optional
        Where to draw. By default, on a new figure.

    Returns
    -------
    Axes
    """
    (scores, is_flagged), table = training_results(detector), as_table(X)
    style.check_same_rows(table.n_rows, len(scores))
    flagged = highest(scores, detector.threshold_, _FLAGGED_DRAWN)
    usual = np.flatnonzero(~is_flagged)
    usual = np.random.default_rng(0).choice(usual, min(len(usual), _USUAL_DRAWN), replace=False)
    rows = table.take(np.concat([usual, flagged]))
    places = detector.to_pipeline(compute_embedding=True).embed(rows)
    low, high = np.split(to_host(places), [len(usual)])
    ax = style.styled(ax, "first principal axis", "second principal axis")
    # Far rows are drawn in, or they would squeeze all others into a corner.
    for set_scale, spread in zip((ax.set_xscale, ax.set_yscale), low.std(axis=0), strict=True):
        set_scale("asinh", linear_width=2 * spread or 1)
    groups: list[tuple[str, HostArray, Any, dict[str, Any]]] = [
        ("usual", low, np.count_nonzero(~is_flagged), {"c": USUAL, "s": 9, "alpha": 0.45}),
        ("flagged", high, np.count_nonzero(is_flagged), {"c": FLAGGED, "s": 20, "marker": "D"}),
    ]
    for name, points, total, look in groups:
        count = f"{len(points):,} of " * int(len(points) < total) + f"{total:,}"
        ax.scatter(*points.T, label=f"{name} ({count})", linewidths=0, rasterized=True, **look)
    for rank, place in enumerate(high[:RANKS_SHOWN].tolist(), 1):
        ax.annotate(str(rank), place, (4, 4), textcoords="offset points", weight="bold", color=INK)
    ax.margins(0.04, 0.08)
    ax.minorticks_off()
    ax.set(xticks=[], yticks=[])  # the axes have no unit
    style.legend_above(ax)
    return ax
