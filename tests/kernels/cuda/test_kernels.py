"""Each CUDA kernel on small cases: simulated, compiled, and on a card where there is one."""

import sys
from functools import partial
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pytest
from numpy.testing import assert_array_equal

import xpod
from tests.kernels.cuda.simulator import simulated_kernels
from tests.libraries import assert_parity
from xpod.algorithms import rshash
from xpod.algorithms.ecod import Terms
from xpod.backends import HOST, named_backend
from xpod.backends.numpy import NumpyBackend
from xpod.engine.placement import to_device
from xpod.kernels.fingerprints import KnownRows, fingerprints, substitute
from xpod.kernels.neighbours import Reference, neighbours
from xpod.kernels.scaling import no_scaling

EIF = xpod.ExtendedIsolationForestDetector
MAHALANOBIS = xpod.PCADetector(method="mahalanobis")


class Case(NamedTuple):
    kernel: str
    detector: object
    columns: int  # 70 are too many for the simulated shared memory
    rows: int = 37  # the last block is ragged


CASES = {
    "oblique": Case("descend_trees", EIF(3, 32), 5),
    "oblique, wide": Case("descend_trees", EIF(2, 8), 70),
    "sparse": Case("descend_trees", EIF(3, 32, extension_level=1), 5),
    "axes, deep": Case("descend_trees", xpod.IsolationForestDetector(2, 2048), 3),
    "one leaf": Case("descend_trees", xpod.IsolationForestDetector(2, 1), 3),
    "table": Case("look_up_cells", xpod.RSHashDetector(6, 200), 6),
    "table, wide": Case("look_up_cells", xpod.RSHashDetector(3, 50), 70, 9),
    "search": Case("look_up_cells", xpod.RSHashDetector(6, 200), 6),
    "nearest": Case("sum_nearest_points", xpod.LeSiNNDetector(3, 5), 8),
    "nearest, wide": Case("sift_products", xpod.LeSiNNDetector(2, 5), 96, 7),
    "neighbours, many rows": Case("scan_points", xpod.LOFDetector(3, max_samples=20), 3),
    "neighbours, few rows": Case("merge_lists", xpod.LOFDetector(3, max_samples=520), 3, 5),
    "balls": Case("sum_covering_balls", xpod.INNEDetector(3, 5), 4),
    "balls, wide": Case("sum_covering_balls", xpod.INNEDetector(2, 3), 70, 7),
    "mixture": Case("sum_components", xpod.GMMDetector(3, degrees_of_freedom=4, max_iter=2), 5),
    "ellipsoid": Case("sum_components", xpod.GMMDetector(2, max_iter=2), 3),
    "tails": Case("sum_tails", xpod.ECODDetector(max_samples=50), 3),
    "terms": Case("count_ranks", xpod.ECODDetector(max_samples=50), 3),
    "lengths": Case("project_rows", MAHALANOBIS, 7),
    "lengths, wide": Case("scale_rows", MAHALANOBIS, 70, 7),
}
every_case = pytest.mark.parametrize("case", CASES)
both_floats = pytest.mark.parametrize("dtype", [np.float32, np.float64])


@pytest.fixture(scope="module")
def simulator():
    return simulated_kernels()


@pytest.fixture
def simulated(simulator, monkeypatch):
    monkeypatch.setattr(NumpyBackend, "kernels", "simulated")
    monkeypatch.setattr(simulator.checking, "FALLEN_BACK", set())
    simulator.jit.launches.clear()
    return simulator


@np.errstate(all="ignore")
def prepared(case, dtype, rng, monkeypatch, width=None):
    """Return a model, rows that are hard for it, and their scores."""
    _, detector, columns, n_rows = CASES[case]
    if case == "search":
        monkeypatch.setattr(rshash, "_KEY_BITS", 10)  # keys of several words
    X = (rng.normal(size=(2100, width or columns)) * 3 + 100).astype(np.float32).astype(float)
    X = X.round() if case in ("tails", "terms") else X
    rows = np.asfortranarray(X[:n_rows], dtype)
    far = 1e15 if case in ("mixture", "ellipsoid") else 1e30  # their scores hold its square
    rows[1, 0], rows[2, 1], rows[-2, 2], rows[-1, 0] = far, np.nan, -np.inf, -1e3
    with xpod.config_context(fused=False):
        model = detector.set_params(random_state=0, contamination=1e-4, n_jobs=1).fit(X).model_
        model = Terms(model.scaling, model) if case == "terms" else model
        return model, rows, model.score(rows.astype(np.float64))


def assert_matches(scores, expected, dtype):
    assert scores.dtype == dtype
    assert_array_equal(np.isnan(scores), np.isnan(expected))
    assert_parity(np.nan_to_num(scores), np.nan_to_num(expected))


