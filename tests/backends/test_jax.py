"""Detectors and model records inside JAX's transformations."""

import os
import subprocess
import sys
from functools import partial

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import xpod
from tests.detectors.variants import VARIANTS
from tests.libraries import assert_parity
from xpod import functional
from xpod.backends.jax import start_beside_cupy
from xpod.engine.runners import jax as jax_runner

FITS = {
    "rshash": partial(functional.fit_rshash, n_estimators=20, max_samples=200),
    "lesinn": functional.fit_lesinn,
    "forest": partial(functional.fit_forest, n_estimators=20, max_samples=32),
    "axes": partial(functional.fit_forest, n_estimators=20, max_samples=32, extension_level=0),
}
every_fit = pytest.mark.parametrize("fit", FITS.values(), ids=FITS)


@pytest.fixture
def X(rng):
    return (rng.normal(size=(1000, 5)) + 100).astype(np.float32)


@pytest.mark.parametrize("name", VARIANTS)
def test_the_array_api_form_in_blocks_with_a_bad_row(name, X):
    detector = VARIANTS[name]().fit(X)
    expected, rows = detector.decision_function(X.astype(float)), X.copy()
    rows[3, 1], rows[5, 0] = np.nan, np.inf
    with xpod.config_context(fused=False, working_memory=0.5), jax.numpy_rank_promotion("raise"):
        scores = np.asarray(jax.jit(detector.decision_function)(rows))
    assert np.flatnonzero(np.isnan(scores)).tolist() == [3, 5]
    assert_parity(np.delete(scores, [3, 5]), np.delete(expected, [3, 5]))


@pytest.mark.filterwarnings("ignore:.*rows were flagged")
@pytest.mark.parametrize("dtype", [jnp.bfloat16, jnp.float16])
@pytest.mark.parametrize("name", VARIANTS)
def test_half_precision_is_computed_in_float32(name, dtype, X):
    rows = jnp.asarray(X[:300] - 100, dtype)
    expected = VARIANTS[name]().fit(wide := np.asarray(rows, np.float32))
    detector = VARIANTS[name]().fit(rows if dtype is jnp.float16 else np.asarray(rows))
    assert_array_equal(detector.decision_scores_, expected.decision_scores_, strict=True)
    assert_array_equal(
        detector.decision_function(rows), expected.decision_function(wide), strict=True
    )


def test_half_precision_in_transformations(X):
    @jax.jit
    @jax.value_and_grad
    def total(rows):
        model, training = functional.fit_lesinn(
            jax.lax.stop_gradient(rows), seed=0, return_scores=True
        )
        return functional.score(model, rows).sum() + training.sum()

    rows = jnp.asarray(X[:200] - 100, jnp.bfloat16)
    model, training = functional.fit_lesinn(rows, seed=0, return_scores=True)
    value, gradient = total(rows)
    assert_allclose(value, functional.score(model, rows).sum() + training.sum(), rtol=1e-5)
    assert gradient.dtype == jnp.bfloat16
    assert 0 < np.abs(np.asarray(gradient, float)).max() <= 1


@pytest.mark.parametrize(
    "method",
    [
        "predict",
        "predict_proba",
        "predict_confidence",
        "predict_with_rejection",
        "p_values",
        "explain",
    ],
)
def test_the_contract_under_jit(method, X):
    detector = xpod.LeSiNNDetector(random_state=0).fit(jnp.asarray(X))
    call, rows = getattr(detector, method), jnp.asarray(X[:50] + 0.5)
    expected = call(rows)
    for fused in True, False:
        with (
            jax.checking_leaks(),
            xpod.config_context(fused=fused),
            jax.numpy_rank_promotion("raise"),
        ):
            assert_allclose(jax.jit(partial(call))(rows), expected, rtol=1e-4, atol=1e-6)


def test_an_estimator_is_not_fitted_under_jit(X):
    with pytest.raises(TypeError, match=r"xpod\.functional"):
        jax.jit(lambda rows: xpod.LeSiNNDetector().fit(rows).threshold_)(X)


@every_fit
def test_a_refit_does_not_recompile(fit, X):
    traces = []
    score = jax.jit(lambda model, rows: traces.append(1) or functional.score(model, rows))
    for seed in range(4):
        model = fit(jnp.asarray(X * (seed + 1)), seed=seed)
        assert_parity(np.asarray(score(model, X)), functional.score(model, X))
    assert len(traces) == 1


