"""The default finds a wrong cell among related columns, and gives the true reason."""

import json
import re

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_array_equal

import xpod
from tests.auto.conftest import fitted, make_orders
from xpod.auto.features.clock_numbers import is_clock

TOWNS = {
    f"{a}{b}ton": country
    for country in ("Peru", "Mali", "Laos")
    for a in (country[:2],)
    for b in "abcdefghijklmnopqrst"
}
PRICES = {f"P{code}": 1.2**code for code in range(40)}


def make_trips(n_rows, seed=0):
    rng = np.random.default_rng(seed)
    town, product = rng.choice(list(TOWNS), n_rows), rng.choice(list(PRICES), n_rows)
    fare, tip = rng.lognormal(2.5, 0.5, n_rows).round(2), rng.exponential(2, n_rows).round(2)
    pickup = pd.Timestamp("2025-03-01") + pd.to_timedelta(
        rng.integers(30 * 86_400, size=n_rows), "s"
    )
    return pd.DataFrame(
        {
            "pickup": pickup,
            "dropoff": pickup + pd.to_timedelta(rng.gamma(9, 60, n_rows).round(), "s"),
            "town": town,
            "country": pd.Series(town).map(TOWNS),
            "product": product,
            "price": (pd.Series(product).map(PRICES) * rng.normal(1, 0.03, n_rows)).round(2),
            "fare": fare,
            "tip": tip,
            "total": fare + tip,
            "bags": rng.poisson(20, n_rows),
        }
    )


@pytest.fixture(scope="module")
def on_trips():
    return fitted(make_trips(3000))


SLIPS = {
    "total": (lambda row: -row.total, r"total = -[\d.]+, expected about [\d.]+ from fare and tip"),
    "fare": (lambda row: 10 * row.fare, r"fare = [\d.]+, expected about [\d.]+ from total and tip"),
    "price": (lambda row: 3 * row.price, r"price = \S+, usually \S+ to \S+ for product 'P\d+'"),
    "dropoff": (lambda row: row.pickup - pd.Timedelta("5min"), r"5 min before pickup, usually"),
    "bags": (lambda row: 20.5, r"bags = 20.5, not a whole number"),
    "product": (lambda row: "new", r"product = 'new', a value not seen in training\.$"),
}


@pytest.mark.parametrize("is_in_training", [False, True])
@pytest.mark.parametrize("column", SLIPS)
def test_a_wrong_cell_is_a_clear_case_with_its_reason(on_trips, column, is_in_training):
    (slip, reason), table = SLIPS[column], make_trips(3000, seed=1).astype({"bags": float})
    original = table.loc[7, column]
    table.loc[7, column] = slip(table.loc[7])
    finding = (
        fitted(table).result_.findings[0]
        if is_in_training
        else on_trips.explain_rows(table[7:8])[0]
    )
    first = finding["top_features"][0]
    assert (finding["index"], finding["is_clear"], first["source_column"]) == (7, True, column)
    assert re.search(reason, finding["narrative"]) or (is_in_training and column == "product")
    if column in ("total", "fare", "price"):
        assert first["expected"] == pytest.approx(original, rel=0.1)
    json.dumps(finding, allow_nan=False)


def test_a_town_in_the_wrong_country():
    table = make_trips(3000)
    table.loc[7, ["town", "country"]] = "Peaton", "Laos"
    detector = fitted(table)
    for finding in detector.result_.findings[0], detector.explain_rows(table[7:8])[0]:
        assert (finding["index"], finding["is_clear"]) == (7, True)
        assert re.search(
            "country = 'Laos', rare with town 'Peaton'|town = 'Peaton', rare with country 'Laos'",
            finding["narrative"],
        )


def test_a_clean_table_has_no_clear_case_and_keeps_its_rate(on_trips, rng):
    assert on_trips.result_.n_clear <= 1
    assert 0.03 < on_trips.predict(make_trips(3000, seed=2)).mean() < 0.08
    for draw in rng.normal, rng.lognormal, rng.exponential, rng.poisson:
        assert fitted(draw(size=(3000, 5))).result_.n_clear == 0