@both_floats
@every_case
@np.errstate(all="ignore")
def test_every_thread_matches_the_reference(simulated, case, dtype, rng, monkeypatch):
    model, rows, expected = prepared(case, dtype, rng, monkeypatch)
    assert np.isnan(expected).reshape(len(rows), -1).all(axis=1).sum() == 2
    assert_matches(to_device(model, HOST, rows.dtype).score(rows), expected, dtype)
    assert simulated.jit.launches[CASES[case].kernel]


@every_case
def test_small_cases_on_a_card(card, case, rng, monkeypatch):
    monkeypatch.setattr("xpod.kernels.cuda.neighbours._MANY_ROWS", 30)
    for dtype in [np.float32] if card.is_stand_in else [np.float32, np.float64]:
        width = 300 if case in ("oblique, wide", "table, wide") else None
        model, rows, expected = prepared(case, dtype, rng, monkeypatch, width)
        score = to_device(model, named_backend("cupy"), rows.dtype).score
        with card.namespace.cuda.using_allocator(None):  # a pool would hide a stray address
            traffic = card.traffic(partial(score, card(rows)))
        assert_matches(card.host(traffic.result), expected, dtype)
        assert traffic.kernels[CASES[case].kernel]
        assert traffic.waits == 0


@pytest.mark.parametrize("n_rows", [3, 31], ids=["product", "registers"])
@pytest.mark.parametrize("offset", [0, 1e4], ids=["ties", "far from the centre"])
def test_neighbours_are_exact(simulated, offset, n_rows, rng):
    points, rows = np.split(rng.integers(3, size=(70 + n_rows, 3)) + offset, [70])
    with xpod.config_context(working_memory=0.01):  # several products
        found = neighbours(rows, no_scaling(3), Reference(points), 4)[1]
    squares = ((rows[:, None] - points) ** 2).sum(axis=2)
    assert_array_equal(found, np.argsort(squares, stable=True)[:, :4])


@both_floats
def test_fingerprints_are_those_of_the_host(simulated, dtype, rng):
    X, units = (
        rng.integers(-2, 2, (11, 9)) * dtype(-1),
        to_device(no_scaling(9), HOST, dtype().dtype),
    )
    X = X.astype(dtype)
    X[0, 0], X[1, 1] = 1e30, np.nan
    keys = fingerprints(X, units)
    order = np.lexsort(keys[:5].T[::-1])
    known = KnownRows(np.ascontiguousarray(keys[order].T), order.astype(dtype))
    scores = substitute(np.where(np.arange(11) == 1, np.nan, 9).astype(dtype), keys, known)
    assert_array_equal(scores, [0, np.nan, 2, 3, 4, *[9] * 6])
    with xpod.config_context(fused=False):
        assert_array_equal(keys, fingerprints(X, units))


def fails(*_):
    raise RuntimeError("no kernel image")


