import numpy as np
import pytest

from xpod.cli import main


def test_demo_runs_the_core_on_both_tables(capsys):
    assert main(["demo", "--rows", "5000", "--backend", "numpy"]) == 0
    lines = [line.split() for line in capsys.readouterr().out.splitlines() if "fused" in line]
    assert [line[0] for line in lines] == ["rshash", "lesinn", "eif"] * 2
    assert all(float(line[3]) > 0.85 for line in lines)


@pytest.mark.parametrize("arrays", [{"X": np.ones((3, 2))}, {"X": np.ones((3, 2)), "y": [0, 1]}])
def test_demo_names_a_wrong_file(arrays, tmp_path, capsys):
    np.savez(tmp_path / "data.npz", **arrays)
    assert main(["demo", "--data", str(tmp_path / "data.npz")]) == 1
    assert "data.npz" in capsys.readouterr().err


def test_info_lists_every_backend(capsys):
    assert main(["info"]) == 0
    lines = capsys.readouterr().out.splitlines()
    assert [line.split()[0] for line in lines[-3:]] == ["numpy", "cupy", "jax"]
