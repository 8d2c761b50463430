"""What every model record and every fit have in common."""

from collections.abc import Callable, Iterator
from typing import Any, Generic, NamedTuple, Protocol, Self, TypeVar

import numpy as np

from xpod._typing import Array
from xpod.kernels.ensembles import Cost
from xpod.kernels.scaling import Scaling, no_scaling

Record = TypeVar("Record")


class BlockModel(Protocol):
    """A NamedTuple of arrays, or of such tuples, that scores a block of rows."""

    @property
    def cost(self) -> Cost: ...

    def score(self, X: Array) -> Array:
        """Return a number, or a row of numbers, for each row."""


class Model(BlockModel, Protocol):
    """A record that takes rows in the user's units."""

    @property
    def scaling(self) -> Scaling: ...

    def _replace(self, *, scaling: Scaling) -> Self: ...


class Fit(NamedTuple, Generic[Record]):
    """What ``fit(rows, executor, **parameters)`` of every algorithm returns."""

    model: Record
    # Scores each training row as if the model had not seen it. It costs a pass over the rows.
    training_scores: Callable[[], Array]


def unscaled(model: Model) -> Model:
    """Return the model for rows that are already in its units."""
    return model._replace(scaling=no_scaling(model.scaling.n_features))


def map_arrays(function: Callable[[Array], Array], record: Record) -> Record:
    """Return the record with `function` applied to each of its arrays."""
    if isinstance(record, tuple):
        return type(record)(*(map_arrays(function, field) for field in record))
    return record if record is None else function(record)


def is_on_host(record: Any) -> bool:
    """Return whether all of a record's arrays are NumPy's."""
    return all(isinstance(array, np.ndarray | np.generic) for array in arrays_of(record))


def arrays_of(record: Any) -> Iterator[Array]:
    """Yield each array of a record."""
    if isinstance(record, tuple):
        for field in record:
            yield from arrays_of(field)
    elif record is not None:
        yield record
