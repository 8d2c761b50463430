"""What the detectors of series share: input, alignment, spans and saving."""

from collections.abc import Hashable
from typing import Any, ClassVar

import numpy as np

from xpod._typing import Array
from xpod.algorithms.series.causes import CODES, REASONS, Causes
from xpod.algorithms.series.clear import clear_threshold
from xpod.algorithms.series.windows import check_length
from xpod.backends import backend_for, to_host
from xpod.backends.threads import check_n_jobs
from xpod.columns.schema import Schema
from xpod.detectors.contract import Detector, record_columns
from xpod.engine.checks import check_count
from xpod.engine.executor import Executor
from xpod.engine.scorer import Postprocess
from xpod.savable import check_integers, require
from xpod.timeseries.groups import Groups
from xpod.timeseries.intervals import Findings, Interval, SeriesResult
from xpod.timeseries.series import Series, as_series, channel_names
from xpod.timeseries.timeline import Timeline

_FEWEST_STEPS = 4


class SeriesDetector(Detector):
    """A detector that gives one finite score to each time step, in the order of the input.

    Wherever `xpod.Detector` takes rows, this takes a series: an array or a list of shape
    (n_steps,) or (n_steps, n_channels), a pandas or Polars series, or a frame. Its times come
    from a time column or a time index, and steps are read in their order. Missing values are
    interpolated.

    Parameters
    ----------
    contamination : float in (0, 0.5] or a PyThresh object, default 0.1
        The share of training steps to flag.
    random_state : int, numpy.random.Generator or None
        The seed, where a detector draws at random.
    backend : {None, "numpy", "cupy", "jax", "torch", "auto"}, default None
        Where to score. None: where the input lives.
    n_jobs : int or None, default None
        Threads on the CPU. None and -1: all usable cores.
    verbose : bool, default False
        Show a progress bar.

    Attributes
    ----------
    model_ : record
        What the fit has learnt.
    schema_ : Schema or None
        The channels and the time column of a frame, and how they are spelt.
    clear_threshold_ : float
        The score from which a span is a clear case. A clean series has about none.
    """

    backend: str | None = None
    n_jobs: int | None = None
    model_: Any
    _record: ClassVar[type]  # of the model, which has `check_for(n_channels)`

    def _fit_steps(self, values: Array, executor: Executor) -> tuple[Any, Array]:
        """Return a model of `values` (steps, channels) without gaps, and their scores."""
        raise NotImplementedError

    def _score_steps(self, values: Array, executor: Executor) -> Array:
        """Return a score for each of `values` (steps, channels), of which there are some."""
        return self.model_.score(values, executor)

    # A detector that reads times and gaps, and tells causes, replaces these two instead.

    def _fit_series(self, series: Series) -> tuple[Any, Array, Array | None]:
        """Return a model, and each step's score and packed cause."""
        return *self._fit_steps(series.without_gaps(), self._executor), None

    def _judge_series(self, series: Series) -> tuple[Array, Array | None]:
        return self._score_steps(series.without_gaps(), self._executor), None

    @property
    def _executor(self) -> Executor:
        return Executor(self.backend, self.n_jobs)

    @property
    def clear_threshold_(self) -> float:
        with backend_for(self.decision_scores_).active():
            return clear_threshold(self.decision_scores_)

    def _read(self, X: Any) -> Series:
        return as_series(X, self.schema_, getattr(self, "by", None))

    def assess(self, X: Any = None) -> SeriesResult:
        """Return the scores, labels and spans of a new series, or else of the training series."""
        self._check_fitted()
        scores, labels, findings = self.decision_scores_, self.labels_, self._findings
        if X is not None:
            series = self._read(X)
            with series.home.active():
                scores, findings = self._score_series(series)
                labels = self._threshold.labels(scores)
        channels = channel_names(self.schema_) or range(self.n_features_in_)
        thresholds = self.threshold_, self.clear_threshold_
        return SeriesResult(scores, labels, *thresholds, findings, channels)

    def intervals(
        self, X: Any = None, *, max_gap: int = 0, as_rows: bool = False
    ) -> list[Interval]:
        """Return the spans of flagged steps as ``(start, end, score)``, the highest score first.

        Parameters
        ----------
        X : series, optional
            A new series. By default, the training series.
        max_gap : int, default 0
            Join spans that have at most this many steps between them.
        as_rows : bool, default False
            Give row numbers even if the series has times.

        Returns
        -------
        list of Interval
            Both `start` and `end` lie inside the span, and `score` is its highest.
        """
        return self.assess(X).intervals(max_gap=max_gap, as_rows=as_rows)

    def _fit_scores(self, X: Any) -> Array:
        check_n_jobs(self.n_jobs)
        series = as_series(X, by=getattr(self, "by", None))
        self._executor.backend_for(series.home)  # a missing backend is an error before any work
        check_length(series.values, _FEWEST_STEPS, "A fit")
        with series.home.active():
            model, *judged = self._fit_series(series)
            scores, findings = _by_row(series, *judged)
        self._adopt_model(model, series.values.shape[1], series.schema, findings)
        return scores

    def _adopt_model(
        self, model: Any, n_channels: int, schema: Schema | None, findings: Findings
    ) -> None:
        self.model_, self.schema_, self._findings = model, schema, findings
        record_columns(self, n_channels, channel_names(schema))

    def _score(self, X: Any, postprocess: Postprocess) -> tuple[Array, ...]:
        series = self._read(X)
        with series.home.active():
            return postprocess(self._score_series(series)[0])

    def _score_series(self, series: Series) -> tuple[Array, Findings]:
        n_steps, n_channels = series.values.shape
        if n_channels != self.n_features_in_:
            raise ValueError(
                f"X has {n_channels} channel(s), but this {type(self).__name__} was fitted on "
                f"{self.n_features_in_}."
            )
        return _by_row(series, *(self._judge_series(series) if n_steps else (np.empty(0), None)))

    def _fitted_state(self) -> dict[str, Any]:
        state = {"model": self.model_, "n_channels": self.n_features_in_, "schema": self.schema_}
        return state | self._findings._asdict()

    def _restore(self, state: dict[str, Any]) -> None:
        n_channels, schema = check_count("n_channels", state["n_channels"]), state["schema"]
        timeline, groups, causes = findings = Findings(*(state[name] for name in Findings._fields))
        require(isinstance(schema, Schema | None), "the columns are missing")
        require(schema is None or len(schema.fields) == n_channels, "a channel name is missing")
        time = schema.time if schema else None
        require(time is None or isinstance(time.name, Hashable), "the time column has no name")
        require(isinstance(timeline, Timeline | None), "the times have a wrong type")
        require(isinstance(groups, Groups | None), "the series' names have a wrong type")
        if causes is not None:
            check_integers("causes", causes, range(n_channels * CODES), None)
            require(Causes.unpacked(causes).reason.max() < len(REASONS), "a reason is unknown")
        check_n_jobs(self.n_jobs)
        require(isinstance(state["model"], self._record), "the model is of another detector")
        state["model"].check_for(n_channels)
        self._adopt_model(state["model"], n_channels, schema, findings)

    def check(self) -> None:
        """Refuse a loaded detector that lacks the time, the series or the cause of a score."""
        if self.__sklearn_is_fitted__():
            timeline, groups, causes = self._findings
            for by_row in timeline and timeline.times, groups and groups.numbers, causes:
                is_whole = by_row is None or len(by_row) == len(self.decision_scores_)
                require(is_whole, "a time, a series' name or a cause is missing")

    def __getstate__(self) -> dict[str, Any]:
        state = super().__getstate__()
        if self.__sklearn_is_fitted__() and self._findings.causes is not None:
            state["_findings"] = self._findings._replace(causes=to_host(self._findings.causes))
        return state

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.one_d_array = tags.input_tags.allow_nan = True
        return tags


def _by_row(series: Series, scores: Array, causes: Array | None) -> tuple[Array, Findings]:
    causes = None if causes is None else series.by_row(causes)
    return series.aligned(scores), Findings(series.timeline, series.groups, causes)
