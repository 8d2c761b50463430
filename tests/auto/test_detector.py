import json
import pickle
import subprocess
import sys

import numpy as np
import pandas as pd
import polars as pl
import pytest
from scipy import sparse
from sklearn.exceptions import NotFittedError
from sklearn.preprocessing import StandardScaler
from sklearn.utils.estimator_checks import check_estimator

import xpod
from tests.auto.conftest import fitted, make_orders, unlabelled
from xpod import AnomalyConfig, AnomalyDetector, UnsupervisedConfig
from xpod.registry import DETECTORS


@pytest.fixture
def X(rng):
    return rng.normal(size=(400, 4))


def test_result(on_orders):
    result = on_orders.result_
    assert result.decision_threshold == np.percentile(result.scores, 95)
    np.testing.assert_array_equal(result.labels, result.scores > result.decision_threshold)
    assert result.n_anomalies == result.labels.sum() == 30
    assert [each["row"] for each in result.findings] == np.argsort(-result.scores)[:30].tolist()


def test_every_library_gives_the_same_result(on_orders, orders, convert):
    own = fitted(convert(orders)).result_
    np.testing.assert_array_equal(own.scores, on_orders.result_.scores)
    assert unlabelled(own.findings) == unlabelled(on_orders.result_.findings)


def test_later_rows_are_flagged_at_about_the_contamination(on_orders):
    later = make_orders(2000, seed=1)
    later["placed"] += pd.Timedelta(days=700)
    later["order_id"] += 10**6
    assert 0.03 < on_orders.predict(later).mean() < 0.08


@pytest.mark.parametrize("name", DETECTORS)
def test_single_mode_without_preprocessor_is_the_plain_detector(name, X, rng):
    plain = DETECTORS[name](contamination=0.05, random_state=0).fit(X)
    detector, new = fitted(X, None, mode="single", detector_name=name), rng.normal(size=(50, 4))
    np.testing.assert_array_equal(detector.result_.scores, plain.decision_scores_)
    np.testing.assert_array_equal(detector.decision_function(new), plain.decision_function(new))
    assert detector.result_.decision_threshold == plain.threshold_
    assert detector.engine_report() is None


def test_pyods_plan_serves_the_mean_of_frozen_z_scores(X, rng):
    detector, new = fitted(X, None, router="pyod"), rng.normal(size=(9, 4))
    expected = []
    for member in detector.to_pipeline().ensemble.members:
        expected.append((xpod.functional.score(member.model, new) - member.mean) / member.deviation)
        if member.name == "knn":
            assert member.mean == pytest.approx(xpod.KNNDetector().fit(X).decision_scores_.mean())
    np.testing.assert_allclose(detector.decision_function(new), np.mean(expected, axis=0))


def test_fit_predict_takes_the_rows_as_new_data(X):
    config = AnomalyConfig("single", "knn", detector_params={"n_neighbors": 1})
    detector = AnomalyDetector(config)
    assert detector.fit_predict(X).sum() == 0  # each row is its own neighbour
    assert detector.result_.scores.min() > 0


@pytest.mark.parametrize("sample_rows", [100, 600])
@pytest.mark.parametrize("preprocessor", ["default", None])
def test_rows_outside_the_sample_are_scored_too(rng, sample_rows, preprocessor):
    X = rng.normal(size=(1500, 3))
    detector = AnomalyDetector(
        AnomalyConfig("single"), UnsupervisedConfig(sample_rows=sample_rows), preprocessor
    )
    with xpod.config_context(working_memory=0.01):
        detector.fit(X)
    # Only the sampled rows have to be left out of their own scores.
    assert np.sum(detector.result_.scores != detector.decision_function(X)) == sample_rows


@pytest.mark.parametrize("preprocessor", ["default", None])
def test_backends(xp, X, preprocessor):
    config = {"mode": "single", "detector_name": "lesinn"}
    expected, detector = fitted(X, preprocessor, **config), fitted(xp(X), preprocessor, **config)
    xp.assert_close(detector.result_.scores, expected.result_.scores)
    far = X + 1e3 * np.eye(400, 4)
    xp.assert_close(detector.decision_function(xp(far)), expected.decision_function(far))
    assert xp.host(detector.predict(xp(far)))[:4].all()
    assert detector.explain_rows(xp(far[2:3]))[0]["top_features"][0]["source_column"] == 2
    assert detector.contamination_diagnostics([0.05])[0.05]["n_anomalies"] == 20
    assert isinstance(pickle.loads(pickle.dumps(detector)).result_.scores, np.ndarray)


def test_a_named_backend_reaches_the_members(orders):
    config = {"mode": "single", "detector_name": "pca"}
    detector = fitted(orders, backend="jax", **config)
    assert detector.to_pipeline().backend == "jax"
    expected = fitted(orders, **config).result_.scores
    np.testing.assert_allclose(detector.result_.scores, expected, rtol=1e-4)


