"""Check xpod on a GPU within 8 minutes, and write the results to one file.

It runs every test that takes the `xp` or the `card` fixture, the small ones again under
compute-sanitizer, and then the benchmarks. xpod need not be installed, and no network or
data is needed.
"""

import argparse
import ast
import os
import re
import shutil
import signal
import subprocess
import sys
import tempfile
import time
import tomllib
from importlib.util import find_spec
from pathlib import Path

ROOT = Path(__file__).resolve().parents[1]
SECONDS, TEST_SHARE, GRACE = 465, 0.65, 5
TOOLS = ("cupy", "pytest", "xdist", "hypothesis")
# A kernel that fails its first check only warns.
PYTEST = "-m", "pytest", "-q", "--tb=short", "-W", "error:The CUDA kernel", "-p", "no:cacheprovider"
PYTEST += "--disable-plugin-autoload", "-p", "xdist"  # a shared machine may have any others
PARITY = "tests/detectors/test_parity.py::test_fit_and_score"
JAX_ON_A_CARD = "tests/backends/test_jax_callback.py::test_jax_on_a_card_reaches_the_cuda_kernels"
SERIES = "tests/timeseries/test_default.py"
SERIES += "::test_every_library_follows_a_drift_with_gaps_as_numpy_does"
SMALL_CASES = "tests/kernels/cuda/test_kernels.py"
INTERFACES = "-m", "bench.interfaces", "--card", "rshash", "lesinn", "eif", "knn"


def missing(modules):
    return sorted(name for name in set(modules) - {"tests", "xpod"} if find_spec(name) is None)


def dependencies():
    """Return the modules that xpod needs."""
    project = tomllib.loads((ROOT / "pyproject.toml").read_text(encoding="utf-8"))["project"]
    names = (re.match(r"[\w-]+", requirement)[0] for requirement in project["dependencies"])
    return [name.replace("scikit-learn", "sklearn").replace("-", "_") for name in names]


def error_of(code):
    """Return the last line of the error that `code` ends in, or None."""
    command = sys.executable, "-c", code
    done = subprocess.run(command, env=environment(), capture_output=True, text=True, check=False)
    return done.stderr.strip().rpartition("\n")[2] if done.returncode else None


def test_files(*fixtures):
    """Return the files whose tests take one of the fixtures, and the modules that they import."""
    files, modules = [], []
    for path in sorted(ROOT.glob("tests/**/test_*.py")):
        tree = ast.parse(path.read_text(encoding="utf-8"))
        if any(isinstance(node, ast.arg) and node.arg in fixtures for node in ast.walk(tree)):
            files.append(str(path.relative_to(ROOT)))
            for node in tree.body:
                if isinstance(node, ast.Import | ast.ImportFrom):
                    modules.append(getattr(node, "module", node.names[0].name).partition(".")[0])
    return files, modules