@every_fit
def test_fitting_under_jit_gives_the_same_model(fit, X):
    with jax.enable_x64():
        rows = X.astype(np.float64)
        scores = jax.jit(lambda rows: functional.score(fit(rows, seed=1), rows))(rows)
        assert_parity(np.asarray(scores), functional.score(fit(rows, seed=1), rows))
    if fit is FITS["lesinn"]:  # with a fixed seed, nothing of a fit is left to the host
        both = jax.jit(lambda rows: functional.score(fit(rows, seed=1), rows))
        assert_parity(np.asarray(jax.export.export(both)(X).call(X)), np.asarray(scores))


def test_the_estimator_and_the_function_fit_one_model(X):
    model = xpod.ExtendedIsolationForestDetector(20, 32, random_state=3).fit(X).model_
    jax.tree.map(assert_array_equal, model, FITS["forest"](X, seed=3))


@every_fit
def test_vmap_scan_and_export(fit, X):
    models = [fit(jnp.asarray(X), seed=seed) for seed in (0, 1)]
    expected = np.stack([functional.score(model, X) for model in models])
    first, batches = partial(functional.score, models[0]), jnp.asarray(X).reshape(4, 250, 5)
    stacked = jax.tree.map(lambda *arrays: jnp.stack(arrays), *models)
    assert_parity(np.asarray(jax.vmap(functional.score, (0, None))(stacked, X)), expected)
    assert_parity(np.asarray(jax.vmap(first)(batches)).ravel(), expected[0])
    _, scanned = jax.lax.scan(lambda _, batch: (None, first(batch)), None, batches)
    assert_parity(np.asarray(scanned).ravel(), expected[0])
    any_rows = jax.ShapeDtypeStruct(jax.export.symbolic_shape("n, 5"), jnp.float32)
    exported = jax.export.export(jax.jit(first))(any_rows)
    assert_parity(np.asarray(exported.call(X)), expected[0])


def test_the_gradient_of_lesinn(X):
    model = functional.fit_lesinn(X, seed=0)
    rows = np.concat([X[:5] + 0.3, model.sampled_rows[0, :1].astype(np.float32)])
    gaps = rows[:, None, None].astype(float) - model.sampled_rows
    lengths = np.linalg.norm(gaps, axis=3, keepdims=True)
    towards = np.take_along_axis(
        gaps / np.maximum(lengths, 1e-300), lengths.argmin(2)[..., None], 2
    )
    gradient = jax.grad(lambda rows: functional.score(model, rows).sum())(rows)
    assert_allclose(gradient, towards.mean(axis=(1, 2)), atol=1e-5)


@pytest.mark.parametrize("name", VARIANTS)
def test_ten_million_rows_take_bounded_memory_and_no_tf32(name, rng):
    detector = VARIANTS[name]().fit(rng.normal(size=(300, 16)))
    rows = jax.ShapeDtypeStruct((10**7, 16), "float32")
    with xpod.config_context(fused=False):
        lowered = jax.jit(detector.decision_function).lower(rows)
    assert lowered.compile().memory_analysis().temp_size_in_bytes < 256 * 2**20
    assert all(
        "HIGHEST" in line for line in lowered.as_text().splitlines() if "dot_general" in line
    )


@pytest.mark.parametrize("name", ["rshash", "lesinn", "eif"])
def test_the_program_does_not_grow_with_the_ensemble(name, X):
    def length(count):
        model = VARIANTS[name](n_estimators=count).fit(X).model_
        with xpod.config_context(fused=False):
            return len(jax.jit(partial(functional.score)).lower(model, X).as_text().splitlines())

    assert length(1000) <= length(100)


def test_changing_row_counts_compile_a_few_times(X):
    detector = xpod.LeSiNNDetector(random_state=0).fit(X)
    before = jax_runner._score._cache_size()
    for n_rows in range(1, 1000, 37):
        with xpod.config_context(fused=False):
            assert detector.decision_function(jnp.asarray(X[:n_rows])).shape == (n_rows,)
    assert jax_runner._score._cache_size() - before <= 4
    assert not jax.config.jax_enable_x64


