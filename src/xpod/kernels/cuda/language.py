"""What every kernel needs of cupyx.jit, and small steps that it lacks."""

import warnings
from collections.abc import Callable
from functools import cache
from typing import Any

import numpy as np
from cupyx import jit

from xpod._typing import Array
from xpod.backends.threads import PROCESS_SETTINGS

WARP, ALL_LANES = 32, 0xFFFFFFFF
_THREADS = 128
_MOST_UNROLLED = 64


# cupyx.jit warns of any decorator whose name lacks the word "rawkernel".
def device_rawkernel(function: Callable[..., Any], *, is_kernel: bool = False) -> Any:
    """Mark a function for cupyx.jit, which compiles it at its first launch."""
    with PROCESS_SETTINGS, warnings.catch_warnings():
        warnings.simplefilter("ignore", FutureWarning)  # that cupyx.jit is experimental
        return jit.rawkernel(device=not is_kernel)(function)


def rawkernel(function: Callable[..., Any]) -> Any:
    """Mark a function as one that the host starts."""
    return device_rawkernel(function, is_kernel=True)


def start(kernel: Any, n_threads: int, *arguments: Any) -> None:
    """Run whole warps, with at least `n_threads` threads, on the current stream."""
    kernel((-(-n_threads // _THREADS),), (_THREADS,), arguments)


def unrolled(count: int) -> int:
    """Return how far to unroll a loop of `count` steps."""
    return count if count <= _MOST_UNROLLED else 8


def lanes_for(count: int) -> int:
    """Return how many neighbouring threads share a row of `count` values."""
    return min(WARP, 1 << (count // 4).bit_length())


def index_type(*arrays: Array) -> Any:
    """Return the narrowest integer type that addresses all of `arrays`."""
    return np.int32 if max(array.size for array in arrays) < 2**31 else np.int64


@device_rawkernel
def variable(value: Any) -> Any:
    """Return a constant as something that can be assigned to."""
    return value


@device_rawkernel
def thread_number() -> Any:
    """Return this thread's place in the whole launch."""
    return np.int64(jit.blockIdx.x) * np.int64(jit.blockDim.x) + np.int64(jit.threadIdx.x)


@device_rawkernel
def bisect(values: Array, low: Any, high: Any, value: Any, past_equals: Any) -> Any:
    """Return where `value` belongs in the sorted ``values[low:high]``."""
    while low < high:
        middle = low + ((high - low) >> 1)
        if values[middle] <= value if past_equals else values[middle] < value:
            low = middle + 1
        else:
            high = middle
    return low


@cache
def across_lanes(combine: Any, lanes: int) -> Any:
    """Return the device function that gives each of `lanes` threads their combined value."""
    steps, step = lanes.bit_length() - 1, device_rawkernel(combine)

    @device_rawkernel
    def combined(value: Any) -> Any:
        for bit in jit.range(steps, unroll=True):
            value = step(value, jit.shfl_xor_sync(ALL_LANES, value, 1 << bit))
        return value

    return combined


def plus(one: Any, other: Any) -> Any:
    """Combine by adding."""
    return one + other


def lower(one: Any, other: Any) -> Any:
    """Combine by keeping the lower."""
    return other if other < one else one
