"""Views of the windows of stacked series at one scale, and how odd a window is in each."""

from collections.abc import Mapping
from typing import NamedTuple

import numpy as np

from xpod._typing import Array, HostArray
from xpod.algorithms.series.features import POINTS, WIDTHS
from xpod.backends import backend_for
from xpod.kernels.indexing import positions
from xpod.kernels.matches import StoredWindows, mean_nearest
from xpod.savable import check_floats, require, saved_as

LEAST_SPREAD = 1e-3  # all views are in units near 1, so anything less is no signal
_APART_WHEN_NEW = 0.8
_LEVEL_SHARE = 0.8  # of a window's deviation


@saved_as("record.series_view")
class View(NamedTuple):
    """Stored windows, and the distances that are usual. The first axis is the series.

    A group is one channel, or all of them in a summary. A forecast needs no stored windows.
    """

    points: Array | None  # (series, groups, sets, windows, features) times `factor`
    starts: Array | None  # (series, groups, sets, windows) counted from the end of the training
    factor: Array | None  # (series, groups, features)
    usual: Array  # (series, groups) the median distance
    median: Array  # (series,) of the distance over all groups
    spread: Array  # (series,) from the median to a high quantile
    weight: Array  # (series,) in the sum of all views
    peak_weight: Array  # (series,) where this scale is the oddest for this kind of view

    def distances(self, features: Array, starts: Array, apart: Array) -> Array:
        """Return (windows, series, groups) for the windows at `starts` (windows, series).

        A stored window that starts less than `apart` (series,) away is no match.
        """
        if self.points is None:
            return features[..., 0]
        xp, (n_windows, n_series, n_groups, width) = backend_for(features).xp, features.shape
        shape = n_series, n_groups, n_windows

        def by_owner(array: Array, *shape: int) -> Array:
            return xp.reshape(xp.broadcast_to(array, shape), (-1, *shape[2:]))

        rows = xp.reshape(xp.moveaxis(features * self.factor, 0, 2), (-1, width))
        owners = positions(rows.shape[0], xp.astype(apart, xp.int32)) // n_windows
        stored = StoredWindows(
            by_owner(apart[:, None], n_series, n_groups),
            by_owner(self.starts, *self.points.shape[:-1]),
            by_owner(self.points, *self.points.shape),
        )
        own_starts = xp.reshape(by_owner(starts.T[:, None, :], *shape), (-1,))
        return xp.moveaxis(xp.reshape(mean_nearest(rows, owners, own_starts, stored), shape), 2, 0)

    def oddness(self, distances: Array) -> Array:
        """Return (windows, series): 0 for a median training window, and 1 for a high one."""
        return (overall(distances) - self.median) / self.spread

    def check_for(self, kind: str, n_series: int, n_channels: int) -> None:
        groups = 1 if kind == "summary" else n_channels
        if kind == "forecast":
            require(all(part is None for part in self[:3]), "a forecast stores windows")
        else:
            width = WIDTHS[kind] * n_channels // groups
            shape = check_floats("points", self.points, n_series, groups, None, None, width)
            check_floats("starts", self.starts, *shape[:-1])
            check_floats("factor", self.factor, n_series, groups, width)
        check_floats("usual", self.usual, n_series, groups)
        for name in "median", "spread", "weight", "peak_weight":
            check_floats(name, getattr(self, name), n_series)
        require((self.spread >= LEAST_SPREAD).all(), "a spread is too small")


@saved_as("record.series_scale")
class Scale(NamedTuple):
    """The views of every `stride`-th window of one length."""

    window: int
    stride: int
    views: dict[str, View]
    apart: Array  # (series,) the fewest steps between a window and its match
    tolerance: Array  # (series,) a window with more doubt about its timing is not judged
    # (series, channels, 2) how far a window's mean, and a step in its middle, usually reach
    levels: Array | None = None

    def for_new_steps(self, lengths: HostArray) -> "Scale":
        """Return the scale with an allowance for all that was fitted to series of these lengths.

        A series holds few long windows side by side, so their median is unsure. It is raised by
        about its standard error, and a match may lie a little nearer.
        """
        error = np.sqrt(self.window / lengths)
        views = {k: v._replace(median=v.median + error * v.spread) for k, v in self.views.items()}
        return self._replace(views=views, apart=_APART_WHEN_NEW * self.apart)

    def shifts(self, features: Mapping[str, Array]) -> Array:
        """Return (windows, series, channels, 2): above 1 where a level is off, and changes.

        A shift that is small beside the window's own movement is a spike or a changed rhythm.
        """
        xp, sizes = backend_for(self.levels).xp, abs(features["level"])
        return xp.where(sizes > _LEVEL_SHARE * features["deviation"], sizes / self.levels, 0.0)

    def check_for(self, n_series: int, n_channels: int) -> None:
        is_whole = type(self.window) is type(self.stride) is int and 0 < self.stride <= self.window
        is_whole = is_whole and self.stride.bit_count() == 1 and self.window % self.stride == 0
        require(is_whole and self.window < 2**31, "a window is not made of whole strides")
        require(type(self.views) is dict and self.views, "a scale has no views")
        for kind, view in self.views.items():
            require(isinstance(view, View), "a view has a wrong type")
            view.check_for(kind, n_series, n_channels)
        check_floats("apart", self.apart, n_series)
        check_floats("tolerance", self.tolerance, n_series)
        if self.levels is not None or self.views.keys() & {"outline", "shape"}:
            has_outline = "outline" in self.views and self.window == POINTS * self.stride
            require(has_outline and "statistics" in self.views, "an outline is missing")
            check_floats("levels", self.levels, n_series, n_channels, 2)
            require(np.all(np.asarray(self.levels) > 0), "a level's limit is not positive")


def overall(sizes: Array) -> Array:
    """Return the channels' sizes, along the last axis, as the length of one vector."""
    xp = backend_for(sizes).xp
    return sizes[..., 0] if sizes.shape[-1] == 1 else xp.sqrt(xp.sum(sizes * sizes, axis=-1))
