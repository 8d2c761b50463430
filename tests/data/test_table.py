import multiprocessing
import os
import subprocess
import sys
import types

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import xpod
from tests.auto.conftest import LIBRARIES, fitted, make_orders
from xpod.data.names import find_columns
from xpod.data.table import as_table


def test_names_match_exactly_before_they_match_loosely():
    assert find_columns(["Unit price", "a", "A"], ["A", "UNIT_PRICE"]) == {"A": 0, "Unit price": 1}
    assert find_columns(["ab"], ["a b", "AB"]) == {}


@pytest.mark.parametrize("n_rows", [9, 6000])
@pytest.mark.parametrize("library", LIBRARIES)
def test_every_library_gives_the_same_cells(library, n_rows):
    frame = make_orders(n_rows).assign(
        size=pd.Categorical(["S", None, "L"] * (n_rows // 3)),
        card=pd.array([2**60 + 1, None, 2**60] * (n_rows // 3), "Int64"),
        placed=lambda own: own["placed"].dt.tz_localize("Asia/Tokyo"),
    )
    rows = np.array([4, 0, 2])
    expected, table = (
        as_table(frame.astype(object).to_dict("list")),
        as_table(LIBRARIES[library](frame)),
    )
    for j in range(len(table.names)):
        assert (
            table.slice(1, 8).take(rows).column(j).cells()
            == expected.take(rows + 1).column(j).cells()
        )
        texts, places = table.column(j).distinct
        if table.column(j).is_text:
            assert np.array(texts)[places].tolist() == expected.column(j).texts()


@pytest.mark.parametrize(
    ("X", "message"),
    [
        ({"a": [1, 2], "b": [1]}, "one length"),
        (pd.DataFrame([[1, 2]], columns=["a", "a"]), "more than one column 'a'"),
    ],
)
def test_what_is_no_frame(X, message):
    with pytest.raises(ValueError, match=message):
        as_table(X)


def test_the_index_that_pandas_put_in_an_arrow_table_is_no_feature(rng):
    frame = pd.DataFrame({"a": rng.normal(size=99)}, rng.integers(10**6, size=99))
    assert xpod.UnsupervisedPreprocessor().fit(pa.table(frame)).columns_used_ == {"a": "number"}


def score_frames_after_fork():
    orders = make_orders(6000).assign(
        price=lambda own: own["amount"].map("{:.2f} €".format),
        kg=lambda own: own["km"].astype(str),
        due=lambda own: own["placed"].dt.strftime("%d/%m/%Y"),
        local=lambda own: own["placed"].dt.tz_localize("Europe/Paris"),
        size=lambda own: own["city"].astype("category"),
    )
    frames = [convert(orders) for convert in LIBRARIES.values()]
    frames += [pl.concat([frames[3][:9], frames[3][9:]], rechunk=False)]
    frames[3].group_by("city").len()  # the pool is running
    pipeline, X = fitted(frames[3]).to_pipeline(), orders[["amount", "items"]].to_numpy()
    calls = [(pipeline.assess, frame) for frame in frames] + [(fitted(X).to_pipeline().assess, X)]
    calls += [(xpod.ECODDetector().fit(X).predict, frames[3][["amount", "items"]])]
    expected = [call(rows) for call, rows in calls]

    def child():
        for (call, rows), result in zip(calls, expected, strict=True):
            assert_array_equal(call(rows), result)

    process = multiprocessing.get_context("fork").Process(target=child, daemon=True)
    process.start()
    process.join(60)
    assert process.exitcode == 0


@pytest.mark.skipif(os.name != "posix", reason="needs fork")
def test_scoring_after_a_fork():
    code = "from tests.data.test_table import score_frames_after_fork as run; run()"
    done = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True)
    assert done.returncode == 0, done.stderr


class GpuFrame:
    """What xpod uses of ``cudf.DataFrame``. It has no way to the host."""

    def __init__(self, columns, xp):
        self._columns, self._xp = columns, xp

    columns = property(lambda self: list(self._columns))
    dtypes = property(lambda self: [np.dtype(each.dtype) for each in self._columns.values()])

    def __getitem__(self, names):
        return GpuFrame({name: self._columns[name] for name in names}, self._xp)

    def astype(self, dtype):
        return GpuFrame({n: each.astype(dtype) for n, each in self._columns.items()}, self._xp)

    def to_cupy(self, dtype=None, copy=False, na_value=None):
        assert np.isnan(na_value)
        return self._xp(np.stack(list(self._columns.values()), axis=1, dtype=dtype))


@pytest.fixture
def numeric(monkeypatch):
    cudf = types.SimpleNamespace(DataFrame=GpuFrame, Series=type("Series", (), {}))
    monkeypatch.setitem(sys.modules, "cudf", cudf)
    orders = make_orders(600)[["order_id", "amount", "items", "is_gift"]]
    return {"store_id": np.arange(600) % 7} | {name: orders[name].to_numpy() for name in orders}


def test_a_numeric_cudf_frame_is_scored_where_it_is(xp, numeric):
    frame, expected = GpuFrame(numeric, xp), xpod.ECODDetector().fit(numeric)
    backwards = frame[frame.columns[::-1]]
    detector = xpod.ECODDetector().fit(frame)
    assert detector.feature_names_in_.tolist() == list(numeric)
    xp.assert_close(detector.decision_function(backwards), expected.decision_function(numeric))
    config = {"mode": "single", "detector_name": "lesinn"}
    workflow, expected = fitted(frame, **config), fitted(numeric, **config)
    assert workflow.to_pipeline().schema == expected.to_pipeline().schema
    scores = xp.host(workflow.decision_function(backwards))
    assert_allclose(scores, expected.decision_function(numeric), rtol=1e-4)


def test_reading_a_cudf_frame_brings_only_distinct_codes_to_the_host(card, numeric):
    schema, frame = fitted(numeric).to_pipeline().schema, GpuFrame(numeric, card)
    assert_array_equal(card.host(schema.read(as_table(frame))), schema.read(as_table(numeric)))
    assert card.traffic(lambda: schema.read(as_table(frame))).bytes_to_host < 100
