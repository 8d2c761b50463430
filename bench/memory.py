"""Memory beyond input and output, on Linux: python -m bench.memory."""

import re
import sys
from concurrent.futures import ProcessPoolExecutor
from multiprocessing import get_context
from pathlib import Path

from bench.peers import gaussian
from bench.timing import Report
from xpod.registry import DETECTORS

ROWS = (2_000_000, 20_000_000)


def resident(field):
    return int(re.search(rf"{field}:\s+(\d+)", Path("/proc/self/status").read_text())[1]) * 1024


def extra_megabytes(name, method, n_rows):
    X = gaussian(n_rows, 16)
    detector = DETECTORS[name](random_state=0).fit(X[:2000])
    Path("/proc/self/clear_refs").write_text("5")  # forget the peak so far
    before, result = resident("VmRSS"), getattr(detector, method)(X)
    outputs = [detector.decision_scores_, detector.labels_] if method == "fit" else [result]
    return (resident("VmHWM") - before - sum(output.nbytes for output in outputs)) / 1e6


def main():
    header = ["Detector", "Method", *(f"MB at {n_rows:,} rows" for n_rows in ROWS), "Target"]
    report = Report("Memory beyond input and output, 16 float32 columns", header)
    with ProcessPoolExecutor(1, get_context("spawn"), max_tasks_per_child=1) as pool:
        for name in "rshash", "lesinn", "eif":
            for method in "fit", "decision_function":
                extra = [pool.submit(extra_megabytes, name, method, n).result() for n in ROWS]
                cells = (f"{max(each, 0):.0f}" for each in extra)
                report.row(name, method, *cells, report.target(max(extra), most=256))
    return report.missed


if __name__ == "__main__":
    sys.exit(bool(main()))
