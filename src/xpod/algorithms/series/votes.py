"""From the views' opinions of windows to a score and a cause for each step."""

import math
from functools import reduce
from typing import Any, NamedTuple

from xpod._typing import Array
from xpod.algorithms.series.baseline import Steps
from xpod.algorithms.series.causes import FROZEN, GAP, LEVEL, RHYTHM, SPIKE, Causes
from xpod.algorithms.series.features import AT_EVERY_SCALE, Signals, describe, over_strides
from xpod.algorithms.series.spikes import Departures, SpikeLimits
from xpod.algorithms.series.views import Scale, View, overall
from xpod.algorithms.series.windows import extended, moving, moving_sums, padded
from xpod.backends import backend_for
from xpod.kernels.indexing import positions

_SPIKE_WEIGHT, _LEVEL_WEIGHT, _STILL_WEIGHT = 3.0, 2.0, 7.0
_AROUND = 3  # steps on each side
_SHORT = 16  # steps in the longest window that tells where an anomaly lies
_ODD = 2.5  # a step is odd itself if every short window over it is this odd
_STANDS_OUT = 1.5  # or if it passes the limit of a spike or a level by this factor
_ALONE_WEIGHT, _ALONE_FROM = 5.0, 1.6  # of one long view that sees what the short ones do not


class Votes(NamedTuple):
    """What one scale says about its windows. All arrays are (windows, series)."""

    oddness: dict[str, Array]  # by view
    is_judged: Array
    channel: Array  # the oddest
    shift: Array  # above 1 where the level is off
    is_step: Array  # whether the level changes in the middle

    @classmethod
    def joined(cls, parts: list["Votes"]) -> "Votes":
        concat = backend_for(parts[0].is_judged).xp.concat
        views, *others = zip(*parts, strict=True)
        oddness = {kind: concat([own[kind] for own in views]) for kind in views[0]}
        return cls(oddness, *map(concat, others))


def vote(signals: Signals, starts: Array, arrays: list[Any], window: int, stride: int) -> Votes:
    """Judge the windows of a block, which lie at `starts`, by the scale with these `arrays`."""
    xp, scale = backend_for(signals.z).xp, Scale(window, stride, *arrays)
    features = describe(signals, window, stride, scale.views)
    doubt = features["doubt"][..., 0, 0]
    oddness, excess = {}, xp.zeros_like(features["doubt"][..., 0])
    for kind, view in scale.views.items():
        distances = view.distances(features[kind], starts, scale.apart)
        oddness[kind] = view.oddness(distances)
        if signals.z.shape[2] > 1 and kind != "summary":
            rise = (distances - view.usual) / view.spread[:, None]
            excess = excess + xp.maximum(rise, 0.0) * (view.weight + view.peak_weight)[:, None]
    is_judged, shifts = doubt <= scale.tolerance, xp.zeros_like(features["doubt"])
    if scale.levels is not None:
        shifts = xp.where(is_judged[..., None, None], scale.shifts(features), 0.0)
        excess = excess + _LEVEL_WEIGHT * xp.maximum(shifts[..., 0] - 1, 0.0)
    channel = xp.astype(xp.argmax(excess, axis=2), xp.int32)
    shift, step = (_at(shifts[..., which], channel) for which in (0, -1))
    return Votes(oddness, is_judged, channel, shift, step > 1)


def tally(
    votes: list[Votes],
    views: list[dict[str, View]],
    steps: Steps,
    found: Departures | None,
    spikes: SpikeLimits | None,
    sizes: tuple[tuple[int, int], ...],
) -> tuple[Array, Array]:
    """Return the scores and the packed causes (steps, series). `sizes` are windows and strides."""
    xp, zeros = backend_for(steps.z).xp, backend_for(steps.z).xp.zeros_like(steps.doubt)
    scales = [_by_stride(own, *size) for own, size in zip(votes, sizes, strict=True)]
    if found is None or spikes is None:
        return _weighted_sum(scales, views, zeros), xp.astype(zeros, xp.int32)

    damped = [
        own._replace(curves={k: xp.asinh(c) for k, c in own.curves.items()}) for own in scales
    ]
    total = _weighted_sum(damped, views, zeros) + _peaks(damped, views, zeros)
    shift, causes = _window_causes(damped, zeros, has_channels=steps.z.shape[2] > 1)
    total = xp.maximum(total, _alone(scales, zeros))
    total = total + _LEVEL_WEIGHT * xp.asinh(xp.maximum(shift - 1, 0.0))
    added, causes = _single_steps(steps, found, spikes, causes)
    return total + added, causes.packed()


