"""Trust a kernel on a device only once it has agreed there with the Array API form."""

import warnings
from collections.abc import Callable
from functools import wraps
from typing import Any

import numpy as np

from xpod._typing import Array
from xpod.backends import backend_for, to_host
from xpod.backends.threads import ForkSafeLock
from xpod.kernels.scaling import Scaling

_GIVEN_ROWS, _MADE_UP_ROWS = 32, 96
# Rounding may put a rare row across a boundary in a few ensemble members.
_SHARE_CLOSE, _CLOSE, _NEAR = 0.95, 1e-4, 0.5
_FALLBACK_ROWS = 1024  # blocks are sized for the kernel, which needs far less memory

Form = Callable[..., Any]


def checked_against(primitive: Any) -> Callable[[Form], Form]:
    """Decorate the fused form of `primitive`, whose arguments are (X, scaling, record, ...)."""
    portable = primitive.__wrapped__

    def decorate(fused: Form) -> Form:
        verdicts: dict[tuple[Any, ...], bool] = {}
        checking = ForkSafeLock()

        @wraps(fused)
        def run(X: Array, scaling: Scaling, record: tuple[Array, ...], *more: Any) -> Any:
            shapes = tuple(None if array is None else array.shape for array in record)
            build = backend_for(X), scaling.factor.dtype, X.shape[1], shapes, more
            with checking:
                if build not in verdicts:
                    verdicts[build] = _passes(fused, portable, X, scaling, record, *more)
            if verdicts[build]:
                return fused(X, scaling, record, *more)
            starts, xp = range(0, X.shape[0], _FALLBACK_ROWS), backend_for(X).xp
            parts = [portable(X[at : at + _FALLBACK_ROWS], scaling, record, *more) for at in starts]
            if isinstance(parts[0], tuple):
                return tuple(xp.concat(part) for part in zip(*parts, strict=True))
            return xp.concat(parts)

        run.verdicts = verdicts  # type: ignore[attr-defined]
        return run

    return decorate


def _passes(fused: Form, portable: Form, X: Array, scaling: Scaling, *model: Any) -> bool:
    backend, dtype = backend_for(X), scaling.factor.dtype
    normal = np.random.default_rng(0).normal(size=(_MADE_UP_ROWS, X.shape[1])).astype(dtype)
    made_up = backend.from_host(normal) / scaling.factor + scaling.center
    rows = backend.xp.concat([X[:_GIVEN_ROWS].astype(dtype), made_up])
    expected = _on_host(portable(rows, scaling, *model))
    try:
        if _agree(_on_host(fused(rows, scaling, *model)), expected):
            return True
        fault = "disagrees with the Array API form"
    except Exception as error:  # the transpiler, NVRTC and the driver each raise their own
        fault = f"could not be built or run ({type(error).__name__}: {error})"
    warnings.warn(
        f"The CUDA kernel {fused.__name__} {fault}. Using the slower Array API form.",
        RuntimeWarning,
        stacklevel=2,
    )
    return False


def _on_host(result: Any) -> list[Array]:
    parts = result if isinstance(result, tuple) else (result,)
    return [to_host(part) for part in parts]


def _agree(results: list[Array], expected: list[Array]) -> bool:
    def close(result: Array, wanted: Array, tolerance: float) -> Array:
        floor = tolerance * np.median(np.abs(np.nan_to_num(wanted)))
        return np.isclose(result, wanted, rtol=tolerance, atol=floor, equal_nan=True)

    # The caller's rows may have ties, which rounding orders, so positions are judged without them.
    pairs = [
        (result, wanted)
        if wanted.dtype.kind == "f"
        else (result[-_MADE_UP_ROWS:], wanted[-_MADE_UP_ROWS:])
        for result, wanted in zip(results, expected, strict=True)
    ]
    mostly = all(close(*pair, _CLOSE).mean() >= _SHARE_CLOSE for pair in pairs)
    return mostly and bool(close(results[0], expected[0], _NEAR).all())
