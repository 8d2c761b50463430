"""What the estimators that forecast share."""

from abc import abstractmethod

from xpod._typing import Array, HostArray
from xpod.algorithms.series.forecasts import Forecaster, ResidualModel, fit_residuals
from xpod.algorithms.series.units import fit_units
from xpod.algorithms.series.windows import covering_means, moving_rms, on_backend
from xpod.engine.checks import check_count
from xpod.engine.executor import Executor
from xpod.timeseries.base import SeriesDetector


class ForecastDetector(SeriesDetector):
    """A detector whose score is the Mahalanobis distance of a one-step forecast error.

    With one channel, that is the size of the error in standard deviations. The first steps of
    a series have no forecast, and get the median training score.
    """

    smoothing: int
    _record = ResidualModel

    @abstractmethod
    def _fit_forecaster(self, z: Array) -> tuple[Forecaster, HostArray | None]:
        """Return a forecaster of standardised steps, and which steps it has not learnt, if any."""

    def _fit_steps(self, values: Array, executor: Executor) -> tuple[ResidualModel, Array]:
        check_count("smoothing", self.smoothing)
        units = fit_units(values)
        z = on_backend(units.of(values), executor)
        forecaster, is_unseen = self._fit_forecaster(z)
        errors = forecaster.errors(z, executor)
        is_unseen = None if is_unseen is None else is_unseen[forecaster.context :]
        model, scores = fit_residuals(units, forecaster, errors, is_unseen)
        return model, self._smoothed(scores)

    def _score_steps(self, values: Array, executor: Executor) -> Array:
        return self._smoothed(super()._score_steps(values, executor))

    def _smoothed(self, scores: Array) -> Array:
        window = min(check_count("smoothing", self.smoothing), scores.shape[0])
        if window == 1:
            return scores
        return covering_means(moving_rms(scores**2, window), window)
