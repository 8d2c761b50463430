"""The fused kernels under jit, and compiled functions that follow a refit."""

from functools import partial
from types import SimpleNamespace

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import xpod
from tests.detectors.variants import VARIANTS
from tests.libraries import assert_parity
from xpod import functional
from xpod.backends import jax_callback
from xpod.engine import scorer
from xpod.engine.scorer import Scorer


@pytest.fixture
def X(rng):
    return rng.standard_normal((600, 5), np.float32)


@pytest.fixture
def was_cleared():
    """A function that says whether JAX's caches were cleared since the test began."""
    traces = []
    other = jax.jit(lambda: traces.append(1))
    other()
    return lambda: (other(), len(traces) > 1)[1]


def calls_back(function, *arguments):
    return "callback" in jax.jit(function).lower(*arguments).as_text()


@pytest.mark.parametrize("name", VARIANTS)
def test_jitted_scores_are_the_kernels_own(name, X):
    detector = VARIANTS[name]().fit(X)
    rows = X + 0.5
    expected = detector.decision_function(rows)
    rows[3, 1], rows[5, 0], expected[[3, 5]] = np.nan, np.inf, np.nan
    assert_array_equal(jax.jit(detector.decision_function)(rows), expected)
    assert_array_equal(jax.vmap(detector.decision_function)(rows), expected)


def test_which_programs_call_back(X, monkeypatch):
    detector = xpod.LeSiNNDetector().fit(X)
    model = jax.device_put(detector.model_)
    assert calls_back(jax.vmap(detector.predict), X)
    assert calls_back(partial(functional.score, detector.model_), X[:1])
    assert calls_back(functional.score, model, X)
    assert not calls_back(functional.score, model, X[:1])
    with xpod.config_context(fused=False):
        assert not calls_back(jax.grad(lambda rows: detector.decision_function(rows).sum()), X)
    monkeypatch.setattr(jax_callback, "_can_call_back", lambda platform: False)
    assert not calls_back(detector.predict_proba, X)


def test_a_hook_that_fails_its_trial_is_not_used(monkeypatch):
    monkeypatch.setattr(jax_callback, "_fill", lambda *_: 1 / 0)
    with pytest.warns(RuntimeWarning, match="Using the slower Array API form"):
        assert not jax_callback._can_call_back.__wrapped__("cpu")


def test_models_that_take_turns_are_each_arranged_once(X, monkeypatch):
    made = []
    monkeypatch.setattr(scorer, "Scorer", lambda *a, **k: made.append(1) or Scorer(*a, **k))
    models = [xpod.IsolationForestDetector(random_state=seed).fit(X).model_ for seed in range(3)]
    # The same buffers then hold one model after the other.
    score = jax.jit(lambda stack: jax.lax.map(lambda model: functional.score(model, X), stack))
    stack = jax.tree.map(lambda *arrays: np.stack(arrays), *models, *models)
    assert_array_equal(score(stack), [functional.score(model, X) for model in models * 2])
    assert len(made) == 3
    stack.trees.leaves[4, -1] += 1  # and nothing else tells this one from the second
    assert (score(stack)[4] < score(stack)[1]).all()


def test_compiled_methods_follow_a_refit_and_leave_other_functions_alone(X, was_cleared):
    detector = xpod.KNNDetector().fit(jnp.asarray(X))
    methods = [
        detector.decision_function,
        detector.predict,
        partial(detector.predict_proba, return_confidence=True),
        detector.p_values,
        detector.explain,
    ]
    rows = X[:40] * 2
    compiled = jax.jit(lambda rows: [method(rows) for method in methods]).lower(rows).compile()
    for change in (
        lambda: detector.fit(jnp.asarray(X[:300] * 2)),
        lambda: detector.set_contamination(0.4),
        lambda: setattr(detector, "threshold_", 0.5),
    ):
        compiled(rows)
        change()
        expected = [method(rows) for method in methods]
        jax.tree.map(partial(assert_allclose, rtol=1e-6, atol=1e-30), compiled(rows), expected)
    detector.fit(X[:, :2])
    with pytest.raises(jax.errors.JaxRuntimeError, match="5 features, but the model now has 2"):
        jax.block_until_ready(compiled(rows))
    assert not was_cleared()


