"""Block runners: how each library's work is cut up and scheduled."""

import importlib
from functools import cache

from xpod.backends import Backend
from xpod.engine.runners.base import HostBlocks, Runner

__all__ = ["HostBlocks", "Runner", "runner_for"]


def runner_for(backend: Backend) -> Runner:
    """Return the runner that suits `backend`."""
    return _runner_class(backend.name)(backend)


@cache
def _runner_class(name: str) -> type[Runner]:
    if name not in ("numpy", "cupy", "jax"):
        return Runner
    return importlib.import_module(f"{__name__}.{name}").RUNNER_CLASS  # type: ignore[no-any-return]