def check_sharding():
    from jax.sharding import AxisType, NamedSharding, PartitionSpec

    X = np.random.default_rng(0).normal(size=(4000, 5)).astype(np.float32)
    for kind in AxisType.Auto, AxisType.Explicit:
        by_rows = NamedSharding(jax.make_mesh((4,), ("rows",), (kind,)), PartitionSpec("rows"))
        rows = jax.device_put(X, by_rows)
        for name in "rshash", "lesinn", "eif", "knn", "ecod", "pca":
            detector, expected = VARIANTS[name]().fit(rows), VARIANTS[name]().fit(X)
            assert_parity(np.asarray(detector.decision_scores_), expected.decision_scores_)
            with xpod.config_context(working_memory=1):
                jitted = jax.jit(detector.decision_function).lower(rows).compile()
            assert "all-gather" not in jitted.as_text()
            assert_parity(np.asarray(jitted(rows)), expected.decision_function(X))
            results = [jitted(rows), detector.decision_scores_, detector.labels_]
            if name == "lesinn":
                results += [detector.predict(rows), detector.p_values(rows)]
                results += [jax.jit(detector.predict_confidence)(rows)]
                specs = {"in_specs": by_rows.spec, "out_specs": by_rows.spec}
                mapped = jax.jit(
                    jax.shard_map(detector.decision_function, mesh=by_rows.mesh, **specs)
                )
                for table in X, X * 2:  # in a loop over blocks, and after a refit
                    with xpod.config_context(working_memory=0.1):
                        scores = np.asarray(mapped(rows))
                    assert_parity(scores, detector.decision_function(X))
                    detector.fit(table * 2)
            for result in results:
                assert result.sharding.is_equivalent_to(by_rows, 1), (kind, name, result.sharding)


def test_sharded_rows_stay_sharded():
    devices = {"JAX_PLATFORMS": "cpu", "JAX_NUM_CPU_DEVICES": "4"}
    code = "from tests.backends.test_jax import check_sharding; check_sharding()"
    subprocess.run([sys.executable, "-c", code], env=os.environ | devices, check=True)


@pytest.mark.parametrize(
    "detector",
    [xpod.LeSiNNDetector(), xpod.LeSiNNDetector(4, 64), xpod.KNNDetector(1)],
    ids=["scanned sets", "sifted sets", "knn"],
)
def test_gradients_on_embeddings_keep_to_the_budget(detector, rng):
    X = rng.standard_normal((708, 768), np.float32)
    model = detector.set_params(random_state=0).fit(X[8:]).model_
    gradient = jax.jit(jax.vmap(jax.grad(partial(functional.score, model))))
    compiled = gradient.lower(jax.ShapeDtypeStruct((4096, 768), "float32")).compile()
    assert compiled.memory_analysis().temp_size_in_bytes < xpod.get_config().working_bytes
    gaps = X[:8, None, None] - getattr(model, "sampled_rows", X[None, 8:])
    lengths = np.linalg.norm(gaps, axis=3, keepdims=True)
    towards = np.take_along_axis(gaps / lengths, lengths.argmin(2)[..., None], 2)
    assert_allclose(compiled(np.resize(X[:8], (4096, 768)))[:8], towards.mean((1, 2)), atol=1e-6)


def test_sifted_neighbours_export_for_any_row_count(rng):
    X = rng.standard_normal((400, 12), np.float32)
    X[::2] += 1e4  # so far from the centre, the sift settles no row
    score = jax.jit(partial(functional.score, xpod.KNNDetector().fit(X[70:]).model_))
    exported = jax.export.export(score)(
        jax.ShapeDtypeStruct(jax.export.symbolic_shape("n, 12"), "f")
    )
    assert_parity(
        np.asarray(exported.call(X[:70])), xpod.KNNDetector().fit(X[70:]).decision_function(X[:70])
    )


@pytest.mark.parametrize("chosen", [{}, {"XLA_PYTHON_CLIENT_MEM_FRACTION": "0.3"}])
def test_jax_leaves_the_cards_memory_to_cupy_unless_the_user_has_chosen(chosen, monkeypatch):
    pytest.importorskip("cupy")
    seen = []
    monkeypatch.setattr(os, "environ", dict(chosen))
    monkeypatch.setattr(jax, "devices", lambda: seen.append(dict(os.environ)))
    start_beside_cupy.__wrapped__()
    assert seen == ([] if chosen else [{"XLA_PYTHON_CLIENT_PREALLOCATE": "false"}])
    assert os.environ == chosen
