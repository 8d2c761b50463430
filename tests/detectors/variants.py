"""Every registered detector, and the settings that take other code paths."""

from functools import partial

import xpod
from xpod.registry import DETECTORS

REGISTERED = {name: partial(detector, random_state=0) for name, detector in DETECTORS.items()}
VARIANTS = {
    **REGISTERED,
    "eif-sparse": partial(xpod.ExtendedIsolationForestDetector, 30, 64, 1, random_state=0),
    "knn-sampled": partial(
        xpod.KNNDetector, 4, "median", random_state=0, max_samples=150, standardize=True
    ),
    "knn-mahalanobis": partial(xpod.KNNDetector, metric="mahalanobis"),
    "knn-cosine": partial(xpod.KNNDetector, metric="cosine"),
    "lesinn-cosine": partial(xpod.LeSiNNDetector, random_state=0, metric="cosine"),
    "cblof-weighted": partial(xpod.CBLOFDetector, 3, random_state=0, use_weights=True),
    "mixture": partial(xpod.GMMDetector, 3, degrees_of_freedom=8, random_state=0),
    "mahalanobis": partial(xpod.PCADetector, method="mahalanobis"),
}
