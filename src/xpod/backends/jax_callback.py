"""Reach the fused kernels from a compiled JAX function, through `buffer_callback`.

Two primitives put off the choice of form until JAX lowers them, when the platform and the
devices are known. A gradient, and `vmap` over models, replace the first by the Array API form.
"""

import contextvars
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field, replace
from functools import cache, partial
from importlib.util import find_spec
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax.extend.core import Primitive
from jax.interpreters import ad, batching, mlir

from xpod._typing import Array, HostArray
from xpod.backends import HOST, Backend, backend_for
from xpod.backends.lending import passes_trial
from xpod.config import get_config

_either = Primitive("xpod_score")
_read = Primitive("xpod_read_model")
_either.multiple_results = _read.multiple_results = True


class Forms(NamedTuple):
    """Two functions of rows and a model with the same results. No row depends on another."""

    portable: Callable[..., Any]  # in the Array API form, which can be transformed
    fused: Callable[..., Any] | None  # through the kernels, which need the values


@dataclass(frozen=True, eq=False)
class _Call:
    """A function of rows and a model. Its forms run later, under the settings of the trace."""

    forms: Forms
    structure: Any  # of the model
    results: Sequence[Any]  # their types, for one number of rows
    fewest_rows: int
    context: contextvars.Context = field(default_factory=contextvars.copy_context)

    def run(self, form: Callable[..., Any], X: Array, *arrays: Array) -> list[Array]:
        return list(self.context.copy().run(form, X, self.structure.unflatten(arrays)))

    def portable(self, X: Array, *arrays: Array) -> list[Array]:
        return self.run(self.forms.portable, X, *arrays)

    def __call__(self, X: Array, *arrays: Array) -> list[Array]:
        meshes = jax.sharding.get_abstract_mesh(), jax.typeof(X).sharding.mesh
        if any(mesh.explicit_axes or mesh.manual_axes for mesh in meshes):
            return self.portable(X, *arrays)  # which keeps the sharding in its types
        return _either.bind(X, *arrays, call=self)  # type: ignore[no-any-return]

    def __repr__(self) -> str:
        return "<scores>"


def either(
    forms: Forms, X: Array, model: Any, types: Sequence[Any], fewest_rows: int = 1
) -> tuple[Array, ...]:
    """Return ``forms.fused(X, model)`` where the program can call back, or else the other form.

    The fused one gets NumPy or CuPy arrays, and is not worth a call for fewer than `fewest_rows`.
    """
    arrays, structure = jax.tree.flatten(model)
    call = _Call(forms, structure, types, fewest_rows)
    return tuple(call(X, *arrays) if get_config().fused else call.portable(X, *arrays))


def result_types(portable: Callable[..., Any], X: Array, model: Any) -> Any:
    """Return the types of ``portable(X, model)`` for one row."""
    return jax.eval_shape(portable, jax.ShapeDtypeStruct((1, X.shape[1]), X.dtype), model)


@_either.def_abstract_eval  # type: ignore[untyped-decorator]
def _result_types(X: Any, *_: Any, call: _Call) -> list[Any]:
    whole = X.sharding.update(spec=jax.sharding.PartitionSpec())
    return [
        X.update((X.shape[0], *like.shape[1:]), like.dtype, False, sharding=whole)
        for like in call.results
    ]


@_either.def_impl  # type: ignore[untyped-decorator]
def _run_now(X: Array, *arrays: Array, call: _Call) -> list[Array]:
    results = call.run(call.forms.fused or call.forms.portable, jnp.asarray(X), *arrays)
    return [jnp.asarray(r, like.dtype) for r, like in zip(results, call.results, strict=True)]


def _differentiate(primals: Any, tangents: Any, *, call: _Call) -> tuple[Any, Any]:
    if not any(jnp.issubdtype(like.dtype, jnp.floating) for like in call.results):
        results = call(*primals)  # labels
        return results, [ad.Zero(jax.typeof(result).to_tangent_aval()) for result in results]
    moving = [at for at, tangent in enumerate(tangents) if not isinstance(tangent, ad.Zero)]
    if moving == [0] and [like.ndim for like in call.results] == [1]:
        scores, slopes = _with_slopes(call, primals[0])(*primals)
        terms = slopes.astype(scores.dtype) * tangents[0].astype(scores.dtype)
        return [scores], [terms.sum(axis=1)]

    def of_moving(*values: Array) -> list[Array]:
        return call.portable(
            *(dict(enumerate(primals)) | dict(zip(moving, values, strict=True))).values()
        )

    return jax.jvp(of_moving, [primals[at] for at in moving], [tangents[at] for at in moving])  # type: ignore[no-any-return]


def _with_slopes(call: _Call, X: Array) -> _Call:
    """Return the call that also gives each row's gradient, so `vmap` of it is done in blocks."""

    def portable(X: Array, model: Any) -> tuple[Array, Array]:
        scores, pull_back = jax.vjp(lambda X: call.forms.portable(X, model)[0], X)
        return scores, pull_back(jnp.ones_like(scores))[0]

    slopes = jax.ShapeDtypeStruct((1, X.shape[1]), X.dtype)
    return replace(call, forms=Forms(portable, None), results=[*call.results, slopes])


