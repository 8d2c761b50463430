"""What the two forest estimators share."""

from abc import abstractmethod

from xpod._typing import Seed
from xpod.algorithms import forest
from xpod.algorithms.model import Model, Run
from xpod.algorithms.tree_view import Tree
from xpod.backends.rows import Rows
from xpod.detectors.base import TableDetector


class ForestDetector(TableDetector):
    """A detector whose model is a forest."""

    n_estimators: int
    max_samples: int
    random_state: Seed
    _records = (forest.ForestModel,)

    @abstractmethod
    def _cuts(self) -> tuple[int | None, bool]:
        """Return the extension level, and whether columns are standardised."""

    def _fit_model(self, rows: Rows, run: Run) -> tuple[Model, None]:
        extension_level, standardize = self._cuts()
        model = forest.fit(
            rows,
            seed=self.random_state,
            n_estimators=self.n_estimators,
            max_samples=self.max_samples,
            extension_level=extension_level,
            standardize=standardize,
            n_jobs=self.n_jobs,
        )
        return model, None

    @property
    def estimators_(self) -> list[Tree]:
        """One `xpod.algorithms.tree_view.Tree` for each tree."""
        return [Tree(self.model_, index) for index in range(len(self.model_.sizes))]
