"""What the detectors of series share: input, alignment, spans and saving."""

from abc import abstractmethod
from typing import Any, ClassVar

import numpy as np

from xpod._typing import Array, HostArray
from xpod.algorithms.series.windows import check_length
from xpod.backends import Backend, choose_backend, to_host
from xpod.backends.threads import check_n_jobs
from xpod.columns.schema import Schema
from xpod.detectors.contract import Detector, record_columns
from xpod.engine.checks import check_count, check_flag
from xpod.engine.scorer import Postprocess
from xpod.savable import require
from xpod.timeseries.intervals import Interval, ranked_intervals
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
    backend : {None, "numpy", "cupy", "jax", "auto"}, default None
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
    """

    backend: str | None = None
    n_jobs: int | None = None
    model_: Any
    _record: ClassVar[type]  # of the model, which has `check_for(n_channels)`

    @abstractmethod
    def _fit_steps(self, values: HostArray, backend: Backend) -> tuple[Any, HostArray]:
        """Return a model of `values` (steps, channels), and their scores."""

    def _score_steps(self, values: HostArray, backend: Backend) -> HostArray:
        """Return a score for each of `values` (steps, channels), of which there are some."""
        return self.model_.score(values, backend, self.n_jobs)  # type: ignore[no-any-return]

    def intervals(
        self, X: Any = None, *, max_gap: int = 0, as_rows: bool = False
    ) -> list[Interval]:
        """Return the runs of flagged steps as ``(start, end, score)``, the highest score first.

        Parameters
        ----------
        X : series, optional
            A new series. By default, the training series.
        max_gap : int, default 0
            Join runs that have at most this many unflagged steps between them.
        as_rows : bool, default False
            Give row numbers even if the series has times.

        Returns
        -------
        list of Interval
            Both `start` and `end` lie inside the run, and `score` is its highest.
        """
        self._check_fitted()
        max_gap, as_rows = check_count("max_gap", max_gap, 0), check_flag("as_rows", as_rows)
        scores, labels, timeline = self.decision_scores_, self.labels_, self._timeline
        if X is not None:
            series = as_series(X, self.schema_)
            scores, timeline = self._score_series(series), series.timeline
            with series.home.active():
                labels = self._threshold.labels(scores)
        scores, labels = (to_host(array) for array in (scores, labels))
        return ranked_intervals(scores, labels, timeline, max_gap, as_rows)

    def _fit_scores(self, X: Any) -> Array:
        check_n_jobs(self.n_jobs)
        series = as_series(X)
        check_length(series.values, _FEWEST_STEPS, "A fit")
        model, scores = self._fit_steps(series.values, choose_backend(self.backend, series.home))
        self._adopt_model(model, series.values.shape[1], series.schema, series.timeline)
        return series.aligned(scores)

    def _adopt_model(
        self, model: Any, n_channels: int, schema: Schema | None, timeline: Timeline | None
    ) -> None:
        self.model_, self.schema_, self._timeline = model, schema, timeline
        record_columns(self, n_channels, channel_names(schema))

    def _score(self, X: Any, postprocess: Postprocess) -> tuple[Array, ...]:
        series = as_series(X, self.schema_)
        scores = self._score_series(series)
        with series.home.active():
            return postprocess(scores)

    def _score_series(self, series: Series) -> Array:
        n_steps, n_channels = series.values.shape
        if n_channels != self.n_features_in_:
            raise ValueError(
                f"X has {n_channels} channel(s), but this {type(self).__name__} was fitted on "
                f"{self.n_features_in_}."
            )
        backend = choose_backend(self.backend, series.home)
        return series.aligned(self._score_steps(series.values, backend) if n_steps else np.empty(0))

    def _fitted_state(self) -> dict[str, Any]:
        return {
            "model": self.model_,
            "n_channels": self.n_features_in_,
            "schema": self.schema_,
            "timeline": self._timeline,
        }

    def _restore(self, state: dict[str, Any]) -> None:
        n_channels = check_count("n_channels", state["n_channels"])
        schema, timeline = state["schema"], state["timeline"]
        require(isinstance(schema, Schema | None), "the columns are missing")
        require(schema is None or len(schema.fields) == n_channels, "a channel name is missing")
        require(isinstance(timeline, Timeline | None), "the times have a wrong type")
        check_n_jobs(self.n_jobs)
        require(isinstance(state["model"], self._record), "the model is of another detector")
        state["model"].check_for(n_channels)
        self._adopt_model(state["model"], n_channels, schema, timeline)

    def check(self) -> None:
        """Refuse a loaded detector whose times do not match its scores."""
        if self.__sklearn_is_fitted__() and self._timeline is not None:
            require(len(self._timeline.times) == len(self.decision_scores_), "a time is missing")

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.one_d_array = tags.input_tags.allow_nan = True
        return tags
