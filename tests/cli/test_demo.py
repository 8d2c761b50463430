import numpy as np
import pytest

from xpod.cli import main


def test_demo_runs_the_core_on_both_tables(capsys):
    assert main(["demo", "--rows", "5000", "--backend", "numpy"]) == 0
    lines = [line.split() for line in capsys.readouterr().out.splitlines() if "fused" in line]
    assert [line[0] for line in lines] == ["rshash", "lesinn", "eif"] * 2
    assert all(float(line[3]) > 0.85 for line in lines)


def test_demo_scores_a_real_table_with_the_cuda_kernels(card, labelled_data, capsys):
    options = ["--backend", "cupy", "--data", str(labelled_data / "tabular" / "donors.npz")]
    options += ["--rows", "500", "--sample", "2000"] * card.is_stand_in
    traffic = card.traffic(lambda: main(["demo", *options]), warm=False)
    assert traffic.result == 0
    assert {"look_up_cells", "sum_nearest_points", "descend_trees"} <= set(traffic.kernels)
    assert capsys.readouterr().out.count("cupy, fused") == 6


def test_demo_samples_both_labels_and_shows_a_fallback(rng, tmp_path, capsys, monkeypatch):
    monkeypatch.setattr("xpod.kernels.fusion.FALLEN_BACK", {"descend"})
    np.savez(tmp_path / "data.npz", X=rng.normal(size=(9000, 3)), y=np.arange(9000) == 77)
    options = "--rows", "100", "--sample", "100", "--data", str(tmp_path / "data.npz")
    assert main(["demo", *options]) == 0
    printed = capsys.readouterr().out
    assert "A sample of data.npz: 100 rows, 3 columns, 1 outliers" in printed
    assert "with a fallback" in printed


@pytest.mark.parametrize("arrays", [{"X": np.ones((3, 2))}, {"X": np.ones((3, 2)), "y": [0, 1]}])
def test_demo_names_a_wrong_file(arrays, tmp_path, capsys):
    np.savez(tmp_path / "data.npz", **arrays)
    assert main(["demo", "--data", str(tmp_path / "data.npz")]) == 1
    assert "data.npz" in capsys.readouterr().err


def test_info_lists_every_backend(capsys):
    assert main(["info"]) == 0
    lines = capsys.readouterr().out.splitlines()
    assert [line.split()[0] for line in lines[-4:]] == ["numpy", "cupy", "jax", "torch"]
