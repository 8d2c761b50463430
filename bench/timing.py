"""Time contenders side by side, and print the results beside their targets."""

import platform
import time
from collections.abc import Callable, Sequence
from pathlib import Path

from xpod.backends.threads import thread_count

THREADS = thread_count(None)


def best_times(*calls: Callable[[], object], seconds: float = 2.0, rounds: int = 2) -> list[float]:
    """Return each call's shortest time. They take turns, so that noise falls on all alike."""
    best = [float("inf")] * len(calls)
    for _ in range(rounds):
        for number, call in enumerate(calls):
            end = time.perf_counter() + seconds / rounds / len(calls)
            while True:
                start = time.perf_counter()
                call()
                best[number] = min(best[number], time.perf_counter() - start)
                if time.perf_counter() > end:
                    break
    return best


def machine() -> str:
    info = Path("/proc/cpuinfo")
    lines = info.read_text().splitlines() if info.exists() else []
    names = [line.partition(": ")[2] for line in lines if line.startswith("model name")]
    return f"{names[0] if names else platform.processor()}, {THREADS} threads"


class Report:
    """A Markdown table, printed row by row, that remembers the targets missed."""

    def __init__(self, title: str, header: Sequence[str]) -> None:
        self.missed = 0
        print(f"\n## {title} ({machine()})\n")
        self.row(*header)
        self.row(*["---"] * len(header))

    def row(self, *cells: object) -> None:
        print("| " + " | ".join(map(str, cells)) + " |", flush=True)

    def target(self, value: float, *, least: float | None = None, most: float | None = None) -> str:
        """Return the cell that states a target and whether `value` meets it."""
        if least is None and most is None:
            return ""
        is_met = value >= least if least is not None else value <= most
        self.missed += not is_met
        return (f"≥ {least:g}" if least is not None else f"≤ {most:g}") + " MISSED" * (not is_met)
