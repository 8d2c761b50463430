"""What the two forest estimators share."""

from xpod.algorithms import forest
from xpod.algorithms.tree_view import Tree
from xpod.detectors.base import TableDetector


class ForestDetector(TableDetector):
    """A detector whose model is a forest."""

    _algorithm = forest.fit
    _records = (forest.ForestModel,)

    @property
    def estimators_(self) -> list[Tree]:
        """One `xpod.algorithms.tree_view.Tree` for each tree."""
        return [Tree(self.model_, index) for index in range(len(self.model_.sizes))]
