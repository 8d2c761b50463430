"""Rows per second on a GPU: python -m bench.gpu [--rows N] [--on-cpu].

With --on-cpu, NumPy stands in for CuPy. That exercises this script and measures no GPU.
"""

import argparse
import importlib
import os
from functools import partial

import numpy as np

import xpod
from bench.peers import gaussian
from bench.timing import Report, best_times
from xpod.backends import named_backend
from xpod.registry import DETECTORS

# Million rows per second on an H100, with 10 million rows of 16 columns on the device.
TARGETS = {"eif": 200, "iforest": 1000, "rshash": 1000, "lesinn": 1000}
PORTABLE_SHARE = 20  # the Array API form gets this much fewer rows


def rate(call, n_rows, backend):
    def finished():
        result = call()
        getattr(result, "block_until_ready", backend.synchronize)()

    finished()
    return n_rows / best_times(finished, seconds=0.5)[0] / 1e6


def copy_rate(X, backend):
    """Return the million rows per second that go from pinned memory to the device."""
    if not backend.is_accelerator:
        return rate(partial(np.copyto, np.empty_like(X), X), len(X), backend)
    import cupyx

    pinned, target = cupyx.empty_like_pinned(X), backend.from_host(X)
    return rate(partial(target.set, pinned), len(X), backend)


def portable(score, X):
    with xpod.config_context(fused=False):
        return score(X)


def optional(module):
    try:
        return importlib.import_module(module)
    except ImportError:
        return None


def main(n_rows, backend_name):
    os.environ.setdefault("XLA_PYTHON_CLIENT_PREALLOCATE", "false")  # JAX shares the card
    backend, X = named_backend(backend_name), gaussian(n_rows, 16)
    jax = optional("jax")
    on_device, copying = backend.from_host(X), copy_rate(X, backend)
    print(f"\nDevice: {backend.devices()[0]}. Copies: {copying * X[0].nbytes / 1e3:.1f} GB/s.")
    header = ["Detector", "Path", "On the device", "Target", "From the host", "Target"]
    report = Report(f"Million rows per second, {n_rows:,} float32 rows of 16 columns", header)

    def row(name, path, score, given, least=None, *, host_share=None):
        device, host = (rate(partial(score, rows), len(rows), backend) for rows in given)
        wanted = host_share and round(host_share * min(copying, device), 1)
        cells = f"{device:,.1f}", report.target(device, least=least), f"{host:,.1f}"
        report.row(name, path, *cells, report.target(host, least=wanted))

    for name, least in TARGETS.items():
        detector = DETECTORS[name](random_state=0, backend=backend_name).fit(on_device)
        score, few = detector.decision_function, n_rows // PORTABLE_SHARE
        row(name, f"{backend_name}, fused", score, (on_device, X), least, host_share=0.7)
        row(name, f"{backend_name}, portable", partial(portable, score), (on_device[:few], X[:few]))
        if jax and (jax.default_backend() != "cpu") == backend.is_accelerator:
            compiled = jax.jit(detector.set_params(backend=None).decision_function)
            path = f"jax.jit on {jax.default_backend()}"
            row(name, path, compiled, (jax.device_put(X), X), round(least / 3))
    if cuml_forest := getattr(optional("cuml.ensemble"), "IsolationForest", None):
        forest = cuml_forest(n_estimators=100, max_samples=256).fit(on_device[:100_000])
        row("iforest", "cuML", forest.score_samples, (on_device, X))
    return report.missed


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rows", type=int, default=10_000_000)
    parser.add_argument("--on-cpu", action="store_true")
    arguments = parser.parse_args()
    missed = main(arguments.rows, "numpy" if arguments.on_cpu else "cupy")
    print(f"\nTargets missed: {missed}")
