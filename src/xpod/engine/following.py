"""Let a compiled JAX function follow a detector that is refitted, without compiling it again.

The function calls back for the detector's state each time it runs. Only where it cannot does
it hold that state as constants, and JAX's compiled functions must then be dropped.
"""

from collections.abc import Callable
from contextlib import suppress
from functools import partial
from typing import Any, Generic, TypeVar

import jax

from xpod._typing import Array, DType
from xpod.backends import HOST, Backend, backend_for, is_compiling
from xpod.backends.jax_callback import Forms, either, read_when_run, result_types
from xpod.data.rows import Rows
from xpod.engine.recent import outline_of
from xpod.engine.runners import runner_for
from xpod.engine.scorer import Postprocess, Scorer, scores_alone

State = TypeVar("State")


class Following(Generic[State]):
    """A detector's state, as traced functions see it."""

    def __init__(self, state: State) -> None:
        self._state = state
        self._is_fixed = False  # in some program, as constants
        self._read_models: list[tuple[Callable[[], Any], Any]] = []  # and the outlines they had

    def answer(
        self, rows: Rows, plan: Callable[[State], tuple[Scorer, Postprocess]], n_jobs: int | None
    ) -> tuple[Array, ...]:
        """Return the results for traced rows, by the `plan` for the state at the time they run."""
        dtype = rows.float_on(rows.home)

        def model_on(backend: Backend = HOST, dtype: DType = dtype) -> Any:
            return plan(self._state)[0].model_on(backend, dtype)

        def fused(X: Array, _: None) -> tuple[Array, ...]:
            scorer, postprocess = plan(self._state)
            return scorer.run_for_a_program(X, n_jobs, postprocess)

        def portable(X: Array, _: None) -> tuple[Array, ...]:
            model, postprocess = model_on(), plan(self._state)[1]
            if is_compiling():
                self._is_fixed |= postprocess is not scores_alone  # it holds the threshold
                self._read_models.append((model_on, outline_of(model)))
                model = read_when_run(model_on, self._fix)
            return _in_array_api_form(postprocess, X, model)

        now = partial(_in_array_api_form, plan(self._state)[1])
        types = result_types(now, rows.array, model_on())
        return either(Forms(portable, fused), rows.array, None, types)

    def _fix(self) -> None:
        self._is_fixed = True

    def moved_to(self, state: State) -> "Following[State] | None":
        """Serve a new state from now on, or return None and leave that to new traces."""
        if is_compiling():  # within one trace, the calls before a change keep the old state
            jax.clear_caches()
            return None
        for array in jax.live_arrays():  # so do calls that were made, and are still queued
            with suppress(RuntimeError):  # the caller's own failure, or a donated array
                array.block_until_ready()
        self._state = state
        if self._is_fixed or any(outline_of(now()) != was for now, was in self._read_models):
            jax.clear_caches()
            self._is_fixed, self._read_models = False, []
        return self


def _in_array_api_form(postprocess: Postprocess, X: Array, model: Any) -> tuple[Array, ...]:
    backend = backend_for(X)
    with backend.active():
        return postprocess(runner_for(backend).score_array(model, X, lambda _: None))
