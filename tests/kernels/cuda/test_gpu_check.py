"""The GPU check's own logic. `.ci/run` runs the whole of it on a stand-in."""

import sys
import time

import pytest

from bench import gpu
from ci import gpu_check


def test_a_missing_package_is_named_before_any_work(monkeypatch):
    assert gpu_check.missing(gpu_check.dependencies()) == []
    monkeypatch.setattr(gpu_check, "TOOLS", ("pytest", "absent_one", "absent_two"))
    monkeypatch.setattr(sys, "argv", ["gpu_check.py"])
    assert gpu_check.main().endswith("missing: absent_one, absent_two.")


def test_the_sanitizer_jax_and_torch_take_part_where_they_are_found(monkeypatch):
    assert gpu_check.error_of("import absent_one").endswith("No module named 'absent_one'")
    monkeypatch.setattr(gpu_check, "error_of", lambda code: None)
    monkeypatch.setattr(gpu_check.shutil, "which", lambda name: name)
    runs = {name: command for name, command, _ in gpu_check.runs_on_a_card([])}
    assert list(runs)[:4] == ["cupy", "cupy-portable", "memcheck", "racecheck"]
    assert list(runs)[4:] == ["jax32", "jax32-portable", "jax64", "torch-cuda"]
    assert runs["racecheck"][:3] == ["compute-sanitizer", "--tool", "racecheck"]


def test_device_tests_are_found_by_their_fixtures():
    files, modules = gpu_check.test_files("xp", "card")
    assert {"tests/detectors/test_parity.py", "tests/kernels/cuda/test_on_a_card.py"} <= set(files)
    assert "tests/kernels/cuda/test_gpu_check.py" not in files
    assert {"numpy", "hypothesis"} <= set(modules)


@pytest.mark.skipif(sys.platform == "win32", reason="it stops process groups")
def test_failed_and_late_runs_are_reported():
    commands = {"fine": "echo $WORD", "failed": "exit 3", "late": "sleep 60"}
    runs = [(name, ["sh", "-c", line], {"WORD": "yes"}) for name, line in commands.items()]
    assert gpu_check.run_together(runs, time.monotonic() + gpu_check.GRACE + 1) == {
        "fine": (True, "yes\n"),
        "failed": (False, ""),
        "late": (False, "\nStopped: out of time."),
    }


def test_the_benchmark_fails_on_a_missed_target(monkeypatch, capsys):
    bench = gpu.Bench("numpy", is_trial=True)
    bench.is_trial = False  # tiny tables, but judged
    monkeypatch.setattr(bench, "seconds", lambda call, rows: (call(rows), 1.0)[1])
    monkeypatch.setattr(gpu, "Bench", lambda *_, **__: bench)
    monkeypatch.setattr(gpu, "CASES", [("knn", 16)])
    monkeypatch.setattr(bench, "measure_workflows", lambda *_: None)
    assert gpu.main(["--on-cpu"]) == 1
    assert "| rows on the device | 0.001 | ≥ 10 MISSED |" in capsys.readouterr().out
