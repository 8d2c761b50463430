"""What is expected of one series, and its steps as departures from that on an even grid."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from xpod._typing import Array, HostArray
from xpod.algorithms.series.clock import Clock, lay_out
from xpod.algorithms.series.drift import find_drift, find_growth
from xpod.algorithms.series.gaps import RunLimits, Runs, filled, find_runs, fit_run_limits
from xpod.algorithms.series.rhythm import Rhythm, fit_rhythm
from xpod.algorithms.series.units import Units, fit_units, sample_of, spreads
from xpod.algorithms.series.windows import beside
from xpod.backends import backend_for, to_host
from xpod.savable import check_floats, require, saved_as

_LONGEST_TAIL, _TAIL_SHARE = 2048, 4
_MATCHED_STEPS, _COMPARED_STEPS = 2**14, 32
_TELLING_STEPS, _OTHER_RATE = 16, 3


class Readings(NamedTuple):
    """One series, in the order of time."""

    values: Array  # (steps, channels) floats, with NaN for a gap
    clock: Clock | None = None


class Steps(NamedTuple):
    """A series as the detector reads it. Stacked series have a second axis for the series."""

    z: Array  # (slots, channels) departures from what is expected, without gaps
    expected: Array  # (slots, channels) by the rhythm, in the same units
    stillness: Array  # (slots, channels) above 1 in a run that is too long
    is_missing: Array  # (slots, channels)
    doubt: Array  # (slots,) as in `Grid`


class Prepared(NamedTuple):
    """Steps, and where among them the readings are."""

    steps: Steps
    slots: HostArray | slice
    is_drifting: HostArray | None = None  # (channels,) only a fit finds it out

    @property
    def n_own(self) -> int:
        """The number of slots from the first reading on."""
        first = self.slots.start if isinstance(self.slots, slice) else self.slots[0]
        return int(self.steps.z.shape[0] - first)

    def of_channels(self, chosen: slice) -> "Prepared":
        by_channel = (part[:, chosen] for part in self.steps[:-1])
        is_drifting = None if self.is_drifting is None else self.is_drifting[chosen]
        return Prepared(Steps._make([*by_channel, self.steps.doubt]), self.slots, is_drifting)


@saved_as("record.series_tail")
class Tail(NamedTuple):
    """The end of the training series, as it was read."""

    values: HostArray  # (steps, channels) with NaN for a gap
    clock: Clock | None

    def before(self, clock: Clock, wait: float) -> "Tail | None":
        """Return the part that leads up to a series with these times, if there is one."""
        if self.clock and (count := np.count_nonzero(self.clock.instants < clock.instants[0])):
            earlier = self.clock.part(0, int(count))
            if earlier.until(clock) <= wait * len(self.values):
                return Tail(self.values[:count], earlier)
        return None

    @np.errstate(over="ignore")
    def ends(self, readings: Readings) -> bool:
        """Return whether a series ends with these very steps."""
        values, clock = readings
        if values.shape[0] <= len(self.values):
            return False
        if clock and self.clock and clock.instants[-1] != self.clock.instants[-1]:
            return False
        last = self.values[-_COMPARED_STEPS:]
        own = to_host(values[values.shape[0] - len(last) :, :])
        return np.array_equal(own.astype(np.float32), last.astype(np.float32), equal_nan=True)

    def check_for(self, n_channels: int) -> None:
        is_array = isinstance(self.values, np.ndarray) and self.values.dtype.kind == "f"
        require(is_array and not np.isinf(self.values).any(), "the latest steps are not finite")
        n_steps, _ = check_floats("the latest steps", np.nan_to_num(self.values), None, n_channels)
        if self.clock is not None:
            self.clock.check_for(n_steps)


@saved_as("record.series_baseline")
class Baseline(NamedTuple):
    """The units of one series. Each further part is None where it does not apply."""

    units: Units
    growth: HostArray | None = None  # (channels,) from which value up a channel goes by its log
    rhythm: Rhythm | None = None
    wait: float | None = None  # the usual time between steps
    run_limits: RunLimits | None = None
    tail: Tail | None = None

    def of_channels(self, chosen: slice) -> "Baseline":
        """Return the baseline that some of the channels would have by themselves."""
        units, growth, rhythm, wait, limits, tail = self
        rhythm = rhythm and rhythm._replace(week=rhythm.week[:, chosen])
        return Baseline(
            Units._make(part[chosen] for part in units),
            growth[chosen] if growth is not None and growth[chosen].any() else None,
            rhythm if rhythm and rhythm.week.any() else None,
            wait,
            limits and RunLimits._make(part[chosen] for part in limits),
            tail and tail._replace(values=tail.values[:, chosen]),
        )

    def prepare(self, readings: Readings, tail: Tail | None) -> Prepared:
        """Return a new series' steps, after those of `tail`."""
        values, clock = readings
        backend, lead = backend_for(values), 0 if tail is None else len(tail.values)
        expected = self._expected(readings)
        if tail is not None:
            values = backend.xp.concat([_like(tail.values, values), values])
            clock = clock and tail.clock and tail.clock.then(clock)
            if expected is not None:
                expected = np.concat([self._expected(Readings(*tail)), expected])
        runs = self.run_limits and find_runs(values, self.run_limits.jitter)
        steps, slots, _ = self._prepared(values, clock, expected, runs)
        return Prepared(steps, slice(lead, None) if isinstance(slots, slice) else slots[lead:])

    def own_clock(self, clock: Clock | None) -> Clock | None:
        """Return a new series' times if they compare with those of the fit."""
        fitted = self.tail and self.tail.clock
        if clock is None or fitted is None or self.wait is None or not fitted.is_like(clock):
            return None
        wait = clock.usual_wait() if len(clock.instants) >= _TELLING_STEPS else None
        if wait is not None and not 1 / _OTHER_RATE < wait / self.wait < _OTHER_RATE:
            unit = " s" * (clock.instants.dtype.kind in "mM")
            raise ValueError(
                f"X has a step every {wait:g}{unit}, but the training series had one every "
                f"{self.wait:g}{unit}. Resample it, or fit again."
            )
        return clock

    def _expected(self, readings: Readings) -> HostArray | None:
        (values, clock), rhythm = readings, self.rhythm
        if rhythm is None or self.wait is None:
            return None
        if clock is not None and clock.wall is not None:
            return rhythm.at(clock.wall)
        n_steps = values.shape[0]
        head = to_host(_warped(values[: min(n_steps, _MATCHED_STEPS), :], self.growth))
        return rhythm.matching(filled(head), n_steps, self.wait)

    def _prepared(
        self, values: Array, clock: Clock | None, expected: HostArray | None, runs: Runs | None
    ) -> Prepared:
        xp = backend_for(values).xp
        z, usual = self.units.of(_departures(values, self.growth, expected)), xp.zeros_like(values)
        if expected is not None:
            usual = _like(expected / self.units.spread, values)
        stillness = self.run_limits.ratios(runs) if self.run_limits and runs else xp.zeros_like(z)
        is_missing = xp.isnan(values)
        grid = lay_out(clock, self.wait) if clock and self.wait else None
        if grid is None:
            steps = Steps(filled(z), usual, stillness, is_missing, xp.zeros_like(z[:, 0]))
            return Prepared(steps, slice(0, None))
        spread_out = np.full((len(grid.steps), z.shape[1]), np.nan, z.dtype)  # times mean a frame
        spread_out[grid.slots] = z
        usual, stillness, is_missing = (part[grid.steps] for part in (usual, stillness, is_missing))
        steps = Steps(filled(spread_out), usual, stillness, is_missing, grid.doubt.astype(z.dtype))
        return Prepared(steps, grid.slots)

    def check_for(self, n_channels: int) -> None:
        if self.growth is not None:
            check_floats("growth", self.growth, n_channels)
        is_wait = isinstance(self.wait, float) and 0 < self.wait < np.inf
        require(is_wait or self.wait is None, "the time between steps is not positive")
        parts = self.units, self.rhythm, self.run_limits, self.tail
        for part, kind in zip(parts, (Units, Rhythm, RunLimits, Tail), strict=True):
            if part is not None:
                require(isinstance(part, kind), f"the {kind.__name__} has a wrong type")
                part.check_for(n_channels)

    @classmethod
    def fit(cls, readings: Readings) -> tuple["Baseline", Prepared]:
        """Return the baseline, and the steps with each day left out of its own rhythm."""
        values, clock = readings
        wait = clock.usual_wait() if clock else None
        growth: HostArray | None = find_growth(filled(sample_of(values)))
        growth = growth if np.any(growth) else None
        rhythm = expected = None
        if clock and wait and clock.wall is not None:
            warped = _warped(values, growth).astype(np.float64, copy=False)
            rhythm, expected = fit_rhythm(warped, clock.wall, wait) or (None, None)

        departures = filled(_departures(values, growth, expected))
        units, drift = fit_units(departures), find_drift(sample_of(departures))
        if drift.is_drifting.any():
            local = spreads(drift.departures, np.zeros(values.shape[1]))
            units = units._replace(spread=np.where(drift.is_drifting, local, units.spread))

        n_steps, (limits, runs) = values.shape[0], fit_run_limits(values)
        first = n_steps - min(_LONGEST_TAIL, -(-n_steps // _TAIL_SHARE))
        tail = Tail(to_host(values[first:, :]).copy(), clock and clock.part(first))
        baseline = cls(units, growth, rhythm, wait, limits, tail)
        prepared = baseline._prepared(values, clock, expected, runs)
        return baseline, prepared._replace(is_drifting=drift.is_drifting)


def fit_side_by_side(series: Sequence[Readings]) -> list[tuple[Baseline, Prepared]]:
    """Fit series with the same times as the channels of one. No channel depends on another."""
    if len(series) == 1:
        return [Baseline.fit(series[0])]
    values = np.concat([own.values for own in series], axis=1)  # many series mean a frame
    whole, prepared = Baseline.fit(Readings(values, series[0].clock))
    width = values.shape[1] // len(series)
    parts = (slice(first, first + width) for first in range(0, values.shape[1], width))
    return [(whole.of_channels(part), prepared.of_channels(part)) for part in parts]


def _like(array: HostArray, values: Array) -> Array:
    """Return a host array beside `values`. Unlike a model, it may hold NaN."""
    backend = backend_for(values)
    return backend.xp.astype(backend.from_host(array), values.dtype, copy=False)


def _warped(values: Array, growth: HostArray | None) -> Array:
    if growth is None:
        return values
    xp, knee = backend_for(values).xp, beside(growth, values)
    return xp.where(knee > 0, xp.asinh(values / xp.where(knee > 0, knee, 1.0)), values)


def _departures(values: Array, growth: HostArray | None, expected: HostArray | None) -> Array:
    warped = _warped(values, growth)
    return warped if expected is None else warped - _like(expected, values)
