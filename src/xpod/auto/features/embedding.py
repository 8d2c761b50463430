"""A 2-D map of the rows, for plots."""

from typing import NamedTuple

import numpy as np

from xpod._typing import Array, HostArray
from xpod.algorithms.robust import robust_scale
from xpod.auto.features.baseline import units
from xpod.auto.features.reading import Reader
from xpod.backends import backend_for
from xpod.engine.placement import to_device
from xpod.savable import check_floats, require, saved_as

_LINEAR = 3.0  # values of up to about this size are left as they are
_DIRECTIONS = 12  # among which the two axes are sought


@saved_as("auto.projection")
class Projection(NamedTuple):
    """Two principal axes of features whose far values are drawn in, so that all rows fit."""

    center: HostArray  # (features,)
    scale: HostArray
    axes: HostArray  # (features, 2)
    origin: HostArray  # (2,)

    @np.errstate(over="ignore")
    def _drawn_in(self, Z: Array) -> Array:
        xp = backend_for(Z).xp
        return _LINEAR * xp.asinh(xp.clip((Z - self.center) / (_LINEAR * self.scale), -1e30, 1e30))

    def project(self, Z: Array) -> Array:
        backend = backend_for(Z)
        own = to_device(self, backend, backend.widest_float)
        wide = getattr(backend.xp, backend.widest_float.name)
        return backend.matmul(own._drawn_in(backend.xp.astype(Z, wide)), own.axes) - own.origin

    def turned_to(self, sample: HostArray) -> "Projection":
        """Return the projection on the axes of another sample."""
        drawn = self._drawn_in(sample)
        mean, axes = drawn.mean(axis=0), np.zeros_like(self.axes)
        centred = drawn - mean
        span = np.random.default_rng(0).normal(size=(len(mean), _DIRECTIONS))
        for _ in range(3):  # each round turns the span further towards the leading axes
            span = np.linalg.qr(centred.T @ (centred @ span))[0]
        found = np.linalg.svd(centred @ span, full_matrices=False)[2][:2] @ span.T
        axes[:, : len(found)] = found.T
        return self._replace(axes=axes, origin=mean @ axes)

    def check_for(self, n_features: int) -> None:
        check_floats("the map's centre", self.center, n_features)
        check_floats("the map's scale", self.scale, n_features)
        check_floats("the map's axes", self.axes, n_features, 2)
        check_floats("the map's origin", self.origin, 2)
        require((self.scale > 0).all(), "the map's scale is not positive")


def fit_projection(reader: Reader, sample: HostArray, most: int) -> Projection:
    """Learn the axes from up to `most` rows of a sample of values."""
    Z = reader.encode(sample[:: -(-len(sample) // most)]).astype(np.float64)
    center, scale = np.zeros(Z.shape[1]), np.ones(Z.shape[1])
    if reader.encoding is None:  # the features are in the user's units
        center = np.median(Z, axis=0)
        scale = units(robust_scale(Z / 2 - center / 2).spread, center)
    return Projection(center, scale, np.zeros((len(center), 2)), np.zeros(2)).turned_to(Z)
