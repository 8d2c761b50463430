"""Write the two example files. They are made up, and the same on every run."""

from pathlib import Path

import numpy as np
import polars as pl

PRICES = {"notebook": 6.5, "lamp": 24.0, "backpack": 39.0, "headphones": 59.0}
# The planted orders, and what is changed in each.
ODD_ORDERS = {
    "A-10058": {"unit_price": 2400.0},  # a lost decimal point
    "A-10173": {"quantity": 140},
    "A-10291": {"region": "Antarctica", "shipping_days": 19},
    "A-10364": {"discount": 0.95},
    "A-10447": {"shipping_days": -4},
}


def orders(n=500):
    """Return a shop's orders, with a few gaps and five planted anomalies."""
    rng = np.random.default_rng(0)
    days = np.sort(rng.integers(0, 90, n))
    minutes = np.sort(1440 * days + rng.triangular(420, 800, 1320, n).astype(int))
    products = rng.choice(list(PRICES), n)
    prices = np.array([PRICES[name] for name in products]) * rng.uniform(0.9, 1.1, n)
    rows = pl.DataFrame(
        {
            "order_id": [f"A-{10001 + i}" for i in range(n)],
            "ordered_at": np.datetime64("2026-01-05", "ms") + minutes.astype("m8[m]"),
            "region": rng.choice(["North", "South", "East", "West"], n),
            "product": products,
            "quantity": 1 + rng.binomial(5, 0.25, n),
            "unit_price": prices.round(2),
            "discount": rng.choice([0, 0.05, 0.1, 0.15], n),
            "shipping_days": 2 + rng.binomial(4, 0.5, n),
        }
    ).to_dicts()
    for row in rows:
        if rng.random() < 0.03:
            row["shipping_days"] = None
        row.update(ODD_ORDERS.get(row["order_id"], {}))
    return pl.DataFrame(rows)


def visits(n=24 * 7 * 6):
    """Return a site's hourly visits, with two planted anomalies."""
    rng, hours = np.random.default_rng(0), np.arange(n)
    counts = 400 - 260 * np.cos(2 * np.pi * (hours - 3) / 24) + rng.normal(0, 18, n)
    counts[324:333] *= 0.1  # an outage on 18 January from 12:00
    counts[746:750] += 520  # a burst on 5 February from 02:00
    times = np.datetime64("2026-01-05", "ms") + hours.astype("m8[h]")
    return pl.DataFrame({"hour": times, "visits": counts.round().astype(int)})


if __name__ == "__main__":
    for table in (orders, visits):
        path = Path(__file__).with_name(f"{table.__name__}.csv")
        table().write_csv(path, datetime_format="%Y-%m-%d %H:%M")