def _batch(arguments: Any, axes: Any, *, call: _Call) -> tuple[Any, Any]:
    if any(axis is not None for axis in axes[1:]):
        results = jax.vmap(call.portable, tuple(axes))(*arguments)
    else:  # batches for one model are just more rows
        X = jnp.moveaxis(arguments[0], axes[0], 0)
        flat = call(X.reshape(X.shape[0] * X.shape[1], X.shape[2]), *arguments[1:])
        results = [result.reshape(*X.shape[:2], *result.shape[1:]) for result in flat]
    return results, [0] * len(results)


def _lower(context: Any, *operands: Any, call: _Call) -> Any:
    platform, fused = _calling_platform(context), call.forms.fused
    if platform is None or fused is None or context.avals_in[0].shape[0] < call.fewest_rows:
        return mlir.lower_fun(call.portable)(context, *operands)

    def call_back(X: Array, *arrays: Array) -> Any:
        X = X if platform == "cpu" else backend_for(X).widened(X)  # CuPy cannot read bfloat16
        return _callback(platform, partial(call.run, fused), context.avals_out)(X, *arrays)

    return mlir.lower_fun(call_back)(context, *operands)


ad.primitive_jvps[_either] = _differentiate
batching.primitive_batchers[_either] = _batch
mlir.register_lowering(_either, _lower)


@dataclass(frozen=True, eq=False)
class _Source:
    read: Callable[[Backend], Any]
    types: Sequence[Any]
    on_fixed: Callable[[], None]

    def arrays(self, backend: Backend) -> list[Array]:
        return jax.tree.leaves(self.read(backend))  # type: ignore[no-any-return]


def read_when_run(read: Callable[[Backend], Any], on_fixed: Callable[[], None]) -> Any:
    """Return the record that ``read(backend)`` gives each time the program runs.

    A program that cannot call back gets today's record as constants, and calls `on_fixed`.
    """
    arrays, structure = jax.tree.flatten(model := read(HOST))
    if not get_config().fused or not jax.sharding.get_abstract_mesh().empty:
        on_fixed()
        return model
    source = _Source(read, [jax.typeof(array) for array in arrays], on_fixed)
    return structure.unflatten(_read.bind(source=source))


def _lower_read(context: Any, *, source: _Source) -> Any:
    if (platform := _calling_platform(context)) is None:
        source.on_fixed()
        return mlir.lower_fun(lambda: list(map(jnp.asarray, source.arrays(HOST))))(context)

    def arrays(here: Array) -> list[Array]:
        return source.arrays(backend_for(here))

    return mlir.lower_fun(lambda: _callback(platform, arrays, source.types)(jnp.zeros(1)))(context)


_read.def_abstract_eval(lambda *, source: source.types)
_read.def_impl(lambda *, source: list(map(jnp.asarray, source.arrays(HOST))))
mlir.register_lowering(_read, _lower_read)


def _calling_platform(context: Any) -> str | None:
    """Return the platform of a lowering, if its program can call the kernels."""
    module = context.module_context
    if module.lowering_parameters.for_export or getattr(module.axis_context, "num_devices", 0) != 1:
        return None
    return module.platforms[0] if _can_call_back(module.platforms[0]) else None


@cache
def _can_call_back(platform: str) -> bool:
    has_kernels = HOST.kernels if platform == "cpu" else platform == "cuda" and find_spec("cupy")
    if not has_kernels or find_spec("jax.experimental.buffer_callback") is None:
        return False

    def double(values: HostArray) -> HostArray:
        doubled = jax.jit(_callback(platform, lambda X: [X * 2], [values]))
        return np.asarray(
            doubled(jax.device_put(values, jax.local_devices(backend=platform)[0]))[0]
        )

    kernels = "CUDA" if platform == "cuda" else "CPU"
    with ThreadPoolExecutor(1) as outside_any_trace:
        return passes_trial(
            lambda values: outside_any_trace.submit(double, values).result(),
            f"The {kernels} kernels cannot be called from a compiled JAX function",
        )


def _callback(platform: str, function: Callable[..., Sequence[Array]], types: Sequence[Any]) -> Any:
    """Return a JAX function that calls `function` with NumPy or CuPy arrays, without a copy."""
    from jax.experimental.buffer_callback import buffer_callback

    return buffer_callback(
        partial(_on_cpu if platform == "cpu" else on_card, function), list(types)
    )


def _on_cpu(function: Callable[..., Any], _: Any, outputs: Sequence[Any], *inputs: Any) -> None:
    _fill(map(np.asarray, outputs), function(*map(np.asarray, inputs)))


def on_card(
    function: Callable[..., Any], context: Any, outputs: Sequence[Any], *inputs: Any
) -> None:
    """Queue `function` on the stream of JAX's program, without waiting for the card."""
    from xpod.backends.cupy import on_stream, view_of

    device_id = inputs[0].__dlpack_device__()[1]
    view = partial(view_of, device_id=device_id)
    with on_stream(device_id, context.stream):
        _fill(map(view, outputs), function(*map(view, inputs)))


def _fill(outputs: Iterator[Array], results: Sequence[Array]) -> None:
    for output, result in zip(outputs, results, strict=True):
        if output.shape != result.shape:
            raise ValueError(
                f"This function was compiled for an array of shape {output.shape}, and the "
                f"refitted detector gives {result.shape}. Compile it again."
            )
        output[...] = result
