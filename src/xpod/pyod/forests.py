"""The forests."""

from dataclasses import dataclass
from numbers import Integral, Real
from typing import Any, ClassVar

import numpy as np

from xpod._typing import HostArray
from xpod.algorithms.forest import sampled_rows
from xpod.algorithms.tree_view import Tree
from xpod.detectors.extended_forest import ExtendedIsolationForestDetector
from xpod.detectors.isolation_forest import IsolationForestDetector
from xpod.pyod.base import Adapter, count_samples

_EXPLAINED_ROWS = 256


class _Forest(Adapter):
    def _describe(self, X: HostArray) -> None:
        self.max_samples_ = self.detector_.max_samples
        flagged = np.flatnonzero(self.detector_.labels_)
        self._outliers = X[flagged[:: len(flagged) // _EXPLAINED_ROWS + 1]]

    @property
    def estimators_(self) -> list[Tree]:
        """One `xpod.algorithms.tree_view.Tree` for each tree."""
        return self.detector_.estimators_  # type: ignore[no-any-return]

    @property
    def estimators_samples_(self) -> list[HostArray]:
        """The positions of the rows that each tree was grown on."""
        fitted, n_rows = self.detector_, len(self.labels_)
        return list(sampled_rows(fitted.model_, n_rows, self.max_samples_, fitted.random_state))

    @property
    def feature_importances_(self) -> HostArray:
        """Each column's share in the explanations of the flagged training rows."""
        parts = self.detector_.explain(self._outliers).sum(axis=0, dtype=float)
        return parts / (parts.sum() or 1)  # type: ignore[no-any-return]


@dataclass(eq=False, repr=False)
class IForest(_Forest):
    """`xpod.IsolationForestDetector`, with its scores shifted so that outliers are above 0."""

    n_estimators: int = 100
    max_samples: int | float | str = "auto"
    contamination: Any = 0.1
    max_features: float = 1.0
    bootstrap: bool = False
    n_jobs: int | None = 1
    behaviour: str = "old"
    random_state: Any = None
    verbose: int = 0

    _fixed: ClassVar = {"bootstrap": False}

    def _detector(self, X: HostArray) -> IsolationForestDetector:
        if self.max_features != (X.shape[1] if isinstance(self.max_features, Integral) else 1):
            raise self._lacking("max_features", "Each tree may cut every column.")
        size = count_samples(self.max_samples, len(X), 256)
        return IsolationForestDetector(self.n_estimators, size, verbose=bool(self.verbose))

    def _describe(self, X: HostArray) -> None:
        super()._describe(X)
        self.estimators_features_ = [np.arange(X.shape[1])] * self.n_estimators
        self.offset_ = -self.detector_.threshold_ if isinstance(self.contamination, Real) else -0.5

    def _converted(self, scores: HostArray) -> HostArray:
        return scores + self.offset_


@dataclass(eq=False, repr=False)
class EIF(_Forest):
    """`xpod.ExtendedIsolationForestDetector`, whose scores are in (0, 1]."""

    n_estimators: int = 100
    max_samples: int | float | str = "auto"
    extension_level: int | None = None
    contamination: Any = 0.1
    random_state: Any = None

    def _detector(self, X: HostArray) -> ExtendedIsolationForestDetector:
        size = count_samples(self.max_samples, len(X), 256)
        return ExtendedIsolationForestDetector(self.n_estimators, size, self.extension_level)
