"""Every detector from JAX and PyTorch, beside NumPy: python -m bench.interfaces [NAME ...].

With --card, the arrays are on a GPU, and the reference is CuPy.
"""

import argparse
import os
import sys
from functools import partial

import xpod
from bench.gpu import optional
from bench.peers import gaussian
from bench.timing import Report, best_times
from xpod import functional
from xpod.backends import named_backend
from xpod.registry import DETECTORS

LEAST_SHARE = 0.8  # of the reference's rate
MOST_TIME = 1.1  # of the Array API form's under jit on a small batch, allowing for noise
WIDTH, TRAINING_ROWS, SMALL_BATCH = 13, 2000, 256


def paths(detector, X, *, on_card):
    """Return, by name, a call that scores X and waits for the result."""
    jax, torch, score = optional("jax"), optional("torch"), detector.decision_function
    calls = {}
    if jax and (jax.default_backend() == "gpu") == on_card:
        rows, model = jax.device_put((X, detector.model_))
        by_argument = partial(jax.jit(partial(functional.score)), model)
        ways = {"JAX": score, "jit": jax.jit(partial(score)), "jit, model passed": by_argument}
        calls = {name: lambda f=f: f(rows).block_until_ready() for name, f in ways.items()}
    if torch and (torch.cuda.is_available() or not on_card):
        tensor = torch.from_numpy(X).to("cuda" if on_card else "cpu")
        calls["PyTorch"] = lambda: (score(tensor), on_card and torch.cuda.synchronize())
    for call in calls.values():
        call()
    return calls


def large_batches(detectors, *, on_card):
    backend, n_rows = named_backend("cupy" if on_card else "numpy"), 10**7 if on_card else 300_000
    title = f"Share of the rate with {backend.name}, on {n_rows:,} x {WIDTH}"
    report = Report(title, ["Detector", "Path", "M rows/s", "Share", "Target"])
    X = gaussian(n_rows, WIDTH)
    rows = backend.from_host(X)
    for name, detector in detectors.items():
        calls = paths(detector, X, on_card=on_card)

        def reference(score=detector.decision_function):
            score(rows)
            backend.synchronize()

        reference()
        theirs, *ours = best_times(reference, *calls.values(), seconds=2, rounds=8)
        for path, seconds in zip(calls, ours, strict=True):
            share = theirs / seconds
            cells = f"{n_rows / seconds / 1e6:.2f}", f"{share:.2f}"
            report.row(name, path, *cells, report.target(share, least=LEAST_SHARE))
    return report.missed


def small_batches(detectors):
    header = ["Detector", "Path", "µs", "Array API form, µs", "Ratio", "Target"]
    report, X = Report(f"{SMALL_BATCH} rows", header), gaussian(SMALL_BATCH, WIDTH)
    for name, detector in detectors.items():
        fused = paths(detector, X, on_card=False)
        with xpod.config_context(fused=False):
            portable = paths(detector, X, on_card=False)
        for path, call in fused.items():
            unfused = portable[path]
            if "jit" not in path:  # a compiled function keeps the setting of its trace
                unfused = xpod.config_context(fused=False)(unfused)
            ours, theirs = best_times(call, unfused, seconds=0.2, rounds=4)
            cells = f"{ours * 1e6:,.0f}", f"{theirs * 1e6:,.0f}", f"{ours / theirs:.2f}"
            report.row(name, path, *cells, report.target(ours / theirs, most=MOST_TIME))
    return report.missed


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("names", nargs="*", metavar="NAME", default=list(DETECTORS))
    parser.add_argument("--card", action="store_true")
    options = parser.parse_args()
    os.environ.setdefault("XLA_PYTHON_CLIENT_PREALLOCATE", "false")  # JAX shares the card
    training = gaussian(TRAINING_ROWS, WIDTH) * 1.1
    detectors = {name: DETECTORS[name](random_state=0).fit(training) for name in options.names}
    missed = large_batches(detectors, on_card=options.card)
    missed += 0 if options.card else small_batches(detectors)
    print(f"\nTargets missed: {missed}")
    return int(missed > 0)


if __name__ == "__main__":
    sys.exit(main())
