"""The default for series: several views of its windows at many scales, and checks of its steps.

It works on stacked series (steps, series, channels), which end together. Shorter ones begin
with padding, and nothing that is learnt or scored for one depends on another.
"""

from collections.abc import Callable
from typing import NamedTuple, TypeVar

import numpy as np

from xpod._typing import Array, HostArray
from xpod.algorithms.series import autoregression
from xpod.algorithms.series.autoregression import Autoregression
from xpod.algorithms.series.baseline import Steps
from xpod.algorithms.series.calibration import fit_scale, sample_starts
from xpod.algorithms.series.features import POINTS, Signals
from xpod.algorithms.series.plan import Plan
from xpod.algorithms.series.signals import LEAD_IN, derive_signals, features_at
from xpod.algorithms.series.spikes import Departures, SpikeLimits, departures, fit_limits
from xpod.algorithms.series.views import Scale
from xpod.algorithms.series.votes import Votes, tally, vote
from xpod.algorithms.series.windows import beside
from xpod.backends import backend_for
from xpod.engine.checks import check_model_size
from xpod.engine.executor import Executor
from xpod.engine.placement import to_device
from xpod.engine.runners import runner_for
from xpod.savable import check_floats, require, saved_as

Record = TypeVar("Record")

# A match must come from another part of the series, or a long anomaly would match itself.
_WINDOWS_APART, _PARTS_APART = 4, 8
_BLOCK_ROWS, _FEWEST_WINDOWS = 2**14, 64


