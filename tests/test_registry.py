"""The registry is the one list of detectors, and what repeats it agrees with it."""

import re
import subprocess
import sys
from pathlib import Path

import pytest

import xpod
from xpod.registry import DETECTORS

DOCS = Path(__file__).parents[1] / "docs"
CLASS_NAMES = {name: detector.__name__ for name, detector in DETECTORS.items()}


def test_the_package_offers_each_detector():
    stub = Path(xpod.__file__).with_suffix(".pyi").read_text()
    offered = set(re.findall(r"from \.detectors\.\w+ import \(?\s*(\w+Detector)", stub))
    assert {getattr(xpod, name) for name in offered} == set(DETECTORS.values())


def test_the_docs_list_each_detector():
    reference = re.findall(r"autoclass:: xpod\.(\w+Detector)\n", (DOCS / "api.md").read_text())
    assert reference == list(CLASS_NAMES.values())
    table = re.findall(
        r"(?m)^\| `(\w+)` \| `(\w+Detector)` \|", (DOCS / "detectors.md").read_text()
    )
    assert table == list(CLASS_NAMES.items())


@pytest.mark.parametrize("detector", DETECTORS.values())
def test_each_parameter_is_documented(detector):
    documented = re.findall(r"(?m)^ *(\w+) : ", detector.__doc__)
    assert sorted(documented) == sorted(detector().get_params())


@pytest.mark.parametrize("first", ["", "import pyod.models.base"])
def test_pyod_is_not_loaded_and_yet_knows_the_detectors(first):
    code = f"""
{first}
import sys, xpod.registry
if not {first!r}:
    assert not {{"pyod", "numba", "matplotlib", "sklearn.metrics"}} & set(sys.modules)
from pyod.models.base import BaseDetector
assert isinstance(xpod.KNNDetector(), BaseDetector)
assert issubclass(xpod.Detector, BaseDetector)
"""
    subprocess.run([sys.executable, "-c", code], check=True)
