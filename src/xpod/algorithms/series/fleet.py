"""The default's whole model: one series or many, each judged by itself.

Series of about one length form a cohort and are stacked, so that many short ones cost about
what a long one does.
"""

from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from xpod._typing import Array, HostArray, Seed
from xpod.algorithms.sampling import generator
from xpod.algorithms.series.baseline import Baseline, Prepared, Readings, Steps, fit_side_by_side
from xpod.algorithms.series.clear import CLEAR, clear_sum
from xpod.algorithms.series.consensus import Consensus
from xpod.algorithms.series.features import PADDING
from xpod.algorithms.series.plan import Plan
from xpod.algorithms.series.windows import extended, on_backend, padded
from xpod.backends import HOST, backend_for, to_host
from xpod.engine.executor import Executor
from xpod.engine.model import map_arrays
from xpod.engine.runners import runner_for
from xpod.savable import check_floats, check_integers, require, saved_as

_STACKED_VALUES, _LONGEST_SIDE_BY_SIDE = 2**16, 2**12
_SHORTEST_ALONE = 8  # a series without times that is shorter is taken to continue the fit's
_JOINT_STEPS, _SMOOTH_JOINT = 8, 3.0  # times the usual squared error
_FAR = 1e12  # steps


class Judged(NamedTuple):
    """A score and a packed cause for each step of a series."""

    scores: Array
    causes: Array


@saved_as("record.series_fleet")
class Fleet(NamedTuple):
    """For each series a baseline, a place in a cohort, and the unit of its scores."""

    baselines: list[Baseline]
    cohorts: list[Consensus]
    cohort_of: HostArray  # (series,) A cohort holds its series in their order.
    units: HostArray  # (series,)
    window: int  # the middle scale of the longest series

    @property
    def tells_causes(self) -> bool:
        """Whether it has the checks of single steps, which causes and the clear score rest on."""
        return all(cohort.spikes is not None for cohort in self.cohorts)

    def score(
        self, series: Sequence[Readings], numbers: list[int], executor: Executor
    ) -> list[Judged]:
        """Judge each of `series` as new steps of the fitted series with that number."""
        if not series:
            return []
        places = np.empty_like(self.cohort_of)
        for cohort in range(len(self.cohorts)):
            members = np.flatnonzero(self.cohort_of == cohort)
            places[members] = range(len(members))
        prepared, ends = zip(*map(self._prepare, series, numbers, places[numbers]), strict=True)
        values = [own.steps.z for own in prepared]
        sizes = [z.shape[0].bit_length() for z in values]
        stacks = _stacks(list(zip(self.cohort_of[numbers], sizes, strict=True)), values)

        def score_stack(members: list[int], executor: Executor) -> list[Judged]:
            own, chosen = [prepared[m] for m in members], [numbers[m] for m in members]
            model = self.cohorts[self.cohort_of[chosen[0]]]
            if not np.array_equal(places[chosen], range(len(model.forecast.typical))):
                model = model.of_series(places[chosen])
            steps = _stacked(own, model.stride, executor)
            return _unstacked(own, *model.score(steps, np.array(ends, float)[members], executor))

        judged = _in_order(stacks, _each_stack(score_stack, stacks, series, executor))
        return [_scaled(own, self.units[n]) for own, n in zip(judged, numbers, strict=True)]

    def _prepare(self, readings: Readings, number: int, place: int) -> tuple[Prepared, float]:
        """Return a new series' steps, and how many steps after the fitted series they end.

        They begin with the end of the fitted series, if they continue that.
        """
        baseline = self.baselines[number]
        values, clock = readings = readings._replace(clock=baseline.own_clock(readings.clock))
        tail, wait = baseline.tail, baseline.wait
        if tail is None or tail.ends(readings):  # it is the training series again
            return baseline.prepare(readings, None), 0
        if clock and tail.clock and wait:
            prepared = baseline.prepare(readings, tail.before(clock, wait))
            return prepared, min(tail.clock.until(clock) / wait, _FAR) - 1 + prepared.n_own
        joined = baseline.prepare(readings, tail)
        if values.shape[0] < _SHORTEST_ALONE or self._is_smooth(joined, number, place):
            return joined, joined.n_own
        return baseline.prepare(readings, None), joined.n_own

    def _is_smooth(self, joined: Prepared, number: int, place: int) -> bool:
        """Return whether the end of the fitted series forecasts the first new steps as usual."""
        forecast = self.cohorts[self.cohort_of[number]].forecast
        forecast, z = map_arrays(lambda part: part[[place]], forecast), joined.steps.z
        joint = z.shape[0] - joined.n_own
        z = to_host(z[max(0, joint - forecast.lags) : joint + _JOINT_STEPS, :])[:, None]
        squares = forecast.squares(z, np.zeros(z.shape[:2], bool))[-_JOINT_STEPS:]
        usual = min(forecast.typical[0] ** 2 / z.shape[2] * 2, 1)  # spikes may inflate the unit
        return bool(squares.mean() <= _SMOOTH_JOINT * usual)

    def check_for(self, n_channels: int) -> None:
        require(type(self.baselines) is list and type(self.cohorts) is list, "there are no series")
        check_integers("cohort_of", self.cohort_of, range(len(self.cohorts)), len(self.baselines))
        check_floats("units", self.units, len(self.baselines))
        require((self.units > 0).all(), "a score's unit is not positive")
        require(type(self.window) is int and self.window > 0, "the window is not positive")
        for baseline in self.baselines:
            require(isinstance(baseline, Baseline), "a baseline has a wrong type")
            baseline.check_for(n_channels)
        for number, cohort in enumerate(self.cohorts):
            require(isinstance(cohort, Consensus), "a cohort has a wrong type")
            cohort.check_for(int(np.sum(self.cohort_of == number)), n_channels)


