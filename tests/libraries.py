"""The array libraries that tests run on. XPOD_TEST_BACKENDS picks some, separated by commas."""

import importlib.util
import os
from contextlib import contextmanager
from dataclasses import dataclass

import numpy as np

import xpod
from xpod.backends import backend_for, to_host

ON_CPU = ["numpy", "portable", "jax32", "jax64", "strict"]
ON_GPU = ["cupy", "cupy-portable"]


def has_gpu():
    if importlib.util.find_spec("cupy") is None:
        return False
    import cupy

    return cupy.cuda.is_available()


def requested():
    names = os.environ.get("XPOD_TEST_BACKENDS")
    return names.split(",") if names else ON_CPU + ON_GPU * has_gpu()


@dataclass
class Library:
    name: str
    namespace: object
    device: object = None

    @property
    def has_float64(self):
        return self.name != "jax32"

    def __call__(self, values):
        """Return the values as an array of this library."""
        options = {} if self.device is None else {"device": self.device}
        return self.namespace.asarray(np.asarray(values), **options)

    def host(self, array):
        """Return a result as NumPy, having checked that it is in this library and device."""
        assert backend_for(array) == backend_for(self([0.0]))
        return to_host(array)

    def assert_close(self, result, expected):
        """Hold a result to the parity rule for its float type."""
        assert_parity(self.host(result), expected)


def assert_parity(result, expected):
    assert result.shape == np.shape(expected)
    if result.dtype == np.float64:
        np.testing.assert_allclose(result, expected, rtol=1e-9, atol=1e-12)
        return
    # Rounding may put a rare row across a boundary in a few ensemble members.
    is_off = ~np.isclose(result, expected, rtol=1e-4, atol=1e-6)
    assert is_off.sum() <= -(-result.size // 1000)
    np.testing.assert_allclose(result, expected, rtol=0.05, atol=1e-6)


@contextmanager
def library(name):
    """Yield the named library. One that is missing is an ImportError, not a skip."""
    assert name in ON_CPU + ON_GPU, f"unknown backend {name!r}"
    with xpod.config_context(fused=not name.endswith("portable")):
        if name.startswith("jax"):
            import jax

            with jax.enable_x64(name == "jax64"):
                yield Library(name, jax.numpy)
        elif name.startswith("cupy"):
            import cupy

            yield Library(name, cupy)
        elif name == "strict":
            import array_api_strict

            yield Library(name, array_api_strict, array_api_strict.Device("device1"))
        else:
            yield Library(name, np)
