"""The estimator of the table workflow."""

import copy
import os
from collections.abc import Iterable
from dataclasses import replace
from functools import cached_property
from typing import Any, Self

import numpy as np
from sklearn.base import BaseEstimator
from sklearn.utils.validation import check_is_fitted

from xpod._typing import Array, Seed
from xpod.auto import fitting
from xpod.auto.config import DEFAULT_PREPROCESSOR, AnomalyConfig, UnsupervisedConfig
from xpod.auto.features.embedding import Projection
from xpod.auto.features.preprocessor import UnsupervisedPreprocessor
from xpod.auto.fitting import Fitted
from xpod.auto.journal import open_journal
from xpod.auto.pipeline import UnsupervisedPipeline
from xpod.auto.result import AnomalyResult
from xpod.auto.summary import as_text
from xpod.backends import backend_for, to_host
from xpod.detectors.contract import record_columns
from xpod.engine.thresholds import Threshold, check_share, fit_threshold
from xpod.engine.training import TrainingScores
from xpod.savable import require, saved_as

_SWEEP = np.linspace(0.005, 0.2, 40).round(3).tolist()


@saved_as("auto.detector")
class AnomalyDetector(BaseEstimator):  # type: ignore[misc]
    """Find, rank and explain the anomalies of a raw table.

    It takes pandas, Polars and Arrow tables with numbers, categories, dates and gaps, and
    numeric matrices of any backend. A higher score is more anomalous, and 1 labels an anomaly.

    Parameters
    ----------
    config : AnomalyConfig or None, default None
        The detectors, the contamination, the backend and the seed. None: the defaults.
    unsupervised_config : UnsupervisedConfig or None, default None
        The preprocessing and the 2-D map. None: the defaults.
    preprocessor : transformer, None or DEFAULT_PREPROCESSOR, default DEFAULT_PREPROCESSOR
        By default an `UnsupervisedPreprocessor`. None takes finite numbers as they are. A
        scikit-learn transformer of your own is cloned and fitted.
    contamination : float in (0, 0.5] or None, default None
        The share of training rows to flag. None: that of `config`, by default 0.05.
    random_state : int, numpy.random.Generator or None, default None
        The seed. None: that of `config`.
    outputs_dir : path or None, default None
        Where `fit` writes its events, a manifest and the pipeline, and where a file named
        CANCEL stops it. None: nothing is written.
    setup_file_logger : bool, default True
        Log to a rotating xpod.log in `outputs_dir`, unless the root logger has a handler.

    Attributes
    ----------
    result_ : AnomalyResult
        The training rows' scores, labels and findings.
    decision_scores_, labels_, threshold_
        The scores, labels and threshold of `result_`, as every detector names them.
    preprocessor_ : transformer or None
        The fitted preprocessor.

    Examples
    --------
    >>> import numpy as np, xpod
    >>> X = np.random.default_rng(0).normal(size=(500, 4))
    >>> X[7, 2] = 9
    >>> detector = xpod.AnomalyDetector(random_state=0).fit(X)
    >>> detector.result_.n_anomalies, detector.result_.n_clear
    (25, 1)
    >>> top = detector.result_.findings[0]
    >>> top["row"], top["narrative"]
    (7, 'Flagged as an anomaly. What stands out: x2 = 9, usually -2... to ...')
    """

    def __init__(
        self,
        config: AnomalyConfig | None = None,
        unsupervised_config: UnsupervisedConfig | None = None,
        preprocessor: Any = DEFAULT_PREPROCESSOR,
        *,
        contamination: float | None = None,
        random_state: Seed = None,
        outputs_dir: str | os.PathLike[str] | None = None,
        setup_file_logger: bool = True,
    ) -> None:
        self.config = config
        self.unsupervised_config = unsupervised_config
        self.preprocessor = preprocessor
        self.contamination = contamination
        self.random_state = random_state
        self.outputs_dir = outputs_dir
        self.setup_file_logger = setup_file_logger

    def fit(self, X: Any, y: Any = None) -> Self:
        """Fit, and put the training rows' scores in `result_`. `y` is ignored.

        A failure leaves the estimator as it was. A success drops the operating threshold.

        Raises
        ------
        FitCancelledError
            If a file named CANCEL is in `outputs_dir`, or appears there.
        """
        config, options, preprocessor = self._settings()
        with open_journal(self.outputs_dir, log_file=self.setup_file_logger) as journal:
            return self.adopt(fitting.fit(X, preprocessor, config, options, journal))

    def _settings(self) -> tuple[AnomalyConfig, UnsupervisedConfig, Any]:
        config, options, preprocessor = self.config, self.unsupervised_config, self.preprocessor
        if isinstance(preprocessor, str) and preprocessor == DEFAULT_PREPROCESSOR:
            preprocessor = UnsupervisedPreprocessor()
        if type(preprocessor) is UnsupervisedPreprocessor:
            options, preprocessor = preprocessor.config or options, DEFAULT_PREPROCESSOR
        elif preprocessor is not None and not hasattr(preprocessor, "fit_transform"):
            raise TypeError(
                "preprocessor must be DEFAULT_PREPROCESSOR, None or a transformer, "
                f"got {preprocessor!r}."
            )
        elif getattr(options, "named_columns", None):
            raise ValueError("unsupervised_config names columns, which needs xpod's preprocessor.")
        if not isinstance(config, AnomalyConfig | None):
            raise TypeError(f"config must be an AnomalyConfig or None, got {config!r}.")
        if not isinstance(options, UnsupervisedConfig | None):
            raise TypeError(f"Expected an UnsupervisedConfig or None, got {options!r}.")
        own: dict[str, Any] = {
            "contamination": self.contamination,
            "random_state": self.random_state,
        }
        if given := {name: value for name, value in own.items() if value is not None}:
            config = replace(config or AnomalyConfig(), **given)
        return config or AnomalyConfig(), options or UnsupervisedConfig(), preprocessor

    def adopt(self, fitted: Fitted) -> Self:
        """Take over a finished fit, and set the fitted attributes from it.

        :meta private:
        """
        self._pipeline, self._projection, self.result_ = fitted
        self.__dict__.pop("_training", None)
        reader = self._pipeline.reader
        self.preprocessor_ = reader.transformer
        if reader.encoding is not None:
            own = UnsupervisedPreprocessor(self._settings()[1])
            self.preprocessor_ = own.adopt(reader.encoding)
        names = reader.names
        if reader.transformer is not None:
            width = getattr(reader.transformer, "n_features_in_", len(names))
            names = list(getattr(reader.transformer, "feature_names_in_", range(width)))
        record_columns(self, len(names), names)
        return self

    @property
    def _served(self) -> UnsupervisedPipeline:
        check_is_fitted(self)
        return self._pipeline

    @property
    def decision_scores_(self) -> Array:
        return self._result.scores

    @property
    def labels_(self) -> Array:
        return self._result.labels

    @property
    def threshold_(self) -> float:
        return self._result.decision_threshold

    @threshold_.setter
    def threshold_(self, value: float) -> None:
        rule = Threshold(self._training, float(value), self._served.summary["contamination"])
        with backend_for(self.decision_scores_).active():
            self._move_threshold(rule, rule.labels(self.decision_scores_))

    def set_contamination(self, contamination: float) -> Self:
        """Move the threshold and the labels to a new contamination, without a refit.

        As a fit does, it drops the operating threshold.
        """
        with backend_for(self.decision_scores_).active():
            self._move_threshold(*fit_threshold(self._training, check_share(contamination)))
        self.contamination = contamination
        return self

    def _move_threshold(self, rule: Threshold, labels: Array) -> None:
        fitted = Fitted(
            replace(self._served, operating_threshold=None), self._projection, self.result_
        )
        self._pipeline, _, self.result_ = fitted.with_threshold(rule.value, labels, rule.share)

    @property
    def _result(self) -> AnomalyResult:
        check_is_fitted(self)
        return self.result_

    @cached_property
    def _training(self) -> TrainingScores:
        return TrainingScores(self.decision_scores_)

    def p_values(self, X: Any) -> Array:
        """Return the share of training rows that score at least as high, counting the new one."""
        scores = self.decision_function(X)
        with backend_for(scores).active():
            return self._training.p_values(scores)

    def decision_function(self, X: Any) -> Array:
        """Return one score for each row, taken as new data."""
        return self._served.decision_function(X)

    def predict(self, X: Any) -> Array:
        """Return 1 for each anomaly and 0 for each other row, taken as new data."""
        return self._served.predict(X)

    def fit_predict(self, X: Any, y: Any = None) -> Array:
        """Return ``fit(X).predict(X)``.

        That can differ from ``result_.labels``, in which no row is compared with itself.
        """
        return self.fit(X).predict(X)

    def normalized_score(self, X: Any) -> Array:
        """Return the columns ``[1 - s, s]``; see `UnsupervisedPipeline.normalized_score`."""
        return self._served.normalized_score(X)

    def explain_rows(self, X: Any, *, top_k_features: int = 3) -> list[dict[str, Any]]:
        """Return a dict for each row; see `UnsupervisedPipeline.explain_rows`."""
        return self._served.explain_rows(X, top_k_features=top_k_features)

    @property
    def operating_threshold(self) -> float | None:
        """The value last given to `set_operating_threshold` since the fit, or None."""
        return self._pipeline.operating_threshold if hasattr(self, "result_") else None

    def set_operating_threshold(self, value: float | None) -> Self:
        """Make `predict` and `explain_rows` use ``score >= value``. None undoes it."""
        self._pipeline = replace(self._served).set_operating_threshold(value)
        return self

    def contamination_diagnostics(
        self, threshold_sweep: Iterable[float] | None = None
    ) -> dict[float, dict[str, Any]]:
        """Return what other contaminations would have flagged. Nothing is changed.

        For each of `threshold_sweep`, by default 40 from 0.005 to 0.2, it gives ``n_anomalies``,
        ``threshold`` and ``anomaly_ratio`` of the training rows.
        """
        shares = _SWEEP if threshold_sweep is None else list(map(check_share, threshold_sweep))
        ordered = np.sort(to_host(self.decision_scores_))
        training, diagnostics = TrainingScores(ordered), {}
        for share in shares:
            threshold = training.quantile(1 - share)
            count = len(ordered) - int(np.searchsorted(ordered, threshold, side="right"))
            diagnostics[share] = {
                "n_anomalies": count,
                "threshold": threshold,
                "anomaly_ratio": count / len(ordered),
            }
        return diagnostics

    def explain(self) -> dict[str, Any]:
        """Return what is served and why, as plain values."""
        return self._served.explain()

    def engine_report(self) -> str | None:
        """Return `explain` as text in auto mode, and None in single mode."""
        summary = self.explain()
        return as_text(summary) if summary["mode"] == "auto" else None

    def to_pipeline(
        self,
        *,
        compute_embedding: bool = False,
        X_for_embedding: Any = None,
        metadata: dict[str, Any] | None = None,
    ) -> UnsupervisedPipeline:
        """Return a pipeline that scores as this detector does now, and is independent of it.

        Parameters
        ----------
        compute_embedding : bool, default False
            Include the 2-D map of `UnsupervisedPipeline.embed`.
        X_for_embedding : table or None, default None
            Include a map whose axes suit these rows, not the training rows.
        metadata : dict or None, default None
            Plain values to keep with the pipeline.
        """
        pipeline = self._served
        projection = self._projection if compute_embedding else None
        if X_for_embedding is not None:
            reader, most = pipeline.reader, self._settings()[1].embedding_rows
            sample = fitting.read_sample(reader, reader.table(X_for_embedding), most)
            projection = self._projection.turned_to(reader.encode(to_host(sample)))
        return replace(
            pipeline, projection=projection, metadata=copy.deepcopy(dict(metadata or {}))
        )

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.estimator_type = "outlier_detector"
        tags.input_tags.sparse = True
        tags.input_tags.allow_nan = self.preprocessor is not None
        return tags

    def _saved_state(self) -> dict[str, Any]:
        # A folder is a setting of this machine, and a file must not choose where a fit writes.
        state = {"parameters": self.get_params(deep=False) | {"outputs_dir": None}}
        if not hasattr(self, "result_"):
            return state
        return {"fitted": [self._pipeline, self._projection, self.result_], **state}

    @classmethod
    def _from_saved(cls, state: dict[str, Any]) -> Self:
        detector = cls(**state["parameters"] | {"outputs_dir": None})
        detector._settings()
        if "fitted" not in state:
            return detector
        fitted = Fitted(*state["fitted"])
        kinds = [UnsupervisedPipeline, Projection, AnomalyResult]
        require(list(map(type, fitted)) == kinds, "a part of the detector is missing")
        fitted.projection.check_for(len(fitted.pipeline.reader.features))
        detector.adopt(fitted).engine_report()  # fails if the summary is incomplete
        return detector
