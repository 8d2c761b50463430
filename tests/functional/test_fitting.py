"""The pure fits: seeds, masks and training scores, outside and inside JAX's transformations."""

from functools import partial

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import xpod
from tests.libraries import assert_parity
from xpod import functional
from xpod.algorithms import rshash

SAMPLING = {
    "rshash": partial(functional.fit_rshash, n_estimators=10, max_samples=100),
    "lesinn": functional.fit_lesinn,
    "forest": partial(functional.fit_forest, n_estimators=10, max_samples=8),
}
FITS = {name: partial(fit, seed=3) for name, fit in SAMPLING.items()} | {
    "knn": partial(functional.fit_knn, metric="cosine"),
    "mahalanobis": functional.fit_mahalanobis,
}
DETECTORS = {
    "rshash": xpod.RSHashDetector(10, 100, random_state=3),
    "lesinn": xpod.LeSiNNDetector(random_state=3),
    "forest": xpod.ExtendedIsolationForestDetector(10, 8, random_state=3),
    "knn": xpod.KNNDetector(metric="cosine"),
    "mahalanobis": xpod.PCADetector(method="mahalanobis"),
}
OTHER_SETTINGS = {
    "axes": partial(functional.fit_forest, seed=3, n_estimators=5, extension_level=0),
    "sparse": partial(functional.fit_forest, seed=3, n_estimators=5, extension_level=1),
    "large sets": partial(functional.fit_lesinn, seed=3, n_estimators=3, max_samples=80),
    "median": partial(functional.fit_knn, method="median", standardize=True),
}


def table(rng, n_rows):
    X = rng.normal(size=(n_rows, 5)) * [1, 2, 3, 4, 5] + 50
    X[::37, 2], X[5] = -9999, X[6]
    return X


def with_padding(X, n_real, rng):
    mask = rng.permutation(len(X)) < n_real
    return np.where(mask[:, None], X, rng.choice([np.nan, np.inf, 0], (len(X), 1))), mask


def assert_as_unpadded(fit, X, mask, new, scores, training):
    model, expected = fit(X[mask], return_scores=True)
    assert_parity(np.asarray(scores), functional.score(model, new))
    assert_parity(np.asarray(training)[mask], expected)
    assert np.isnan(np.asarray(training)[~mask]).all()


@pytest.mark.parametrize("name", FITS)
def test_a_fit_is_the_estimators(xp, name, rng):
    X = table(rng, 300).astype(np.float32)
    detector = DETECTORS[name].fit(X)
    model, training = FITS[name](xp(X), return_scores=True)
    assert type(model) is type(FITS[name](X)) is type(detector.model_)
    xp.assert_close(training, detector.decision_scores_)
    xp.assert_close(functional.score(model, xp(X + 1)), detector.decision_function(X + 1))


@pytest.mark.parametrize("name", FITS | OTHER_SETTINGS)
def test_a_mask_gives_the_fit_of_its_rows_in_the_shapes_of_all(name, rng):
    fit = (FITS | OTHER_SETTINGS)[name]
    for n_rows, counts in (1300, (1, 2, 3, 20, 70, 600, 1299)), (11_000, (9000, 10_500)):
        X = table(rng, n_rows)
        new, shapes = np.r_[X[:40] + 1, [[1e200] * 5]], jax.tree.map(np.shape, fit(X))
        for n_real in counts:
            padded, mask = with_padding(X, n_real, rng)
            model, training = fit(padded, mask=mask, return_scores=True)
            assert_as_unpadded(fit, X, mask, new, functional.score(model, new), training)
            assert jax.tree.map(np.shape, model) == shapes


@pytest.mark.parametrize("name", FITS)
def test_a_traced_seed_and_mask_give_the_same_fit(name, rng):
    X, new = table(rng, 120), table(rng, 40)

    @jax.jit
    def run(X, mask, seed):
        options = {"seed": seed} if name in SAMPLING else {}
        model, training = FITS[name](X, mask=mask, return_scores=True, **options)
        return functional.score(model, new), training

    with jax.enable_x64(), jax.numpy_rank_promotion("raise"):
        for n_real in 7, 60, 120:
            padded, mask = with_padding(X, n_real, rng)
            assert_as_unpadded(FITS[name], X, mask, new, *run(padded, mask, 3))
        X[9, 0] = np.nan
        for results in run(X, mask, 3), run(padded, ~mask, 3):  # a bad row, and no row
            assert np.isnan(np.concat(results)).all()