@pytest.mark.parametrize(
    ("case", "width", "form", "step", "spoil", "fault"),
    [
        ("oblique", 9, "trees", "launch", lambda scores: scores * 1.01, "disagrees"),
        ("oblique", 10, "trees", "launch", fails, "could not be built"),
        ("neighbours, few rows", 9, "neighbours", "_distances", lambda d: d * 1.01, "disagrees"),
        (
            "neighbours, few rows",
            10,
            "neighbours",
            "sift_in_parts",
            lambda lists: (lists[0], lists[1] // 2),
            "disagrees",
        ),
    ],
)
@np.errstate(all="ignore")
def test_a_faulty_kernel_is_never_used(
    simulated, case, width, form, step, spoil, fault, rng, monkeypatch
):
    model, rows, expected = prepared(case, np.float64, rng, monkeypatch, width)
    sound = getattr(getattr(simulated, form), step)
    monkeypatch.setattr(getattr(simulated, form), step, lambda *given: spoil(sound(*given)))
    with pytest.warns(RuntimeWarning, match=fault):
        assert_matches(model.score(rows), expected, np.float64)
    assert_matches(model.score(rows), expected, np.float64)  # it warns once
    assert len(simulated.checking.FALLEN_BACK) == 1


def test_the_check_takes_equally_near_points_in_any_order(simulated, rng, monkeypatch):
    sift = simulated.neighbours.sift_in_parts

    def with_twins_swapped(*given):
        squares, found = sift(*given)
        return squares, found ^ 1

    monkeypatch.setattr(simulated.neighbours, "sift_in_parts", with_twins_swapped)
    points = rng.normal(size=(6, 11)).repeat(2, axis=0)
    found = neighbours(points[:1], no_scaling(11), Reference(points), 2)[1]
    assert found.tolist() == [[1, 0]]


def test_the_check_is_not_repeated_as_stored_points_grow(simulated, rng):
    points = rng.normal(size=(15, 12))
    for count in range(11, 15):
        neighbours(points[:1], no_scaling(12), Reference(points[:count]), 1)
    assert simulated.jit.launches["sift_products"] == 1 + 4


def test_the_simulator_finds_a_race(simulator):
    jit = simulator.jit

    def swap(has_barrier):
        cells, own = jit.shared_memory(np.int32, 4), jit.threadIdx.x
        cells[own] = 0
        jit.syncthreads()
        cells[own] = 1
        if has_barrier:
            jit.syncthreads()
        cells[own ^ 1]

    jit.rawkernel(device=False)(swap)((1,), (4,), [True])
    with pytest.raises(AssertionError, match="race"):
        jit.rawkernel(device=False)(swap)((1,), (4,), [False])


def test_addresses_pass_32_bits(simulator):
    jit, steps = (
        simulator.jit,
        simulator.tiles.tile_steps(simulator.tiles.Tile.of(np.dtype("f"), 3)),
    )
    X, found = np.broadcast_to(np.float32(2), (2**36,)), {}

    def load():
        jit.blockIdx.x, tile, totals = np.uint32(2**30), np.zeros(48), np.ones(16)
        steps.load_rows(X, np.int64(2**35), np.repeat([0, 0, 1], 3), tile, totals)
        slot = steps.slot_of(0)
        found[slot] = steps.row_of(slot), simulator.language.thread_number(), *tile[slot::16]

    jit.rawkernel(device=False)(load)((1,), (16,), [])
    assert found[5] == (2**34 + 5, 2**34 + 5, 2, 2, 2)
    assert simulator.language.index_type(X[:9], X) is np.int64


@pytest.fixture(scope="module")
def compiled():
    return set()


@pytest.mark.skipif(sys.platform != "linux", reason="CuPy's wheels are tested on Linux")
@pytest.mark.parametrize(("dtype", "card_name"), [(np.float32, "sm_90"), (np.float64, "sm_80")])
@every_case
@np.errstate(all="ignore")
def test_kernels_compile(compiled, case, dtype, card_name, rng, monkeypatch):
    import cupy
    from cupy.cuda.compiler import _NVRTCProgram
    from cupyx.jit import _compile, _cuda_types, _interface

    is_large = "wide" in case or case == "search"
    # These widths fill a block's shared memory to the brim.
    width = 300 if is_large else 64 // dtype().itemsize
    model, rows, _ = prepared(case, dtype, rng, monkeypatch, width)
    headers = Path(cupy.__file__).parent / "_core" / "include"
    folders = [headers, *(headers / "cupy" / "_cccl" / n for n in ("cub", "thrust", "libcudacxx"))]
    folders += [folder for path in sys.path for folder in Path(path).glob("nvidia/*/include")]
    options = "-ftz=true", "--device-as-default-execution-space", f"-arch={card_name}"
    options += tuple(f"-I{folder}" for folder in folders)
    launched = set()

    def compile_only(kernel, grid, block, arguments):
        types = [
            _cuda_types.CArray(a.dtype, 1, True, not is_large)
            if isinstance(a, np.ndarray)
            else _cuda_types.Scalar(a.dtype)
            for a in arguments
        ]
        heading = ['extern "C"', "__global__"]
        source = _compile.transpile(kernel._func, heading, "cuda", types, _cuda_types.void)
        if source.code not in compiled:
            binary, _ = _NVRTCProgram(source.code, method="cubin").compile(source.options + options)
            assert binary.startswith(b"\x7fELF")
            compiled.add(source.code)
        launched.add(source.func_name)

    monkeypatch.setattr(_interface._JitRawKernel, "__call__", compile_only)
    monkeypatch.setattr(cupy._core, "_get_warpsize", lambda: 32)  # these two ask the card
    monkeypatch.setattr(cupy._core, "_full_mask", lambda: 2**32 - 1, raising=False)
    monkeypatch.setattr(NumpyBackend, "kernels", "cuda")
    monkeypatch.setattr("xpod.kernels.cuda.checking._agree", lambda *_: True)
    monkeypatch.setattr("xpod.kernels.cuda.neighbours._MANY_ROWS", 30)
    for name in ("trees", "cells") * is_large:
        monkeypatch.setattr(f"xpod.kernels.cuda.{name}.index_type", lambda *arrays: np.int64)
    model = to_device(model, HOST, rows.dtype)
    scores = model.score(rows)
    assert CASES[case].kernel in launched
    if case == "tails":
        keys = fingerprints(rows, model.scaling)
        substitute(scores, keys, KnownRows(keys.T.copy(), scores))
        assert {"hash_rows", "substitute_known"} <= launched
