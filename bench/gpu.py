"""Speed on a GPU: python -m bench.gpu. It exits with 1 if a target is missed.

With --trial, tables are tiny and no target is judged. With --on-cpu, NumPy takes CuPy's place.
Both try this script, and measure nothing.
"""

import argparse
import importlib
import os
import sys
from functools import partial

import numpy as np

import xpod
from bench.peers import gaussian
from bench.timing import Report, best_times
from xpod.backends import named_backend
from xpod.registry import DETECTORS

# Million rows per second on an H100, for float32 rows on the device, by detector and columns.
TARGETS = {
    ("eif", 16): 400,
    ("iforest", 16): 1500,
    ("rshash", 16): 1500,
    ("lesinn", 16): 1500,
    ("knn", 16): 10,
    ("knn", 384): 0.5,
}
CASES = list(dict.fromkeys([*TARGETS, ("lesinn", 384), *((name, 16) for name in DETECTORS)]))
HOST_SHARE = 0.7  # of the pinned copy rate, or of the device's rate if that is lower
FIT_PASSES, FIT_SECONDS = 2, 0.05
SLOW_SHARE = 100  # the Array API form and the peers of kNN get this much fewer rows


class Bench:
    """Times calls on one backend."""

    def __init__(self, backend_name, *, is_trial):
        self.backend, self.is_trial = named_backend(backend_name), is_trial
        self.n_rows, self.n_stored = (1000, 100) if is_trial else (10_000_000, 100_000)
        self.jax, self.torch = optional("jax"), optional("torch")

    def seconds(self, call, *arguments):
        def finished():
            getattr(call(*arguments), "block_until_ready", self.backend.synchronize)()

        finished()
        return best_times(finished, seconds=0 if self.is_trial else 0.3, rounds=1)[0]

    def rate(self, score, X):
        return len(X) / self.seconds(score, X) / 1e6

    def copy_rate(self, X):
        """Return the million rows per second that go from pinned memory to the device."""
        if not self.backend.is_accelerator:
            return self.rate(np.copy, X)
        import cupyx

        return self.rate(self.backend.from_host(X).set, cupyx.empty_like_pinned(X))

    def measure(self, report, name, X):
        """Add the lines of one detector."""
        least = TARGETS.get((name, X.shape[1]))
        X = X if least and X.shape[1] == 16 else X[: self.n_rows // 10]
        on_device, detector = self.backend.from_host(X), DETECTORS[name](backend=self.backend.name)
        if detector.get_params().get("max_samples", 0) is None:
            detector.set_params(max_samples=self.n_stored)
        fit = self.seconds(detector.fit, on_device)
        device, host = (self.rate(detector.decision_function, rows) for rows in (on_device, X))

        def line(what, value, **target):
            cell = "" if self.is_trial else report.target(value, **target)
            report.row(name, f"{len(X):,} x {X.shape[1]}", what, f"{value:,.3f}", cell)

        line("rows on the device", device, least=least)
        from_host = least and round(HOST_SHARE * min(self.copy_rate(X), device), 2)
        line("rows on the host", host, least=from_host)
        line("fit, seconds", fit, most=least and FIT_PASSES * len(X) / device / 1e6 + FIT_SECONDS)
        if not self.is_trial:
            for what, score, rows in self.others(name, detector, on_device):
                line(what, self.rate(score, rows))
        line("one row, ms", 1e3 * self.seconds(detector.decision_function, on_device[:1]))

    def others(self, name, detector, X):
        """Yield xpod's other paths and the peers: a label, a scoring function and its rows."""
        few = X[: len(X) // SLOW_SHARE]
        yield "Array API form", partial(portable, detector.decision_function), few
        if self.jax and self.jax.default_backend() == "gpu":
            jitted = self.jax.jit(partial(xpod.functional.score, detector.model_))
            yield "jax.jit", jitted, self.jax.device_put(self.backend.to_host(few))
        forest = getattr(optional("cuml.ensemble"), "IsolationForest", None)
        if name == "iforest" and forest:
            yield "cuML", forest(n_estimators=100, max_samples=256).fit(few).score_samples, X
        if name == "knn":
            stored, k = X[: self.n_stored], detector.n_neighbors
            if self.torch and self.torch.cuda.is_available():
                yield "PyTorch cdist and topk", partial(self.torch_neighbours, stored, k), few
            if cuml := optional("cuml.neighbors"):
                yield "cuML", cuml.NearestNeighbors(n_neighbors=k).fit(stored).kneighbors, few

    def torch_neighbours(self, stored, k, X):
        stored, X = map(self.torch.from_dlpack, (stored, X))
        for block in X.split(4096):
            self.torch.cdist(block, stored).topk(k, largest=False)
        self.torch.cuda.synchronize()


def portable(score, X):
    with xpod.config_context(fused=False):
        return score(X)


def optional(module):
    try:
        return importlib.import_module(module)
    except ImportError:
        return None


def main(arguments=None):
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--trial", action="store_true")
    parser.add_argument("--on-cpu", action="store_true")
    options = parser.parse_args(arguments)
    os.environ.setdefault("XLA_PYTHON_CLIENT_PREALLOCATE", "false")  # JAX shares the card
    bench = Bench("numpy" if options.on_cpu else "cupy", is_trial=options.trial)
    title = "A trial, not a measurement" if options.trial else "Million float32 rows per second"
    header = ["Detector", "Rows", "What", "Result", "Target"]
    report = Report(f"{title}, on {bench.backend.devices()[0]}", header)
    tables = {16: gaussian(bench.n_rows, 16), 384: gaussian(bench.n_rows // 10, 384)}
    for name, width in CASES:
        bench.measure(report, name, tables[width])
    print(f"\nTargets missed: {report.missed}")
    return int(report.missed > 0)


if __name__ == "__main__":
    sys.exit(main())
