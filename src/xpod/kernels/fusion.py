"""Choose between a primitive's Array API form and a fused one."""

import importlib.util
import weakref
from collections.abc import Callable
from functools import cache, wraps
from typing import Any, ParamSpec, TypeVar

from xpod._typing import Array
from xpod.backends import backend_for
from xpod.backends.threads import ForkSafeLock

Parameters = ParamSpec("Parameters")
Result = TypeVar("Result")
FALLEN_BACK: set[str] = set()  # the primitives whose fused form has failed its check
ON_COMPILING: list[Callable[[], None]] = []  # each is called before a CPU kernel is compiled


def primitive(portable: Callable[Parameters, Result]) -> Callable[Parameters, Result]:
    """Run a fused form where the backend of the first argument has one.

    The fused form of ``kernels.trees.descend`` for the CPU is ``kernels.cpu.trees.descend``,
    and so on. It takes the same arguments.
    """
    module = portable.__module__.rpartition(".")[2]

    @cache
    def fused(package: str) -> Callable[Parameters, Result]:
        name = f"xpod.kernels.{package}.{module}"
        if importlib.util.find_spec(name) is None:
            return portable
        return getattr(importlib.import_module(name), portable.__name__, portable)

    @wraps(portable)
    def dispatch(*args: Parameters.args, **kwargs: Parameters.kwargs) -> Result:
        backend = backend_for(args[0])
        return (fused(backend.kernels) if backend.is_fused else portable)(*args, **kwargs)

    return dispatch


def once_per_record(arrange: Callable[..., Result]) -> Callable[..., Result]:
    """Remember a kernel's own layout of a record for as long as its last array lives.

    No other record may share that array. The layout must not refer to it, or neither would be
    freed. Further arguments must be the same in every call with that record.
    """
    layouts: dict[int, Result] = {}
    arranging = ForkSafeLock()

    @wraps(arrange)
    def remembered(record: tuple[Any, ...], *context: Any) -> Result:
        key = id(record[-1])
        if key not in layouts:
            with arranging:
                if key not in layouts:
                    anchor: Array = record[-1]
                    layout = arrange(record, *context)
                    backend_for(anchor).synchronize()  # other streams will read it
                    layouts[key] = layout
                    weakref.finalize(anchor, layouts.pop, key, None)
        return layouts[key]

    return remembered
