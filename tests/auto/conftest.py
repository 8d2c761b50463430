import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest

import xpod

LIBRARIES = {
    "pandas": lambda frame: frame,
    "pandas-nullable": lambda frame: frame.convert_dtypes(),
    "pandas-arrow": lambda frame: pa.Table.from_pandas(frame).to_pandas(types_mapper=pd.ArrowDtype),
    "polars": pl.from_pandas,
    "arrow": lambda frame: pa.Table.from_pandas(frame, preserve_index=False),
}


def fitted(X, preprocessor="default", **config):
    config = xpod.AnomalyConfig(**{"random_state": 0, **config})
    return xpod.AnomalyDetector(config, preprocessor=preprocessor).fit(X)


def unlabelled(findings):
    """Return findings without the labels that only a pandas frame gives."""
    return [{key: value for key, value in each.items() if key != "index"} for each in findings]


def make_orders(n_rows, seed=0):
    rng = np.random.default_rng(seed)
    seconds = rng.integers(90, size=n_rows) * 86_400 + rng.integers(9 * 3600, 17 * 3600, n_rows)
    return pd.DataFrame(
        {
            "order_id": np.arange(n_rows) + 7_000_000,
            "placed": pd.Timestamp("2025-01-01") + pd.to_timedelta(seconds, "s"),
            "amount": rng.normal(50, 5, n_rows),
            "items": rng.poisson(3, n_rows),
            "km": np.where(rng.random(n_rows) < 0.2, np.nan, rng.uniform(1, 9, n_rows)),
            "city": rng.choice(["Oslo", "Rome", "Lima"], n_rows),
            "is_gift": rng.random(n_rows) < 0.3,
            "note": [f"N-{row}" for row in range(n_rows)],
        }
    )


@pytest.fixture
def orders():
    return make_orders(600)


@pytest.fixture(scope="session")
def on_orders():
    """A detector fitted on `orders`, which tests must not change."""
    return fitted(make_orders(600))


@pytest.fixture(params=LIBRARIES)
def convert(request):
    """From pandas to each kind of frame in turn."""
    return LIBRARIES[request.param]


@pytest.fixture(params=["auto", "single"])
def mode(request):
    return request.param
