"""When a model's own rows look so much more ordinary than new ones that it matters.

The bias matters from 5% of the scores' standard deviation, which turns 1% of false alarms
into 1.14%. Below that, scores keep their textbook definitions.
"""

import math

_NEGLIGIBLE = 0.05


def overfits_covariance(n_rows: int, n_features: int) -> bool:
    """Return whether the bias matters for squared Mahalanobis distances."""
    shift = n_features * (n_features + 2) / n_rows
    return shift > _NEGLIGIBLE * math.sqrt(2 * n_features)


def overfits_histograms(n_rows: int, n_features: int, n_bins: float) -> bool:
    """Return whether the bias matters for the sum of the columns' log densities."""
    return n_features * n_bins / n_rows > _NEGLIGIBLE * math.sqrt(n_features)
