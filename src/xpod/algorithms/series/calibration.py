"""Learn one scale from a sample of its windows: what to store, and which distances are usual."""

from collections.abc import Mapping

import numpy as np

from xpod._typing import HostArray
from xpod.algorithms.robust import robust_scale
from xpod.algorithms.series.drift import moves_on
from xpod.algorithms.series.features import EXTREMES, LEVELS, PADDING, stride_of
from xpod.algorithms.series.plan import Weights
from xpod.algorithms.series.units import medians
from xpod.algorithms.series.views import LEAST_SPREAD, Scale, View, overall

_SETS = 2
# A summary's small sets ask whether a window is common, and not whether it has a twin.
_SUMMARY_SET, _MOST_SUMMARIES = 8, 512
_HIGH = {"outline": 0.99}  # the quantile that scores 1, where it is not the 90th percentile
_TOO_ODD, _MOST_DROPPED = 6, 0.02  # of the stored windows
_WITHOUT_A_TWIN = 0.5  # scores 1 at this share of the usual distance from the mean window
_UNVARIED = 0.25  # of a feature's value: its unit if it never varies
_LEVEL_DEVIATIONS = 6.0  # median absolute ones, so about 4 standard deviations
_PARTS, _RECURRING = 8, 1.3
_STRETCHES = 16


def sample_starts(rng: np.random.Generator, count: int, n_windows: HostArray) -> HostArray:
    """Return the starts (count, series) of windows. Each set of them covers its series evenly."""
    size = count // _SETS
    shares = (np.arange(size) + rng.random((_SETS, size))) / size
    return (shares.reshape(-1, 1) * n_windows).astype(np.int64)


def fit_scale(
    window: int,
    weights: Mapping[str, Weights],
    features: Mapping[str, HostArray],
    starts: HostArray,
    apart: HostArray,
    is_drifting: HostArray,
) -> Scale:
    """Return the scale that the `features` of the windows at `starts` (windows, series) show."""
    doubt = features["doubt"][..., 0, 0]
    tolerance = np.minimum(1.5 * _quantile(doubt, 0.75), PADDING / 2)
    kept = _replacing(doubt > tolerance), np.arange(starts.shape[1])
    starts = starts[kept].astype(float)
    views = {
        kind: _fit_view(kind, own, features[kind][kept], starts, apart, is_drifting)
        for kind, own in weights.items()
    }
    levels = None
    if "level" in features:
        levels = _level_limits(features["level"][kept])
        levels[_moving("level", features["level"][kept], is_drifting)] = PADDING
    return Scale(window, stride_of(window), views, apart, tolerance, levels)


def _level_limits(levels: HostArray) -> HostArray:
    """Return limits beyond the usual levels, and beyond those that come back all over a series."""
    centre = medians(levels)
    usual = np.abs(centre) + _LEVEL_DEVIATIONS * medians(np.abs(levels - centre))
    peaks = np.abs(levels).reshape(_SETS, _PARTS, -1, *centre.shape).max(axis=(0, 2))
    return np.maximum(np.maximum(usual, _RECURRING * medians(peaks)), LEAST_SPREAD)


