"""A table of cells by scatter, where the Array API form searches for every cell."""

import jax.numpy as jnp

from xpod._typing import Array


def fill_table(places: Array, values: Array, length: int) -> Array:
    """Fused form of `kernels.counting.fill_table`."""
    return jnp.zeros(length, values.dtype).at[places].set(values, indices_are_sorted=True)
