"""What each channel usually reads at each time of the day and of the week, by the local clock."""

from typing import NamedTuple

import numpy as np
from scipy import fft

from xpod._typing import HostArray
from xpod.algorithms.series.gaps import filled
from xpod.algorithms.series.units import medians
from xpod.savable import check_floats, saved_as

_DAY, _MOST_BINS, _CELLS_PER_STEP = 86_400, 1440, 8
_FEWEST_DAYS = 4  # with one of them left out, a median still ignores one odd day
# Which days of the week are alike, from Monday: all, the working days, or none.
_KINDS_OF_DAY = np.array([[0] * 7, [0] * 5 + [1] * 2, range(7)])
# By how much the log of a day's error must fall, on average, for a first and a finer rhythm.
_FIRST_GAIN, _FINER_GAIN = 0.15, 0.04
_FLOOR = 0.01  # of the errors without a rhythm


@saved_as("record.series_rhythm")
class Rhythm(NamedTuple):
    """The usual departure from the week's level. It is 0 for a channel without a rhythm."""

    week: HostArray  # (bins, channels) evenly over a week, from Monday's midnight
    phase: HostArray  # () where in a bin the steps fall, in bins

    def at(self, wall: HostArray) -> HostArray:
        """Return the usual values (steps, channels) at these times of the local clock."""
        return _between(self.week, _places(wall, len(self.week) // 7) - self.phase)

    def matching(self, head: HostArray, n_steps: int, wait: float) -> HostArray:
        """Return the usual values for even steps without times, placed where `head` fits best."""
        size = len(self.week)
        places = np.arange(n_steps) * (wait * size / 7 / _DAY)
        bins = np.rint(places[: len(head)]).astype(np.intp) % size
        unit = np.where(self.week.any(axis=0), np.abs(self.week).max(axis=0), np.inf)
        week, own = self.week / unit, np.clip((head - np.median(head, axis=0)) / unit, -2, 2)
        sums, counts = np.zeros_like(week), np.bincount(bins, minlength=size)[:, None]
        np.add.at(sums, bins, own - own.mean(axis=0))

        def shifted(weights: HostArray, values: HostArray) -> HostArray:
            product = fft.rfft(weights, axis=0).conj() * fft.rfft(values, axis=0)
            return fft.irfft(product, size, axis=0)  # type: ignore[no-any-return]

        variation = shifted(counts, week**2) - shifted(counts, week) ** 2 / len(head)
        errors = (variation - 2 * shifted(sums, week)).sum(axis=1)
        return _between(self.week, places + np.argmin(errors))

    def check_for(self, n_channels: int) -> None:
        check_floats("week", self.week, None, n_channels)
        check_floats("phase", self.phase)


def fit_rhythm(values: HostArray, wall: HostArray, wait: float) -> tuple[Rhythm, HostArray] | None:
    """Return the rhythm and each step's usual value by the other days, if there is a rhythm.

    Each channel takes the coarsest rhythm that forecasts a left-out day about as well as any.
    """
    span = (wall[-1] - wall[0]) / np.timedelta64(1, "D")
    if wait > 1.5 * _DAY or span < _FEWEST_DAYS - 1:
        return None
    n_days = len(np.unique(wall.astype("M8[D]")))
    n_bins = max(1, min(round(_DAY / wait), _MOST_BINS, _CELLS_PER_STEP * len(wall) // n_days))
    places = _places(wall, n_bins)
    phase = np.angle(np.exp(2j * np.pi * (places[:256] % 1)).sum()) / (2 * np.pi)
    days, bins = np.divmod(np.rint(places - phase).astype(np.int64), n_bins)
    days, row = np.unique(days, return_inverse=True)
    cells = _cell_means(values, row * n_bins + bins, len(days) * n_bins)
    cells = _without_level(cells.reshape(len(days), n_bins, -1))

    week, own = np.zeros((7, *cells.shape[1:])), np.zeros_like(cells)
    finer_week, finer_own = week + np.nan, own + np.nan
    plain = _daily_errors(cells - _medians(cells.reshape(-1, cells.shape[2])))
    floor = _FLOOR * medians(plain) + np.finfo(float).tiny
    bar = np.log(plain + floor).mean(axis=0) - _FIRST_GAIN
    for kinds in _KINDS_OF_DAY:
        if len(days) < _FEWEST_DAYS * (kinds[-1] + 1) // 2:  # then no kind has enough
            break
        usual, by_others = _by_kind(cells, kinds[days % 7], kinds[-1] + 1)
        finer_week = np.where(np.isnan(usual[kinds]), finer_week, usual[kinds])
        finer_own = np.where(np.isnan(by_others), finer_own, by_others)
        errors = _daily_errors(cells - np.where(np.isnan(finer_own), 0, finer_own))
        is_better = (loss := np.log(errors + floor).mean(axis=0)) < bar
        week, own = np.where(is_better, finer_week, week), np.where(is_better, finer_own, own)
        bar = np.where(is_better, loss - _FINER_GAIN, bar)
    if not (np.abs(week) > 0).any():
        return None
    week, own = (filled(table.reshape(-1, cells.shape[2])) for table in (week, own))
    own_places = np.clip(places - phase + (row - days[row]) * n_bins, 0, len(own) - 1)
    return Rhythm(week, np.asarray(phase)), _between(own, own_places)


def _places(wall: HostArray, n_bins: int) -> HostArray:
    """Return times as bins since a Monday's midnight."""
    return (wall - np.datetime64("1970-01-05")) / np.timedelta64(1, "s") * (n_bins / _DAY)


def _between(table: HostArray, places: HostArray) -> HostArray:
    """Interpolate between the rows of a table that repeats."""
    whole = np.floor(places)
    rows = whole.astype(np.int64)
    low, high = (table.take(at % len(table), axis=0) for at in (rows, rows + 1))
    return low + (high - low) * (places - whole)[:, None]  # type: ignore[no-any-return]


@np.errstate(invalid="ignore")
def _cell_means(values: HostArray, cells: HostArray, count: int) -> HostArray:
    def means(channel: HostArray) -> HostArray:
        is_known = ~np.isnan(channel)
        sums = np.bincount(cells[is_known], channel[is_known], count)
        return sums / np.bincount(cells[is_known], minlength=count)

    return np.stack(list(map(means, values.T)), axis=1)


def _without_level(cells: HostArray) -> HostArray:
    """Subtract from each day (days, bins, channels) the level of the week around it."""
    levels, n_days = _medians(cells.transpose(1, 0, 2)), len(cells)
    size = min(7, n_days)
    firsts = np.minimum(np.maximum(np.arange(n_days) - size // 2, 0), n_days - size)
    return cells - _medians(levels[firsts + np.arange(size)[:, None]])[:, None]


def _by_kind(cells: HostArray, kinds: HostArray, count: int) -> tuple[HostArray, HostArray]:
    """Return the median day of each kind, and for each day that of the others of its kind.

    Both are NaN where too few days have a value.
    """
    places = np.cumsum(kinds[:, None] == np.arange(count), axis=0)[np.arange(len(kinds)), kinds]
    table = np.full((places.max(), count, *cells.shape[1:]), np.nan)
    table[places - 1, kinds] = cells
    known, middles = _middles(table, [-2, -1, 0, 1])
    middles[:, known < _FEWEST_DAYS] = np.nan
    usual, own = (middles[1] + middles[2]) / 2, middles[:, kinds]
    # Without a value, those above it move down by one place.
    by_others = np.where(cells <= own[:2], own[2:], own[:2]).sum(axis=0) / 2
    return usual, np.where(np.isnan(cells), usual[kinds], by_others)


def _medians(values: HostArray) -> HostArray:
    """Return the medians along the first axis, without NaN."""
    return _middles(values, [-1, 0])[1].sum(axis=0) / 2  # type: ignore[no-any-return]


def _middles(values: HostArray, offsets: list[int]) -> tuple[HostArray, HostArray]:
    """Return the count of known values along the first axis, and those of rank (count + o) // 2."""
    ordered, shape = np.sort(values, axis=0).reshape(len(values), -1), values.shape[1:]
    count = (ordered == ordered).sum(axis=0)
    ranks = np.add.outer(offsets, count) // 2 % len(values)
    return count.reshape(shape), ordered[ranks, np.arange(len(count))].reshape(-1, *shape)


def _daily_errors(errors: HostArray) -> HostArray:
    """Return the root mean square (days, channels) of the cells that have a value."""
    is_known = ~np.isnan(errors)
    sizes = np.where(is_known, np.abs(errors), 0)
    peaks = sizes.max(axis=1) + np.finfo(float).tiny  # dividing by them keeps squares in range
    squares = ((sizes / peaks[:, None]) ** 2).sum(axis=1)
    daily = peaks * np.sqrt(squares / np.maximum(is_known.sum(axis=1), 1))
    if errors.shape[1] == 1:  # the log of a single error would be mostly chance
        daily = np.hypot(daily, medians(daily))
    return daily  # type: ignore[no-any-return]
