"""Threads that live for one call, so that concurrent callers and `fork` share nothing."""

import contextvars
import itertools
import os
import threading
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from functools import cache
from numbers import Integral
from typing import Any


class ForkSafeLock:
    """A lock that a forked child finds open, whichever thread held it in the parent."""

    def __init__(self) -> None:
        self._locks: dict[int, threading.RLock] = {}

    def __enter__(self) -> None:
        self._locks.setdefault(os.getpid(), threading.RLock()).acquire()

    def __exit__(self, *_: object) -> None:
        self._locks[os.getpid()].release()


# Held while warning filters or the like are changed: two such blocks must not interleave.
PROCESS_SETTINGS = ForkSafeLock()


def check_n_jobs(n_jobs: object) -> None:
    """Refuse a thread count that means nothing."""
    if n_jobs is not None and (not isinstance(n_jobs, Integral) or n_jobs == 0):
        raise ValueError(f"n_jobs must be None or a non-zero integer, got {n_jobs!r}.")


def thread_count(n_jobs: int | None) -> int:
    """Read `n_jobs`: None and -1 mean every usable core, -2 all but one."""
    if n_jobs is None:
        return _usable_cores()
    return n_jobs if n_jobs > 0 else max(1, _usable_cores() + 1 + n_jobs)


@cache
def _usable_cores() -> int:
    import joblib  # knows about CPU affinity and container quotas

    return int(joblib.cpu_count())


def map_in_threads(task: Callable[[int], Any], starts: range, n_jobs: int | None) -> list[Any]:
    """Return `task` of each of `starts`, in order."""
    results: dict[int, Any] = {}
    run_in_threads(lambda start: results.update({start: task(start)}), starts, n_jobs)
    return [results[start] for start in starts]


def run_in_threads(task: Callable[[int], object], starts: range, n_jobs: int | None) -> None:
    """Call `task` for each of `starts`. An error or Ctrl-C stops all after their current one."""
    tickets = itertools.count()
    stopped = False

    def work() -> None:
        nonlocal stopped
        try:
            while not stopped and (ticket := next(tickets)) < len(starts):
                task(starts[ticket])
        finally:
            stopped = True

    helpers = min(thread_count(n_jobs), len(starts)) - 1 if len(starts) > 1 else 0
    if helpers == 0:
        work()
        return
    with ThreadPoolExecutor(helpers, thread_name_prefix="xpod") as pool:
        try:
            futures = [pool.submit(contextvars.copy_context().run, work) for _ in range(helpers)]
            work()
        finally:
            stopped = True
    for future in futures:
        future.result()
