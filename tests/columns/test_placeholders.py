import numpy as np
import pytest

from xpod.columns.placeholders import find_placeholders


@pytest.mark.parametrize(
    ("low", "high", "added", "expected"),
    [
        (0, 40, [-200] * 30, (-200,)),
        (0, 800, [-1] * 30, (-1,)),
        (-5, 40, [999] * 30 + [-9999] * 9 + [1e9], (-9999, 999)),
        (0, 40, [3.4028235e38] * 9, (3.4028235e38,)),
        (0, 40, [-9999] * 3, ()),  # too rare
        (0, 40, [240] * 30, ()),  # a real extreme may recur too
        (0, 2000, [999] * 30, ()),  # a price
        (-50, 50, [-1] * 30, ()),
    ],
)
def test_placeholders(low, high, added, expected, rng):
    assert find_placeholders(np.r_[rng.uniform(low, high, 1000), added, np.nan]) == expected


def test_a_code_among_few_is_no_placeholder(rng):
    assert find_placeholders(rng.choice([-1.0, 0, 1, 2, 99], 1000)) == ()
