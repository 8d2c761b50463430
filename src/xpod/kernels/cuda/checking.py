"""Trust a kernel on a device only once it has agreed with the Array API form on the host."""

import warnings
from collections.abc import Callable
from functools import wraps
from typing import Any

import numpy as np

from xpod._typing import Array, HostArray
from xpod.backends import backend_for, to_host
from xpod.backends.threads import ForkSafeLock
from xpod.config import config_context
from xpod.kernels.fusion import FALLEN_BACK
from xpod.kernels.scaling import Scaling

CHECKED_ENTRIES = 600  # of a record that grows with the training rows
_GIVEN_ROWS, _MADE_UP_ROWS = 32, 96
# Rounding may put a rare row across a boundary in a few ensemble members.
_SHARE_CLOSE, _CLOSE, _NEAR = 0.95, 1e-4, 0.5
_FALLBACK_ROWS = 1024  # blocks are sized for the kernel, which needs far less memory

Form = Callable[..., Any]


def _as_given(*arguments: Any) -> tuple[Any, ...]:
    return arguments


def _with_made_up_rows(X: HostArray, scaling: Scaling, *_: Any) -> tuple[HostArray]:
    normal = np.random.default_rng(0).normal(size=(_MADE_UP_ROWS, X.shape[1]))
    rows = np.concat([X, normal / scaling.factor + scaling.center]).astype(scaling.factor.dtype)
    return (np.where(np.abs(rows) < np.finfo(rows.dtype).smallest_normal, 0, rows),)  # as CuPy does


def checked_against(
    primitive: Any,
    *,
    cut: Callable[..., tuple[Any, ...]] = _as_given,
    trial_rows: Callable[..., tuple[HostArray, ...]] = _with_made_up_rows,
    judged: Callable[..., Any] = lambda results, *_: results,
) -> Callable[[Form], Form]:
    """Decorate the fused form of `primitive`, whose arguments are arrays of rows, then a model.

    ``cut(*model)`` is the part of the model to check with. ``trial_rows(*arguments)`` are the
    rows to check on, and ``judged(results, *arguments)`` is what must agree; both get NumPy.
    """
    portable = primitive.__wrapped__

    def decorate(fused: Form) -> Form:
        verdicts: dict[tuple[Any, ...], bool] = {}
        checking = ForkSafeLock()

        @np.errstate(all="ignore")
        def fault(rows: tuple[Array, ...], model: tuple[Any, ...]) -> str | None:
            backend, host_model = backend_for(rows[0]), _on_host(model)
            trial = trial_rows(*(to_host(part[:_GIVEN_ROWS]) for part in rows), *host_model)
            with config_context(fused=False):
                expected = _as_tuple(portable(*trial, *host_model))
            try:
                results = _on_host(_as_tuple(fused(*map(backend.from_host, trial), *model)))
                pair = (judged(each, *trial, *host_model) for each in (results, expected))
                return None if _agree(*pair) else "disagrees with the Array API form"
            except Exception as error:  # the transpiler, NVRTC and the driver each raise their own
                return f"could not be built or run ({type(error).__name__}: {error})"

        @wraps(fused)
        def run(*arguments: Any) -> Any:
            count = next(at for at, given in enumerate(arguments) if isinstance(given, tuple))
            rows, model = arguments[:count], arguments[count:]
            checked = cut(*model)
            build = backend_for(rows[0]), _layout(checked)
            with checking:
                if build not in verdicts:
                    verdicts[build] = (found := fault(rows, checked)) is None
                    if found:
                        FALLEN_BACK.add(portable.__name__)
                        warnings.warn(
                            f"The CUDA kernel {portable.__name__} {found}. "
                            "Using the slower Array API form.",
                            RuntimeWarning,
                            stacklevel=2,
                        )
            return fused(*arguments) if verdicts[build] else _in_parts(portable, rows, model)

        return run

    return decorate


def _in_parts(portable: Form, rows: tuple[Array, ...], model: tuple[Any, ...]) -> Any:
    xp, starts = backend_for(rows[0]).xp, range(0, rows[0].shape[0], _FALLBACK_ROWS)
    parts = [portable(*(a[at : at + _FALLBACK_ROWS] for a in rows), *model) for at in starts]
    joined = tuple(xp.concat(part) for part in zip(*map(_as_tuple, parts), strict=True))
    return joined if isinstance(parts[0], tuple) else joined[0]


def _as_tuple(result: Any) -> tuple[Array, ...]:
    return result if isinstance(result, tuple) else (result,)


def _layout(value: Any) -> Any:
    if isinstance(value, tuple):
        return tuple(map(_layout, value))
    return (value.dtype, value.shape) if hasattr(value, "shape") else value


def _on_host(value: Any) -> Any:
    if isinstance(value, tuple):
        return getattr(value, "_make", tuple)(map(_on_host, value))
    return to_host(value) if hasattr(value, "shape") else value


def _agree(results: tuple[HostArray, ...], expected: tuple[HostArray, ...]) -> bool:
    def close(result: HostArray, wanted: HostArray, tolerance: float) -> HostArray:
        floor = tolerance * np.median(np.abs(np.nan_to_num(wanted)))
        return np.isclose(result, wanted, rtol=tolerance, atol=floor, equal_nan=True)

    return all(
        close(*pair, _CLOSE).mean() >= _SHARE_CLOSE and close(*pair, _NEAR).all()
        for pair in zip(results, expected, strict=True)
    )
