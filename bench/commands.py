"""Start-up, throughput and memory of the commands, each in a new process.

The peer is the script that a user would write instead: pandas and scikit-learn's forest.
"""

import argparse
import importlib.util
import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from bench.timing import Report

EXAMPLES = Path(__file__).parents[1] / "examples"
# In a process of its own, since a child's peak memory starts from its parent's.
MAKE = """
import sys, numpy as np, polars as pl
n, rng = int(sys.argv[1]), np.random.default_rng(0)
table = pl.DataFrame({
    "id": pl.select(pl.format("A-{}", pl.int_range(n))).to_series(),
    "at": np.datetime64("2026-01-01", "ms") + np.arange(n).astype("m8[m]"),
    "region": pl.Series(["North", "South", "East", "West"]).gather(rng.integers(4, size=n)),
    **{f"x{j}": rng.normal(50, 10, n).round(2) for j in range(8)},
})
form = {"datetime_format": "%Y-%m-%d %H:%M:%S"}
table.write_parquet("table.parquet")
table.write_csv("table.csv", **form)
table.write_ndjson("table.jsonl")
table.write_csv("german.csv", separator=";", decimal_comma=True, datetime_format="%d.%m.%Y %H:%M")
table.select("at", pl.col("x0") + 30 * np.sin(np.arange(n) / 20)).write_csv("series.csv", **form)
with open("long.csv", "wb") as file:
    for copy in range(4):
        table.write_csv(file, include_header=not copy, **form)
"""
PEER = """
import pandas as pd
from sklearn.ensemble import IsolationForest
table = pd.read_csv("table.csv")
X = pd.get_dummies(table.drop(columns=["id", "at"]))
table["score"] = -IsolationForest(random_state=0, n_jobs=-1).fit(X).score_samples(X)
table["flag"] = table["score"] > table["score"].quantile(0.95)
table.to_csv("out.csv", index=False)
"""


def measure(arguments: list[str], folder: str, rounds: int) -> tuple[float, float]:
    """Return the shortest time of a Python process, and its peak memory in MB."""
    # As after pip install, modules are compiled once and not on every start.
    cache = {"PYTHONDONTWRITEBYTECODE": "", "PYTHONPYCACHEPREFIX": f"{folder}/bytecode"}
    runs = []
    for _ in range(rounds):
        start = time.perf_counter()
        with subprocess.Popen(
            [sys.executable, *arguments],
            cwd=folder,
            env=os.environ | cache,
            stdout=subprocess.DEVNULL,
        ) as process:
            _, status, usage = os.wait4(process.pid, 0)
        if status:
            raise SystemExit(f"Failed: {' '.join(arguments)}")
        megabytes = usage.ru_maxrss / (1e6 if sys.platform == "darwin" else 1e3)
        runs.append((time.perf_counter() - start, megabytes))
    return min(runs)


def start_up(folder: str) -> int:
    report = Report("Start-up, on the example files", ["command", "seconds", "target"])
    for name in ("orders.csv", "visits.csv"):
        Path(folder, name).write_bytes((EXAMPLES / name).read_bytes())
    for command, most in {
        "detect --help": 0.2,
        "detect orders.csv": 1,
        "detect orders.csv --report out.html": None,
        "fit orders.csv --model model": None,
        "score orders.csv --model model --out out.csv": None,
        "series visits.csv": None,
    }.items():
        seconds, _ = measure(["-m", "xpod", *command.split()], folder, 2)  # the first may compile
        report.row(f"`xpod {command}`", f"{seconds:.2f}", report.target(seconds, most=most))
    return report.missed


def throughput(folder: str, n_rows: int) -> int:
    measure(["-c", MAKE, str(n_rows)], folder, 1)
    report = Report(
        f"{n_rows:,} rows of 11 columns, with start-up", ["command", "seconds", "rows/s", "peak MB"]
    )

    def run(command: str, rows: int = n_rows, script: str = "") -> tuple[float, float]:
        arguments = ["-c", script] if script else ["-m", "xpod", *command.split()]
        seconds, megabytes = measure(arguments, folder, 1)
        name = command if script else f"`xpod {command}`"
        report.row(name, f"{seconds:.1f}", f"{rows / seconds:,.0f}", f"{megabytes:,.0f}")
        return seconds, megabytes

    own, _ = run("detect table.csv --out out.csv")
    run("detect german.csv --out out.csv")
    run("detect table.jsonl --out out.parquet")
    run("detect table.parquet --out out.parquet")
    run("detect table.csv --report out.html")
    page_size = Path(folder, "out.html").stat().st_size / 1e6
    run("fit table.csv --model model")
    _, short = run("score table.csv --model model --out out.csv")
    _, long = run("score long.csv --model model --out out.csv", 4 * n_rows)
    run("series series.csv --out out.csv --report out.html")
    figures = [
        ("memory of `score` on four times the rows, as a ratio", long / short, {"most": 1.25}),
        ("size of the report in MB", page_size, {"most": 0.5}),
    ]
    if importlib.util.find_spec("pandas"):
        measure(["-c", PEER.partition("\ntable")[0]], folder, 1)  # compiles its imports
        peer, _ = run("pandas and IsolationForest, without reasons", script=PEER)
        figures.append(("speed of `detect --out` over the peer's", peer / own, {"least": 2}))
    summary = Report("Ratios and sizes", ["figure", "value", "target"])
    for name, value, target in figures:
        summary.row(name, f"{value:.2f}", summary.target(value, **target))
    return summary.missed


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rows", type=int, default=1_000_000)
    n_rows = parser.parse_args().rows
    with tempfile.TemporaryDirectory() as folder:
        return int(start_up(folder) + throughput(folder, n_rows) > 0)


if __name__ == "__main__":
    sys.exit(main())
