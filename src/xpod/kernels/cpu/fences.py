"""A stream's work on single features: distances from fences, ranks, and stand-ins for gaps.

A stream lives on the host, so these loops have no Array API form. A gap is NaN. `limits` has
the fields of `stream.fences.Fences` as rows. `recent` has each feature's last value and the
one before it, as two rows.
"""

import math

import numpy as np

from xpod._typing import HostArray
from xpod.kernels.cpu.compiling import inlined, kernel

_CENTER, _PER_BELOW, _PER_ABOVE, _PER_STEP, _WANDERS, _RARITY = range(6)
_FLOAT32_ROUNDING = 2.0**-23  # one value may come both in an array and in a dict
_STEEPNESS = 12.0  # at twice its fence's distance, a value scores at least 0.998
_LEAST_FACTOR = 1e-6
_MOST_DISTANCE = 8.0  # that one feature adds to the distance between two rows


@inlined
def _step(value: float, last: float, before: float) -> float:
    """Return the distance to the nearer of two values, so that the end of a spike is no step."""
    to_last, to_before = abs(value - last), abs(value - before)
    return to_before if to_before < to_last else to_last


@inlined
def _measure(
    limits: HostArray, column: int, value: float, last: float, before: float
) -> tuple[float, float, float]:
    """Return a value's excess and its jump, both 1 at the fence, and the rarity of a change."""
    center = limits[_CENTER, column]
    side = limits[_PER_ABOVE, column] if value > center else limits[_PER_BELOW, column]
    excess = abs(value - center) * side
    jump = _step(value, last, before) * limits[_PER_STEP, column]
    if jump > 1:
        # Steps that follow each other are unrest, and only the first of them is a jump.
        unrest = abs(last - before) * limits[_PER_STEP, column]
        jump = jump / unrest if unrest > 1 else jump
        if limits[_WANDERS, column]:
            excess = max(excess, jump)
        else:
            jump = min(excess, jump)
    has_changed = abs(value - center) > abs(center) * _FLOAT32_ROUNDING
    return excess, jump, limits[_RARITY, column] if has_changed else 0.0


@inlined
def _rank(knots: HostArray, score: float) -> float:
    """Return the interpolated share of `knots` below a score. Their range comes after them."""
    count = len(knots) - 1
    if score <= knots[0]:
        return 0.0
    below, span = 0, count
    while span > 1:
        half = span // 2
        below, span = below + half * (knots[np.uintp(below + half)] < score), span - half
    rise = score - knots[below]
    # Beyond the last knot there is no next one, so the rise levels off.
    length = knots[below + 1] - knots[below] if below + 1 < count else knots[count] + rise
    return float((below + 1 + rise / length) / (count + 1))


@inlined
def rank_row(
    knots: HostArray,
    limits: HostArray,
    score: float,
    row: HostArray,
    last: HostArray,
    before: HostArray,
) -> float:
    """Return the rank of the detector's score, raised towards 1 if the row is past a fence."""
    most_excess, most_rarity = 1.0, 0.0
    for column in range(len(row)):
        excess, _, rarity = _measure(limits, column, row[column], last[column], before[column])
        most_excess = excess if excess > most_excess else most_excess  # a NaN changes nothing
        most_rarity = max(most_rarity, rarity)
    rank = _rank(knots, score)
    rank += most_rarity * (1 - rank)
    if most_excess > 1:
        chance = (1 + math.log(most_excess)) ** -_STEEPNESS
        # The two chances multiply, but not so far that high scores all round to 1.
        rank = 1 - min((1 - rank) * max(chance, _LEAST_FACTOR), chance)
    return float(rank)


@inlined
def _remember(recent: HostArray, row: HostArray) -> None:
    for column in range(len(row)):
        if not math.isnan(row[column]):
            recent[0, column], recent[1, column] = row[column], recent[0, column]


@kernel
def remember(recent: HostArray, rows: HostArray) -> None:
    """Move `recent` past these rows."""
    for row in rows:
        _remember(recent, row)


