"""What the forecasters share: a step's score is its forecast error under a Gaussian."""

from typing import NamedTuple, Protocol

import numpy as np

from xpod._typing import Array, HostArray
from xpod.algorithms.series.gaussian import Gaussian, fit_gaussian
from xpod.algorithms.series.units import Units, bounded, sample_of
from xpod.algorithms.series.windows import beside, check_length, on_backend, padded
from xpod.backends import backend_for
from xpod.engine.executor import Executor
from xpod.savable import check_floats, require, saved_as

_STRETCHES = 20
_HELD_OUT_EVERY = 5


class Forecaster(Protocol):
    """A fitted record that forecasts each step from those before it."""

    @property
    def context(self) -> int:
        """The steps at the start of a series that get no forecast."""

    def errors(self, z: Array, executor: Executor) -> Array:
        """Return (steps - context, channels): each later step of `z` less its forecast."""

    def check_for(self, n_channels: int) -> None: ...


@saved_as("record.residuals")
class ResidualModel(NamedTuple):
    """A forecaster, and the errors that are to be expected of it."""

    units: Units
    forecaster: Forecaster
    gaussian: Gaussian
    typical: HostArray  # () the median training score, for steps that have no forecast

    def score(self, values: Array, executor: Executor) -> Array:
        """Return the Mahalanobis distance of each step's error."""
        context = self.forecaster.context
        check_length(values, context + 1, f"A forecast from {context} steps")
        errors = self.forecaster.errors(on_backend(self.units.of(values), executor), executor)
        return self.by_step(_distances(self.gaussian, errors))

    def by_step(self, distances: Array) -> Array:
        return padded(distances, self.forecaster.context, 0, float(self.typical))

    def check_for(self, n_channels: int) -> None:
        require(hasattr(self.forecaster, "errors"), "the forecaster is missing")
        self.units.check_for(n_channels)
        self.forecaster.check_for(n_channels)
        self.gaussian.check_for(dimensions=n_channels)
        check_floats("typical", self.typical)


def fit_residuals(
    units: Units, forecaster: Forecaster, errors: Array, is_unseen: HostArray | None
) -> tuple[ResidualModel, Array]:
    """Fit the Gaussian to the errors that `is_unseen` marks, or all, and score every step."""
    backend, unseen = backend_for(errors), errors
    if is_unseen is not None:
        unseen = backend.take(errors, backend.from_host(np.flatnonzero(is_unseen)))
    gaussian = fit_gaussian(bounded(sample_of(unseen)))
    distances = _distances(gaussian, errors)
    model = ResidualModel(units, forecaster, gaussian, np.asarray(np.median(sample_of(distances))))
    return model, model.by_step(distances)


def _distances(gaussian: Gaussian, errors: Array) -> Array:
    backend = backend_for(errors)
    wide = backend.xp.astype(errors, getattr(backend.xp, backend.widest_float.name), copy=False)
    return beside(gaussian, wide).distances(wide)


def held_out(n_steps: int, first: int = 0) -> HostArray:
    """Mark a fifth of the steps from `first` on, in four stretches so that each era has some.

    Of two such steps or more, at least one is marked and one is not.
    """
    count = n_steps - first
    stretch = np.arange(count) * min(count, _STRETCHES) // count
    return np.pad(stretch % _HELD_OUT_EVERY == 1, (first, 0))
