"""A 2-D map of the rows, for plots."""

from typing import NamedTuple

import numpy as np
from sklearn.utils.extmath import randomized_svd

from xpod._typing import HostArray
from xpod.savable import check_floats, require, saved_as

_LINEAR = 3.0  # values of up to about this size are left as they are


@saved_as("auto.projection")
class Projection(NamedTuple):
    """Two principal axes of features whose far values are drawn in, so that all rows fit."""

    center: HostArray  # (features,)
    scale: HostArray
    axes: HostArray  # (features, 2)
    origin: HostArray  # (2,)

    @np.errstate(over="ignore")
    def _drawn_in(self, Z: HostArray) -> HostArray:
        return _LINEAR * np.arcsinh(np.nan_to_num((Z - self.center) / (_LINEAR * self.scale)))  # type: ignore[no-any-return]

    def project(self, Z: HostArray) -> HostArray:
        return self._drawn_in(Z) @ self.axes - self.origin  # type: ignore[no-any-return]

    def turned_to(self, sample: HostArray) -> "Projection":
        """Return the projection on the axes of another sample."""
        drawn = self._drawn_in(sample)
        mean, axes = drawn.mean(axis=0), np.zeros_like(self.axes)
        found = randomized_svd(drawn - mean, min(2, *drawn.shape), n_iter=2, random_state=0)[2]
        axes[:, : len(found)] = found.T
        return self._replace(axes=axes, origin=mean @ axes)

    def check_for(self, n_features: int) -> None:
        check_floats("the map's centre", self.center, n_features)
        check_floats("the map's scale", self.scale, n_features)
        check_floats("the map's axes", self.axes, n_features, 2)
        check_floats("the map's origin", self.origin, 2)
        require((self.scale > 0).all(), "the map's scale is not positive")


def fit_projection(sample: HostArray, center: HostArray, scale: HostArray) -> Projection:
    """Learn the axes from a sample, in units of `scale`."""
    return Projection(center, scale, np.zeros((len(center), 2)), np.zeros(2)).turned_to(sample)
