import numpy as np
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose

from xpod.algorithms.context.effects import fit_effects


@given(st.integers(0, 99))
def test_left_out_effects_are_the_medians_of_the_other_rows(seed):
    rng = np.random.default_rng(seed)
    slots = np.r_[rng.integers(9, size=50), 9, 10, 10]
    errors = 10.0 * slots + rng.integers(4, size=len(slots))
    ((effect,), _) = fit_effects(errors, {0: slots}, np.array([12]))
    for row, slot in enumerate(slots):
        others = np.delete(errors, row)[np.delete(slots, row) == slot]
        assert_allclose(effect.left_out[row], np.median(others) if len(others) > 1 else 0)
        assert_allclose(effect.by_slot[slot], np.median(errors[slots == slot]) * (len(others) > 0))
