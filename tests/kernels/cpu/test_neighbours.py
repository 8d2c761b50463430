"""Every way of sifting finds the neighbours that measuring all points does."""

from functools import partial

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from xpod.kernels.cpu import neighbours as choice
from xpod.kernels.cpu import neighbours_by_integers as by_integers
from xpod.kernels.cpu import neighbours_by_scan as by_scan
from xpod.kernels.cpu import neighbours_by_tree as by_tree
from xpod.kernels.cpu.dots import SMALL_INTEGERS
from xpod.kernels.cpu.shortlists import empty_shortlists
from xpod.kernels.neighbours import Reference

LAYOUTS = {"tree": by_tree.arrange, "scan": by_scan.arrange} | {
    dtype.__name__: partial(by_integers.arrange, dtype=dtype) for dtype in SMALL_INTEGERS
}


def every(step, points, changed):
    return np.where(np.arange(len(points))[:, None] % step, points, changed)


KINDS = {
    "smooth": lambda points: points,
    "ties": lambda points: points.round(),
    "offset": lambda points: points + 1e7,
    "uneven columns": lambda points: points * np.logspace(-4, 4, points.shape[1]),
    "uneven rows": lambda points: points * np.exp(9 * points[:, :1]),
    "finer than float32": lambda points: every(2, points, 1 + points * 1e-9),
    "tiny": lambda points: every(20, points, points * 1e-30),
    "all tiny": lambda points: points * 1e-22,
    "huge": lambda points: every(20, points, points * 1e60),
    "around the clipping": lambda points: points * 3e14,
}


def search(layout, rows, points, k):
    lists = empty_shortlists(rows, points, k)
    layout[0](lists, *layout[1:])
    return lists


@pytest.mark.parametrize("width", [1, 11, 70])
@pytest.mark.parametrize("kind", KINDS)
def test_neighbours_are_exact(kind, width, rng):
    points = KINDS[kind](rng.normal(size=(1300, width)))
    rows, points = points[:410:10].copy(), points[100:]
    squares = ((rows[:, None] - points) ** 2).sum(axis=2)
    for k in 1, 7, 90:
        first, *others = (search(each(points), rows, points, k) for each in LAYOUTS.values())
        assert_allclose(first.squares, np.sort(squares)[:, :k], rtol=1e-13)
        if kind in ("smooth", "ties"):  # elsewhere, points are equally near but for rounding
            assert_array_equal(first.found, np.argsort(squares, stable=True)[:, :k])
        for lists in others:
            assert_array_equal(lists.squares, first.squares)
            assert_array_equal(lists.found, first.found)


@pytest.mark.parametrize("dtype", SMALL_INTEGERS)
def test_long_rows_of_extreme_integers_do_not_overflow(dtype, rng):
    points = rng.choice([-1.0, 1.0], (300, 1)) + rng.normal(0, 1e-3, (300, 5000))
    lists = search(by_integers.arrange(points, dtype), points, points, 1)
    assert_array_equal(lists.found[:, 0], np.arange(300))


def test_trial_searches_choose_what_suits_the_points(rng):
    def chosen(points):
        return choice._arrange(Reference(points))[0]

    wide = rng.normal(size=(9000, 64))
    assert chosen(wide[:, :2].copy()) is by_tree.search
    assert chosen(wide[:, :20].copy()) is by_scan.search
    assert chosen(wide) is (by_integers.search if SMALL_INTEGERS else by_scan.search)
    # Integers cannot tell the points of either cluster apart.
    assert chosen(wide + 1e4 * rng.choice([-1, 1], (9000, 1))) is by_scan.search
