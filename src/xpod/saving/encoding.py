"""Objects to JSON plus named arrays, and back.

None, booleans, integers, finite floats, text and lists stand as themselves. Anything else
is a JSON object with one key, which names its kind: tuples, dicts, other floats, dates,
arrays, NumPy scalars, random generators, and the classes registered with `saved_as`.
"""

import dataclasses
import datetime
import importlib
import math
import sys
from typing import Any

import numpy as np

from xpod._typing import HostArray
from xpod.backends import is_array, to_host
from xpod.savable import CLASSES, NAMES, require
from xpod.saving.migrations import Record, migrate

# Importing these registers every class. The quickest to import comes first.
_PACKAGES = (
    "xpod.auto.pipeline",
    "xpod.registry",
    "xpod.auto.detector",
    "xpod.stream",
    "xpod.timeseries",
)
_BIT_GENERATORS = ("MT19937", "PCG64", "PCG64DXSM", "Philox", "SFC64")
_MOMENTS: dict[str, Any] = {"datetime": datetime.datetime, "date": datetime.date}


def encode(obj: Any) -> tuple[Any, dict[str, HostArray]]:
    """Return a tree for JSON, and the arrays that it names."""
    # The registry names the detectors. It loads scikit-learn, so it waits until one may exist.
    if "xpod.detectors.base" in sys.modules:
        importlib.import_module("xpod.registry")
    if type(obj) not in NAMES:
        raise TypeError(f"save(obj, path) takes xpod's own models, not a {type(obj).__name__}.")
    arrays: dict[str, HostArray] = {}
    return _encode(obj, arrays), arrays


def decode(tree: Any, arrays: dict[str, HostArray], version: int) -> Any:
    """Return the object that `encode` was given, in a release that wrote this format version."""
    obj = _built(_decode(tree, arrays, version))
    require(type(obj) in NAMES, "its content is not one of xpod's classes")
    return obj


def _encode(value: Any, arrays: dict[str, HostArray]) -> Any:
    def inner(part: Any) -> Any:
        return _encode(part, arrays)

    if type(value) in NAMES:
        return {NAMES[type(value)]: {name: inner(part) for name, part in _state(value).items()}}
    if isinstance(value, np.generic) and not isinstance(value, str):
        return {"scalar": inner(np.asarray(value))}
    if isinstance(value, float) and not math.isfinite(value):
        return {"float": repr(value)}
    if value is None or isinstance(value, bool | int | float | str):
        return value
    if isinstance(value, list):
        return [inner(part) for part in value]
    if type(value) is tuple:
        return {"tuple": inner(list(value))}
    if isinstance(value, dict):
        return {"dict": [[inner(key), inner(part)] for key, part in value.items()]}
    for kind, cls in _MOMENTS.items():
        if isinstance(value, cls):
            return {kind: value.isoformat()}
    if isinstance(value, np.random.Generator):
        return {"generator": inner(value.bit_generator.state)}
    if isinstance(value, np.random.RandomState):
        return {"random_state": inner(value.get_state(legacy=False))}
    if not is_array(value):
        raise TypeError(f"A {type(value).__name__} cannot be saved in a model file.")
    array = to_host(value)
    if array.dtype.kind in "OU":
        return {"objects": [inner(array.ravel().tolist()), list(array.shape)]}
    if array.dtype.kind in "mM":
        return {"times": [inner(array.view(np.int64)), array.dtype.str]}
    name = str(len(arrays))
    arrays[name] = np.asarray(array, array.dtype.newbyteorder("="), order="C")
    return {"array": name}


def _state(obj: Any) -> dict[str, Any]:
    if hasattr(obj, "_saved_state"):
        return dict(obj._saved_state())
    if isinstance(obj, tuple):
        return dict(obj._asdict())  # type: ignore[attr-defined]
    return {field.name: getattr(obj, field.name) for field in dataclasses.fields(obj) if field.init}


def _decode(tree: Any, arrays: dict[str, HostArray], version: int) -> Any:
    """Return the values of a tree, with today's `Record` in the place of each object."""

    def inner(part: Any) -> Any:
        return _decode(part, arrays, version)

    if isinstance(tree, list):
        return [inner(part) for part in tree]
    if not isinstance(tree, dict):
        return tree
    ((kind, body),) = tree.items()
    match kind:
        case "array":
            return arrays.pop(body)  # kernels assume that records share no array
        case "scalar":
            return inner(body)[()]
        case "float":
            return float(body)
        case "tuple":
            return tuple(inner(body))
        case "dict":
            return dict(inner(body))
        case "datetime" | "date":
            return _MOMENTS[kind].fromisoformat(body)
        case "generator":
            return np.random.Generator(_bit_generator(inner(body)))
        case "random_state":
            state = inner(body)
            legacy = np.random.RandomState(_bit_generator(state))
            legacy.set_state(state)
            return legacy
        case "objects":
            return np.fromiter(inner(body[0]), object).reshape(body[1])
        case "times":
            require(np.dtype(body[1]).kind in "mM", "an array of times has another type")
            return inner(body[0]).view(body[1])
    return migrate(Record(kind, {name: inner(part) for name, part in body.items()}), version)


def _bit_generator(state: dict[str, Any]) -> Any:
    name = state["bit_generator"]
    require(name in _BIT_GENERATORS, f"the random generator {name!r} is unknown")
    # NumPy takes these positions in its buffers on trust.
    require(0 <= state["state"].get("pos", 0) <= 624, "a random generator's state is out of range")
    require(0 <= state.get("buffer_pos", 0) <= 4, "a random generator's state is out of range")
    bits = getattr(np.random, name)()
    bits.state = state
    return bits


def _built(value: Any) -> Any:
    """Return a value with every record in it built and checked."""
    if isinstance(value, Record):
        return _build(value.name, _built(value.fields))
    if type(value) is dict:
        return {key: _built(part) for key, part in value.items()}
    return type(value)(map(_built, value)) if type(value) in (list, tuple) else value


def _build(name: str, state: dict[str, Any]) -> Any:
    for package in _PACKAGES:
        if name not in CLASSES:
            importlib.import_module(package)
    require(name in CLASSES, f"the class {name!r} is unknown; a newer release may have saved it")
    cls = CLASSES[name]
    if issubclass(cls, tuple):
        for field, kind in cls.__annotations__.items():
            require(kind not in NAMES or type(state[field]) is kind, f"{field} is of another class")
    obj = cls._from_saved(state) if hasattr(cls, "_from_saved") else cls(**state)
    if hasattr(obj, "check"):
        obj.check()
    return obj
