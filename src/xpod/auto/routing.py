"""Which detectors suit a table: two for every table, and a third by its profile."""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from xpod._typing import HostArray
from xpod.auto.config import AnomalyConfig
from xpod.auto.members import pyod_engine
from xpod.registry import DETECTORS

# A cluster of anomalies hides from a distance unless the neighbourhood is larger than it is.
_NEIGHBOURS = 25


class Profile(NamedTuple):
    """What routing knows of the columns that the detectors will see."""

    n_rows: int
    n_features: int
    n_numbers: int  # of the features, those that are quantities and not indicators or dates
    tied_share: float  # of those, the ones in which one value fills half of the rows; 1 if none

    @classmethod
    def of(cls, sample: HostArray, is_number: HostArray, n_rows: int) -> "Profile":
        """Describe a sample of the matrix that the detectors will see."""
        numbers, half = sample.T[is_number], len(sample) // 2
        medians = np.partition(numbers, half)[:, half, None]
        is_tied = 2 * np.count_nonzero(numbers == medians, axis=1) >= len(sample)
        return cls(
            n_rows, sample.shape[1], len(numbers), float(is_tied.mean()) if len(numbers) else 1.0
        )


class Evidence(NamedTuple):
    """Mean ROC-AUC in percent on the ADBench tables of a route, from bench/auto_accuracy.py."""

    tables: int
    wins: int  # tables on which the route beats ADEngine
    served: float
    adengine: float
    alone: dict[str, float]  # for each of the route's detectors

    @property
    def confidence(self) -> float:
        """The chance of a win on one more such table, by Laplace's rule of succession."""
        return round((self.wins + 1) / (self.tables + 2), 2)

    def about(self, name: str) -> str:
        return (
            f"Mean ROC-AUC on {self.tables} labelled tables of this kind: {self.alone[name]:.1f} "
            f"alone and {self.served:.1f} in this ensemble, against {self.adengine:.1f} for "
            f"PyOD's ADEngine, which the ensemble beats on {self.wins}."
        )


class Route(NamedTuple):
    """A row of the routing table."""

    name: str
    applies: Callable[[Profile], bool]
    evidence: Evidence

    @property
    def detectors(self) -> list[str]:
        return list(self.evidence.alone)


ROUTES = (  # the first that applies is taken
    Route(
        "tied",
        lambda table: table.tied_share >= 0.5,
        Evidence(9, 5, 80.9, 77.8, {"rshash": 79.9, "lesinn": 77.2, "ecod": 81.8}),
    ),
    Route(
        "narrow",
        lambda table: table.n_numbers <= min(10, table.n_rows / 20),
        Evidence(5, 3, 74.0, 71.0, {"rshash": 73.6, "lesinn": 74.3, "pca": 73.7}),
    ),
    Route(
        "small",
        lambda table: table.n_rows <= 5000,
        Evidence(8, 4, 79.1, 78.6, {"rshash": 76.3, "lesinn": 80.0, "knn": 80.4}),
    ),
    Route(
        "large",
        lambda table: True,
        Evidence(5, 4, 75.1, 71.9, {"rshash": 76.0, "lesinn": 73.7}),
    ),
)
_REASONS = {
    "rshash": "Every table: it finds thinly filled regions of a few columns at a time.",
    "lesinn": "Every table: it finds rows far from all others, and keeps rising with distance.",
    "ecod": "The columns mostly hold a few common values, so it counts the rare ones.",
    "pca": "With few numeric columns and many rows, the covariance shows a broken correlation.",
    "knn": "With few rows, exact neighbours are cheap and follow the shape of the data.",
}


class Choice(NamedTuple):
    """A detector to fit, and why."""

    name: str
    parameters: dict[str, Any]
    reason: str = ""
    confidence: float = 1.0
    evidence: str = ""
    sees_numbers_only: bool = False


def parameters_for(name: str, n_rows: int) -> dict[str, Any]:
    """Return a routed detector's settings. Past 1,024 rows, no model grows with the table."""
    neighbours = max(1, min(_NEIGHBOURS, n_rows // 5))
    settings: dict[str, dict[str, Any]] = {
        "rshash": {"n_estimators": 300, "max_samples": 256},
        "lesinn": {"n_estimators": 100, "max_samples": min(16, max(4, n_rows // _NEIGHBOURS))},
        "ecod": {"max_samples": 1024},
        "pca": {"method": "mahalanobis"},
        "knn": {"n_neighbors": neighbours, "max_samples": 512},
    }
    return settings[name]


def route_for(profile: Profile) -> Route:
    """Return the row of the routing table that a table falls under."""
    return next(route for route in ROUTES if route.applies(profile))


def choose(profile: Profile, config: AnomalyConfig) -> list[Choice]:
    """Return the detectors that the configuration calls for."""
    if config.mode == "single":
        return [Choice(_our_name(config.detector_name), config.detector_params)]
    if config.router == "pyod":
        return _follow_pyod(profile)
    route = route_for(profile)
    return [
        Choice(
            name,
            parameters_for(name, profile.n_rows),
            _REASONS[name],
            route.evidence.confidence,
            route.evidence.about(name),
            # To a covariance, a category that holds 2% of the rows is 7 deviations out.
            sees_numbers_only=name == "pca",
        )
        for name in route.detectors
    ]


def _our_name(name: str) -> str:
    return name.lower() if name.lower() in DETECTORS else name


def _follow_pyod(profile: Profile) -> list[Choice]:
    plan = pyod_engine("router='pyod'").plan_detection(
        {"data_type": "tabular", "n_samples": profile.n_rows, "n_features": profile.n_features}
    )
    return [
        Choice(
            _our_name(step["detector_name"]),
            {name: value for name, value in step["params"].items() if name != "contamination"},
            step["reason"],
            step["confidence"],
            f"PyOD's ADEngine cites {', '.join(step['evidence']) or 'nothing'}.",
        )
        for step in [plan, *plan["alternatives"]]
    ]
