import subprocess
import sys
from pathlib import Path


def test_the_gpu_check_runs_on_the_cpu(tmp_path):
    script = Path(__file__).parents[3] / "ci" / "gpu_check.py"
    subprocess.run([sys.executable, script, "--on-cpu"], cwd=tmp_path, check=True)
    written = (tmp_path / "gpu-check.md").read_text(encoding="utf-8")
    assert [f"# {part}: passed" in written for part in ("numpy", "jax32", "benchmark")] == [
        True
    ] * 3
    assert "Device: CPU" in written
    assert written.count("| eif |") == 3
