"""The way from a caller's rows to the matrix that the detectors see."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any, Self

from xpod._typing import Array
from xpod.auto.config import DEFAULT_PREPROCESSOR, UnsupervisedConfig
from xpod.auto.features.encoders import Feature
from xpod.auto.features.encoding import Encoding
from xpod.backends import backend_for
from xpod.columns.field import Field
from xpod.columns.schema import Schema
from xpod.data.inputs import as_rows
from xpod.data.names import name_of
from xpod.data.table import Matrix, Table, as_table, collected
from xpod.savable import require, saved_as


@saved_as("auto.reader")
@dataclass(frozen=True)
class Reader:
    """Rows go through an encoding, through a caller's own transformer, or through neither."""

    names: list[Any]  # of the columns of `table`
    encoding: Encoding | None = None
    transformer: Any = None

    @classmethod
    def fit(cls, X: Any, preprocessor: Any, config: UnsupervisedConfig) -> tuple[Self, Table]:
        """Return the reader, and X as its table."""
        if preprocessor is DEFAULT_PREPROCESSOR:
            table = as_table(X)
            return cls(table.names, Encoding.fit(table, config)), table
        X = collected(X)
        if preprocessor is None:
            table = Matrix(as_rows(X), X)
            return cls(table.names), table
        from sklearn.base import clone

        transformer = clone(preprocessor)
        table = Matrix(as_rows(transformer.fit_transform(X)), X)
        return cls(_names_out(transformer) or table.names, None, transformer), table

    @cached_property
    def features(self) -> list[Feature]:
        if self.encoding is not None:
            return self.encoding.features
        return [Feature(name_of(name), name, "value", field=j) for j, name in enumerate(self.names)]

    @cached_property
    def schema(self) -> Schema:
        """The columns of `table`. Without an encoding, all are numbers."""
        if self.encoding is not None:
            return self.encoding.schema
        return Schema(self.names, [Field(name, "number") for name in self.names])

    def table(self, X: Any) -> Table:
        """Wrap new rows."""
        if self.encoding is not None:
            return as_table(X)
        if isinstance(X, Table):  # a command's cells, or the rows that a report draws
            X = self.schema.read(X) if self.transformer is None else X.native()
        X = collected(X)
        if self.transformer is None:
            table = Matrix(as_rows(X, self.names), X)
        else:
            table = Matrix(as_rows(self.transformer.transform(X)), X)
        self.schema.locate(table)
        return table

    def read(self, block: Table) -> Array:
        """Return the values of a block (rows, fields), where they are."""
        if self.encoding is not None:
            return self.schema.read(block)
        assert isinstance(block, Matrix)
        rows = block.rows
        if block.n_rows:
            rows.column_range()  # without xpod's preprocessor, a gap is an error
        values = rows.block(0, block.n_rows) if rows.array is None else rows.array
        backend = backend_for(values)
        return backend.xp.astype(
            values, getattr(backend.xp, backend.float_of(values).name), copy=False
        )

    def encode(self, values: Array) -> Array:
        """Return the `features` of values that `read` gave."""
        return values if self.encoding is None else self.encoding.encode(values)

    def refuse_to_save(self) -> None:
        """Raise an error if a model file cannot hold this reader."""
        if self.transformer is not None:
            raise TypeError(
                f"A preprocessor of your own ({type(self.transformer).__name__}) cannot be saved "
                "without pickle. Apply it yourself and pass preprocessor=None, or use pickle."
            )

    def _saved_state(self) -> dict[str, Any]:
        self.refuse_to_save()
        return {"names": self.names, "encoding": self.encoding}

    def check(self) -> None:
        require(isinstance(self.encoding, Encoding | None), "the encoding is missing")
        require(self.transformer is None, "a transformer cannot come from a file")
        require(isinstance(self.names, list) and set(self.names), "the columns are missing")
        require(self.schema.names == self.names, "the columns differ")


def _names_out(transformer: Any) -> list[Any]:
    try:
        return list(transformer.get_feature_names_out())
    except AttributeError:  # also from a scikit-learn pipeline in which one step has no names
        return []
