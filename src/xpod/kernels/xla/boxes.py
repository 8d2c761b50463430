"""Bounding boxes by scatter, which compiles many times sooner than sorting does."""

import jax
import jax.numpy as jnp

from xpod._typing import Array


def bounding_boxes(values: Array, node: Array, n_nodes: int) -> tuple[Array, Array, Array]:
    """Fused form of `kernels.boxes.bounding_boxes`."""

    def one_tree(values: Array, node: Array) -> tuple[Array, Array, Array]:
        sizes = jax.ops.segment_sum(jnp.ones_like(node), node, n_nodes)
        low, high = (
            jnp.where(sizes[:, None] > 0, extreme(values, node, n_nodes), 0.0)
            for extreme in (jax.ops.segment_min, jax.ops.segment_max)
        )
        return sizes, low, high

    return jax.vmap(one_tree)(values, node)  # type: ignore[no-any-return]