def fit(
    series: Sequence[Readings], executor: Executor, *, window: int | None, seed: Seed
) -> tuple[Fleet, list[Judged]]:
    """Return the model, and each series judged with every window left out of its own score."""
    drawn = int(generator(seed).integers(2**63))
    alike = _stacks(list(map(_timing, series)), [own.values for own in series])
    fitted = _in_order(alike, [fit_side_by_side([series[n] for n in own]) for own in alike])
    baselines, prepared = map(list, zip(*fitted, strict=True))
    lengths = np.array([own.steps.z.shape[0] for own in prepared])
    plans = [Plan.for_length(length, window) for length in lengths.tolist()]

    def fit_stack(members: list[int], executor: Executor) -> tuple[Consensus, list[Judged]]:
        own, plan = [prepared[m] for m in members], plans[members[0]]
        steps, is_drifting = _stacked(own, plan.stride, executor), [o.is_drifting for o in own]
        model, judged = Consensus.fit(
            steps, lengths[members], np.array(is_drifting), plan, drawn, executor
        )
        return model, _unstacked(own, *judged)

    stacks = _stacks(plans, [own.steps.z for own in prepared])
    cohorts, by_stack = zip(*_each_stack(fit_stack, stacks, series, executor), strict=True)
    judged = _in_order(stacks, by_stack)
    cohort_of = _in_order(stacks, [[number] * len(own) for number, own in enumerate(stacks)])
    sums = [
        clear_sum(own.scores, ready.steps.z, readings.clock)
        for own, ready, readings in zip(judged, prepared, series, strict=True)
    ]
    units = np.array(sums) / CLEAR
    middle = plans[lengths.argmax()].window
    fleet = Fleet(baselines, list(cohorts), np.array(cohort_of, np.int32), units, middle)
    return fleet, list(map(_scaled, judged, units))


def _timing(readings: Readings) -> tuple[Any, ...]:
    """Return what series with the same steps at the same times share."""
    values, clock = readings
    if values.shape[0] > _LONGEST_SIDE_BY_SIDE:
        return (object(),)
    return values.shape[0], *(times.tobytes() for times in clock or () if times is not None)


def _scaled(judged: Judged, unit: float) -> Judged:
    return judged._replace(scores=judged.scores / float(unit))


def _stacks(kinds: Sequence[Any], values: Sequence[Array]) -> list[list[int]]:
    """Return the numbers of the series that go together: of one kind, and not too many."""
    stacks: dict[Any, list[list[int]]] = {}
    for number, (kind, own) in enumerate(zip(kinds, values, strict=True)):
        alike, (n_steps, n_channels) = stacks.setdefault(kind, [[]]), own.shape
        if len(alike[-1]) * n_steps * n_channels >= _STACKED_VALUES:
            alike.append([])
        alike[-1].append(number)
    return [stack for alike in stacks.values() for stack in alike]


def _each_stack(
    task: Callable[[list[int], Executor], Any],
    stacks: list[list[int]],
    series: Sequence[Readings],
    executor: Executor,
) -> list[Any]:
    """Run the stacks side by side, or give a single one all the threads."""
    backend = executor.backend_for(backend_for(series[0].values))
    inner = executor if len(stacks) == 1 else replace(executor, n_jobs=1)
    with backend.active():
        return runner_for(backend).map(
            lambda number: task(stacks[number], inner), range(len(stacks)), executor.n_jobs
        )


def _in_order(stacks: list[list[int]], results: Sequence[Sequence[Any]]) -> list[Any]:
    by_number = {
        n: r for pair in zip(stacks, results, strict=True) for n, r in zip(*pair, strict=True)
    }
    return [by_number[number] for number in range(len(by_number))]


def _stacked(prepared: list[Prepared], stride: int, executor: Executor) -> Steps:
    """Return the series side by side where the executor computes, padded to whole strides."""
    home = backend_for(prepared[0].steps.z)
    length = max(own.steps.z.shape[0] for own in prepared)
    if executor.backend_for(home).compiles_loops:  # so that few lengths are compiled
        length = 2 ** (length - 1).bit_length()
    length += -length % stride
    columns = []
    for own, *_ in prepared:
        lead = length - own.z.shape[0]
        columns.append(
            [*(extended(part, lead, 0) for part in own[:-1]), padded(own.doubt, lead, 0, PADDING)]
        )
    stacked = (home.xp.stack(parts, axis=1) for parts in zip(*columns, strict=True))
    return Steps(*(on_backend(part, executor) for part in stacked))


def _unstacked(prepared: list[Prepared], scores: Array, causes: Array) -> list[Judged]:
    """Return each series' own steps, on its own device."""
    home, judged = backend_for(prepared[0].steps.z), []
    if home is HOST:
        scores, causes = to_host(scores), to_host(causes)
    for place, (steps, slots, _) in enumerate(prepared):
        first = scores.shape[0] - steps.z.shape[0]
        judged.append(Judged(*(part[first:, place][slots] for part in (scores, causes))))
    return judged
