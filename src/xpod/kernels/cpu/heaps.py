"""Steps that the tree kernels share. `at` holds the heap number of each row's node."""

from typing import Any

from xpod._typing import HostArray
from xpod.kernels.cpu.compiling import inlined
from xpod.kernels.cpu.shuffles import pick
from xpod.kernels.cpu.vectors import full, lane_numbers, lanes, load, registers, store, where

BATCH = 256  # rows that go down a tree together, hiding each other's latency


@inlined
def start_at_root(at: HostArray, rows: int, like: Any) -> None:
    """Put the first `rows` at the root."""
    for row in range(0, rows, lanes(like)):
        store(at, row, full(lane_numbers(like), 1))


@inlined
def child(node: Any, projection: Any, offset: Any) -> Any:
    """Return the nodes that rows go to next."""
    return where(projection > offset, node + node + 1, node + node)


@inlined
def add_leaves(
    heap: HostArray, tree: int, at: HostArray, rows: int, totals: HostArray, first: int
) -> None:
    """Add the value of each row's leaf to its total, from position `first` on."""
    like, size = registers(heap, 1), heap.shape[1]
    for row in range(0, rows, lanes(like)):
        value = pick(heap, tree * size, size // 2, load(at, row, like))
        store(totals, first + row, load(totals, first + row, like) + value)
