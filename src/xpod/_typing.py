"""Names for the types that the Array API standard describes but does not ship."""

from typing import Any, TypeAlias

import numpy as np

Array: TypeAlias = Any
DType: TypeAlias = Any
Namespace: TypeAlias = Any
HostArray: TypeAlias = np.ndarray[Any, np.dtype[Any]]
Seed: TypeAlias = int | np.random.Generator | np.random.RandomState | None
