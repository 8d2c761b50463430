"""Numbers that a program wrote where it had no value, such as -9999."""

import re

import numpy as np

from xpod._typing import HostArray

# Nines, a round negative number, or the end of an integer type or of the floats.
_USUAL = re.compile(
    r"-?9+(\.9+)?|-[1-9]0*|-?(3276[78]|65535|214748364[78]|4294967295)|.*e\+[2-9]\d|.*e\+\d{3}"
)
_FEWEST_ROWS, _LEAST_SHARE = 5, 0.001  # a rarer one is reported as the anomaly that it is
_FEWEST_VALUES = 10  # of other kinds; a column with fewer may be a list of codes
_TAIL = 0.01


def find_placeholders(values: HostArray) -> tuple[float, ...]:
    """Return the frequent values that look like a placeholder and lie apart from all the others."""
    distinct, counts = np.unique(values[np.isfinite(values)].astype(float), return_counts=True)
    frequent = np.flatnonzero(counts >= max(_FEWEST_ROWS, _LEAST_SHARE * len(values)))
    suspects = [at for at in frequent.tolist() if _USUAL.fullmatch(f"{distinct[at]:.15g}")]
    others, weights = np.delete(distinct, suspects), np.delete(counts, suspects)
    if not suspects or len(others) < _FEWEST_VALUES:
        return ()
    low, high = np.quantile(others, [_TAIL, 1 - _TAIL], weights=weights, method="inverted_cdf")

    def lies_apart(value: float, count: int) -> bool:
        is_far = max(low - value, value - high) > (high - low) / 2 or value < 0 <= low
        halfway = 0 if value < 0 <= low else value / 2 + np.clip(value, low, high) / 2
        beside = weights[others < halfway if value < low else others > halfway].sum()
        return bool(is_far and 2 * beside <= count)

    return tuple(float(distinct[at]) for at in suspects if lies_apart(distinct[at], counts[at]))