def test_a_gradient_follows_a_refit(X, was_cleared):
    detector = xpod.PCADetector(method="mahalanobis").fit(X)
    slope, row = jax.jit(jax.grad(detector.decision_function)), X[0]
    before = slope(row)
    detector.fit(X / 2)
    assert_allclose(slope(row / 2), 2 * before, rtol=1e-4)
    assert not was_cleared()
    detector.set_params(n_components=1).fit(X)  # other shapes
    assert_allclose(
        slope(row), jax.grad(partial(functional.score, detector.model_))(row), rtol=1e-5
    )


@pytest.mark.parametrize("way", ["not fused", "no hook", "export"])
def test_a_program_with_constants_is_not_left_stale(way, X, monkeypatch):
    detector = xpod.PCADetector().fit(X)
    jitted = jax.jit(detector.decision_function)
    if way == "no hook":
        monkeypatch.setattr(jax_callback, "_can_call_back", lambda platform: False)
    with xpod.config_context(fused=way != "not fused"):
        for rows in X, X + 9:
            detector.fit(rows)
            score = jax.export.export(jitted)(X).call if way == "export" else jitted
            assert_parity(np.asarray(score(X)), detector.decision_function(X))


def test_a_call_that_is_still_queued_gets_the_model_of_its_time(X):
    detector = xpod.PCADetector().fit(X)
    score, expected = jax.jit(detector.decision_function), detector.decision_function(X)
    slow = jax.jit(lambda X: jax.lax.fori_loop(0, 30_000, lambda _, X: X[::-1], X))
    score(slow(X)).block_until_ready()
    queued = score(slow(X))
    detector.fit(X + 9)
    assert_parity(np.asarray(queued), expected)


def test_a_change_within_one_trace_parts_the_calls(X):
    detector = xpod.PCADetector().fit(X)

    @jax.jit
    def counts(rows):
        return [detector.set_contamination(share).predict(rows).sum() for share in (0.1, 0.5)]

    assert counts(X) == [60, 300]


def test_a_callback_queues_its_work_on_the_given_stream(card, rng):
    cupy, X = card.namespace, rng.standard_normal((300, 5), np.float32)
    detector, stream = xpod.LeSiNNDetector().fit(X), cupy.cuda.Stream(non_blocking=True)
    own, rows, scores, streams = Scorer(detector.model_), card(X), cupy.empty(300, "f"), []

    def score(rows):
        streams.append(cupy.cuda.get_current_stream().ptr)
        return own.run_for_a_program(rows, None, scorer.scores_alone)

    cupy.cuda.Device().synchronize()
    context = SimpleNamespace(stream=stream.ptr)
    traffic = card.traffic(lambda: jax_callback.on_card(score, context, [scores], rows))
    stream.synchronize()
    card.assert_close(scores, detector.decision_function(X))
    assert streams == [stream.ptr] * 2
    assert traffic.kernels["sum_nearest_points"]
    assert traffic.waits == traffic.bytes_to_host == traffic.bytes_to_card == 0


@pytest.mark.parametrize("name", ["rshash", "eif", "knn"])
def test_jax_on_a_card_reaches_the_cuda_kernels(card, name, rng):
    if jax.default_backend() != "gpu":
        pytest.skip("needs JAX on a GPU")
    X = rng.standard_normal((50_000, 16), np.float32)
    detector = VARIANTS[name]().fit(X[:2000])
    as_argument = partial(jax.jit(functional.score), jax.device_put(detector.model_))
    for score in detector.decision_function, jax.jit(detector.decision_function), as_argument:
        for rows in jnp.asarray(X), jnp.asarray(X, jnp.bfloat16):
            traffic = card.traffic(lambda score=score, rows=rows: np.asarray(score(rows)))
            assert traffic.kernels
            assert_parity(traffic.result, detector.decision_function(np.asarray(rows, "f")))