class _Strides(NamedTuple):
    """One scale's votes, and what they mean for each stride of steps."""

    stride: int
    size: int  # strides in a window
    votes: Votes
    is_judged: Array
    curves: dict[str, Array]  # each view's mean oddness of the windows over the stride

    def centred(self, values: Array) -> Array:
        """Give each step the value of the window around it."""
        return _repeated(extended(values, self.size // 2, (self.size - 1) // 2), self.stride)


def _by_stride(votes: Votes, window: int, stride: int) -> _Strides:
    xp, count = backend_for(votes.shift).xp, window // stride

    def covering(values: Array) -> Array:
        return moving_sums(
            padded(xp.where(votes.is_judged, values, 0.0), count - 1, count - 1), count
        )

    judges = covering(xp.ones_like(votes.shift))
    curves = {kind: covering(own) / xp.maximum(judges, 1.0) for kind, own in votes.oddness.items()}
    return _Strides(stride, count, votes, judges > 0, curves)


def _weighted_sum(scales: list[_Strides], views: list[dict[str, View]], total: Array) -> Array:
    for own, by_kind in zip(scales, views, strict=True):
        added = sum(by_kind[kind].weight * curve for kind, curve in own.curves.items())
        total = total + _interpolated(added, own.stride)
    return total


def _peaks(scales: list[_Strides], views: list[dict[str, View]], total: Array) -> Array:
    """Add each kind of view at the scale where it is oddest."""
    for kind in AT_EVERY_SCALE:
        curves = (
            _interpolated(by_kind[kind].peak_weight * own.curves[kind], own.stride)
            for own, by_kind in zip(scales, views, strict=True)
            if kind in by_kind
        )
        total = total + reduce(backend_for(total).xp.maximum, curves, next(curves, 0))
    return total


def _alone(scales: list[_Strides], zeros: Array) -> Array:
    """Return the score that one long view gives by itself, where short windows see nothing.

    A sum would let it down, since most views share the mild extremes of noise.
    """
    xp, score = backend_for(zeros).xp, zeros - math.inf
    finest = [
        own.curves["statistics"] for own in scales if own.stride == 1 and "outline" in own.curves
    ]
    explained = 2 * xp.maximum(finest[0] - _ODD, 0.0) if finest else zeros
    for own in scales:
        kinds = [kind for kind in own.curves if kind != "summary"]  # it jumps on counts
        if kinds and own.stride * own.size > _SHORT:
            near = extended(over_strides(xp.maximum, explained, own.stride), own.size, own.size)
            oddest = reduce(xp.maximum, [own.curves[kind] for kind in kinds])
            left = oddest - moving(xp.maximum, near, 2 * own.size + 1)
            score = xp.maximum(score, _interpolated(xp.asinh(left / _ALONE_FROM - 1), own.stride))
    return _ALONE_WEIGHT * score


def _window_causes(
    scales: list[_Strides], zeros: Array, *, has_channels: bool
) -> tuple[Array, Causes]:
    """Return by how much each step's level is off, and the causes that windows can tell."""
    xp = backend_for(zeros).xp
    shift, is_step, is_odd = zeros, zeros > 0, zeros > 0
    strongest, channel = zeros - 1, xp.astype(zeros, xp.int32)
    for own in scales:
        votes, margin = own.votes, own.size - 1
        # The windows beside it must agree, or a long stride would blur where a shift ends.
        agreed = own.centred(moving(xp.minimum, extended(votes.shift, 1, 2), 4))
        shift, is_step = xp.maximum(shift, agreed), is_step | own.centred(votes.is_step)
        if has_channels:
            strength = _repeated(reduce(xp.maximum, own.curves.values()), own.stride)
            strength = xp.maximum(strength, xp.asinh(agreed))
            channel = xp.where(strength > strongest, own.centred(votes.channel), channel)
            strongest = xp.maximum(strongest, strength)
        if "outline" in own.curves and own.stride * own.size <= _SHORT:
            oddest = xp.maximum(votes.oddness["statistics"], votes.oddness["outline"])
            is_usual = padded(votes.is_judged & (oddest < _ODD), margin, margin, False)
            is_unanimous = own.is_judged & ~moving(xp.logical_or, is_usual, own.size)
            is_odd = is_odd | _repeated(is_unanimous, own.stride)
    reason = xp.where(is_step | (shift > 1), LEVEL, xp.zeros_like(channel) + RHYTHM)
    return shift, Causes(channel, reason, is_odd | (shift > _STANDS_OUT))


def _single_steps(
    steps: Steps, found: Departures, spikes: SpikeLimits, causes: Causes
) -> tuple[Array, Causes]:
    """Return what spikes and runs add to the score, and the causes with theirs put first."""
    xp = backend_for(steps.z).xp
    ratios = spikes.ratios(found)
    added = _SPIKE_WEIGHT * xp.asinh(xp.maximum(overall(ratios) / spikes.overall - 1, 0.0))
    stillness = xp.max(steps.stillness, axis=2)
    added = added + _STILL_WEIGHT * xp.asinh(xp.maximum(stillness - 1, 0.0))

    is_far, is_still = xp.max(ratios, axis=2) > _STANDS_OUT, stillness > 1
    farthest, stillest = (xp.argmax(part, axis=2) for part in (ratios, steps.stillness))
    channel = xp.where(is_still, stillest, xp.where(is_far, farthest, causes.channel))
    briefly = _at(xp.abs(found.brief) / spikes.brief, channel)
    is_brief = (briefly > _STANDS_OUT) | (is_far & (briefly > 1))
    is_brief = is_brief & _at(2 * xp.abs(found.brief) > xp.abs(found.burst), channel)
    is_flat = _at(_lacks_rhythm(steps), channel)
    is_missing = _at(steps.is_missing, channel)
    reason = xp.where(is_flat, RHYTHM, xp.where(is_far, LEVEL, causes.reason))
    reason = xp.where(is_still, FROZEN, xp.where(is_brief, SPIKE, reason))
    reason = xp.where(is_missing, GAP, reason)
    return added, Causes(xp.astype(channel, xp.int32), reason, causes.is_here | is_far | is_still)


def _lacks_rhythm(steps: Steps) -> Array:
    """Mark the usual values that follow little of the rhythm's rise or fall around them."""
    xp, readings = backend_for(steps.z).xp, steps.z + steps.expected
    wide = (extended(part, _AROUND, _AROUND) for part in (readings, steps.expected))
    moved, due = (part[2 * _AROUND :, ...] - part[: -2 * _AROUND, ...] for part in wide)
    low, high = xp.min(steps.expected, axis=0), xp.max(steps.expected, axis=0)
    return (2 * xp.abs(moved) < xp.abs(due)) & (readings > low) & (readings < high)


def _at(values: Array, channel: Array) -> Array:
    """Return (steps, series) from (steps, series, channels)."""
    if values.shape[2] > 1:
        backend = backend_for(values)
        places = backend.xp.astype(channel[..., None], backend.index_dtype)
        values = backend.xp.take_along_axis(values, places, axis=2)
    return values[..., 0]


def _repeated(values: Array, stride: int) -> Array:
    return values if stride == 1 else backend_for(values).xp.repeat(values, stride, axis=0)


def _interpolated(values: Array, stride: int) -> Array:
    """Return a value for each step, from one for the middle of each stride."""
    if stride == 1:
        return values
    xp, knots = backend_for(values).xp, extended(values, 1, 1)[:, None, :]
    shares = (positions(stride, values)[:, None] + 0.5) / stride
    lines = knots[:-1, ...] + (knots[1:, ...] - knots[:-1, ...]) * shares
    return xp.reshape(lines, (-1, values.shape[1]))[stride // 2 : -stride // 2, :]