def test_other_inputs_give_the_dense_result(X):
    expected = fitted(X).result_.scores
    lazy = pl.DataFrame(X).lazy()
    for other in (sparse.csr_array(X), X.tolist(), pd.DataFrame(X), lazy):
        np.testing.assert_array_equal(fitted(other).result_.scores, expected)


def test_units_and_offsets_do_not_matter(X):
    moved = X * [1e6, 1e-9, 1, 1] + [0, 0, 1.77e9, 0]
    np.testing.assert_allclose(fitted(moved).result_.scores, fitted(X).result_.scores, atol=0.01)


def test_a_transformer_of_ones_own(X, tmp_path):
    frame = pd.DataFrame(X, columns=list("abcd"))
    detector = fitted(frame, StandardScaler())
    plain = fitted(StandardScaler().fit_transform(frame), None)
    np.testing.assert_array_equal(detector.result_.scores, plain.result_.scores)
    odd = pd.DataFrame([[0, 0, 9, 0]], columns=list("abcd"))
    assert detector.explain_rows(odd)[0]["top_features"][0]["source_column"] == "c"
    with pytest.raises(TypeError, match=r"StandardScaler.* without pickle"):
        xpod.save(detector.to_pipeline(), tmp_path / "p")


@pytest.mark.parametrize("preprocessor", ["default", None])
@pytest.mark.parametrize("names", [list("abcd"), [3, 1, 2, 0]])
def test_columns_match_by_name(X, preprocessor, names):
    frame = pd.DataFrame(X, columns=names)
    detector = fitted(frame, preprocessor)
    expected = detector.decision_function(frame)
    np.testing.assert_array_equal(detector.decision_function(frame[names[::-1]]), expected)
    np.testing.assert_array_equal(detector.decision_function(X), expected)
    assert unlabelled(detector.explain_rows(frame[names[::-1]][:5])) == detector.explain_rows(X[:5])
    with pytest.raises(ValueError, match=r"X has 3 features, but .* expecting 4"):
        detector.predict(X[:, :3])


def test_only_the_columns_in_use_are_needed(on_orders, orders):
    other = orders.drop(columns=["note", "order_id"]).assign(extra="x")
    np.testing.assert_array_equal(on_orders.predict(other), on_orders.predict(orders))
    with pytest.raises(ValueError, match="missing: 'city'"):
        on_orders.predict(orders.drop(columns="city"))


def test_zero_rows(on_orders, orders, convert):
    empty = convert(orders)[:0]
    assert on_orders.predict(empty).shape == (0,)
    assert on_orders.normalized_score(empty).shape == (0, 2)
    assert on_orders.explain_rows(empty) == []
    with pytest.raises(ValueError, match="0 sample"):
        fitted(empty)


@pytest.mark.parametrize("n_rows", [1, 2, 5])
def test_tiny_tables(mode, X, n_rows):
    detector = fitted(X[:n_rows], mode=mode)
    assert np.isfinite(detector.decision_function(X)).all()
    assert f"With so few rows ({n_rows})" in " ".join(detector.explain()["caveats"])


@pytest.mark.parametrize("row", [3, 1403])
def test_without_preprocessor_a_gap_is_an_error(rng, row):
    X = rng.normal(size=(1500, 3))
    X[row, 1] = np.nan
    detector = AnomalyDetector(None, UnsupervisedConfig(sample_rows=750), None)
    with (
        xpod.config_context(working_memory=0.01),
        pytest.raises(ValueError, match=f"NaN at row {row}, column 1"),
    ):
        detector.fit(X)


@pytest.mark.parametrize("n_rows", [60, 3000])
def test_identical_rows(mode, n_rows):
    with pytest.warns(UserWarning, match="0 rows were flagged instead of"):
        detector = fitted(np.full((n_rows, 3), 7.0), mode=mode)
    assert detector.result_.n_anomalies == 0
    assert detector.explain()["score_degeneracy"]["n_distinct_scores"] == 1
    assert detector.predict([[7, 7, 7], [7, 8, 7]]).tolist() == [0, 1]
    assert np.isfinite(detector.normalized_score([[7, 7, 7]])).all()


@pytest.mark.filterwarnings("ignore:.*flagged instead of")
def test_equal_rows_get_equal_scores(rng):
    X = rng.integers(3, size=(3000, 2))
    assert len(np.unique(fitted(X).result_.scores)) == 9


def test_operating_threshold(orders, tmp_path):
    detector = fitted(orders)
    scores, before = detector.decision_function(orders), detector.predict(orders)
    earlier, value = detector.to_pipeline(), np.sort(scores)[-7]
    assert detector.set_operating_threshold(value).operating_threshold == value
    xpod.save(detector, tmp_path / "d")
    xpod.save(detector.to_pipeline(), tmp_path / "p")
    copies = pickle.loads(pickle.dumps(detector)), *map(xpod.load, tmp_path.iterdir())
    for each in (detector, *copies):
        assert each.operating_threshold == value
        assert each.predict(orders).sum() == 7
        assert sum(row["label"] for row in each.explain_rows(orders)) == 7
    assert detector.result_.n_anomalies == 30
    assert earlier.operating_threshold is None
    np.testing.assert_array_equal(detector.set_operating_threshold(None).predict(orders), before)
    assert detector.set_operating_threshold(0).fit(orders).operating_threshold is None
    for wrong in (np.nan, "1"):
        with pytest.raises(ValueError, match="must be a number or None"):
            detector.set_operating_threshold(wrong)


