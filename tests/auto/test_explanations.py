import json

import numpy as np
import pandas as pd
import pytest

from tests.auto.conftest import fitted
from xpod.auto import MATERIAL_Z
from xpod.registry import DETECTORS

EVERY_WAY = [{}, *({"mode": "single", "detector_name": name} for name in DETECTORS)]


def blamed(finding):
    return finding["label"] and finding["top_features"][0]["source_column"]


@pytest.mark.parametrize("preprocessor", ["default", None])
@pytest.mark.parametrize("config", EVERY_WAY, ids=["auto", *DETECTORS])
def test_a_jump_in_a_constant_column_and_a_huge_value(rng, config, preprocessor):
    X = rng.normal(size=(1000, 20))
    X[:, 3] = 5
    odd = np.repeat(np.median(X, axis=0)[None], 2, axis=0)
    odd[0, 3], odd[1, 7] = 1e6, 1e9
    as_new = fitted(X, preprocessor, **config).explain_rows(odd)
    assert list(map(blamed, as_new)) == [3, 7]
    findings = fitted(np.concat([odd, X]), preprocessor, **config).result_.findings
    assert {each["row"]: blamed(each) for each in findings[:2]} == {0: 3, 1: 7}


@pytest.mark.parametrize("preprocessor", ["default", None])
def test_scores_stay_finite_and_ordered_far_out(mode, rng, preprocessor):
    detector = fitted(rng.normal(size=(300, 2)), preprocessor, mode=mode)
    far = np.array([[value, 0] for value in (50, 1e9, 1e30, 1.7e308)])
    scores = detector.decision_function(far)
    assert np.isfinite(scores).all()
    assert (np.diff(scores) >= 0).all()
    assert scores[1] > scores[0] > detector.result_.decision_threshold
    json.dumps(detector.explain_rows(far), allow_nan=False)


def test_rounding_does_not_break_a_constant_column(rng):
    X = np.column_stack([rng.normal(size=300), np.full(300, 0.1)])
    (finding,) = fitted(X).explain_rows(np.array([[0, 0.1]], np.float32))
    assert finding["label"] == 0
    assert "No feature deviates materially" in finding["narrative"]


def test_rare_values_are_not_all_flagged_where_they_are_common(rng):
    training, new = rng.random((2, 1000, 100)) < 0.004
    assert fitted(training).predict(new).mean() < 0.12


@pytest.mark.parametrize("in_training", [False, True])
def test_gaps_are_imputed_and_marked(mode, rng, in_training):
    X, odd = rng.normal(size=(500, 4)), np.zeros((3, 4))
    odd[0, 1], odd[1, 2], odd[2] = np.nan, np.inf, np.nan
    detector = fitted(np.concat([odd, X]) if in_training else X, mode=mode)
    gap, infinite, empty = detector.explain_rows(odd)
    assert gap["top_features"][0]["feature"] == "x1:missing"
    assert gap["top_features"][0]["value"] is None
    assert "x1 is missing" in gap["narrative"]
    assert "x2 = inf" in infinite["narrative"]
    assert empty["label"] == 1
    assert empty["score"] > gap["score"]


def test_the_odd_column_comes_first(mode, rng):
    X = rng.normal(size=(500, 4))
    X[11, 2] = 7
    detector = fitted(X, mode=mode)
    (finding,) = (each for each in detector.result_.findings if each["row"] == 11)
    assert blamed(finding) == 2
    assert finding["top_features"] == detector.explain_rows(X[11:12])[0]["top_features"]


def test_top_features_are_ranked_and_name_each_column_once(mode, orders):
    for finding in fitted(orders, mode=mode).explain_rows(orders[:80], top_k_features=9):
        top = finding["top_features"]
        assert len({each["source_column"] for each in top}) == len(top) == 6
        sizes = [abs(each["z_score"]) for each in top]
        assert sizes == sorted(sizes, reverse=True)
        assert finding["expected"] == top[0]["expected"]
        assert ("No feature deviates materially" in finding["narrative"]) == (sizes[0] < MATERIAL_Z)
        assert finding["label"] or "stands out" not in finding["narrative"]


def test_a_named_detectors_z_scores_are_against_its_features(orders):
    on_orders = fitted(orders, mode="single")
    Z = on_orders.preprocessor_.transform(orders)
    names = list(on_orders.preprocessor_.get_feature_names_out())
    for row, finding in enumerate(on_orders.explain_rows(orders[:40], top_k_features=9)):
        for each in finding["top_features"]:
            if each["z_score"] == 0 or abs(each["z_score"]) >= MATERIAL_Z:
                continue
            values = Z[:, names.index(each["feature"])]
            assert each["z_score"] == pytest.approx((values[row] - values.mean()) / values.std())


def test_a_wild_training_value_does_not_hide_another(rng):
    X = rng.normal(size=(500, 3))
    X[0, 1] = 1e9
    assert blamed(fitted(X).explain_rows([[1, 40, 1]])[0]) == 1


@pytest.mark.parametrize(
    ("column", "value", "reason"),
    [
        ("amount", 500.5, "amount = 500.5, usually 39"),
        ("city", "Xanadu\n", r"city = 'Xanadu\n', a value not seen in training"),
        ("city", "y" * 99, f"city = '{'y' * 40}...'"),
        ("city", None, "city is missing, never so in training"),
        (
            "placed",
            pd.Timestamp("2025-02-03 02:00"),
            "02:00:00', between 0:00 and 3:00, which is rare",
        ),
        ("placed", pd.Timestamp("1970-01-01 12:00"), "far outside the training range"),
    ],
)
def test_reasons_speak_of_the_original_value(on_orders, orders, convert, column, value, reason):
    orders.loc[4, column] = value
    batch = convert(orders[:9])
    finding = on_orders.explain_rows(batch)[4]
    assert blamed(finding) == column
    assert finding["top_features"][0]["value"] == getattr(value, "isoformat", lambda: value)()
    assert reason in finding["narrative"]
    assert reason in on_orders.to_pipeline().assess(batch).reasons[4]


def test_top_k_is_checked(on_orders, orders):
    with pytest.raises(ValueError, match="top_k_features"):
        on_orders.explain_rows(orders, top_k_features=0)
