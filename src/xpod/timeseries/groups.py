"""Many series in one long table: which of them each row belongs to."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from xpod._typing import HostArray
from xpod.columns import words
from xpod.data.table import Table
from xpod.savable import check_integers, require, saved_as
from xpod.timeseries.timeline import Timeline

_SAMPLED = 2**16
_OFTEN = 0.3  # of the steps
_FEWEST_STEPS = 8  # of a series, on average
_SMOOTHER = 4  # so much less does a series move by itself than mixed with others


@saved_as("series.groups")
class Groups(NamedTuple):
    """The series of a table, in the order of their keys."""

    names: list[Any]  # each series' cell, or a tuple of cells if several columns name it
    numbers: HostArray  # (rows,) int32

    @property
    def keys(self) -> list[tuple[str, ...]]:
        """For each series, what all spellings of its name share."""
        return [tuple(map(_key, n if isinstance(n, tuple) else [n])) for n in self.names]

    def check(self) -> None:
        require(type(self.names) is list, "the series have no names")
        check_integers("the series' numbers", self.numbers, range(len(self.names)), None)


def _key(cell: Any) -> str:
    return words.key_of("" if cell is None else str(cell))


def read_groups(table: Table, positions: Sequence[int]) -> Groups:
    """Return the series that the columns at `positions` name. An empty cell is a name too."""
    columns, numbers = list(map(table.column, positions)), np.zeros(table.n_rows, np.int64)
    firsts = numbers
    for column in columns:
        texts, places = column.distinct
        keys, ranks = np.unique(np.array(list(map(_key, texts)), object), return_inverse=True)
        _, firsts, numbers = np.unique(numbers * len(keys) + ranks[places], True, True)
    cells = [column.take(firsts).cells() for column in columns]
    names = cells[0] if len(cells) == 1 else list(zip(*cells, strict=True))
    return Groups(names, numbers.astype(np.int32))


def step_order(timeline: Timeline | None, groups: Groups | None) -> HostArray | None:
    """Return the rows series by series and in the order of time, or None if they are so already."""
    order = None if timeline is None else timeline.order()
    if groups is None:
        return order
    if order is None:
        return np.argsort(groups.numbers, kind="stable")
    return order[np.argsort(groups.numbers[order], kind="stable")]


def is_mixed(values: HostArray, timeline: Timeline | None, groups: Groups | None) -> bool:
    """Return whether, within the `groups`, times repeat because several series take turns.

    They do if the table starts again from an earlier time, or if a reading is much nearer to
    the one in its place at the time before than to the one beside it.
    """
    if timeline is None:
        return False
    order = step_order(timeline, groups)
    rows = (np.arange(len(values)) if order is None else order)[:_SAMPLED]
    repeats = _repeats(timeline, groups, rows)
    if np.count_nonzero(~repeats) < _FEWEST_STEPS or repeats.mean() < _OFTEN:
        return False
    if groups is None and np.median(np.abs(np.diff(rows))[repeats]) >= _FEWEST_STEPS:
        return True
    sizes = np.diff(np.flatnonzero(np.append(True, ~repeats)), append=len(rows))
    steps = np.flatnonzero(repeats) + 1
    before = np.maximum(steps - np.repeat(sizes, sizes)[steps], 0)
    return _is_smoother(*(values[rows[steps]] - values[rows[at]] for at in (before, steps - 1)))


def parts_them(
    values: HostArray, timeline: Timeline | None, groups: Groups, *, is_text: bool
) -> bool:
    """Return whether `groups` are plainly separate series whose rows take turns.

    They are if times repeat between them far more often than within them. A name in text needs
    less: it is enough that each has its own block of rows, or moves much less by itself.
    """
    together, apart = step_order(timeline, None), step_order(timeline, groups)
    together, count = np.arange(len(values)) if together is None else together, len(groups.names)
    changes = np.diff(groups.numbers[together]) != 0
    if not 1 < count <= len(values) / _FEWEST_STEPS or changes.mean() < _OFTEN:
        return False
    if timeline is not None:
        shared, own = _repeats(timeline, None, together), _repeats(timeline, groups, apart)
        by_chance = shared.sum() / count  # so many would stay in groups of any other kind
        is_telling = shared.mean() >= _OFTEN or (is_text and by_chance >= _FEWEST_STEPS)
        if is_telling and own.sum() < by_chance / 10:
            return True
    is_in_blocks = np.count_nonzero(np.diff(groups.numbers)) < count
    moves = (np.diff(values[rows], axis=0) for rows in (apart, together))
    return bool(is_text and (is_in_blocks or _is_smoother(*moves)))


def _repeats(timeline: Timeline, groups: Groups | None, rows: Any) -> HostArray:
    times = timeline.times[rows]
    repeats: HostArray = times[1:] == times[:-1]
    return repeats if groups is None else repeats & (np.diff(groups.numbers[rows]) == 0)


def _is_smoother(own: HostArray, mixed: HostArray) -> bool:
    """Return whether most channels that move at all move much less in `own`."""
    own, mixed = (np.median(np.nan_to_num(np.abs(moves)), axis=0) for moves in (own, mixed))
    is_smoother = (_SMOOTHER * own < mixed)[own > 0]
    return bool(2 * is_smoother.sum() >= max(len(is_smoother), 1))
