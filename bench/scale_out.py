"""Parquet to Parquet on a small Dask cluster: python -m bench.scale_out [--rows N]."""

import argparse
import sys
import tempfile
import time
from functools import partial
from pathlib import Path

import dask.dataframe as dd
import pandas as pd
from distributed import Client, LocalCluster

import xpod
from bench.peers import gaussian
from bench.timing import THREADS, Report, best_times

PARTITION, WIDTH, WORKER_BYTES = 500_000, 16, 900 * 10**6


def timed(call):
    start = time.perf_counter()
    call()
    return time.perf_counter() - start


def main(n_rows, folder):
    X, partitions = gaussian(PARTITION, WIDTH), n_rows // PARTITION
    (folder / "in").mkdir()
    for number in range(partitions):
        part = pd.DataFrame(X * (1 + number / 1000), columns=[f"x{i}" for i in range(WIDTH)])
        part.to_parquet(folder / "in" / f"{number:04}.parquet", use_dictionary=False)
    detector = xpod.ExtendedIsolationForestDetector(random_state=0)
    (in_memory,) = best_times(partial(detector.fit(X).decision_function, X))
    in_memory *= partitions

    title = f"EIF on {n_rows:,} rows ({n_rows * WIDTH * 4 / 1e9:.1f} GB)"
    header = ["Job", "Seconds", "Over scoring in memory", "Target"]
    report = Report(f"{title}, workers of {WORKER_BYTES / 1e9} GB", header)

    def row(job, seconds, most=None):
        ratio = seconds / in_memory
        report.row(job, f"{seconds:.1f}", f"{ratio:.2f}", report.target(ratio, most=most))

    row("Score in memory", in_memory)
    options = {"threads_per_worker": 1, "memory_limit": WORKER_BYTES, "host": "127.0.0.1"}
    with LocalCluster(n_workers=THREADS, **options) as cluster, Client(cluster):
        table = dd.read_parquet(folder / "in")
        write = {"overwrite": True, "write_index": False, "use_dictionary": False}
        row("Fit", timed(partial(detector.fit, table)))
        row("Read and score", timed(detector.decision_function(table).sum().compute), most=1.5)
        scored = table.assign(score=detector.decision_function(table))
        row("Read, score and write", timed(partial(scored.to_parquet, folder / "out", **write)))
        row("Read and write alone", timed(partial(table.to_parquet, folder / "out", **write)))
    return report.missed


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rows", type=int, default=50_000_000)
    with tempfile.TemporaryDirectory() as scratch:
        sys.exit(bool(main(parser.parse_args().rows, Path(scratch))))