def test_the_rate_holds_for_a_small_table_with_categories():
    rates = [fitted(make_trips(300, seed)).predict(make_trips(600, 9)).mean() for seed in range(5)]
    assert np.mean(rates) < 0.1


@pytest.mark.parametrize("n_rows", [100, 5000])
def test_what_is_new_is_flagged_and_what_is_regular_is_not(n_rows, rng):
    depots = [f"depot {letter}" for letter in "abcdefghijklmnopqrstuvwxyz"[: n_rows // 20]]
    kg = np.where(rng.random(n_rows) < 0.2, np.nan, rng.normal(50, 5, n_rows))
    table = pd.DataFrame(
        {"depot": rng.choice(depots, n_rows), "kg": kg, "km": rng.normal(200, 9, n_rows)}
    )
    table.loc[: n_rows // 200 + 7, "depot"] = "small"
    new = pd.DataFrame(
        {
            "depot": ["small", "nowhere", depots[0], depots[0]],
            "kg": [50, 50, None, 50],
            "km": [200, 200, 200, None],
        }
    )
    assert fitted(table).predict(new).tolist() == [0, 1, 0, 1]


def test_thousands_of_categories(rng):
    code = rng.integers(3000, size=30_000)
    table = pd.DataFrame(
        {
            "product": [f"P{each}x" for each in code],
            "price": np.exp(code % 97 / 20) * rng.normal(1, 0.02, len(code)),
        }
    )
    table.loc[5, "price"] *= 1.6
    assert fitted(table).result_.findings[0]["row"] == 5


def test_the_short_side_of_a_skewed_column_and_a_wrong_sign(rng):
    X = np.c_[rng.lognormal(6, 1, 2000), rng.normal(size=2000)]
    X[:2] = [[0.04, 0], [-50, 0]]
    assert {each["row"] for each in fitted(X).result_.findings[:2]} == {0, 1}


def test_one_gross_cell_among_many_columns(rng):
    X = rng.normal(size=(1500, 200))
    X[3, 117] = 25
    result = fitted(X).result_
    assert (result.n_clear, result.findings[0]["top_features"][0]["source_column"]) == (1, 117)


def test_a_frequent_placeholder_is_a_gap_and_a_rare_one_an_anomaly(xp, rng):
    X = rng.normal(50, 5, (2000, 3))
    X[:10, 0], X[-60:, 0], X[10, 1] = 90, -9999, -9999
    with pytest.warns(UserWarning, match="Placeholders such as -9999 are taken as missing in 0"):
        detector = fitted(xp(X), mode="single", detector_name="lesinn")
    assert any("often holds -9999" in caveat for caveat in detector.explain()["caveats"])
    assert xp.host(detector.labels_)[:11].all()
    with pytest.warns(UserWarning, match="Placeholders"):
        result = fitted(X).result_
    assert np.flatnonzero(result.is_clear).tolist() == list(range(11))


def test_rows_that_share_a_reason_are_grouped_and_repeats_are_counted():
    table = make_trips(3000)
    table.loc[10:15, "total"] *= -1
    table.loc[20:22, "price"] += 5000
    result = fitted(pd.concat([table, table[100:104]])).result_
    groups = [(each["column"], each["reason"], each["n_rows"]) for each in result.groups]
    assert groups == [("total", "negative", 6), ("price", "too high", 3)]
    assert set(result.groups[1]["rows"]) == {20, 21, 22}
    assert result.n_repeated == 4
    orders = make_orders(300)
    orders.iloc[1, 1:-1] = orders.iloc[0, 1:-1]  # another order with the same content
    assert fitted(orders).result_.n_repeated == 0


def test_clear_scores_that_the_contamination_leaves_unflagged_are_counted(rng):
    X = rng.normal(size=(1000, 2))
    X[:8, 0] = 1000 * np.arange(1, 9)
    detector = fitted(X, contamination=0.003)
    assert (detector.result_.n_clear, detector.result_.groups[0]["n_rows"]) == (3, 8)
    assert detector.explain()["caveats"][0].startswith("Not flagged: 5 more row(s)")
    assert "caveats" not in detector.set_contamination(0.05).explain()


def test_many_wild_values_do_not_widen_the_range_that_a_reason_calls_usual(rng):
    kg = np.r_[rng.normal(70, 1, 970), rng.normal(-700, 100, 30)]
    findings = fitted({"kg": kg, "other": rng.normal(size=1000)}).result_.findings
    for finding in findings[:30]:
        assert re.search(r", usually 6[78]\S* to 7[12]\S*$", finding["narrative"])


def test_copies_score_alike_whether_they_were_sampled_or_not(mode, rng):
    X = np.tile(rng.normal(size=(300, 3)), (2, 1))
    config = xpod.AnomalyConfig(mode, random_state=0), xpod.UnsupervisedConfig(sample_rows=250)
    scores = xpod.AnomalyDetector(*config).fit(X).decision_scores_
    assert_array_equal(scores[:300], scores[300:])


@pytest.mark.parametrize(
    ("change", "words"),
    [
        ({"tip": np.nan}, "Column 'tip' has gone empty"),
        ({"price": lambda table: table.price * 1000}, "Column 'price' now lies mostly above"),
        ({"town": "Atlantis"}, "100% of the rows are flagged where 5% .* column 'town'"),
    ],
)
def test_a_changed_batch_is_told_of_once(on_trips, change, words):
    pipeline, batch = on_trips.to_pipeline(), make_trips(900, seed=3)
    pipeline.assess(batch)
    with xpod.config_context(working_memory=0.01), pytest.warns(UserWarning, match=words) as told:
        pipeline.assess(batch.assign(**change))
    assert len(told) == 1


def test_it_has_the_members_of_every_detector(rng):
    X = rng.normal(size=(1000, 3))
    detector = xpod.AnomalyDetector(contamination=0.01, random_state=0).fit(X)
    expected = fitted(X, contamination=0.08)
    assert_array_equal(detector.labels_, detector.decision_scores_ > detector.threshold_)
    assert detector.labels_.sum() == len(detector.result_.findings) == 10
    assert detector.set_contamination(0.08).result_.findings == expected.result_.findings
    assert detector.explain() == expected.explain()
    assert_array_equal(detector.predict(X), expected.predict(X))
    assert 0.06 < np.mean(detector.p_values(rng.normal(size=(4000, 3))) <= 0.1) < 0.14
    detector.threshold_ = 100
    assert not detector.predict(X).any()


def test_every_backend_scores_a_frame_alike(xp, on_trips):
    table = make_trips(300, seed=4)
    table.loc[::7, ["town", "fare"]] = None
    pipeline = on_trips.to_pipeline()
    expected, values = (
        pipeline.decision_function(table),
        pipeline.reader.read(pipeline.reader.table(table)),
    )
    if not xp.has_float64:  # dates need more digits, so they stay on the host
        scores = pipeline.set_backend("jax").decision_function(table)
    else:
        scores = xp.host(pipeline.score_values(xp(values)))
    assert (
        np.isclose(
            scores,
            expected,
            rtol=1e-9 if xp.has_float64 else 1e-2,
            atol=1e-3 * (not xp.has_float64),
        ).mean()
        > 0.97
    )
    np.testing.assert_allclose(scores, expected, atol=1e-9 if xp.has_float64 else 1)


@pytest.mark.parametrize("preprocessor", ["default", None])
def test_only_samples_and_explained_rows_leave_the_card(card, mode, preprocessor, rng):
    def fit(n_rows):
        X = card(np.float32(rng.normal(size=(n_rows, 3))))
        options = xpod.UnsupervisedConfig(sample_rows=200)
        detector = xpod.AnomalyDetector(xpod.AnomalyConfig(mode), options, preprocessor)
        return X, card.traffic(lambda: detector.fit(X), warm=n_rows < 5000)

    (_, small), (X, large) = fit(3000), fit(12_000)
    assert "descend_trees" in large.kernels
    assert large.bytes_to_host < small.bytes_to_host + 4000
    pipeline = large.result.to_pipeline()
    scoring = card.traffic(lambda: pipeline.predict(X), warm=False)
    assert scoring.bytes_to_host < 100
    assert card.host(scoring.result).shape == (12_000,)
    assert np.count_nonzero(pipeline.reasons(X, large.result.labels_)) == 600


@pytest.mark.parametrize("seed", range(3))
def test_one_step_of_a_whole_number_is_no_clear_case(seed):
    rng = np.random.default_rng(seed)
    kg = rng.integers(1, 20, 1000)
    table = {"kg": kg, "amount": (kg * rng.normal(5, 0.1, 1000)).round(2)}
    assert fitted(table).result_.n_clear == 0


def test_the_largest_float_has_a_reason(on_trips):
    row = make_trips(1, seed=1).assign(fare=np.finfo(float).max)
    assert "fare = 1.79" in on_trips.explain_rows(row)[0]["narrative"]


def test_times_that_are_written_as_numbers_wrap_at_midnight(rng):
    planned, delay = rng.integers(6 * 60, 24 * 60, 3000), rng.exponential(20, 3000).round()
    hours, minutes = np.divmod(np.stack([planned, planned + delay]), 60)
    table = pd.DataFrame(dict(zip(["planned", "left"], hours % 24 * 100 + minutes, strict=True)))
    detector = fitted(table.assign(delay=delay))
    assert not detector.result_.is_clear[hours[1] >= 24].any()
    new = {"planned": [2350, 2350, 1000], "left": [10, 1500, 1075], "delay": [20, 20, 20]}
    on_time, wrong, impossible = detector.explain_rows(new)
    assert not on_time["label"]
    assert "planned = 2350, expected about 1440 from left" in wrong["narrative"]
    assert "left = 1075, not a time of day, expected about 1020" in impossible["narrative"]


@pytest.mark.parametrize("step", [1, 5, 25, 50, 100])
def test_amounts_are_not_taken_for_times(step, rng):
    for values in rng.integers(2400 // step, size=500), rng.geometric(0.07, 500):
        assert not is_clock(values * float(step))


def test_a_small_category_is_not_paired_with_numbers_that_say_nothing_of_it(rng):
    carrier = rng.choice(list("ABCDEF"), 20_000, p=[0.5, 0.492, *[0.002] * 4])
    table = {"carrier": carrier, "delay": rng.exponential(15, 20_000), "km": rng.random(20_000)}
    assert fitted(table, contamination=0.01).labels_[carrier > "B"].mean() < 0.05


@pytest.mark.parametrize("wild", [-700, 7000])
@pytest.mark.parametrize("share", [0.01, 0.03, 0.06])
def test_many_wild_values_are_clear_cases_and_hide_nothing(share, wild, rng):
    kg, count = rng.normal(70, 1, 3000), int(3000 * share)
    kg[:count], kg[count] = rng.normal(wild, 20, count), 77.5
    result = fitted({"kg": kg, "age": rng.normal(size=3000)}, contamination=0.1).result_
    assert_array_equal(np.flatnonzero(result.is_clear), np.arange(count + 1))


@pytest.mark.parametrize("dear", [9, 900])
@pytest.mark.parametrize("share", [0.005, 0.04])
def test_far_values_that_a_category_explains_are_no_clear_cases(share, dear, rng):
    product = rng.choice(["pen", "ink", "desk"], 3000, p=[0.5, 0.5 - share, share])
    price = np.where(product == "desk", dear, 3) * rng.normal(1, 0.05, 3000)
    result = fitted({"product": product, "price": price}).result_
    assert result.n_clear <= 1  # the dearest desk may stand out among the desks
