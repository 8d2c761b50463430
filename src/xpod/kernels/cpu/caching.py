"""Keep compiled kernels on disk, and never load one that is out of date or damaged.

Numba stamps a function by its own file alone, so it misses a change in a helper. This uses
Numba's private cache classes, which is why pyproject.toml bounds its version.
"""

import hashlib
import pickle
from collections.abc import Callable
from contextlib import suppress
from functools import cache
from pathlib import Path
from typing import Any

import numba
from numba.core.caching import FunctionCache
from numba.core.runtime import rtsys
from numba.core.serialize import dumps

from xpod.files import replacing


class KernelCache(FunctionCache):  # type: ignore[misc]
    """Numba's cache of one function, in files of our own."""

    def __init__(self, function: Callable[..., Any]) -> None:
        super().__init__(function)
        self._cache_file = _CheckedFiles(Path(self.cache_path), self._impl.filename_base)

    def load_overload(self, signature: Any, context: Any) -> Any:
        # Numba's own method first imports all that a compilation needs, and SciPy with it.
        rtsys.initialize(context)
        return self._load_overload(signature, context)

    def save_overload(self, signature: Any, compiled: Any) -> None:
        with suppress(OSError):  # a full disk only costs the next start a compilation
            super().save_overload(signature, compiled)


class _CheckedFiles:
    """One file for each signature and processor, which starts with a checksum."""

    def __init__(self, folder: Path, name: str) -> None:
        self._folder, self._name = folder, name

    def _path(self, key: Any) -> Path:
        digest = hashlib.sha256(repr(key).encode()).hexdigest()
        return self._folder / f"{self._name}.{digest[:16]}.nbc"

    def save(self, key: Any, compiled: Any) -> None:
        content = dumps(compiled)
        with replacing(self._path(key)) as draft:
            draft.write_bytes(_checksum(content) + content)

    def load(self, key: Any) -> Any:
        try:
            stored = self._path(key).read_bytes()
        except OSError:
            return None
        checksum, content = stored[:32], stored[32:]
        return pickle.loads(content) if checksum == _checksum(content) else None


def _checksum(content: bytes) -> bytes:
    return hashlib.sha256(_sources_stamp() + content).digest()


@cache
def _sources_stamp() -> bytes:
    here, stamp = Path(__file__).parent, hashlib.sha256(numba.__version__.encode())
    for source in sorted([*here.glob("*.py"), *here.parent.glob("*.py")]):
        stamp.update(source.read_bytes())
    return stamp.digest()