@kernel
def rank_rows(
    knots: HostArray, limits: HostArray, scores: HostArray, rows: HostArray, recent: HostArray
) -> HostArray:
    """Return `rank_row` of consecutive rows, and move `recent` past them."""
    ranks = np.empty(len(rows))
    for at, row in enumerate(rows):
        ranks[at] = rank_row(knots, limits, scores[at], row, recent[0], recent[1])
        _remember(recent, row)
    return ranks


@kernel
def largest_jumps(limits: HostArray, rows: HostArray, recent: HostArray) -> HostArray:
    """Return the largest jump in each of consecutive rows, and move `recent` past them."""
    jumps = np.zeros(len(rows))
    for at, row in enumerate(rows):
        for column, value in enumerate(row):
            jump = _measure(limits, column, value, recent[0, column], recent[1, column])[1]
            jumps[at] = jump if jump > jumps[at] else jumps[at]
        _remember(recent, row)
    return jumps


@kernel
def measure_row(limits: HostArray, row: HostArray, recent: HostArray) -> HostArray:
    """Return each feature's excess, jump and rarity, as three rows."""
    results = np.empty((3, len(row)))
    for at, value in enumerate(row):
        results[:, at] = _measure(limits, at, value, recent[0, at], recent[1, at])
    return results


@kernel
def tails(ordered: HostArray, share: float) -> HostArray:
    """Summarise sorted rows, whose gaps come last, as five rows.

    They are the number of values; the lowest after `share` of them and at least one; the median;
    the same from the top; and the median of the positive values, or NaN.
    """
    results = np.zeros((5, len(ordered)))
    results[4] = np.nan
    for at, values in enumerate(ordered):
        count = np.searchsorted(values, np.inf, "right")
        if count:
            tail = max(int(share * count), int(count > 2))
            results[:4, at] = (
                float(count),
                values[tail],
                values[count // 2],
                values[count - 1 - tail],
            )
        n_positive = count - np.searchsorted(values, 0.0, "right")
        if n_positive:
            results[4, at] = values[count - 1 - n_positive // 2]
    return results


@kernel
def clip_rows(
    rows: HostArray, center: HostArray, per_below: HostArray, per_above: HostArray
) -> None:
    """Clip values in place. A factor of 0 leaves a side open."""
    low, high = center - 1 / per_below, center + 1 / per_above
    for at in range(len(rows)):
        for column in range(rows.shape[1]):
            value = rows[at, column]
            value = low[column] if value < low[column] else value
            rows[at, column] = high[column] if value > high[column] else value


@kernel
def movements(rows: HostArray, center: HostArray, reach: HostArray) -> tuple[HostArray, HostArray]:
    """Return each column's steps, padded with NaN, and its correlation with its last value.

    For the correlation, values are clipped to within `reach` of `center`.
    """
    steps, correlations = np.full(rows.shape[::-1], np.nan), np.zeros(rows.shape[1])
    values = np.empty(len(rows))
    for column in range(rows.shape[1]):
        count = 0
        for value in rows[:, column]:
            values[count] = value
            count += not math.isnan(value)
        for at in range(count - 2):
            steps[column, at] = _step(values[at + 2], values[at + 1], values[at])
        middle, factor = center[column], 1 / reach[column]
        for at in range(count):
            values[at] = min(max((values[at] - middle) * factor, -1.0), 1.0)
        total = squares = changes = 0.0
        for at in range(1, count):
            total += values[at]
            squares += values[at] ** 2
            changes += (values[at] - values[at - 1]) ** 2
        variation = squares - total**2 / max(count - 1, 1)
        if variation > 0:
            correlations[column] = 1 - changes / (2 * variation)
    return steps, correlations


@kernel
def fill_from_nearest(rows: HostArray, donors: HostArray, factors: HostArray) -> HostArray:
    """Return the rows with each gap filled from the nearest of `donors` (columns, donors)."""
    filled, distances = rows.copy(), np.empty(donors.shape[1])
    for row in filled:
        if not np.isnan(row).any():
            continue
        distances[:] = 0
        for column, value in enumerate(row):
            if not math.isnan(value):
                for donor in range(len(distances)):
                    distance = abs(value - donors[column, donor]) * factors[column]
                    distances[donor] += min(distance, _MOST_DISTANCE) ** 2
        nearest = distances.argmin()
        for column, value in enumerate(row):
            if math.isnan(value):
                row[column] = donors[column, nearest]
    return filled
