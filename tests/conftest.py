from pathlib import Path

import numpy as np
import pytest
from hypothesis import HealthCheck, settings

from tests import libraries
from tests.card import Card

DEVICE_FIXTURES = {"xp", "card"}

settings.register_profile(
    "seeded",
    derandomize=True,
    database=None,
    deadline=None,
    max_examples=25,
    suppress_health_check=[HealthCheck.function_scoped_fixture, HealthCheck.too_slow],
)
settings.load_profile("seeded")


def pytest_configure(config):
    for fixture in DEVICE_FIXTURES:
        config.addinivalue_line("markers", f"{fixture}: takes the {fixture} fixture")


def pytest_itemcollected(item):
    """Mark the tests that can run on a GPU, so that ``-m "xp or card"`` finds them all."""
    for fixture in DEVICE_FIXTURES.intersection(getattr(item, "fixturenames", ())):
        item.add_marker(fixture)


@pytest.fixture(params=libraries.requested())
def xp(request):
    """Each array library in turn: `xp(values)` makes an array, `xp.host(array)` reads one."""
    with libraries.library(request.param) as library:
        yield library


@pytest.fixture
def card():
    """CuPy, as `xp` gives it, and `card.traffic(call)`. See tests/card.py."""
    if not libraries.has_gpu():
        pytest.skip("needs CuPy and a GPU")
    with libraries.library("cupy") as library:
        yield Card(library.name, library.namespace)


@pytest.fixture
def rng():
    return np.random.default_rng(0)


@pytest.fixture(scope="session")
def labelled_data():
    """The folder of public data beside the checkout."""
    folder = Path(__file__).parents[2] / "shared" / "data"
    if not folder.is_dir():
        pytest.skip(f"no labelled data in {folder}")
    return folder
