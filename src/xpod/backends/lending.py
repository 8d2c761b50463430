"""Let CuPy's kernels serve another library's arrays on a card, once a trial has shown they can."""

import warnings
from collections.abc import Callable
from functools import cache
from importlib.util import find_spec

import numpy as np

from xpod._typing import HostArray
from xpod.backends.base import Backend


@cache
def cupy_beside(home: Backend, device_id: int) -> Backend | None:
    """Return CuPy on the card of `home`, if arrays pass between the two."""
    if find_spec("cupy") is None:
        return None

    def double(values: HostArray) -> HostArray:
        with home.lent(home.from_host(values)) as borrowed:
            return home.to_host(home.adopt(borrowed * 2))

    if not passes_trial(double, f"The CUDA kernels cannot read the arrays of {home.name}"):
        return None
    from xpod.backends.cupy import CupyBackend

    return CupyBackend.on(device_id)


def passes_trial(double: Callable[[HostArray], HostArray], failure: str) -> bool:
    """Return whether `double` doubles a small matrix. If it does not, warn of the `failure`."""
    values = np.arange(6, dtype=np.float32).reshape(2, 3)
    try:
        if np.array_equal(double(values), 2 * values):
            return True
        cause = "a trial gave wrong values"
    except Exception as error:  # each library and the driver raise their own
        cause = f"{type(error).__name__}: {error}"
    warnings.warn(
        f"{failure} ({cause}). Using the slower Array API form.", RuntimeWarning, stacklevel=2
    )
    return False
