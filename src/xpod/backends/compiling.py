"""Run a pure Array API function as one program, where the library compiles."""

from collections.abc import Callable
from typing import Any, TypeVar

from xpod._typing import Array
from xpod.backends import holder

Result = TypeVar("Result")


def run_whole(function: Callable[..., Result], first: Array, *others: Any, **fixed: Any) -> Result:
    """Return ``function(first, *others, **fixed)``. Only the keywords may decide shapes.

    Step by step, JAX would compile each operation anew for each shape.
    """
    if holder(first).name == "jax":
        import jax

        function = jax.jit(function, static_argnames=tuple(fixed))
    return function(first, *others, **fixed)
