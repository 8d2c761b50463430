"""The detectors that count rows: in tails, bins or cells."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from xpod._typing import HostArray
from xpod.detectors.copod import COPODDetector
from xpod.detectors.ecod import ECODDetector
from xpod.detectors.hbos import HBOSDetector
from xpod.detectors.loda import LODADetector
from xpod.detectors.rshash import RSHashDetector
from xpod.pyod.base import Adapter, count_samples


@dataclass(eq=False, repr=False)
class _Tails(Adapter):
    contamination: Any = 0.1
    n_jobs: int | None = 1

    def _describe(self, X: HostArray) -> None:
        self.X_train = X

    @property
    def O(self) -> HostArray:  # noqa: E743
        """Each column's term in each training score."""
        stored = self.detector_.model_._replace(itself=np.zeros(()))
        return stored.terms(self.X_train).T  # type: ignore[no-any-return]

    def explain_outlier(self, ind: int, *options: Any, **named: Any) -> Any:
        """Draw PyOD's plot of a training row's terms."""
        from pyod.models.ecod import ECOD

        return ECOD.explain_outlier(self, ind, *options, **named)


class ECOD(_Tails):
    """`xpod.ECODDetector`, in which a new row's score does not depend on its batch."""

    def _detector(self, X: HostArray) -> ECODDetector:
        return ECODDetector()


class COPOD(_Tails):
    """`xpod.COPODDetector`, in which a new row's score does not depend on its batch."""

    def _detector(self, X: HostArray) -> COPODDetector:
        return COPODDetector()


@dataclass(eq=False, repr=False)
class HBOS(Adapter):
    """`xpod.HBOSDetector`."""

    n_bins: int | str = 10
    alpha: float = 0.1
    tol: float = 0.5
    contamination: Any = 0.1

    def _detector(self, X: HostArray) -> HBOSDetector:
        return HBOSDetector(_bins(self.n_bins), self.alpha, self.tol)

    def _describe(self, X: HostArray) -> None:
        model = self.detector_.model_
        is_auto = isinstance(self.n_bins, str)  # then a column may repeat its last edge
        edges = [each[: np.argmax(each) + 1] if is_auto else each for each in model.edges]
        counts = [held[: len(each) - 1] for held, each in zip(model.counts, edges, strict=True)]
        densities = [held / held.mean() / np.ptp(e) for held, e in zip(counts, edges, strict=True)]
        arranged: Any = list if is_auto else np.column_stack
        self.bin_edges_, self.hist_ = arranged(edges), arranged(densities)


@dataclass(eq=False, repr=False)
class LODA(Adapter):
    """`xpod.LODADetector`."""

    contamination: Any = 0.1
    n_bins: int | str = 10
    n_random_cuts: int = 100
    random_state: Any = None

    def _detector(self, X: HostArray) -> LODADetector:
        return LODADetector(_bins(self.n_bins), self.n_random_cuts)

    def _describe(self, X: HostArray) -> None:
        trees = self.detector_.model_.trees
        self.projections_ = np.zeros((self.n_random_cuts, X.shape[1]))
        np.put_along_axis(self.projections_, trees.columns[:, 1], trees.normals[:, 1], axis=1)


@dataclass(eq=False, repr=False)
class RSHash(Adapter):
    """`xpod.RSHashDetector`."""

    n_estimators: int = 100
    max_samples: int | float | str = "auto"
    contamination: Any = 0.1
    random_state: Any = None

    def _detector(self, X: HostArray) -> RSHashDetector:
        return RSHashDetector(self.n_estimators, count_samples(self.max_samples, len(X), 1000))


def _bins(n_bins: int | str) -> int | str:
    return n_bins.lower() if isinstance(n_bins, str) else n_bins
