import numpy as np
import pandas as pd
import polars as pl
import pytest
from numpy.testing import assert_array_equal

import xpod
from tests.detectors.variants import REGISTERED


@pytest.mark.parametrize("frame", [pd.DataFrame, pl.DataFrame], ids=["pandas", "polars"])
@pytest.mark.parametrize("make", REGISTERED.values(), ids=REGISTERED)
def test_frames_are_matched_by_name(make, frame, rng):
    X = rng.normal(size=(1000, 3))
    table = frame(dict(zip("abc", X.T, strict=True)))
    detector = make().fit(table)
    assert detector.feature_names_in_.tolist() == ["a", "b", "c"]
    assert_array_equal(detector.decision_scores_, make().fit(X).decision_scores_)
    assert_array_equal(
        detector.decision_function(table[["c", "a", "b"]]), detector.decision_function(X)
    )
    with pytest.raises(ValueError, match="missing: 'b'"):
        detector.decision_function(table[["c", "a"]])


@pytest.mark.parametrize(
    "column",
    [
        pd.date_range("2024-01-01", periods=3),
        ["x", "y", "z"],
        ["1", "2", "3"],
        pd.array([1, pd.NA, 3]),
        pd.array([True, pd.NA, False]),
        np.array([1, pd.NA, 3], object),
        pd.Categorical([1, 2, 1]),
    ],
)
def test_a_raw_table_is_pointed_to_the_workflow(column):
    with pytest.raises(ValueError, match=r"'odd'.*AnomalyDetector"):
        xpod.RSHashDetector().fit(pd.DataFrame({"fine": [1.0, 2, 3], "odd": column}))
