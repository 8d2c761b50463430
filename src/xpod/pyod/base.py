"""A real subclass of PyOD's `BaseDetector` around one of xpod's detectors."""

from abc import abstractmethod
from numbers import Integral, Real
from typing import Any, ClassVar, Self

import numpy as np
from sklearn.base import BaseEstimator
from sklearn.utils import check_array, check_random_state
from sklearn.utils.validation import check_is_fitted

from xpod._typing import HostArray
from xpod.detectors.base import TableDetector
from xpod.engine.checks import check_number
from xpod.engine.thresholds import scores_only
from xpod.kernels.fingerprints import KnownRows, fingerprints, substitute
from xpod.kernels.scaling import Scaling, no_scaling

try:
    from pyod.models.base import BaseDetector
except ImportError as error:
    raise ImportError(
        "xpod.pyod needs PyOD, which cannot be imported. "
        'In xpod\'s folder, run: pip install ".[pyod]"'
    ) from error


class Adapter(BaseDetector):  # type: ignore[misc]
    """Scores come from `detector_`, and all that follows from scores is PyOD's own code."""

    # Parameters that would change the result and that xpod lacks, with their one value.
    _fixed: ClassVar[dict[str, Any]] = {}
    # In most of PyOD's detectors, `decision_function` repeats a training row's training score.
    # Ours take every row as new, so such rows have to be recognised.
    _recognises_rows: ClassVar[bool] = True

    get_params = BaseEstimator.get_params  # PyOD's can drop one of the process's warning filters

    def __post_init__(self) -> None:
        super().__init__(self.contamination)

    @abstractmethod
    def _detector(self, X: HostArray) -> TableDetector:
        """Return the unfitted detector, but for the parameters that `fit` sets."""

    def _describe(self, X: HostArray) -> None:
        """Set the fitted attributes that PyOD has for this detector."""

    def _converted(self, scores: HostArray) -> HostArray:
        """Return scores in PyOD's convention."""
        return scores

    def fit(self, X: Any, y: Any = None) -> Self:
        """Fit, and set `decision_scores_`, `threshold_` and `labels_`. `y` is ignored."""
        for name, value in self._fixed.items():
            if getattr(self, name) is not value and not np.array_equal(getattr(self, name), value):
                raise self._lacking(name, f"Only {value!r} is.")
        X = self._checked(X)
        detector = self._detector(X).set_params(n_jobs=getattr(self, "n_jobs", None))
        if hasattr(self, "random_state"):
            detector.set_params(random_state=_seed(self.random_state))
        if isinstance(self.contamination, Real):
            detector.set_params(contamination=self.contamination)
        with scores_only():
            detector.fit(X)
        self.detector_: Any = detector
        self.n_features_in_ = X.shape[1]
        self._set_n_classes(y)
        self._describe(X)
        self.decision_scores_ = self._converted(detector.decision_scores_.astype(float))
        self._known: KnownRows | None = None
        if self._recognises_rows:
            differs = self.decision_function(X) != self.decision_scores_
            self._known = _known_rows(X[differs], self.decision_scores_[differs])
        self._process_decision_scores()
        return self

    def decision_function(self, X: Any) -> HostArray:
        """Return one score for each row; higher is more anomalous."""
        check_is_fitted(self, "detector_")
        X = self._checked(X)
        scores = self._converted(self.detector_.decision_function(X).astype(float))
        return scores if self._known is None else substitute(scores, _keys(X), self._known)

    def _checked(self, X: Any) -> Any:
        # The detector names a cell that is not finite.
        sparse = False if self._recognises_rows else "csr"
        return check_array(X, accept_sparse=sparse, ensure_all_finite=False)

    def _lacking(self, name: str, remedy: str) -> ValueError:
        return ValueError(
            f"{name}={getattr(self, name)!r} is not supported by xpod.pyod.{type(self).__name__}. "
            f"{remedy} PyOD's own class has it."
        )


def count_samples(max_samples: Any, n_rows: int, automatic: int) -> Any:
    """Read PyOD's `max_samples`: a count, a share of the rows or ``"auto"``."""
    if isinstance(max_samples, Integral):
        return min(max_samples, n_rows)
    if max_samples == "auto":
        return min(automatic, n_rows)
    share = check_number("max_samples, unless a count or 'auto',", max_samples, 0, 1, "(]")
    return max(1, int(share * n_rows))


def in_users_units(z: HostArray, scaling: Scaling) -> HostArray:
    """Undo `kernels.scaling.rescale`."""
    return z / scaling.factor + scaling.residual + scaling.center  # type: ignore[no-any-return]


def _seed(random_state: Any) -> Any:
    """Return a number. As in PyOD, None follows ``numpy.random.seed``."""
    if isinstance(random_state, Integral):
        return random_state
    return int(check_random_state(random_state).randint(2**31 - 1))


def _known_rows(X: HostArray, scores: HostArray) -> KnownRows | None:
    """Return the table of these rows. Copies are merged, since they would slow each look-up."""
    if len(X) == 0:
        return None
    keys = _keys(X)
    _, order = np.unique(keys[:, 0] * np.int64(2**32) + keys[:, 1].view("u4"), return_index=True)
    return KnownRows(keys[order].T.copy(), scores[order])


def _keys(X: HostArray) -> HostArray:
    return fingerprints(X, no_scaling(X.shape[1]))  # type: ignore[no-any-return]
