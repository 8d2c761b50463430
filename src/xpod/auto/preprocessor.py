"""From a raw table to a matrix whose columns know where they came from."""

from collections import Counter
from dataclasses import dataclass
from functools import cached_property
from typing import Any, Self

import numpy as np
from sklearn.base import BaseEstimator, TransformerMixin
from sklearn.utils.validation import check_is_fitted

from xpod._typing import HostArray
from xpod.auto.config import UnsupervisedConfig
from xpod.auto.encoders import Encoder, Feature, fit_encoder
from xpod.backends import to_host
from xpod.columns.schema import Schema
from xpod.columns.tables import fit_schema
from xpod.data.table import Table, as_table
from xpod.detectors.contract import record_columns
from xpod.savable import require, saved_as


@saved_as("auto.encoding")
@dataclass(frozen=True)
class Encoding:
    """A table's schema, and the features of each of its fields."""

    schema: Schema
    encoders: list[Encoder]

    @classmethod
    def fit(cls, table: Table, config: UnsupervisedConfig) -> Self:
        table = table.written_with(config.decimal, config.dates, config.missing)
        schema = fit_schema(
            table,
            config.sample_rows,
            ignore=config.ignore_columns,
            categories=config.categorical_columns,
            numbers=config.numeric_columns,
            uses_dates=config.date_features,
        )
        sample = _on_host(schema, table.sample(config.sample_rows)[1])
        with np.errstate(all="ignore"):
            pairs = zip(schema.fields, sample.T, strict=True)
            return cls(schema, [fit_encoder(*pair, config.max_categories) for pair in pairs])

    @cached_property
    def features(self) -> list[Feature]:
        seen: Counter[str] = Counter()
        features = []
        for feature in (each for encoder in self.encoders for each in encoder.features()):
            seen[feature.name] += 1  # a column may be named like another's feature
            suffix = f"#{seen[feature.name]}" * (seen[feature.name] > 1)
            features.append(feature._replace(name=feature.name + suffix))
        return features

    @cached_property
    def _ends(self) -> list[int]:
        return np.cumsum([len(encoder.features()) for encoder in self.encoders]).tolist()  # type: ignore[no-any-return]

    @np.errstate(all="ignore")
    def encode(self, table: Table) -> HostArray:
        """Return the features of a block of rows, in Fortran order."""
        read = _on_host(self.schema, table)
        out, start = np.zeros((len(self.features), table.n_rows)), 0
        if table.n_rows:
            for encoder, values, end in zip(self.encoders, read.T, self._ends, strict=True):
                encoder.encode(values, out[start:end])
                start = end
        return out.T

    def check(self) -> None:
        require(isinstance(self.schema, Schema), "the schema is missing")
        require(all(isinstance(each, Encoder) for each in self.encoders), "an encoder is missing")
        names = [field.name for field in self.schema.fields]
        require([each.column for each in self.encoders] == names, "a column is unknown")


def _on_host(schema: Schema, table: Table) -> HostArray:
    return to_host(schema.read(table)).astype(np.float64, copy=False)


@saved_as("auto.preprocessor")
class UnsupervisedPreprocessor(TransformerMixin, BaseEstimator):  # type: ignore[misc]
    """Turn a pandas, Polars or Arrow table, or a numeric matrix, into finite features.

    Numbers are centred on the median and scaled robustly, categories are one-hot encoded, and
    dates give the time of day and the weekend. Each column has a feature that marks missing
    values. Identifiers and free text are left out.

    Parameters
    ----------
    config : UnsupervisedConfig or None, default None
        None: the defaults.

    Attributes
    ----------
    source_columns_ : dict
        For each feature's name, in order, the column that it comes from.
    columns_used_ : dict
        For each column in use, its kind: "number", "boolean", "category" or "date".
    columns_left_out_ : dict
        For each other column, the reason.

    Examples
    --------
    >>> import polars as pl, xpod
    >>> table = pl.DataFrame({"id": [1, 2, 3, 4], "kg": [2.0, 4.0, None, 6.0]})
    >>> preprocessor = xpod.UnsupervisedPreprocessor().fit(table)
    >>> preprocessor.source_columns_
    {'kg': 'kg', 'kg:missing': 'kg'}
    >>> preprocessor.transform(table).T
    array([[-1.,  0.,  0.,  1.],
           [ 0.,  0.,  1.,  0.]])
    """

    def __init__(self, config: UnsupervisedConfig | None = None) -> None:
        self.config = config

    def fit(self, X: Any, y: Any = None) -> Self:
        """Learn what each column holds, and its scale or its categories. `y` is ignored."""
        return self.adopt(Encoding.fit(as_table(X), self.config or UnsupervisedConfig()))

    def adopt(self, encoding: Encoding) -> Self:
        """Become the fitted preprocessor of an encoding. Its features follow the table's order."""
        schema, features = encoding.schema, encoding.features
        places = {name: position for position, name in enumerate(schema.names)}
        self._order = sorted(range(len(features)), key=lambda j: places[features[j].source])
        self._encoding = encoding
        self.source_columns_ = {features[j].name: features[j].source for j in self._order}
        self.columns_used_, self.columns_left_out_ = dict(schema.roles), dict(schema.left_out)
        record_columns(self, len(schema.names), schema.names)
        return self

    def transform(self, X: Any) -> HostArray:
        """Return float64 features of shape (n_rows, n_features). Columns match by name."""
        check_is_fitted(self)
        table, width = as_table(X), len(self._order)
        out = np.empty((table.n_rows, width))
        for start, block in table.blocks(width):
            out[start : start + block.n_rows] = self._encoding.encode(block)[:, self._order]
        return out

    def get_feature_names_out(self, input_features: Any = None) -> HostArray:
        """Return the names of the features."""
        check_is_fitted(self)
        return np.array(list(self.source_columns_), dtype=object)

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = tags.input_tags.sparse = True
        return tags

    def _saved_state(self) -> dict[str, Any]:
        return {"config": self.config, "encoding": getattr(self, "_encoding", None)}

    @classmethod
    def _from_saved(cls, state: dict[str, Any]) -> Self:
        config, encoding = state["config"], state["encoding"]
        require(isinstance(config, UnsupervisedConfig | None), "the configuration is missing")
        require(isinstance(encoding, Encoding | None), "the encoding is missing")
        return cls(config) if encoding is None else cls(config).adopt(encoding)
