import numpy as np
import pytest

from xpod.kernels.matches import StoredWindows, mean_nearest


@pytest.mark.parametrize(("size", "width"), [(1, 4), (7, 8), (40, 12)])
def test_the_nearest_match_of_each_set_lies_apart(xp, size, width, rng):
    rows, owners = rng.normal(size=(150, width)), np.repeat([2, 0, 1, 0], [70, 1, 9, 70])
    starts, apart = rng.integers(-60, 0, 150).astype(float), np.array([0.0, 10, 25])
    origins = rng.integers(-60, 0, (3, 2, size)).astype(np.float32)
    points = rng.normal(size=(3, 2, size, width)).astype(np.float32)
    distances = np.linalg.norm(points[owners] - rows[:, None, None], axis=3)
    distances[np.abs(origins[owners] - starts[:, None, None]) < apart[owners, None, None]] = np.inf
    expected = np.nan_to_num(distances.min(axis=2), posinf=0).mean(axis=1)
    stored = StoredWindows(xp(apart), xp(origins), xp(points))
    xp.assert_close(mean_nearest(xp(rows), xp(owners.astype("i4")), xp(starts), stored), expected)
