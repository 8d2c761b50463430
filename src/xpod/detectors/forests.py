"""What the two forest estimators share."""

from abc import abstractmethod
from typing import Any

from xpod._typing import Seed
from xpod.algorithms import forest
from xpod.algorithms.tree_view import Tree
from xpod.data.rows import Rows
from xpod.detectors.base import TableDetector
from xpod.engine.executor import Executor
from xpod.engine.model import Fit


class ForestDetector(TableDetector):
    """A detector whose model is a forest."""

    n_estimators: int
    max_samples: int
    random_state: Seed
    _records = (forest.ForestModel,)

    @abstractmethod
    def _cuts(self) -> tuple[int | None, bool]:
        """Return the extension level, and whether columns are standardised."""

    def _fit_model(self, rows: Rows, executor: Executor) -> Fit[Any]:
        extension_level, standardize = self._cuts()
        return forest.fit(
            rows,
            executor,
            seed=self.random_state,
            n_estimators=self.n_estimators,
            max_samples=self.max_samples,
            extension_level=extension_level,
            standardize=standardize,
        )

    @property
    def estimators_(self) -> list[Tree]:
        """One `xpod.algorithms.tree_view.Tree` for each tree."""
        return [Tree(self.model_, index) for index in range(len(self.model_.sizes))]