def test_a_scan_refits_with_fresh_keys_and_vmap_runs_over_them(rng):
    batches = rng.standard_normal((3, 50, 4), np.float32)
    keys = jax.random.split(jax.random.key(0), 3)
    fit = partial(functional.fit_lesinn, n_estimators=4)

    def step(model, given):
        return fit(given[0], seed=given[1]), functional.score(model, given[0])

    models = [fit(batches[0], seed=key) for key in keys]
    _, scanned = jax.lax.scan(step, jax.device_put(models[0]), (batches, keys))
    assert_parity(
        np.asarray(scanned[2]), functional.score(fit(batches[1], seed=keys[1]), batches[2])
    )
    stacked = jax.jit(jax.vmap(lambda key: fit(batches[0], seed=key)))(keys).sampled_rows
    assert_array_equal(stacked, [model.sampled_rows for model in models])
    assert (stacked[0] != stacked[1]).any()


@pytest.mark.parametrize("make", [jax.random.key, jax.random.PRNGKey, jnp.int32])
def test_a_key_means_its_integer(make, rng):
    X = rng.normal(size=(50, 3))
    jax.tree.map(assert_array_equal, *(functional.fit_lesinn(X, seed=s) for s in (make(7), 7)))


@pytest.mark.parametrize("seed", [None, np.random.default_rng(0), np.random.RandomState(0)])
def test_a_seed_that_would_freeze_is_an_error(seed, rng):
    X = rng.normal(size=(50, 3))
    for fit in (
        lambda rows: functional.fit_lesinn(rows, seed=seed),
        lambda _: functional.fit_lesinn(X, seed=seed),
    ):
        with pytest.raises(ValueError, match=r"only once.*jax\.random key"):
            jax.jit(fit)(X)
    assert functional.fit_lesinn(jnp.asarray(X), seed=seed).sampled_rows.shape == (50, 8, 3)


def test_bad_seeds_and_masks_are_named(rng):
    X = rng.normal(size=(50, 3))
    for seed in jax.random.split(jax.random.key(0)), jnp.float32(1):
        for wrap in jax.jit, lambda fit: fit:
            with pytest.raises(ValueError, match="seed"):
                wrap(lambda seed: functional.fit_lesinn(X, seed=seed))(seed)
    for mask, cause in (np.ones(50), "boolean"), ([True], "50 rows"), (X[:, 0] > 9, "no row"):
        with pytest.raises(ValueError, match=cause):
            functional.fit_knn(X, mask=mask)
    X[[3, 30], 1] = np.nan
    with pytest.raises(ValueError, match="NaN at row 30, column 1"):
        functional.fit_knn(X, mask=np.arange(50) > 9)


def test_a_model_of_a_bad_row_is_refused_outside_jit(rng):
    X = rng.standard_normal((50, 3), np.float32)
    model = jax.jit(FITS["lesinn"])(np.where(X > 2, np.nan, X))
    with pytest.raises(ValueError, match="not finite"):
        functional.score(model, X)


def test_rshash_draws_again_until_its_table_fits(rng, monkeypatch):
    X = rng.normal(size=(200, 6))
    used = np.prod(functional.fit_rshash(X, seed=0).grids.radices, axis=2).sum()
    monkeypatch.setattr(rshash, "_table_capacity", lambda *_: int(used))
    model = functional.fit_rshash(X, seed=0)
    model.check()
    assert len(model.grids.table) == used


def test_mahalanobis_in_float32_on_embeddings_of_low_rank(rng):
    X = (rng.normal(size=(3000, 20)) @ rng.normal(size=(20, 96)) + 9).astype(np.float32)
    X += rng.normal(size=X.shape) / 20
    _, training = jax.jit(partial(functional.fit_mahalanobis, return_scores=True))(X)
    assert_allclose(training, functional.fit_mahalanobis(X, return_scores=True)[1], rtol=0.01)


def test_a_gradient_reaches_the_rows_that_knn_keeps():
    X, mask = jnp.array([[0.0, 0], [jnp.nan, 1], [3, 4], [9, 9]]), jnp.arange(4) != 1

    def distance(X):
        return functional.score(
            functional.fit_knn(X, n_neighbors=1, mask=mask), jnp.array([3.0, 6])
        )

    assert_allclose(jax.jit(jax.grad(distance))(X), [[0, 0], [0, 0], [0, -1], [0, 0]], atol=1e-6)
