"""From the user's units to a model's: centred, and near 1 in size."""

from typing import NamedTuple

import numpy as np

from xpod._typing import Array
from xpod.backends import backend_for, to_host
from xpod.savable import check_floats, saved_as


@saved_as("record.scaling")
class Scaling(NamedTuple):
    """``z = (x - center - residual) * factor``, column by column.

    The centre comes in two parts so that narrowing them to float32 loses nothing.
    """

    center: Array  # (columns,) exact in float32
    residual: Array  # (columns,)
    factor: Array  # (columns,)

    @property
    def n_features(self) -> int:
        return int(self.factor.shape[-1])

    @property
    def suits_float32(self) -> bool:
        """Whether the units are far enough from float32's denormals, which a GPU takes as 0."""
        return bool(np.abs(np.frexp(to_host(self.factor))[1]).max() <= 100)

    def check(self) -> None:
        (n_features,) = check_floats("factor", self.factor, None)
        check_floats("center", self.center, n_features)
        check_floats("residual", self.residual, n_features)


def no_scaling(n_features: int) -> Scaling:
    """Return the units that leave rows as they are."""
    zeros = np.zeros(n_features)
    return Scaling(zeros, zeros, zeros + 1)


def value_limit(largest_float: float) -> float:
    """Return the size at which scaled values are clipped, so that dot products stay finite."""
    return float(largest_float) * 2.0**-24


def centred(X: Array, scaling: Scaling) -> Array:
    """Return X less the centre, in the model's float type."""
    xp = backend_for(X).xp
    dtype = scaling.factor.dtype
    if dtype == xp.float32 and X.dtype in (xp.int32, xp.uint32):
        low_bits = X & 255  # float32 holds the other 24 exactly
        coarse = xp.astype(X - low_bits, dtype) - scaling.center + xp.astype(low_bits, dtype)
    else:
        coarse = xp.astype(X, dtype, copy=False) - scaling.center
    coarse -= scaling.residual  # in place: fresh memory costs more than the arithmetic
    return coarse


def rescale(X: Array, scaling: Scaling) -> Array:
    """Return X in the model's units and float type."""
    xp = backend_for(X).xp
    limit = value_limit(xp.finfo(scaling.factor.dtype).max)
    z = centred(X, scaling)
    z *= scaling.factor
    return xp.clip(z, -limit, limit)


def rescale_rows(X: Array, scaling: Scaling) -> tuple[Array, Array]:
    """Return X in the model's units, and the value from which each row's score is summed.

    That is 0, or NaN for a row that is not finite; such a row is replaced by zeros.
    """
    xp = backend_for(X).xp
    z = rescale(X, scaling)
    # A NaN in the scaling spoils every row in the same way.
    finite = xp.broadcast_to(xp.all(xp.isfinite(scaling.factor)), X.shape[:1])
    if xp.isdtype(X.dtype, "real floating"):
        finite = finite & xp.all(xp.isfinite(X), axis=1)
    return xp.where(finite[:, None], z, 0.0), xp.where(finite, xp.zeros_like(z[:, 0]), xp.nan)
