"""What the forecasters share: a step's score is its forecast error under a Gaussian."""

from typing import NamedTuple, Protocol

import numpy as np

from xpod._typing import HostArray
from xpod.algorithms.series.gaussian import Gaussian, fit_gaussian
from xpod.algorithms.series.units import Units, bounded
from xpod.algorithms.series.windows import check_length
from xpod.backends import Backend
from xpod.savable import check_floats, require, saved_as

_STRETCHES = 20
_HELD_OUT_EVERY = 5


class Forecaster(Protocol):
    """A fitted record that forecasts each step from those before it."""

    @property
    def context(self) -> int:
        """The steps at the start of a series that get no forecast."""

    def errors(self, z: HostArray, backend: Backend, n_jobs: int | None) -> HostArray:
        """Return (steps - context, channels): each later step of `z` less its forecast."""

    def check_for(self, n_channels: int) -> None: ...


@saved_as("record.residuals")
class ResidualModel(NamedTuple):
    """A forecaster, and the errors that are to be expected of it."""

    units: Units
    forecaster: Forecaster
    gaussian: Gaussian
    typical: HostArray  # () the median training score, for steps that have no forecast

    def score(self, values: HostArray, backend: Backend, n_jobs: int | None) -> HostArray:
        """Return the Mahalanobis distance of each step's error."""
        context = self.forecaster.context
        check_length(values, context + 1, f"A forecast from {context} steps")
        errors = self.forecaster.errors(self.units.of(values), backend, n_jobs)
        return self.by_step(self.gaussian.distances(errors))

    def by_step(self, distances: HostArray) -> HostArray:
        return np.concat([np.full(self.forecaster.context, self.typical), distances])

    def check_for(self, n_channels: int) -> None:
        require(hasattr(self.forecaster, "errors"), "the forecaster is missing")
        self.units.check_for(n_channels)
        self.forecaster.check_for(n_channels)
        self.gaussian.check_for(dimensions=n_channels)
        check_floats("typical", self.typical)


def fit_residuals(
    units: Units, forecaster: Forecaster, errors: HostArray, is_unseen: HostArray | None
) -> tuple[ResidualModel, HostArray]:
    """Fit the Gaussian to the errors that `is_unseen` marks, or all, and score every step."""
    sample = errors if is_unseen is None else errors[is_unseen]
    gaussian = fit_gaussian(bounded(sample).astype(np.float64, copy=False))
    distances = gaussian.distances(errors)
    model = ResidualModel(units, forecaster, gaussian, np.asarray(np.median(distances)))
    return model, model.by_step(distances)


def held_out(n_steps: int, first: int = 0) -> HostArray:
    """Mark a fifth of the steps from `first` on, in four stretches so that each era has some.

    Of two such steps or more, at least one is marked and one is not.
    """
    count = n_steps - first
    stretch = np.arange(count) * min(count, _STRETCHES) // count
    return np.pad(stretch % _HELD_OUT_EVERY == 1, (first, 0))
