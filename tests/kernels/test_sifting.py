"""A sift rules out no point that belongs among the nearest, however the product rounds."""

from functools import partial

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.spatial.distance import cdist

import xpod
from xpod.backends import HOST, Backend, backend_for
from xpod.engine.placement import to_device
from xpod.kernels import nearest
from xpod.kernels import neighbours as searches
from xpod.kernels.scaling import no_scaling
from xpod.kernels.sifting import coarse, lowest_keys, settle

KINDS = ["smooth", "ties", "far clusters", "wild"]


def table(kind, count, width, rng):
    X, is_some = rng.normal(size=(count, width)), np.arange(count)[:, None] % 3 == 0
    return {
        "smooth": X,
        "ties": np.where(is_some, 0, X.round()),
        "far clusters": np.where(is_some, 1e4, -1e4) + X,
        "wild": np.where(np.arange(count)[:, None] % 50, X, X * 1e17),
        "tiny": X * 1e-21,
    }[kind].astype(np.float32)


def on(xp, primitive):
    """Return the primitive for host arrays without scaling, compiled once for all its calls."""
    backend = backend_for(xp([0.0]))
    compiled = backend.compile(primitive)
    return lambda rows, record: compiled(
        xp(rows), *(to_device(a, backend, rows.dtype) for a in (no_scaling(rows.shape[1]), record))
    )


def as_in_tf32(_, left, right):
    """Cut both sides to 11 bits, and every partial sum towards zero."""
    left, right = ((side.view(np.int32) & -(2**13)).view(np.float32) for side in (left, right))
    total = np.zeros((len(left), right.shape[1]), np.float32)
    for one, other in zip(left.T, right, strict=True):
        exact = total + np.outer(one.astype(float), other)
        total = exact.astype(np.float32)
        total = np.where(np.abs(total) > np.abs(exact), np.nextafter(total, 0), total)
    return total


@pytest.mark.parametrize("width", [1, 8, 384])
@pytest.mark.parametrize("kind", [*KINDS, "tiny"])
@np.errstate(under="ignore")
def test_no_key_passes_the_bar_of_its_own_distance(kind, width, rng, monkeypatch):
    monkeypatch.setattr(Backend, "matmul", as_in_tf32)
    points = table(kind, 200, width, rng)
    rows = np.clip(np.r_[points[:50], points[:50] * np.float32(1 + 2**-11)], -1e14, 1e14)
    squares = np.minimum(cdist(rows, points, "sqeuclidean"), 1e38).astype(np.float32)
    assert (coarse(rows).keys(coarse(points)) <= coarse(rows).bars(squares)).all()


def test_rounding_leaves_11_bits(xp, rng):
    X = table("smooth", 50, 40, rng)
    rounded = xp.host(backend_for(xp(X)).compile(coarse)(xp(X)).values)
    assert not (rounded.view(np.int32) % 2**13).any()
    assert_allclose(rounded, X, rtol=2**-11)


@pytest.mark.parametrize("count", [5, 150, 1203])
def test_lowest_keys(count, rng):
    keys = rng.normal(size=(30, count))
    assert_array_equal(lowest_keys(keys, 5), np.argsort(keys, axis=1)[:, :5])


@pytest.mark.parametrize("n_open", [0, 1, 4, 9, 20])
def test_only_open_cases_are_redone(n_open, rng):
    is_open, calls = rng.permutation(20) < n_open, []
    results = settle(np.full((20, 1), -1), is_open, lambda at: calls.append(1) or at[:, None], 4)
    assert_array_equal(results[:, 0], np.where(is_open, np.arange(20), -1))
    assert len(calls) == -(-n_open // 4)


def test_sifted_neighbours_are_exact(xp, rng, monkeypatch):
    monkeypatch.setattr(searches, "_SIFTED_TILE", 400)
    search = on(xp, partial(searches.neighbours, k=4))
    for kind in KINDS:
        points, rows = np.split(table(kind, 903 + 40, 40, rng), [903])
        true = cdist(rows[:-1], points)
        rows[-1, 3] = np.nan
        distances, found = map(xp.host, search(rows, searches.Reference(points)))
        assert np.isnan(distances[-1]).all()
        assert_allclose(distances[:-1], np.sort(true)[:, :4], rtol=1e-6, err_msg=kind)
        assert_array_equal(found[:-1], np.argsort(true, stable=True)[:, :4], err_msg=kind)


def test_sifted_sets_are_exact(xp, rng):
    search = on(xp, nearest.sum_nearest)
    for kind in KINDS:
        points, rows = np.split(table(kind, 3 * 64 + 30, 100, rng), [3 * 64])
        sets = nearest.PointSets(np.float32([1, 2, 3]), points.reshape(3, 64, 100))
        expected = cdist(rows, points).reshape(-1, 3, 64).min(axis=2) @ sets.weights
        assert_allclose(xp.host(search(rows, sets)), expected, rtol=1e-6, err_msg=kind)


def test_embeddings_seldom_need_a_full_scan(rng, monkeypatch):
    centres = rng.normal(size=(30, 384))[rng.integers(30, size=6200)]
    X = centres + rng.normal(size=(6200, 24)) @ rng.normal(size=(24, 384)) / 12
    X = (X / np.linalg.norm(X, axis=1, keepdims=True)).astype(np.float32)
    monkeypatch.setattr(searches, "_scan", None)
    units = to_device(no_scaling(384), HOST, X.dtype)
    with xpod.config_context(fused=False):
        found = searches.neighbours(X[:200], units, searches.Reference(X[200:]), 5)[1]
    assert_array_equal(found, np.argsort(cdist(X[:200], X[200:]))[:, :5])
