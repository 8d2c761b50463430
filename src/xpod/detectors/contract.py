"""PyOD's contract: everything that follows from training scores and a scoring function."""

import math
import warnings
from abc import ABC, abstractmethod
from collections.abc import Callable
from functools import partial
from numbers import Real
from typing import Any, Self

import numpy as np
from sklearn.base import BaseEstimator
from sklearn.exceptions import NotFittedError
from sklearn.utils import ClassifierTags

from xpod._typing import Array
from xpod.backends import backend_for, is_dask, to_host
from xpod.detectors.virtual_base import register_with_pyod
from xpod.engine.scorer import Postprocess, scores_alone
from xpod.engine.thresholds import Threshold, check_contamination, fit_threshold
from xpod.engine.training import TrainingScores
from xpod.savable import check_floats

# From a detector's threshold and a block's scores to what the caller wants of each row.
Decide = Callable[[Threshold, Array], tuple[Array, ...]]


class Detector(BaseEstimator, ABC):  # type: ignore[misc]
    """What every detector offers. A higher score is more anomalous, and 1 labels an outlier.

    Where PyOD is installed, this is a virtual subclass of its ``BaseDetector``.
    Arrays come back in the library and on the device of the input.

    Attributes
    ----------
    decision_scores_ : array of shape (n_rows,)
        The scores of the training rows.
    threshold_ : float
        The ``1 - contamination`` quantile of those scores. With a PyThresh object, as in
        PyOD, that object's threshold in its own normalised units.
    labels_ : array of shape (n_rows,)
        ``decision_scores_ > threshold_`` as integers, or the PyThresh object's labels.
    n_features_in_ : int
        The number of columns.
    feature_names_in_ : array of str
        The column names, if fitted on a frame whose names are all text.
    """

    contamination: Any

    @abstractmethod
    def _fit_scores(self, X: Any) -> Array:
        """Fit, and return the training scores."""

    @abstractmethod
    def _score(self, X: Any, postprocess: Postprocess) -> tuple[Array, ...]:
        """Return `postprocess` of the scores, which may be applied block by block."""

    @abstractmethod
    def _fitted_state(self) -> dict[str, Any]:
        """Return what `_fit_scores` has learnt, for a model file."""

    @abstractmethod
    def _restore(self, state: dict[str, Any]) -> None:
        """Check and take over what `_fitted_state` returned."""

    def fit(self, X: Any, y: Any = None) -> Self:
        """Fit the model, score the training rows, and set the threshold.

        Parameters
        ----------
        X : array, sparse matrix, numeric frame or nested lists of shape (n_rows, n_features)
            Finite numbers. It is not modified.
        y : ignored
            As in PyOD, giving it warns and only sets the width of `predict_proba`.
        """
        check_contamination(self.contamination)
        classes = 2 if y is None else _count_classes(y)
        before = dict(vars(self))
        try:
            with backend_for(X).active():
                scores = self._fit_scores(X)
                # Several statistics read them, and Dask would compute them for each.
                self._adopt_scores(scores.persist() if is_dask(scores) else scores)
                threshold, labels = fit_threshold(self._training, self.contamination)
        except BaseException:
            self.__dict__ = before  # not a new model with the old threshold
            raise
        self._classes = classes
        if backend_for(labels).is_lazy:  # what was kept would be lost with its cluster
            self.decision_scores_ = self._training.scores = scores
            labels = threshold.labels(scores)
        self._adopt_threshold(threshold, labels)
        return self

    def set_contamination(self, contamination: Any) -> Self:
        """Move `threshold_` and `labels_` to a new contamination, without a refit."""
        self._check_fitted()
        check_contamination(contamination)
        with backend_for(self.decision_scores_).active():
            self._adopt_threshold(*fit_threshold(self._training, contamination))
        self.contamination = contamination
        return self

    def _adopt_scores(self, scores: Array) -> None:
        self._training = TrainingScores(scores)
        self.decision_scores_ = scores
        # PyOD's names for these two.
        self._mu, self._sigma = self._training.mean, self._training.deviation

    def _adopt_threshold(self, threshold: Threshold, labels: Array) -> None:
        self._threshold, self.labels_ = threshold, labels

    @property
    def threshold_(self) -> float:
        return self._threshold.value

    @threshold_.setter
    def threshold_(self, value: float) -> None:
        threshold = Threshold(self._training, float(value), self._threshold.share)
        with backend_for(self.decision_scores_).active():
            self._adopt_threshold(threshold, threshold.labels(self.decision_scores_))

    def decision_function(self, X: Any) -> Array:
        """Return one score for each row, taken as new data."""
        self._check_fitted()
        return self._score(X, scores_alone)[0]

    def predict(self, X: Any, return_confidence: bool = False) -> Any:
        """Return 1 for each outlier and 0 for each inlier, or ``(labels, confidence)``."""

        def decide(rule: Threshold, scores: Array) -> tuple[Array, ...]:
            labels = rule.labels(scores)
            return (labels, rule.confidence(scores, labels)) if return_confidence else (labels,)

        return self._decide(X, decide)

    def predict_proba(self, X: Any, method: str = "linear", return_confidence: bool = False) -> Any:
        """Return the columns ``[1 - p, p]``, or those and the confidence.

        ``p`` is the score scaled to [0, 1]: by the training range (``"linear"``) or by the
        Gaussian error function (``"unify"``). For a calibrated number, see `p_values`.
        """
        if method not in ("linear", "unify"):
            raise ValueError(f"method must be 'linear' or 'unify', got {method!r}.")

        def decide(rule: Threshold, scores: Array) -> tuple[Array, ...]:
            backend, p = backend_for(scores), getattr(rule.training, method)(scores)
            columns = backend.side_by_side([1 - p, p, *(p * 0 for _ in range(2, self._classes))])
            if return_confidence:
                return columns, rule.confidence(scores, rule.labels(scores))
            return (columns,)

        return self._decide(X, decide)

    def predict_confidence(self, X: Any) -> Array:
        """Return the chance that each label would stand if the training set were redrawn."""
        return self._decide(X, lambda rule, scores: (rule.confidence(scores, rule.labels(scores)),))

    def p_values(self, X: Any) -> Array:
        """Return the share of training rows that score at least as high, counting the new one.

        For rows like the training rows it is close to uniform, so flagging
        ``p_values(X) <= 0.01`` raises about 1% false alarms.
        """
        return self._decide(X, lambda rule, scores: (rule.training.p_values(scores),), labels=False)

    def predict_with_rejection(
        self,
        X: Any,
        T: float = 32,
        return_stats: bool = False,
        delta: float = 0.1,
        c_fp: float = 1,
        c_fn: float = 1,
        c_r: float = -1,
    ) -> Any:
        """Return the labels, with -2 where the confidence is below ``1 - exp(-T)``.

        With `return_stats`, return ``(labels, list(compute_rejection_stats(...)))``.
        """
        self._check_fitted()
        cutoff = self.rejection_threshold_ = 1 - 2 * math.exp(-T)
        labels = self._decide(X, lambda rule, scores: (rule.labels_or_rejected(scores, cutoff),))
        if return_stats:
            return labels, list(self.compute_rejection_stats(T, delta, c_fp, c_fn, c_r))
        return labels

    def compute_rejection_stats(
        self,
        T: float = 32,
        delta: float = 0.1,
        c_fp: float = 1,
        c_fn: float = 1,
        c_r: float = -1,
        verbose: bool = False,
    ) -> tuple[float, float, float]:
        """Return the expected rejection rate, a bound on that rate, and a bound on the cost.

        The bound on the rate holds with probability ``1 - delta``. `c_fp`, `c_fn` and `c_r`
        are the costs of a false alarm, a miss and a rejection; a negative `c_r` stands for
        the contamination.
        """
        if not 0 < delta < 1:
            warnings.warn(f"delta must be in (0, 1), got {delta!r}; using 0.1.", stacklevel=2)
            delta = 0.1
        stats = self._fitted_threshold().rejection_stats(T, delta, c_fp, c_fn, c_r)
        if verbose:
            print(
                "Rejection rate: {:.4f} expected, at most {:.4f}. Cost: at most {:.4f}.".format(
                    *stats
                )
            )
        return stats

    def fit_predict(self, X: Any, y: Any = None) -> Array:
        """Fit, and return `labels_`."""
        return self.fit(X, y).labels_

    def fit_predict_score(self, X: Any, y: Any, scoring: str = "roc_auc_score") -> float:
        """Fit, then print and return ROC-AUC or, for ``"prc_n_score"``, precision at rank n."""
        from sklearn.metrics import precision_score, roc_auc_score

        if scoring not in ("roc_auc_score", "prc_n_score"):
            raise ValueError(f"scoring must be 'roc_auc_score' or 'prc_n_score', got {scoring!r}.")
        scores = self.fit(X).decision_scores_
        scores, y = to_host(scores), to_host(y)
        if scoring == "roc_auc_score":
            result = roc_auc_score(y, scores)
        else:
            result = precision_score(y, scores > self._training.quantile(1 - np.mean(y != 0)))
        print(f"{scoring}: {result}")
        return float(result)

    def _decide(self, X: Any, decide: Decide, *, labels: bool = True) -> Any:
        self._check_fitted()
        results = self._decisions(X, decide, labels=labels)
        return results if len(results) > 1 else results[0]

    def _decisions(self, X: Any, decide: Decide, *, labels: bool) -> tuple[Array, ...]:
        """Return `decide` of the scores. `labels` says whether it may ask for them."""
        if self._threshold.is_blockwise or not labels:
            return self._score(X, partial(decide, self._threshold))
        with backend_for(X).active():
            return decide(self._threshold, self._score(X, scores_alone)[0])

    def _fitted_threshold(self) -> Threshold:
        self._check_fitted()
        return self._threshold

    def _check_fitted(self) -> None:
        if not self.__sklearn_is_fitted__():
            raise NotFittedError(f"This {type(self).__name__} is not fitted yet. Call fit first.")

    def __sklearn_is_fitted__(self) -> bool:
        return "_threshold" in self.__dict__

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.estimator_type = "outlier_detector"
        tags.classifier_tags = ClassifierTags()  # scikit-learn reads it wherever predict_proba is
        return tags

    def _saved_state(self) -> dict[str, Any]:
        refuse_pythresh(self, "saved without pickle")
        parameters = self.get_params(deep=False)
        parameters.pop("backend", None)
        if not self.__sklearn_is_fitted__():
            return {"parameters": parameters}
        return {
            "parameters": parameters,
            "fitted": self._fitted_state(),
            "scores": self.decision_scores_,
            "threshold": self._threshold.value,
            "share": self._threshold.share,
            "classes": self._classes,
        }

    @classmethod
    def _from_saved(cls, state: dict[str, Any]) -> Self:
        detector = cls(**state["parameters"])
        if "fitted" in state:
            detector._restore(state["fitted"])
            check_floats("scores", state["scores"], None)
            detector._adopt_scores(state["scores"])
            detector._classes = int(state["classes"])
            rule = Threshold(detector._training, float(state["threshold"]), float(state["share"]))
            detector._adopt_threshold(rule, rule.labels(state["scores"]))
        return detector

    def __getstate__(self) -> dict[str, Any]:
        """Pickle NumPy arrays alone, so that the result opens without this device."""
        state = dict(super().__getstate__())
        if self.__sklearn_is_fitted__():
            del state["decision_scores_"]  # _training has them
            state["labels_"] = to_host(self.labels_)
        return state

    def __setstate__(self, state: dict[str, Any]) -> None:
        super().__setstate__(state)
        if self.__sklearn_is_fitted__():
            self.decision_scores_ = self._training.scores


def refuse_pythresh(detector: Detector, action: str) -> None:
    """Refuse a detector whose labels do not follow from ``scores > threshold_``."""
    # After set_params, the fitted rule may still be the object's.
    is_in_use = detector.__sklearn_is_fitted__() and not detector._threshold.is_blockwise
    if is_in_use or not isinstance(detector.contamination, Real):
        raise TypeError(
            f"A PyThresh object cannot be {action}. First call set_contamination with the share "
            "that it flagged, labels_.mean()."
        )


def record_columns(estimator: Any, count: int, names: list[Any] | None) -> None:
    """Set scikit-learn's two attributes that describe the input."""
    estimator.n_features_in_ = count
    vars(estimator).pop("feature_names_in_", None)
    if names is not None and all(isinstance(name, str) for name in names):
        estimator.feature_names_in_ = np.array(names, dtype=object)


def _count_classes(y: Any) -> int:
    from sklearn.utils.multiclass import check_classification_targets

    y = to_host(y)
    check_classification_targets(y)
    warnings.warn("y should not be presented in unsupervised learning.", stacklevel=3)
    return len(np.unique(y))


register_with_pyod(Detector)
