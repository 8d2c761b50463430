"""Order statistics that a few gross values cannot set, even in a small sample."""

import numpy as np

from xpod._typing import HostArray

_FEWEST_BEYOND = 3


def rank_below(count: int, share: float) -> int:
    """Return the rank, among `count`, that leaves about `share` of them above it."""
    return count - 1 - max(int(share * count), min(_FEWEST_BEYOND, count // 4))


def upper(values: HostArray, share: float) -> HostArray:
    """Return the value along the last axis that about `share` of the values exceed."""
    rank = rank_below(values.shape[-1], share)
    return np.partition(values, rank)[..., rank]


def bulk(values: HostArray, share: float) -> tuple[HostArray, HostArray]:
    """Return the range along the last axis without `share` at each end, keeping that axis."""
    return -upper(-values, share)[..., None], upper(values, share)[..., None]
