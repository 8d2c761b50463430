"""The array libraries that tests run on. XPOD_TEST_BACKENDS picks some, separated by commas."""

import importlib.util
import os
from contextlib import contextmanager
from dataclasses import dataclass

import numpy as np

import xpod
from xpod.backends import backend_for, to_host

# JAX and PyTorch reach NumPy's or CuPy's kernels, unless the name ends in "portable".
ON_CPU = ["numpy", "portable", "jax32", "jax32-portable", "jax64", "strict"]
ON_GPU = ["cupy", "cupy-portable"]
ON_REQUEST = ["jax64-portable", "torch", "torch-portable", "torch-cuda", "torch-cuda-portable"]


def has_gpu():
    if importlib.util.find_spec("cupy") is None:
        return False
    import cupy

    return cupy.cuda.is_available()


def requested():
    has_torch = importlib.util.find_spec("torch") is not None
    names = os.environ.get("XPOD_TEST_BACKENDS")
    return names.split(",") if names else ON_CPU + ["torch"] * has_torch + ON_GPU * has_gpu()


@dataclass
class Library:
    name: str
    namespace: object
    device: object = None

    @property
    def has_float64(self):
        return not self.name.startswith("jax32")

    def __call__(self, values):
        """Return the values as an array of this library."""
        options = {} if self.device is None else {"device": self.device}
        convert = np.array if self.name.startswith("torch") else np.asarray  # for its strides
        return self.namespace.asarray(convert(values), **options)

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
    assert name in ON_CPU + ON_GPU + ON_REQUEST, f"unknown backend {name!r}"
    with xpod.config_context(fused=not name.endswith("portable")):
        if name.startswith("jax"):
            import jax

            with jax.enable_x64(name.startswith("jax64")):
                yield Library(name, jax.numpy)
        elif name.startswith("cupy"):
            import cupy

            yield Library(name, cupy)
        elif name.startswith("torch"):
            import array_api_compat.torch

            yield Library(name, array_api_compat.torch, "cuda" if "cuda" in name else "cpu")
        elif name == "strict":
            import array_api_strict

            yield Library(name, array_api_strict, array_api_strict.Device("device1"))
        else:
            yield Library(name, np)
