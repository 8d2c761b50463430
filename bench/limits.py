"""The core kernels beside what one core can do at all: python -m bench.limits.

Each limit is a loop of one kind of instruction on data in the first-level cache.
"""

from functools import partial

import numba
import numpy as np

from bench.peers import gaussian
from bench.timing import Report, best_times
from xpod.kernels.cpu.compiling import padded
from xpod.kernels.cpu.heaps import live_nodes
from xpod.kernels.cpu.vectors import REGISTER_BYTES, gather, load, multiply_add, registers, store
from xpod.registry import DETECTORS

LANES, WIDTH, ROUNDS, TABLE = REGISTER_BYTES // 4, 16, 20_000, 2048


@numba.njit
def multiply_adds(table, out):
    like, factor, addend = registers(table, 4), table[0], table[1]
    a, b, c = load(table, 0, like), load(table, 64, like), load(table, 128, like)
    for _ in range(ROUNDS * 100):
        a = multiply_add(a, factor, addend)
        b = multiply_add(b, factor, addend)
        c = multiply_add(c, factor, addend)
    store(out, 0, a + b + c)
    return ROUNDS * 100 * 12


@numba.njit
def vector_loads(table, out):
    sums = registers(table, 8)
    for _ in range(ROUNDS):
        for start in range(0, TABLE, 8 * LANES):
            sums = sums + load(table, start, sums)
    store(out, 0, sums)
    return ROUNDS * TABLE // LANES


@numba.njit
def gathers(table, places, out):
    like = registers(table, 1)
    for _ in range(ROUNDS // 10):
        for start in range(0, TABLE, LANES):
            store(out, start, gather(table, 0, load(places, start, like)))
    return ROUNDS // 10 * TABLE


def main():
    table, out = padded(np.zeros(TABLE, np.float32)), np.zeros(TABLE, np.float32)
    places = np.random.default_rng(0).integers(TABLE, size=TABLE, dtype=np.int32)
    loops = {
        "vector multiply-adds": partial(multiply_adds, table, out),
        "vector loads": partial(vector_loads, table, out),
        "gathered values": partial(gathers, table, places, out),
    }
    X = gaussian(500_000, WIDTH)
    detectors = {
        name: DETECTORS[name](random_state=0, n_jobs=1).fit(X)
        for name in ("eif", "iforest", "rshash", "lesinn")
    }
    oblique, plain = (
        live_nodes(detectors[name].model_.trees.leaves) for name in ("eif", "iforest")
    )
    # The cuts of a level are met in groups that fill a register.
    groups = sum((-(-oblique[:, 2**at : 2 << at].sum(axis=1) // LANES)).sum() for at in range(8))
    # What a row takes of the scarcest kind, with default sizes.
    needs = {
        "eif": ("vector loads", groups * WIDTH // LANES),  # the row, for each group
        "iforest": ("vector loads", plain.sum() // LANES),  # a column for each cut
        "rshash": ("gathered values", 100),
        "lesinn": ("vector multiply-adds", 50 * 8 * WIDTH // LANES),
    }
    header = ["Detector", "Bound by", "For each row", "Limit, billion/s", "Share reached"]
    report = Report("One thread, 16 float32 columns", header)
    for name, (kind, count) in needs.items():
        detector, done = detectors[name], loops[kind]()
        seconds, loop = best_times(partial(detector.decision_function, X), loops[kind], rounds=4)
        limit = done / loop
        report.row(
            name, kind, count, f"{limit / 1e9:.1f}", f"{count * len(X) / seconds / limit:.0%}"
        )


if __name__ == "__main__":
    main()
