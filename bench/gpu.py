"""Speed on a GPU: python -m bench.gpu. It exits with 1 if a target is missed.

With --trial, tables are tiny and no target is judged. With --on-cpu, NumPy takes CuPy's place.
Both try this script, and measure nothing.
"""

import argparse
import importlib
import sys
from functools import partial

import numpy as np

import xpod
from bench.timing import Report, best_times
from xpod.backends import named_backend, to_host
from xpod.registry import DETECTORS
from xpod.timeseries import TimeSeriesDetector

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
SLOW_SHARE = 100  # the peers of kNN get this much fewer rows


class Bench:
    """Times calls on one backend."""

    def __init__(self, backend_name, *, is_trial):
        self.backend, self.is_trial = named_backend(backend_name), is_trial
        self.n_rows, self.n_stored = (1000, 100) if is_trial else (10_000_000, 100_000)
        self.torch = optional("torch")

    def seconds(self, call, *arguments):
        def finished():
            call(*arguments)
            self.backend.synchronize()

        finished()
        return best_times(finished, seconds=0 if self.is_trial else 0.3, rounds=1)[0]

    def gaussian(self, *shape):
        """Return host rows. A card draws them far sooner, but a stand-in cannot."""
        xp = np if self.is_trial else self.backend.xp
        return to_host(xp.random.default_rng(0).standard_normal(shape, np.float32))

    def rate(self, score, X):
        return len(X) / self.seconds(score, X) / 1e6

    def pinned(self, X):
        if not self.backend.is_accelerator:
            return X
        import cupyx

        np.copyto(pinned := cupyx.empty_like_pinned(X), X)
        return pinned

    def measure(self, report, name, X):
        """Add the lines of one detector."""
        least = TARGETS.get((name, X.shape[1]))
        X = X if least and X.shape[1] == 16 else X[: self.n_rows // 10]
        on_device, detector = self.backend.from_host(X), DETECTORS[name](backend=self.backend.name)
        if detector.get_params().get("max_samples", 0) is None:
            detector.set_params(max_samples=self.n_stored)
        fit = self.seconds(detector.fit, on_device)
        device = self.rate(detector.decision_function, on_device)

        def line(what, value, **target):
            cell = "" if self.is_trial else report.target(value, **target)
            report.row(name, f"{len(X):,} x {X.shape[1]}", what, f"{value:,.3f}", cell)

        line("rows on the device", device, least=least)
        if least:
            pinned = self.pinned(X)
            copy = self.rate(getattr(on_device, "set", np.copy), pinned)
            from_host = round(HOST_SHARE * min(copy, device), 2)
            for what, rows in ("rows on the host", X), ("rows in pinned memory", pinned):
                line(what, self.rate(detector.decision_function, rows), least=from_host)
        line("fit, seconds", fit, most=least and FIT_PASSES * len(X) / device / 1e6 + FIT_SECONDS)
        if not self.is_trial:
            for what, score, rows in self.peers(name, detector, on_device):
                line(what, self.rate(score, rows))
        line("one row, ms", 1e3 * self.seconds(detector.decision_function, on_device[:1]))

    def measure_workflows(self, report, X):
        """Add the defaults for tables and for series, on the device and on the processor."""
        series = np.sin(np.arange(4 * len(X), dtype=np.float32) / 16)[:, None]
        series += X[:, :4].reshape(-1, 1) / 10
        for detector, rows in (xpod.AnomalyDetector(), X), (TimeSeriesDetector(), series):
            on_card, on_host = self.backend.from_host(rows), rows[: len(rows) // 4]
            for where, given in ("device", on_card), ("processor", on_host):
                cells = type(detector).__name__, "{:,} x {}".format(*given.shape)
                fit = self.seconds(detector.fit, given)
                rate = self.rate(detector.decision_function, given)
                report.row(*cells, f"on the {where}", f"{rate:,.3f}", "")
                report.row(*cells, f"fit on the {where}, seconds", f"{fit:,.3f}", "")

    def peers(self, name, detector, X):
        """Yield the peers: a label, a scoring function and its rows."""
        few = X[: len(X) // SLOW_SHARE]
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
    bench = Bench("numpy" if options.on_cpu else "cupy", is_trial=options.trial)
    title = "A trial, not a measurement" if options.trial else "Million float32 rows per second"
    header = ["Detector", "Rows", "What", "Result", "Target"]
    report = Report(f"{title}, on {bench.backend.devices()[0]}", header)
    tables = {16: bench.gaussian(bench.n_rows, 16), 384: bench.gaussian(bench.n_rows // 10, 384)}
    for name, width in CASES:
        bench.measure(report, name, tables[width])
    if not options.trial:
        bench.measure_workflows(report, tables[16][: bench.n_rows // 10])
    print(f"\nTargets missed: {report.missed}")
    return int(report.missed > 0)


if __name__ == "__main__":
    sys.exit(main())
