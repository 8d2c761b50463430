"""All that can be checked of the CUDA kernels without a card."""

import importlib
import sys
from pathlib import Path

import numpy as np
import pytest

import xpod
from tests.kernels.cuda.simulator import FORMS, simulated_kernels
from tests.libraries import assert_parity
from xpod.algorithms import rshash
from xpod.backends import HOST
from xpod.backends.numpy import NumpyBackend
from xpod.engine.placement import to_device

EIF = xpod.ExtendedIsolationForestDetector
# A detector and its columns. 70 are too many for the simulated shared memory.
CASES = {
    "oblique": (EIF(3, 32), 5),
    "oblique, wide": (EIF(2, 8), 70),
    "sparse": (EIF(3, 32, extension_level=1), 5),
    "axes, deep": (xpod.IsolationForestDetector(2, 2048), 3),
    "one leaf": (xpod.IsolationForestDetector(2, 1), 3),
    "table": (xpod.RSHashDetector(6, 200), 6),
    "search": (xpod.RSHashDetector(6, 200), 6),
    "nearest": (xpod.LeSiNNDetector(3, 5), 4),
    "nearest, wide": (xpod.LeSiNNDetector(2, 2), 70),
    "neighbours": (xpod.LOFDetector(3, max_samples=20), 3),
}


@pytest.fixture(scope="module")
def simulated():
    return simulated_kernels()


def fitted(case, rng, monkeypatch, width=None):
    detector, columns = CASES[case]
    if case == "search":
        monkeypatch.setattr(rshash, "_KEY_BITS", 10)  # keys of several words
    X = rng.normal(size=(2100, width or columns)) * 3 + 100
    detector.set_params(random_state=0, contamination=1e-4, n_jobs=1)
    return detector.fit(X).model_, X


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize("case", CASES)
@np.errstate(all="ignore")
def test_every_thread_matches_the_reference(simulated, case, dtype, rng, monkeypatch):
    model, X = fitted(case, rng, monkeypatch)
    rows = np.asfortranarray(X[:37], dtype)  # the last block is ragged
    rows[3, 0], rows[4, 1], rows[35, 2], rows[36, 0] = 1e30, np.nan, -np.inf, -1e3
    with xpod.config_context(fused=False):
        expected = model.score(rows.astype(np.float64))
    monkeypatch.setattr(NumpyBackend, "kernels", "simulated")
    before = simulated.jit.launches
    scores = to_device(model, HOST, np.dtype(dtype)).score(rows)
    assert simulated.jit.launches > before
    assert scores.dtype == dtype
    assert np.flatnonzero(np.isnan(scores)).tolist() == [4, 35]
    assert_parity(np.delete(scores, [4, 35]), np.delete(expected, [4, 35]))


@pytest.mark.parametrize("fault", ["disagrees", "could not be built"])
@pytest.mark.parametrize(("case", "form"), [("oblique", "trees"), ("neighbours", "neighbours")])
def test_a_faulty_kernel_is_never_used(simulated, case, form, fault, rng, monkeypatch):
    model, X = fitted(case, rng, monkeypatch, width=9 if fault == "disagrees" else 10)
    expected, module = model.score(X), getattr(simulated, form)
    launch = module.launch

    def faulty(*arguments):
        if fault != "disagrees":
            raise RuntimeError("no kernel image")
        return launch(*arguments) * 1.01

    monkeypatch.setattr(module, "launch", faulty)
    monkeypatch.setattr(NumpyBackend, "kernels", "simulated")
    with pytest.warns(RuntimeWarning, match=fault):
        assert_parity(model.score(X), expected)
    assert_parity(model.score(X), expected)  # it warns once


def test_addresses_pass_32_bits(simulated):
    launching = simulated.launching
    steps = launching.row_steps(launching.Tile(np.dtype(np.float32), 3, 8, True))
    simulated.jit.blockIdx.x, simulated.jit.threadIdx.x = np.uint32(2**30), np.uint32(5)
    X = np.broadcast_to(np.float32(2), (2**36,))
    tile, units = np.zeros(24, np.float32), np.repeat(np.float32([0, 0, 1]), 3)
    assert steps.own_row() == 2**33 + 5
    assert steps.load_row(X, np.int64(2**34), units, tile) == (5, 0)
    assert tile[5::8].tolist() == [2, 2, 2]
    assert launching.index_type(tile, X) is np.int64


@pytest.mark.skipif(sys.platform != "linux", reason="CuPy's wheels are tested on Linux")
@pytest.mark.parametrize("case", CASES)
def test_kernels_compile_for_ampere_and_hopper(case, rng, monkeypatch):
    import cupy
    from cupy.cuda.compiler import _NVRTCProgram
    from cupyx.jit import _compile, _cuda_types, _interface

    is_large = "wide" in case or case == "search"
    model, X = fitted(case, rng, monkeypatch, width=300 if is_large else 16)
    sources = []

    def transpile(kernel, grid, block, arguments, shared_mem):
        assert shared_mem <= 48 * 1024
        types = [
            _cuda_types.CArray(a.dtype, 1, True, not is_large)
            if isinstance(a, np.ndarray)
            else _cuda_types.Scalar(a.dtype)
            for a in arguments
        ]
        heading = ['extern "C"', "__global__"]
        sources.append(_compile.transpile(kernel._func, heading, "cuda", types, _cuda_types.void))

    monkeypatch.setattr(_interface._JitRawKernel, "__call__", transpile)
    for name in FORMS:
        forms = importlib.import_module(f"xpod.kernels.cuda.{name}")
        if is_large:
            monkeypatch.setattr(forms, "index_type", lambda *arrays: np.int64)
    form, function, more = {
        "ForestModel": ("trees", "descend", ()),
        "RSHashModel": ("cells", "look_up", ()),
        "LeSiNNModel": ("nearest", "sum_nearest", ()),
        "LOFModel": ("neighbours", "neighbours", (3,)),
    }[type(model).__name__]
    unchecked = getattr(sys.modules[f"xpod.kernels.cuda.{form}"], function).__wrapped__
    for dtype in np.float32, np.float64:
        with np.errstate(all="ignore"):
            unchecked(X[:5], *to_device(model, HOST, np.dtype(dtype))[:2], *more)

    assert len(sources) == 2
    headers = Path(cupy.__file__).parent / "_core" / "include"
    folders = [headers, *(headers / "cupy" / "_cccl" / n for n in ("cub", "thrust", "libcudacxx"))]
    folders += [Path(path) / "nvidia" / "cuda_runtime" / "include" for path in sys.path]
    options = (
        "--std=c++17",
        "-ftz=true",
        *(f"-I{folder}" for folder in folders if folder.is_dir()),
    )
    for source in sources:
        for architecture in "80", "90":
            target = "--device-as-default-execution-space", f"-arch=sm_{architecture}"
            program = _NVRTCProgram(source.code, method="cubin")
            binary, _ = program.compile(source.options + options + target)
            assert binary.startswith(b"\x7fELF")