def runs_on_a_card(files):
    """Yield each run's name, its command and its environment."""
    workers = "-n", str(max(2, os.cpu_count() // 2))
    tests = sys.executable, *PYTEST, "--continue-on-collection-errors"
    cupy = {"XPOD_TEST_BACKENDS": "cupy", "JAX_PLATFORMS": "cpu"}
    yield "cupy", [*tests, *workers, *files, "-m", "xp or card"], cupy
    yield "cupy-portable", [*tests, PARITY], cupy | {"XPOD_TEST_BACKENDS": "cupy-portable"}
    if sanitizer := shutil.which("compute-sanitizer"):
        for tool in "memcheck", "racecheck":
            command = sanitizer, "--tool", tool, "--error-exitcode", "1", *tests, SMALL_CASES
            yield tool, [*command, "-m", "card"], cupy
    else:
        print("Not run, as it is not on the PATH: compute-sanitizer.", flush=True)
    if error_of("import jax; jax.devices('cuda')") is None:
        for name, more in ("jax32", [JAX_ON_A_CARD, SERIES]), ("jax32-portable", []), ("jax64", []):
            jax = {"XPOD_TEST_BACKENDS": name, "JAX_PLATFORMS": "cuda,cpu"}
            yield name, [*tests, PARITY, *more], jax
    else:
        print("Not run, as it is not installed with CUDA: JAX.", flush=True)
    if error_of("import torch; torch.zeros(1, device='cuda')") is None:
        yield "torch-cuda", [*tests, PARITY, SERIES], cupy | {"XPOD_TEST_BACKENDS": "torch-cuda"}
    else:
        print("Not run, as it is not installed with CUDA: PyTorch.", flush=True)


def runs_on_a_stand_in(files, module):
    """Yield fewer runs, since a stand-in takes long to translate each kernel."""
    tests = sys.executable, *PYTEST, "-p", module, "-n", "2", "tests/detectors/test_parity.py"
    chosen = "-k", "card or (test_fit_and_score and float32)", "-m", "xp or card"
    yield "cupy", [*tests, *files, *chosen], {"XPOD_TEST_BACKENDS": "cupy", "JAX_PLATFORMS": "cpu"}


def environment(**variables):
    paths = [ROOT / "src", ROOT, *filter(None, [os.environ.get("PYTHONPATH")])]
    shared = {
        "PYTHONPATH": os.pathsep.join(map(str, paths)),
        "PYTHONUNBUFFERED": "1",
        "XLA_PYTHON_CLIENT_PREALLOCATE": "false",
    }
    return os.environ | shared | variables


def run_together(runs, deadline):
    """Return, by name, whether each run succeeded in time, and what it printed."""
    running, results = {}, {}
    with tempfile.TemporaryDirectory() as folder:
        for name, command, variables in runs:
            with Path(folder, name).open("w") as log:
                options = {"stdout": log, "stderr": log, "start_new_session": True}
                running[name] = subprocess.Popen(
                    command, cwd=ROOT, env=environment(**variables), **options
                )
        try:
            late = unfinished(running, deadline - GRACE)
            for process in late.values():
                os.killpg(process.pid, signal.SIGINT)  # pytest then tells what has failed so far
            unfinished(late, deadline)
        finally:
            for process in unfinished(running, 0).values():
                os.killpg(process.pid, signal.SIGKILL)  # with its workers
        for name, process in running.items():
            is_fine, printed = process.wait() == 0, Path(folder, name).read_text("utf-8")
            results[name] = is_fine, printed + "\nStopped: out of time." * (name in late)
    return results


def unfinished(processes, deadline):
    """Wait for the processes, and return by name those that still run at the deadline."""
    while time.monotonic() < deadline and any(p.poll() is None for p in processes.values()):
        time.sleep(0.1)
    return {name: process for name, process in processes.items() if process.poll() is None}


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--out", type=Path, default=Path("gpu-check.md"))
    parser.add_argument("--stand-in", metavar="MODULE", help="one that runs CuPy without a card")
    options, began = parser.parse_args(), time.monotonic()
    files, imported = test_files("card") if options.stand_in else test_files("card", "xp")
    if absent := missing([*dependencies(), *TOOLS]):
        return f"These modules are needed, and missing: {', '.join(absent)}."
    # A sum of products needs the driver, NVRTC and cuBLAS.
    if not options.stand_in and (error := error_of("import cupy; x = cupy.eye(2); (x @ x).sum()")):
        return f"CuPy cannot use a card: {error}"
    if absent := missing(imported):
        print(f"Some tests will fail for lack of: {', '.join(absent)}.", flush=True)
    if absent := missing(["torch", "cuml"]):
        print(f"Peers left out of the benchmark: {', '.join(absent)}.", flush=True)

    if options.stand_in:
        runs = runs_on_a_stand_in(files, options.stand_in)
        start = f"import {options.stand_in}, runpy; runpy.run_module('bench.gpu', None, '__main__')"
        benchmark = "-c", start, "--trial"
    else:
        runs, benchmark = runs_on_a_card(files), ("-m", "bench.gpu")
    seconds = SECONDS * (3 if options.stand_in else 1)  # which depends on the processor
    results = run_together(runs, began + seconds * TEST_SHARE)
    results |= run_together([("benchmark", [sys.executable, *benchmark], {})], began + seconds)
    if not options.stand_in:
        results |= run_together(
            [("interfaces", [sys.executable, *INTERFACES], {})], began + seconds
        )
    sections = [
        f"# {name}: {'passed' if is_fine else 'FAILED'}\n\n{printed}"
        for name, (is_fine, printed) in results.items()
    ]
    options.out.write_text("\n".join(sections), encoding="utf-8")
    print(*sections, sep="\n")
    return not all(is_fine for is_fine, _ in results.values())


if __name__ == "__main__":
    sys.exit(main())
