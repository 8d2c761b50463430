"""The surprise of something that is counted, such as a category or a gap."""

import numpy as np

from xpod._typing import HostArray

# A count is surer evidence than the far tail of an error, which real tables fill with oddities.
WEIGHT = 1.3


def rarity(count: HostArray, as_rare: HostArray, n_rows: int) -> HostArray:
    """Return the surprise of a value that `count` other rows have.

    `as_rare` rows have a value that is no commoner. What recurs is regular, even if it is rare.
    """
    return WEIGHT * (np.log(n_rows / np.maximum(as_rare, 1)) - 2 * np.log1p(count))  # type: ignore[no-any-return]
