"""The one-hot and scaled features of a table, as a scikit-learn transformer."""

from typing import Any, Self

import numpy as np
from sklearn.base import BaseEstimator, TransformerMixin
from sklearn.utils.validation import check_is_fitted

from xpod._typing import HostArray
from xpod.auto.config import UnsupervisedConfig
from xpod.auto.features.encoding import Encoding
from xpod.backends import to_host
from xpod.data.table import as_table
from xpod.detectors.contract import record_columns
from xpod.savable import require, saved_as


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
    >>> table = pl.DataFrame({"id": [1, 2, 3, 4], "kg": [3.0, 5.0, None, None]})
    >>> preprocessor = xpod.UnsupervisedPreprocessor().fit(table)
    >>> preprocessor.source_columns_
    {'kg': 'kg', 'kg:missing': 'kg'}
    >>> preprocessor.transform(table).T
    array([[-1.,  1.,  0.,  0.],
           [ 0.,  0.,  1.,  1.]])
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
            out[start : start + block.n_rows] = to_host(
                self._encoding.encode(self._encoding.schema.read(block))
            )[:, self._order]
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
