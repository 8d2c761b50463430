"""How a class declares that it may be in a saved file, and checks what comes out of one."""

from collections.abc import Callable
from typing import Any, TypeVar

import numpy as np

Class = TypeVar("Class", bound=type)

CLASSES: dict[str, Any] = {}
NAMES: dict[type, str] = {}


def saved_as(name: str) -> Callable[[Class], Class]:
    """Allow a class in saved files under a name that never changes.

    A class with ``_saved_state()`` and ``_from_saved(state)`` is saved as that dict; a
    NamedTuple or a dataclass otherwise as its fields. Once loaded, its ``check()`` is called
    if it has one. `xpod.saving.encoding` lists the values that may be saved.
    """

    def register(cls: Class) -> Class:
        CLASSES[name], NAMES[cls] = cls, name
        return cls

    return register


def require(condition: object, what: str) -> None:
    """Refuse loaded values that break a rule."""
    if not condition:
        raise ValueError(what)


def _check_array(name: str, array: Any, shape: tuple[int | None, ...], types: str) -> None:
    require(isinstance(array, np.ndarray) and array.dtype.char in types, f"{name} has a wrong type")
    fits = array.ndim == len(shape) and all(
        size > 0 if wanted is None else size == wanted
        for size, wanted in zip(array.shape, shape, strict=True)
    )
    require(fits, f"{name} has the wrong shape {array.shape}")


def check_floats(name: str, array: Any, *shape: int | None) -> tuple[int, ...]:
    """Require finite floats of a shape, in which None is any size but 0. Return the shape."""
    _check_array(name, array, shape, "fd")
    require(np.isfinite(array).all(), f"{name} is not finite")
    return array.shape  # type: ignore[no-any-return]


def check_integers(name: str, array: Any, allowed: range, *shape: int | None) -> tuple[int, ...]:
    """Require int32 values within `allowed`, of a shape as for `check_floats`."""
    _check_array(name, array, shape, np.dtype(np.int32).char)
    require(((array >= allowed.start) & (array < allowed.stop)).all(), f"{name} is out of range")
    return array.shape  # type: ignore[no-any-return]
