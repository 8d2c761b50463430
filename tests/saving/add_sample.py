"""Write a new detector's sample file and scores: python -m tests.saving.add_sample VARIANT..."""

import json
import sys
from pathlib import Path

import numpy as np
import pandas as pd

import xpod
from tests.detectors.variants import VARIANTS
from xpod.saving import FORMAT_VERSION

SMALL = {"n_estimators": 5, "n_random_cuts": 5}


def add_sample(name):
    rng = np.random.default_rng(0)
    X, rows = (rng.normal(size=(count, 3)) * [1, 2, 3] + [0, 5, -5] for count in (60, 5))
    detector, rows = VARIANTS[name](), rows.round(2)
    detector.set_params(**{key: SMALL[key] for key in SMALL.keys() & detector.get_params()})
    detector.fit(pd.DataFrame(X, columns=["a", "b", "c"]))
    expected = {
        "rows": rows.tolist(),
        "scores": detector.decision_function(rows).tolist(),
        "explained": detector.explain(rows).tolist(),
        "threshold": detector.threshold_,
    }
    path = Path(__file__).parent / f"format_{FORMAT_VERSION}" / f"{name}.json"
    path.parent.mkdir(exist_ok=True)
    with path.open("x") as file:  # a sample is never written again
        print(json.dumps(expected), file=file)
    xpod.save(detector, path.with_suffix(".xpod"))


if __name__ == "__main__":
    for variant in sys.argv[1:]:
        add_sample(variant)
