"""Threads, forks, interruptions, other processors and bare installations."""

import multiprocessing
import os
import platform
import shutil
import signal
import subprocess
import sys
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pytest
from numpy.testing import assert_array_equal

import xpod
from tests.detectors.variants import REGISTERED

posix_only = pytest.mark.skipif(os.name != "posix", reason="needs fork and signals")


def run_python(code, **environment):
    command = [sys.executable, "-c", code]
    done = subprocess.run(command, env=os.environ | environment, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    return done.stdout.strip()


@pytest.mark.parametrize("name", REGISTERED)
def test_concurrent_callers(name, rng):
    batches = rng.normal(size=(8, 3000, 5))
    detector, twin = (REGISTERED[name]().fit(batches[0]) for _ in range(2))
    with ThreadPoolExecutor(8) as pool:
        results = list(pool.map(detector.p_values, batches.astype(np.float32)))
    assert_array_equal(results, [twin.p_values(batch.astype(np.float32)) for batch in batches])


def score_after_fork():
    X = np.random.default_rng(0).normal(size=(50_000, 5))
    detector = xpod.ExtendedIsolationForestDetector(random_state=0).fit(X)
    busy = threading.Thread(target=detector.decision_function, args=[X.astype(np.float32)])
    busy.start()
    with multiprocessing.get_context("fork").Pool(1) as pool:
        scores = pool.apply_async(detector.decision_function, [X]).get(60)
    assert_array_equal(scores, detector.decision_scores_)


@posix_only
def test_scoring_after_a_fork():
    run_python("from tests.backends.test_processes import score_after_fork; score_after_fork()")


@posix_only
def test_ctrl_c_stops_every_thread(rng):
    detector = xpod.ExtendedIsolationForestDetector(1000, n_jobs=3).fit(rng.normal(size=(300, 64)))
    hours_of_rows = np.broadcast_to(np.zeros(64), (10**8, 64))
    previous = signal.signal(signal.SIGALRM, signal.default_int_handler)
    start = time.monotonic()
    signal.setitimer(signal.ITIMER_REAL, 0.2)
    with pytest.raises(KeyboardInterrupt):
        detector.decision_function(hours_of_rows)
    signal.signal(signal.SIGALRM, previous)
    assert time.monotonic() - start < 20
    assert not [thread for thread in threading.enumerate() if thread.name.startswith("xpod")]


def test_importing_and_scoring_load_no_accelerator():
    code = """
import sys
sys.modules["pyod"] = None
import xpod
assert not {"sklearn", "numba"} & set(sys.modules)
assert xpod.LeSiNNDetector().fit([[0], [1], [3], [10]]).labels_[-1]
assert not {"jax", "cupy", "dask"} & set(sys.modules)
sys.modules["jax"] = None
try:
    xpod.LeSiNNDetector(backend="jax").fit([[0], [1]])
except ImportError as error:
    print(error)
"""
    assert 'pip install ".[jax]"' in run_python(code)


@posix_only
def test_an_installation_where_nothing_can_be_written(tmp_path):
    package = tmp_path / "xpod"
    shutil.copytree(
        Path(xpod.__file__).parent, package, ignore=shutil.ignore_patterns("__pycache__")
    )
    (package / "kernels" / "cpu" / "__pycache__").touch()  # blocks the folder, even for root
    code = """
import xpod
print(xpod.__file__, xpod.LeSiNNDetector().fit([[0], [1], [3], [10]]).labels_)
"""
    nowhere = dict.fromkeys(["HOME", "XDG_CACHE_HOME"], os.devnull)
    printed = run_python(code, PYTHONPATH=str(tmp_path), NUMBA_CACHE_DIR="", **nowhere)
    assert printed == f"{package / '__init__.py'} [0 0 0 1]"


def check_each_kernel():
    from tests.detectors.test_parity import portable_scores
    from tests.libraries import assert_parity

    EIF = xpod.ExtendedIsolationForestDetector
    others = [(make(), 3) for name, make in REGISTERED.items() if name not in ("lof", "pca")]
    others += [(xpod.KNNDetector(), 21), (xpod.PCADetector(method="mahalanobis"), 3)]
    for detector, width in [*others, (EIF(9, random_state=0), 21), (EIF(9, 64, random_state=0), 3)]:
        X = np.random.default_rng(0).normal(size=(6003, width)).astype(np.float32)
        scores = detector.fit(X).decision_function(X)
        assert_parity(scores, portable_scores(detector, X))
        assert_array_equal(detector.decision_function(X[:2]), scores[:2])
        if isinstance(detector, EIF):
            assert_parity(detector.decision_function(X.astype(float)), portable_scores(detector, X))


@pytest.mark.skipif(platform.machine() != "x86_64", reason="names x86 processors")
@pytest.mark.parametrize(("name", "features"), [("haswell", "+avx2,+fma"), ("x86-64", "")])
def test_kernels_with_narrower_registers(name, features):
    from numba.core.codegen import get_host_cpu_features

    if features and "+avx2" not in get_host_cpu_features():
        pytest.skip("this processor lacks AVX2")
    code = "from tests.backends.test_processes import check_each_kernel; check_each_kernel()"
    run_python(code, NUMBA_CPU_NAME=name, NUMBA_CPU_FEATURES=features)


def test_a_full_disk_only_costs_the_kernel_cache(monkeypatch):
    from xpod.kernels.cpu.compiling import kernel

    def full(*_):
        raise OSError(28, "No space left on device")

    monkeypatch.setattr(os, "fsync", full)
    assert kernel(lambda x: x + 1)(1) == 2


def test_the_kernel_cache_follows_helpers_and_survives_damage(tmp_path):
    package = tmp_path / "xpod"
    shutil.copytree(Path(xpod.__file__).parent, package, ignore=shutil.ignore_patterns("__pyc*"))
    code = """
import numpy as np
from xpod.kernels.cpu import fingerprints as kernels
from xpod.kernels.scaling import no_scaling
keys = kernels.fingerprints(np.ones((1, 2)), no_scaling(2))
print(keys[0, 0], len(kernels._hash.stats.cache_hits))
"""

    def key_and_hits():
        return run_python(code, PYTHONPATH=str(tmp_path), NUMBA_CACHE_DIR="").split()

    key, hits = key_and_hits()
    assert (hits, key_and_hits()) == ("0", [key, "1"])
    (cached,) = package.rglob("*.nbc")
    content = bytearray(cached.read_bytes())
    content[len(content) // 2] ^= 1
    cached.write_bytes(content)
    assert key_and_hits() == [key, "0"]
    helper = package / "kernels" / "steps.py"
    helper.write_text(helper.read_text().replace("residual) * factor", "residual) * factor * 2"))
    assert key_and_hits()[0] != key


def test_without_numbas_jit_the_portable_form_serves():
    code = "import xpod; print(xpod.LeSiNNDetector().fit([[0], [1], [3], [10]]).decision_scores_)"
    assert run_python(code, NUMBA_DISABLE_JIT="1") == "[1. 1. 2. 7.]"
