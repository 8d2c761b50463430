"""One tree of a forest, in the user's units, for people to look at."""

from functools import cached_property

import numpy as np

from xpod._typing import HostArray
from xpod.algorithms.forest import ForestModel, average_path_length
from xpod.kernels.trees import NO_CUT


class Tree:
    """A tree's nodes in breadth-first order, with the root first.

    A row ``x`` goes to ``children_right[i]`` if ``normals[i] @ x > offsets[i]``, and
    otherwise to ``children_left[i]``.
    """

    def __init__(self, model: ForestModel, index: int) -> None:
        self._model, self._index = model, index

    def __repr__(self) -> str:
        return f"Tree(node_count={self.node_count}, max_depth={self.depths.max()})"

    @cached_property
    def _cut_nodes(self) -> HostArray:
        """The heap numbers of the nodes that have children."""
        return np.flatnonzero(self._model.trees.offsets[self._index, 1:] < NO_CUT) + 1

    @cached_property
    def _nodes(self) -> HostArray:
        return np.concat([[1], (2 * self._cut_nodes[:, None] + [0, 1]).ravel()])

    @property
    def node_count(self) -> int:
        """The number of nodes, leaves included."""
        return len(self._nodes)

    @cached_property
    def is_leaf(self) -> HostArray:
        """Whether each node is a leaf."""
        return ~np.isin(self._nodes, self._cut_nodes)

    @cached_property
    def children_left(self) -> HostArray:
        """Each node's left child, or -1 for a leaf."""
        return np.where(self.is_leaf, -1, np.searchsorted(self._nodes, 2 * self._nodes))

    @cached_property
    def children_right(self) -> HostArray:
        """Each node's right child, or -1 for a leaf."""
        return np.where(self.is_leaf, -1, self.children_left + 1)

    @cached_property
    def depths(self) -> HostArray:
        """Each node's distance from the root."""
        return np.frexp(self._nodes)[1] - 1

    @cached_property
    def n_node_samples(self) -> HostArray:
        """The sampled rows in each node. A leaf may be empty."""
        return self._model.sizes[self._index, self._nodes]  # type: ignore[no-any-return]

    @cached_property
    def path_lengths(self) -> HostArray:
        """Each node's depth plus c(its rows): the path length of a row that ends there."""
        return self.depths + average_path_length(self.n_node_samples.astype(float))  # type: ignore[no-any-return]

    @cached_property
    def normals(self) -> HostArray:
        """Each cut's normal, of shape (node_count, n_features); zeros for a leaf."""
        trees, factor = self._model.trees, self._model.scaling.factor
        normals = np.zeros((self.node_count, len(factor)))
        cuts = self._index, self._cut_nodes
        columns = np.arange(len(factor)) if trees.columns is None else trees.columns[cuts]
        terms = 1.0 if trees.normals is None else trees.normals[cuts]
        normals[np.flatnonzero(~self.is_leaf)[:, None], columns] = terms
        return normals * factor  # type: ignore[no-any-return]

    @cached_property
    def offsets(self) -> HostArray:
        """Each cut's offset; NaN for a leaf."""
        scaling = self._model.scaling
        offsets = np.full(self.node_count, np.nan)
        offsets[~self.is_leaf] = self._model.trees.offsets[self._index, self._cut_nodes]
        return offsets + self.normals @ (scaling.center + scaling.residual)  # type: ignore[no-any-return]
