"""The detectors that measure distances to stored rows or centres."""

from dataclasses import dataclass
from typing import Any, ClassVar

import numpy as np

from xpod._typing import HostArray
from xpod.detectors.cblof import CBLOFDetector
from xpod.detectors.inne import INNEDetector
from xpod.detectors.knn import KNNDetector
from xpod.detectors.lesinn import LeSiNNDetector
from xpod.detectors.lof import LOFDetector
from xpod.pyod.base import Adapter, count_samples, in_users_units


class _Neighbours(Adapter):
    _recognises_rows = False  # in PyOD too, a training row is then its own neighbour

    def _metric(self) -> Any:
        """Return xpod's `metric` for scikit-learn's three parameters."""
        given = dict(self.metric_params or {})
        if self.metric == "mahalanobis" and len(given) == 1 and given.keys() <= {"V", "VI"}:
            return given["V"] if "V" in given else np.linalg.inv(given["VI"])
        if given:
            raise self._lacking("metric_params", "Only V or VI of 'mahalanobis' is.")
        if self.metric == "minkowski" and self.p != 2:
            raise self._lacking("p", "Only 2 is.")
        if self.metric in ("minkowski", "euclidean", "l2"):
            return "euclidean"
        if self.metric not in ("cosine", "mahalanobis"):
            raise self._lacking("metric", "The Euclidean, 'cosine' and 'mahalanobis' are.")
        return self.metric


@dataclass(eq=False, repr=False)
class KNN(_Neighbours):
    """`xpod.KNNDetector`."""

    contamination: Any = 0.1
    n_neighbors: int = 5
    method: str = "largest"
    radius: float = 1.0
    algorithm: str = "auto"
    leaf_size: int = 30
    metric: Any = "minkowski"
    p: float = 2
    metric_params: dict[str, Any] | None = None
    n_jobs: int | None = 1

    def _detector(self, X: HostArray) -> KNNDetector:
        return KNNDetector(self.n_neighbors, self.method, metric=self._metric())


@dataclass(eq=False, repr=False)
class LOF(_Neighbours):
    """`xpod.LOFDetector`, in which copies of a row count as one point."""

    n_neighbors: int = 20
    algorithm: str = "auto"
    leaf_size: int = 30
    metric: Any = "minkowski"
    p: float = 2
    metric_params: dict[str, Any] | None = None
    contamination: Any = 0.1
    n_jobs: int | None = 1
    novelty: bool = True

    def _detector(self, X: HostArray) -> LOFDetector:
        return LOFDetector(self.n_neighbors, metric=self._metric())

    def _describe(self, X: HostArray) -> None:
        self.n_neighbors_ = len(self.detector_.model_.weights)


@dataclass(eq=False, repr=False)
class INNE(Adapter):
    """`xpod.INNEDetector`."""

    n_estimators: int = 200
    max_samples: int | float | str = "auto"
    contamination: Any = 0.1
    random_state: Any = None

    def _detector(self, X: HostArray) -> INNEDetector:
        return INNEDetector(self.n_estimators, count_samples(self.max_samples, len(X), 8))

    def _describe(self, X: HostArray) -> None:
        self.max_samples_ = self.detector_.max_samples


@dataclass(eq=False, repr=False)
class LeSiNN(Adapter):
    """`xpod.LeSiNNDetector`."""

    n_estimators: int = 50
    max_samples: int | float | str = "auto"
    contamination: Any = 0.1
    random_state: Any = None
    metric: str = "euclidean"

    def _detector(self, X: HostArray) -> LeSiNNDetector:
        size = count_samples(self.max_samples, len(X), 8)
        return LeSiNNDetector(self.n_estimators, size, metric=self.metric)


@dataclass(eq=False, repr=False)
class CBLOF(Adapter):
    """`xpod.CBLOFDetector`. Its clusters are numbered from the largest."""

    n_clusters: int = 8
    contamination: Any = 0.1
    clustering_estimator: Any = None
    alpha: float = 0.9
    beta: float = 5
    use_weights: bool = False
    check_estimator: bool = False
    random_state: Any = None
    n_jobs: int | None = 1

    _fixed: ClassVar = {"clustering_estimator": None}

    def _detector(self, X: HostArray) -> CBLOFDetector:
        return CBLOFDetector(self.n_clusters, self.alpha, self.beta, use_weights=self.use_weights)

    @np.errstate(over="ignore")
    def _describe(self, X: HostArray) -> None:
        model = self.detector_.model_
        self.cluster_centers_ = in_users_units(model.clusters.points, model.scaling)
        self.n_clusters_, large = len(self.cluster_centers_), model.large.points.shape[1]
        self.cluster_labels_ = model.cluster_of(X)
        self.cluster_sizes_ = np.bincount(self.cluster_labels_, minlength=self.n_clusters_)
        parts = np.split(np.arange(self.n_clusters_), [large])
        self.large_cluster_labels_, self.small_cluster_labels_ = parts
        self._clustering_threshold = large
        self._large_cluster_centers = self.cluster_centers_[:large]

    @property
    def clustering_estimator_(self) -> Any:
        """A scikit-learn ``KMeans`` with these centres and labels."""
        from sklearn.cluster import KMeans

        centres = self.cluster_centers_
        estimator = KMeans(len(centres), init=centres, n_init=1, max_iter=1).fit(centres)
        estimator.labels_ = self.cluster_labels_
        return estimator
