"""The default ensemble: one model record that judges every cell in its context."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any, Self

import numpy as np

from xpod._typing import Array, HostArray, Seed
from xpod.algorithms.context.ensemble import CLEAR, TableModel, fit_table, member_parameters
from xpod.algorithms.sampling import generator
from xpod.auto.features.reading import Reader
from xpod.auto.features.variables import NUMBERS, Variable, choose_variables, read_variables
from xpod.data.inputs import as_rows
from xpod.engine.executor import Executor
from xpod.engine.scorer import Scorer
from xpod.savable import require, saved_as

_PURPOSES = {
    "context": "It predicts each column from the others, and finds the cell that does not fit.",
    "rshash": "It finds thinly filled regions of a few numbers at a time.",
    "lesinn": "It finds rows far from all others, and keeps rising with distance.",
    "knn": "It finds rows that fall in a hole between the training rows.",
}
_EVIDENCE = "Every table gets it. The manual's page on accuracy has the figures."
SCORING_RULE = (
    "The surprise of a row's cells in their context, plus how thinly its numbers are surrounded. "
    f"From {CLEAR:g} up, a row is a clear case."
)


@saved_as("auto.default_ensemble")
@dataclass(frozen=True)
class DefaultEnsemble:
    """The variables of a table, and their model."""

    variables: list[Variable]
    model: TableModel

    clear_threshold = CLEAR

    @classmethod
    def fit(
        cls, reader: Reader, sample: HostArray, seed: Seed, executor: Executor
    ) -> tuple[Self, HostArray]:
        """Return the ensemble, and the score of each sampled row without itself."""
        variables = choose_variables(reader.schema.fields, sample)
        n_levels = np.array([each.n_levels for each in variables if each.kind not in NUMBERS], int)
        X = read_variables(variables, sample)
        model, scores = fit_table(X, n_levels, generator(seed), executor)
        return cls(variables, model), scores

    @cached_property
    def _scorer(self) -> Scorer:
        return Scorer(self.model)

    def score(self, reader: Reader, values: Array, executor: Executor) -> Array:
        return self._scorer.score(as_rows(read_variables(self.variables, values)), executor)

    def describe(self, n_rows: int) -> list[dict[str, Any]]:
        """Return an entry for each member, for `UnsupervisedPipeline.explain`."""
        members: dict[str, Any] = {"context": {}} | (
            {} if self.model.density is None else member_parameters(n_rows)
        )
        return [
            {
                "name": name,
                "library": "xpod",
                "parameters": parameters,
                "reason": _PURPOSES[name],
                "routing_confidence": 1.0,
                "evidence": _EVIDENCE,
            }
            for name, parameters in members.items()
        ]

    def check_for(self, reader: Reader) -> None:
        require(type(self.model) is TableModel, "the model is missing")
        for variable in self.variables:
            require(type(variable) is Variable, "a variable is missing")
            variable.check_for(reader.schema.fields)
        numbers, categories = self.model.numbers, self.model.categories
        levels = [None] * (0 if numbers is None else numbers.count)
        levels += [] if categories is None else categories.n_levels[:, 0].tolist()
        own = [None if each.kind in NUMBERS else each.n_levels for each in self.variables]
        require(own == levels, "the variables do not match the model")