def _fit_view(
    kind: str,
    weights: Weights,
    features: HostArray,
    starts: HostArray,
    apart: HostArray,
    is_drifting: HostArray,
) -> View:
    ones = np.ones(starts.shape[1])
    view = View(None, None, None, ones, ones, ones, *(weight * ones for weight in weights))
    if kind == "forecast":
        return _calibrated(view, features[..., 0], 0.9)
    factor = _feature_factors(kind, features, is_drifting)
    points = (features * factor).astype(np.float32)
    origins = np.broadcast_to(starts[..., None].astype(np.float32), features.shape[:3])
    view = view._replace(
        points=_in_sets(kind, points), starts=_in_sets(kind, origins), factor=factor
    )
    distances = view.distances(features, starts, apart)
    view = _calibrated(view, distances, _HIGH.get(kind, 0.9))
    # In counts and states most windows have a twin, and one without is not odd for that.
    if (has_twins := view.median < LEAST_SPREAD).any():
        variation = np.sqrt(points.var(axis=0, dtype=float).sum(axis=(1, 2)))
        view = view._replace(
            spread=np.maximum(view.spread, has_twins * _WITHOUT_A_TWIN * variation)
        )
    # An anomaly of the training series must not excuse the next one like it.
    if not (is_odd := view.oddness(distances) > _TOO_ODD).any():
        return view
    is_dropped = is_odd[..., None] & (distances > _quantile(distances, 1 - _MOST_DROPPED))
    kept = _replacing(is_dropped), *np.indices(is_dropped.shape[1:])
    return view._replace(points=_in_sets(kind, points[kept]), starts=_in_sets(kind, origins[kept]))


def _calibrated(view: View, distances: HostArray, high: float) -> View:
    together = overall(distances)
    median = medians(together)
    spread = np.maximum(_quantile(together, high) - median, LEAST_SPREAD)
    return view._replace(usual=medians(distances), median=median, spread=spread)


def _in_sets(kind: str, values: HostArray) -> HostArray:
    """Turn (windows, series, groups, ...) into (series, groups, sets, windows, ...)."""
    sets = values.reshape(_SETS, -1, *values.shape[1:])
    if kind == "summary":
        small = sets.reshape(_SETS, _SUMMARY_SET, -1, *values.shape[1:]).swapaxes(1, 2)
        sets = small.reshape(-1, *small.shape[2:])[:: -(-len(values) // _MOST_SUMMARIES)]
    return np.ascontiguousarray(np.moveaxis(sets, (0, 1), (2, 3)))


def _feature_factors(kind: str, features: HostArray, is_drifting: HostArray) -> HostArray:
    """Return what puts the features on one scale, and takes out those that drift."""
    factor = np.ones(features.shape[1:])
    if kind == "statistics":
        centre = medians(features)
        columns = (features - centre).reshape(len(features), -1)
        spread = robust_scale(columns).spread.reshape(centre.shape)
        # In rounded data a feature may never vary, or most windows may share one extreme. The
        # next value is then not far off.
        is_unvaried = spread <= LEAST_SPREAD
        extremes = features[..., EXTREMES] + features[..., :1] * [1, -1]
        is_unvaried[..., EXTREMES] |= medians(np.abs(extremes - medians(extremes))) <= LEAST_SPREAD
        factor /= np.maximum(spread, is_unvaried * _UNVARIED * np.abs(centre)) + LEAST_SPREAD
    return factor * ~_moving(kind, features, is_drifting)


def _moving(kind: str, features: HostArray, is_drifting: HostArray) -> HostArray:
    """Mark the level of each drifting channel, and its features that move on with its trend."""
    is_moving = np.zeros((*is_drifting.shape, features[0].size // is_drifting.size), bool)
    if is_drifting.any():
        stretches = features.reshape(_SETS, _STRETCHES, -1, *is_moving.shape)[0]
        is_moving = moves_on(medians(stretches.swapaxes(0, 1)))
        is_moving[..., LEVELS.get(kind, [])] = True
    return (is_moving & is_drifting[..., None]).reshape(features.shape[1:])


def _quantile(values: HostArray, share: float) -> HostArray:
    return np.sort(values, axis=0)[int(share * len(values))]  # type: ignore[no-any-return]


def _replacing(is_unfit: HostArray) -> HostArray:
    """Return each place along the first axis, or else the last fit one before it, in a ring."""
    own = np.arange(len(is_unfit)).reshape(-1, *[1] * (is_unfit.ndim - 1))
    latest = np.maximum.accumulate(np.where(is_unfit, -1, own), axis=0)
    return np.where(latest < 0, latest[-1], latest)
