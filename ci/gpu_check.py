"""Run the parity tests on a GPU, then the GPU benchmark, and write both results to one file.

It needs no installation of xpod, no network and no data: only xpod's dependencies with
a CUDA extra, pytest and Hypothesis, and JAX with CUDA for its part.
--on-cpu tries the script itself without a card.
"""

import argparse
import os
import subprocess
import sys
import time
from pathlib import Path

ROOT = Path(__file__).resolve().parents[1]
SECONDS, TEST_SHARE = 470, 0.6
PARITY = "tests/detectors/test_parity.py::test_fit_and_score"
CUPY_TESTS = [
    PARITY,
    "tests/detectors/test_parity.py::test_rshash_without_a_table",
    "tests/detectors/test_hard_cases.py",
    "tests/kernels/cuda/test_on_a_card.py",
]


def start(arguments, **environment):
    environment |= {
        "PYTHONPATH": os.pathsep.join([str(ROOT / "src"), os.environ.get("PYTHONPATH", "")]),
        "XLA_PYTHON_CLIENT_PREALLOCATE": "false",
    }
    return subprocess.Popen(
        [sys.executable, "-m", *arguments],
        cwd=ROOT,
        env=os.environ | environment,
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        text=True,
    )


def finish(process, deadline):
    """Return whether the process succeeded in time, and what it printed."""
    try:
        printed = process.communicate(timeout=max(1, deadline - time.monotonic()))[0]
    except subprocess.TimeoutExpired:
        process.kill()
        printed = process.communicate()[0] + "\nStopped: out of time."
    return process.returncode == 0, printed


def test_runs(on_cpu):
    """Return each run's backend, its arguments to pytest, and its JAX platform."""
    if on_cpu:
        return [(name, [PARITY, "-k", "lesinn"], "cpu") for name in ("numpy", "jax32")]
    runs = [
        ("cupy", [*CUPY_TESTS, "-k", "cupy or card"], "cpu"),
        ("cupy-portable", [PARITY], "cpu"),
    ]
    probe = [sys.executable, "-c", "import jax; jax.devices('cuda')"]
    if subprocess.run(probe, capture_output=True, check=False).returncode:
        print("JAX is skipped: it is not installed with CUDA.")
        return runs
    return runs + [(name, [PARITY], "cuda") for name in ("jax32", "jax64")]


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--out", type=Path, default=Path("gpu-check.md"))
    parser.add_argument("--on-cpu", action="store_true")
    options, began = parser.parse_args(), time.monotonic()
    # A kernel that fails its first check only warns.
    pytest = ["pytest", "-q", "--tb=short", "-W", "error:The CUDA kernel", "-p", "no:cacheprovider"]
    running = {
        name: start([*pytest, *arguments], XPOD_TEST_BACKENDS=name, JAX_PLATFORMS=platform)
        for name, arguments, platform in test_runs(options.on_cpu)
    }
    results = {name: finish(run, began + SECONDS * TEST_SHARE) for name, run in running.items()}
    small = ["--on-cpu", "--rows", "2000"] * options.on_cpu
    results["benchmark"] = finish(start(["bench.gpu", *small]), began + SECONDS)
    sections = [
        f"# {name}: {'passed' if is_fine else 'FAILED'}\n\n{printed}"
        for name, (is_fine, printed) in results.items()
    ]
    options.out.write_text("\n".join(sections), encoding="utf-8")
    print(*sections, sep="\n")
    return not all(is_fine for is_fine, _ in results.values())


if __name__ == "__main__":
    sys.exit(main())