@saved_as("record.series_consensus")
class Consensus(NamedTuple):
    """The views of several series. Every array has the series as its first axis."""

    forecast: Autoregression
    scales: list[Scale]
    lengths: Array  # (series,) of the training series
    spikes: SpikeLimits | None  # without them, a score is the plain sum of the views

    @property
    def stride(self) -> int:
        """The longest stride. The number of steps must be a multiple of it."""
        return max(scale.stride for scale in self.scales)

    def of_series(self, chosen: HostArray) -> "Consensus":
        """Return the model of some of the series."""
        return _each_array(lambda array: array[chosen], self)

    def score(self, steps: Steps, ends: HostArray, executor: Executor) -> tuple[Array, Array]:
        """Return the scores (steps, series) and the packed causes.

        `ends` is how many steps after its training series each one ends.
        """
        if self.spikes is None:
            signals = derive_signals(steps.z, steps.doubt, self.forecast, 0)
            return self._judge(steps, None, signals, ends, executor)
        found = backend_for(steps.z).compile(departures)(steps.z)
        spikes = beside(self.spikes, steps.z)
        z = spikes.tamed(found)
        found = spikes.aged(found, beside(ends, z), beside(self.lengths, z))
        signals = derive_signals(z, steps.doubt, self.forecast, LEAD_IN)
        model = self._replace(scales=[scale.for_new_steps(self.lengths) for scale in self.scales])
        return model._judge(steps, found, signals, ends, executor)

    def _judge(
        self,
        steps: Steps,
        found: Departures | None,
        signals: Signals,
        ends: HostArray,
        executor: Executor,
    ) -> tuple[Array, Array]:
        z, n_steps = signals.z, signals.z.shape[0]
        fitting = [scale for scale in self.scales if scale.window <= n_steps]
        backend = backend_for(z)

        def placed(array: HostArray) -> Array:  # stored windows are large, and stay narrow
            return to_device(array, backend, min(array.dtype, backend.float_of(z)))

        scales, spikes = _each_array(placed, (fitting, self.spikes))
        votes = _votes(scales, signals, ends - n_steps, self.lengths, executor)
        views, sizes = [scale.views for scale in scales], tuple(scale[:2] for scale in scales)
        return backend.compile(tally, "sizes")(votes, views, steps, found, spikes, sizes=sizes)

    def check_for(self, n_series: int, n_channels: int) -> None:
        self.forecast.check_for(n_series, n_channels)
        check_floats("lengths", self.lengths, n_series)
        require((self.lengths >= 1).all(), "a length is not positive")
        require(isinstance(self.scales, list) and self.scales, "there are no scales")
        for scale in self.scales:
            require(isinstance(scale, Scale), "a scale has a wrong type")
            scale.check_for(n_series, n_channels)
        if self.spikes is not None:
            require(isinstance(self.spikes, SpikeLimits), "the spikes' limits have a wrong type")
            self.spikes.check_for(n_series, n_channels)

    @classmethod
    def fit(
        cls,
        steps: Steps,
        lengths: HostArray,
        is_drifting: HostArray,
        plan: Plan,
        seed: int,
        executor: Executor,
    ) -> tuple["Consensus", tuple[Array, Array]]:
        """Return the model, and the scores and causes of the training steps."""
        backend, (n_steps, n_series, n_channels) = backend_for(steps.z), steps.z.shape
        views, lags = list(plan.views().items()), plan.lags(n_channels)
        n_stored = sum(plan.n_stored(window, n_channels) for window, _ in views)
        check_model_size(2 * POINTS * n_stored * n_series * n_channels, "the number of channels")

        def sampled(count: int, window: int, lead_in: int = 0) -> HostArray:
            """Return starts (count, series). A series gets the same ones in any company."""
            n_windows = np.maximum(lengths - window - lead_in + 1, 1)
            starts = sample_starts(np.random.default_rng([seed, window]), count, n_windows)
            return n_steps - window + 1 - n_windows + starts  # type: ignore[no-any-return]

        found = backend.compile(departures)(steps.z)
        spikes = fit_limits(found, sampled(plan.n_sampled, 1).T, is_drifting)
        z = beside(spikes, steps.z).tamed(found)
        forecast = autoregression.fit(z, sampled(plan.n_sampled, lags + 1).T, lags, is_drifting)
        signals = derive_signals(z, steps.doubt, forecast.in_sample(plan.n_sampled), LEAD_IN)

        def fit_one(number: int) -> Scale:
            window, weights = views[number]
            starts = sampled(plan.n_stored(window, n_channels), window, LEAD_IN)
            features = features_at(signals, starts, window, tuple(weights))
            apart = np.maximum(_WINDOWS_APART * window, lengths // _PARTS_APART)
            apart = np.minimum(apart, np.maximum(lengths - window, 0) // 3 + 1.0)  # leaves matches
            return fit_scale(window, weights, features, starts - n_steps, apart, is_drifting)

        scales = runner_for(backend).map(fit_one, range(len(views)), executor.n_jobs)
        model = cls(forecast, scales, lengths.astype(float), spikes)
        return model, model._judge(steps, found, signals, np.zeros(n_series), executor)


def _each_array(function: Callable[[Array], Array], record: Record) -> Record:
    """Return records, lists and dicts with `function` applied to each NumPy array in them."""
    if isinstance(record, dict):
        return {key: _each_array(function, part) for key, part in record.items()}  # type: ignore[return-value]
    if isinstance(record, list | tuple):
        parts = [_each_array(function, part) for part in record]
        return getattr(record, "_make", type(record))(parts)
    return function(record) if isinstance(record, np.ndarray) else record


def _votes(
    scales: list[Scale], signals: Signals, origin: HostArray, lengths: HostArray, executor: Executor
) -> list[Votes]:
    """Return the votes of each scale, a block at a time. The first step lies at `origin`."""
    backend, (n_steps, n_series, n_channels) = backend_for(signals.z), signals.z.shape
    rows = backend.scratch_bytes // 512 if backend.is_accelerator else _BLOCK_ROWS
    size = max(_FEWEST_WINDOWS, rows // (n_series * n_channels))
    blocks = [
        (number, first)
        for number, (window, stride, *_) in enumerate(scales)
        for first in range(0, n_steps - window + 1, size * stride)
    ]

    def vote_on(block: int) -> Votes:
        number, first = blocks[block]
        window, stride, *arrays = scales[number]
        stop = min(first + (size - 1) * stride + window, n_steps)
        part = Signals(*(signal[first:stop, ...] for signal in signals))
        compiled = backend.compile(vote, "window", "stride")
        starts = origin + np.arange(first, stop - window + 1, stride)[:, None]
        # Beyond the training series, places are mirrored back into it. A new window then lacks
        # some matches as a training window did, so that the threshold holds for it too.
        starts = -np.abs((starts + lengths) % (2 * lengths) - lengths)
        return compiled(part, beside(starts, part.z), arrays, window=window, stride=stride)

    parts: dict[int, list[Votes]] = {}
    voted = runner_for(backend).map(vote_on, range(len(blocks)), executor.n_jobs)
    for (number, _), votes in zip(blocks, voted, strict=True):
        parts.setdefault(number, []).append(votes)
    return [Votes.joined(some) for some in parts.values()]
