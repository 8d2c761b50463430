"""Make a class a virtual subclass of PyOD's `BaseDetector`, without importing PyOD.

That import takes about a second, so the class is registered when someone else makes it.
"""

import importlib
import sys
from collections.abc import Sequence
from importlib.machinery import ModuleSpec, PathFinder
from types import ModuleType
from typing import Any

_BASE = "pyod.models.base"


def register_with_pyod(cls: type) -> None:
    """Register `cls` now if PyOD is loaded, and otherwise as soon as it is."""
    sys.meta_path.insert(0, _RegisterOnImport(cls))
    if sys.modules.get(_BASE) is not None:
        importlib.import_module(_BASE).BaseDetector.register(cls)


class _RegisterOnImport:
    """An import hook that leaves every other module alone."""

    def __init__(self, cls: type) -> None:
        self._cls = cls

    def find_spec(
        self, name: str, path: Sequence[str] | None, target: ModuleType | None = None
    ) -> ModuleSpec | None:
        if name != _BASE or (spec := PathFinder.find_spec(name, path, target)) is None:
            return None
        loader: Any = spec.loader
        execute = loader.exec_module

        def execute_and_register(module: ModuleType) -> None:
            execute(module)
            if module.__name__ == _BASE:  # the loader of an archive serves other modules too
                module.BaseDetector.register(self._cls)

        loader.exec_module = execute_and_register
        return spec