def test_normalized_score(on_orders, orders):
    orders.loc[0, "amount"] = 1e6
    training, scores = on_orders.result_.scores, on_orders.decision_function(orders)
    s = np.clip((scores - training.min()) / np.ptp(training), 0, 1)
    np.testing.assert_allclose(on_orders.normalized_score(orders), np.stack([1 - s, s], axis=1))
    assert s[0] == 1


@pytest.mark.filterwarnings("ignore:.*flagged instead of")
@pytest.mark.parametrize("contamination", [0.035, np.float32(0.1), 0.2])
def test_diagnostics_reproduce_the_fit_with_ties(mode, rng, contamination):
    X = rng.poisson(1, size=(500, 2))
    detector = fitted(X, mode=mode, contamination=contamination)
    before, result = pickle.dumps(detector), detector.result_
    sweep = detector.contamination_diagnostics()
    assert (len(sweep), min(sweep), max(sweep)) == (40, 0.005, 0.2)
    assert sweep[float(str(contamination))] == {
        "n_anomalies": result.n_anomalies,
        "threshold": result.decision_threshold,
        "anomaly_ratio": result.n_anomalies / 500,
    }
    assert pickle.dumps(detector) == before
    with pytest.raises(ValueError, match=r"contamination must be in \(0, 0.5\]"):
        detector.contamination_diagnostics([0.9])


def test_explain_is_plain_and_has_caveats_only_where_they_apply(on_orders, X):
    summary = json.loads(json.dumps(on_orders.explain()))
    assert summary["columns_left_out"]["note"].startswith("identifier")
    assert summary["caveats"] == ["Left out, so an anomaly there goes unseen: 'order_id', 'note'."]
    assert not {"caveats", "score_degeneracy"} & set(fitted(X).explain())
    odd = pl.DataFrame({"n": [*map(str, X[1:, 0]), "1O"], "t": np.arange(400) / 8, "k": 1})
    caveats = " ".join(fitted(odd).explain()["caveats"])
    for text in (
        "'n' has 1 value(s) that are not numbers",
        "'t' is taken for a counter",
        "is flagged: 'k'",
    ):
        assert text in caveats


@pytest.mark.parametrize(
    "wrong",
    [
        {"mode": "both"},
        {"router": "other"},
        {"backend": "tpu"},
        {"contamination": 0},
        {"contamination": "auto"},
        {"detector_params": {"n_estimators": 5}},
    ],
)
def test_a_wrong_setting_is_named(wrong):
    with pytest.raises(ValueError, match=next(iter(wrong))):
        AnomalyConfig(**wrong)


def test_a_failed_fit_changes_nothing(X):
    detector = AnomalyDetector()
    with pytest.raises(NotFittedError):
        detector.predict(X)
    result = detector.fit(X).result_
    with pytest.raises(ValueError, match="2-D"):
        detector.fit(X[:, 0])
    with pytest.raises(TypeError, match="config must be an AnomalyConfig"):
        detector.set_params(config={"mode": "auto"}).fit(X)
    assert detector.result_ is result


def test_a_table_too_wide_for_the_memory_limit_is_refused():
    with pytest.raises(ValueError, match="number of columns"):
        fitted(sparse.csr_array((5000, 10**6)))


@pytest.mark.filterwarnings("ignore:.*flagged instead of")
def test_scikit_learn_checks():
    labels = "labels are 0 and 1, as in PyOD"
    check_estimator(
        AnomalyDetector(AnomalyConfig("single", "lesinn", random_state=0)),
        expected_failed_checks={
            "check_outliers_train": labels,
            "check_outliers_fit_predict": labels,
        },
        on_skip=None,
    )


def test_neither_pandas_nor_pyod_is_needed():
    code = """if True:
        import datetime, sys
        class Refuse:
            def find_spec(self, name, *_):
                if name in ("pandas", "pyod"):
                    raise ModuleNotFoundError(name)
        sys.meta_path.insert(0, Refuse())
        import polars as pl, xpod
        days = [datetime.date(2025, 1, 1 + row % 28) for row in range(2000)]
        frame = pl.DataFrame({"x": [row**0.5 for row in range(2000)], "c": "a", "day": days})
        for X in (frame, frame.to_arrow()):
            print(len(xpod.AnomalyDetector().fit(X).explain_rows(X)))
        xpod.AnomalyDetector(xpod.AnomalyConfig(router="pyod")).fit(frame)
    """
    run = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True)
    assert run.stdout.split() == ["2000", "2000"], run.stderr
    assert "router='pyod' needs PyOD" in run.stderr
