import re

import numpy as np
import pytest
from pyod.models.kde import KDE
from pyod.utils.ad_engine import ADEngine
from sklearn.metrics import roc_auc_score

import xpod
from tests.auto.conftest import fitted


def names(detector):
    return [each["name"] for each in detector.explain()["detectors"]]


def fail(self, X):
    raise ArithmeticError("no luck")


def test_the_report_gives_each_member_and_its_purpose(on_orders, orders):
    assert names(on_orders) == ["context", "rshash", "lesinn", "knn"]
    assert names(fitted(orders[["city", "is_gift", "placed"]])) == ["context"]
    report, summary = on_orders.engine_report(), on_orders.explain()
    assert summary["scoring_rule"] in report
    assert all(each["reason"] in report for each in summary["detectors"])


def test_a_broken_correlation_is_found_in_a_mixed_table(orders, rng):
    orders["tax"] = 0.2 * orders["amount"] + rng.normal(0, 0.02, 600)
    orders.loc[9, ["amount", "tax"]] = 45, 11
    finding = fitted(orders).result_.findings[0]
    assert finding["row"] == 9
    assert re.search(r"tax = 11, expected about (9|8.9)\S* from amount\.", finding["narrative"])
    single = fitted(orders, mode="single", detector_name="knn").explain_rows(orders[9:10])[0]
    assert {each["source_column"] for each in single["top_features"][:2]} == {"amount", "tax"}


def test_uncommon_categories_and_gaps_do_not_outrank_outliers(orders, rng):
    orders.loc[100:109, "amount"] = np.nan
    orders.loc[200:209, "city"] = "Kyoto"
    orders.loc[:2, "amount"] = 50 + 5.5 * 5
    assert {each["row"] for each in fitted(orders).result_.findings[:3]} == {0, 1, 2}


def test_a_minority_cluster_does_not_hide_true_outliers(rng):
    X = rng.normal(size=(2000, 12))
    X[:200] += 6
    X[-20:] = rng.uniform(-3, 9, size=(20, 12))
    assert fitted(X, contamination=0.01).result_.labels[-20:].sum() >= 18


@pytest.mark.parametrize("shape", [(200, 5), (5000, 2), (200, 30), (150, 100)])
def test_the_pyod_router_follows_adengine(rng, shape):
    X, engine = rng.normal(size=shape), ADEngine()
    plan = engine.plan_detection(engine.profile_data(X))
    steps = [plan, *plan["alternatives"]]
    served = fitted(X, router="pyod", contamination=0.02).explain()["detectors"]
    for step, each in zip(steps, served, strict=True):
        assert each["name"].lower() == step["detector_name"].lower()
        assert each["routing_confidence"] == step["confidence"]
        assert each["library"] == ("xpod")
        assert each["contamination"] == 0.02


def test_a_pyod_detector_by_name(rng, tmp_path):
    X = rng.normal(size=(200, 3))
    detector = fitted(X, None, mode="single", detector_name="kde")
    expected = KDE().fit(X).decision_function(X)
    np.testing.assert_array_equal(detector.decision_function(X), expected)
    with pytest.raises(TypeError, match="PyOD's kde cannot be saved without pickle"):
        xpod.save(detector.to_pipeline(), tmp_path / "p")
    with pytest.raises(ValueError, match=r"'hobs' is none of xpod's \(rshash, "):
        fitted(X, mode="single", detector_name="hobs")


def test_a_failing_member_is_dropped_and_reported(orders, monkeypatch):
    monkeypatch.setattr(xpod.KNNDetector, "fit", fail)
    detector = fitted(orders, router="pyod")
    assert names(detector) == ["iforest", "lof"]
    assert detector.explain()["dropped_detectors"] == {"knn": "ArithmeticError: no luck"}
    assert "knn failed and was dropped" in detector.engine_report()
    with pytest.raises(ArithmeticError):
        fitted(orders, mode="single", detector_name="knn")
    monkeypatch.setattr(xpod.Detector, "fit", fail)
    with pytest.raises(RuntimeError, match=r"Every detector failed .*no luck"):
        fitted(orders, router="pyod")


@pytest.mark.parametrize("name", ["breastw", "musk", "satimage-2"])
def test_plain_anomalies_of_labelled_tables_are_found(labelled_data, name):
    with np.load(labelled_data / "tabular" / f"{name}.npz") as data:
        assert roc_auc_score(data["y"], fitted(data["X"]).result_.scores) > 0.98
