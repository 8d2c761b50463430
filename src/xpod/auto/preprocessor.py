"""From a raw table to a matrix whose columns know where they came from."""

from collections import Counter
from dataclasses import dataclass
from functools import cached_property
from typing import Any, Self

import numpy as np
from sklearn.base import BaseEstimator, TransformerMixin
from sklearn.utils.validation import check_is_fitted

from xpod._typing import HostArray
from xpod.auto import cells
from xpod.auto.config import UnsupervisedConfig
from xpod.auto.encoders import Category, Encoder, Feature, Number
from xpod.auto.recognition import recognise
from xpod.auto.tables import Table, as_table
from xpod.detectors.contract import record_columns
from xpod.messages import listed
from xpod.savable import require, saved_as

# A column is refused if this many distinct texts in a probe, and this share, are unreadable.
_TELLING_TEXTS, _MOST_UNREAD, _PROBED_ROWS = 10, 0.8, 200


@saved_as("auto.encoding")
@dataclass(frozen=True)
class Encoding:
    """What was learnt about the columns of a table."""

    names: list[Any]  # of all the columns
    encoders: list[Encoder]
    left_out: dict[Any, str]
    notes: dict[Any, str]

    @classmethod
    def fit(cls, sample: Table, n_rows: int, config: UnsupervisedConfig) -> Self:
        if unknown := [name for name in config.named_columns if name not in sample.names]:
            raise ValueError(f"The configuration names columns that X lacks: {listed(unknown)}.")
        encoders, left_out, notes = [], {}, {}
        for position, name in enumerate(sample.names):
            with np.errstate(all="ignore"):
                encoder, note = recognise(name, sample.column(position), n_rows, config)
            if encoder is None:
                left_out[name] = note
                continue
            encoders.append(encoder)
            if note:
                notes[name] = note
        if not encoders:
            why = "; ".join(f"{name!r}: {note}" for name, note in list(left_out.items())[:5])
            raise ValueError(f"X has no usable column ({why}).")
        return cls(list(sample.names), encoders, left_out, notes)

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

    def readable(self, table: Table) -> Table:
        """Return the table, unless a whole column is spelt in a way that would pass for gaps."""
        if table.n_rows < _TELLING_TEXTS:
            return table
        positions = table.locate([encoder.column for encoder in self.encoders], self.names)
        for encoder, position in zip(self.encoders, positions, strict=True):
            column = table.column(position)
            if isinstance(encoder, Category) or not cells.holds_text(column):
                continue
            texts = cells.distinct_texts(column[:: -(-table.n_rows // _PROBED_ROWS)])[0]
            texts = [text for text in texts if not cells.is_missing_word(text)]
            parse = cells.parse_number if isinstance(encoder, Number) else cells.parse_moment
            unread = [text for text in texts if np.isnan(parse(text))]
            if len(unread) >= max(_TELLING_TEXTS, _MOST_UNREAD * len(texts)):
                raise ValueError(
                    f"Column {encoder.column!r} was fitted as a {encoder.kind}, but now holds text "
                    f"such as {unread[0][:40]!r}. Convert it first, or use `xpod score`, which "
                    "reads currencies, decimal commas and other date spellings."
                )
        return table

    @np.errstate(all="ignore")
    def encode(self, table: Table) -> HostArray:
        """Return the features of a block of rows, in Fortran order."""
        positions = table.locate([encoder.column for encoder in self.encoders], self.names)
        out, start = np.zeros((len(self.features), table.n_rows)), 0
        if table.n_rows:
            for encoder, position, end in zip(self.encoders, positions, self._ends, strict=True):
                encoder.encode(table.column(position), out[start:end])
                start = end
        return out.T

    def check(self) -> None:
        require(self.encoders, "no column is used")
        require(all(isinstance(each, Encoder) for each in self.encoders), "an encoder is missing")
        require({each.column for each in self.encoders} <= set(self.names), "a column is unknown")
        require(type(self.left_out) is type(self.notes) is dict, "the notes are missing")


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
        config, table = self.config or UnsupervisedConfig(), as_table(X)
        return self._adopt(Encoding.fit(table.sample(config.sample_rows)[1], table.n_rows, config))

    def _adopt(self, encoding: Encoding) -> Self:
        self._encoding = encoding
        self.source_columns_ = {feature.name: feature.source for feature in encoding.features}
        self.columns_used_ = {encoder.column: encoder.kind for encoder in encoding.encoders}
        self.columns_left_out_ = dict(encoding.left_out)
        record_columns(self, len(encoding.names), encoding.names)
        return self

    def transform(self, X: Any) -> HostArray:
        """Return float64 features of shape (n_rows, n_features). Columns match by name."""
        check_is_fitted(self)
        table, width = self._encoding.readable(as_table(X)), len(self._encoding.features)
        out = np.empty((table.n_rows, width))
        for start, block in table.blocks(width):
            out[start : start + block.n_rows] = self._encoding.encode(block)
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
        return cls(config) if encoding is None else cls(config)._adopt(encoding)
