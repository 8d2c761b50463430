"""Everything that scoring and explaining raw rows takes, and nothing that grows with the fit."""

import copy
import math
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field, replace
from functools import cached_property, partial
from numbers import Real
from typing import Any, NamedTuple, Self

import numpy as np

from xpod._typing import Array, DType, HostArray
from xpod.auto import partitions
from xpod.auto.baseline import Baseline
from xpod.auto.embedding import Projection
from xpod.auto.explanation import Explainer
from xpod.auto.fences import Fences
from xpod.auto.members import Ensemble
from xpod.auto.reading import Reader
from xpod.backends import HOST, choose_backend, is_dask, to_host
from xpod.columns.schema import Schema
from xpod.data.table import Table
from xpod.engine.checks import check_count
from xpod.engine.placement import deliver
from xpod.savable import check_floats, require, saved_as


class Assessment(NamedTuple):
    """What `UnsupervisedPipeline.assess` finds, as NumPy arrays with one entry for each row."""

    scores: HostArray
    labels: HostArray
    reasons: HostArray  # of str objects, empty for a row that is not flagged


@saved_as("auto.pipeline")
@dataclass(eq=False, repr=False)
class UnsupervisedPipeline:
    """A fitted `AnomalyDetector`, ready to be saved with `xpod.save` and served.

    Get one from `AnomalyDetector.to_pipeline`. Its methods take what the detector's do. For a
    Dask frame or array, those that return one array return a lazy one.

    Attributes
    ----------
    decision_threshold : float
        From the fit. A row is flagged if its score is above it.
    operating_threshold : float or None
        If set, a row is flagged if its score reaches it instead.
    metadata : dict
        The caller's own notes, saved with the pipeline.

    Examples
    --------
    >>> import numpy as np, polars as pl, xpod
    >>> kg = np.random.default_rng(0).normal(70, 10, 500)
    >>> pipeline = xpod.AnomalyDetector().fit(pl.DataFrame({"kg": kg})).to_pipeline()
    >>> pipeline.assess(pl.DataFrame({"kg": [71.0, 700.0, None]})).reasons.tolist()
    ['', 'kg = 700 (z = +62.2)', 'kg is missing (never so in training)']
    """

    reader: Reader
    ensemble: Ensemble
    fences: Fences
    baseline: Baseline
    score_range: tuple[float, float] = (0.0, 0.0)
    summary: dict[str, Any] = field(default_factory=dict)
    projection: Projection | None = None
    decision_threshold: float = 0.0
    operating_threshold: float | None = None
    metadata: dict[str, Any] = field(default_factory=dict)

    @classmethod
    def from_anomaly_detector(cls, detector: Any, **options: Any) -> "UnsupervisedPipeline":
        """Return ``detector.to_pipeline(**options)``."""
        return detector.to_pipeline(**options)  # type: ignore[no-any-return]

    def __repr__(self) -> str:
        names = " + ".join(member.name for member in self.ensemble.members)
        return f"<UnsupervisedPipeline: {names} on {len(self.columns_used)} columns>"

    # What was fitted

    @property
    def schema(self) -> Schema:
        """The columns, and how their cells are read."""
        return self.reader.schema

    @property
    def columns_used(self) -> dict[Any, str]:
        """For each column that scoring needs, its kind."""
        return dict(self.schema.roles)

    @property
    def columns_left_out(self) -> dict[Any, str]:
        """For each other column of the training table, why it is not used."""
        return dict(self.schema.left_out)

    @property
    def caveats(self) -> list[str]:
        """What to know before trusting the scores, in sentences."""
        return list(self.summary.get("caveats", []))

    def explain(self) -> dict[str, Any]:
        """Return what is served and why, as plain values."""
        return copy.deepcopy(self.summary) | {
            "decision_threshold": self.decision_threshold,
            "operating_threshold": self.operating_threshold,
            "columns_used": self.columns_used,
            "columns_left_out": self.columns_left_out,
        }

    def set_operating_threshold(self, value: float | None) -> Self:
        """Flag rows with ``score >= value`` from now on. None restores the fitted rule."""
        if value is not None and (not isinstance(value, Real) or math.isnan(value)):
            raise ValueError(f"The operating threshold must be a number or None, got {value!r}.")
        self.operating_threshold = None if value is None else float(value)
        return self

    def set_backend(self, backend: str | None) -> Self:
        """Compute on "numpy", "cupy", "jax" or "auto", or with None where the input lives."""
        choose_backend(backend, HOST)
        members = [member.on(backend) for member in self.ensemble.members]
        self.ensemble = replace(self.ensemble, members=members)
        return self

    # One array for a table

    def decision_function(self, X: Any) -> Array:
        """Return one score for each row, taken as new data. Higher is more anomalous."""
        return self._map(type(self).score_block, X)

    def predict(self, X: Any) -> Array:
        """Return 1 for each anomaly and 0 for each other row."""
        return self._map(type(self)._predict, X, (), np.int64)

    def normalized_score(self, X: Any) -> Array:
        """Return the columns ``[1 - s, s]``: the score scaled by its training range, and clipped.

        It orders rows, and is not calibrated.
        """
        return self._map(type(self)._normalize, X, (2,))

    def embed(self, X: Any) -> Array:
        """Return each row's place on a 2-D map, of shape (n_rows, 2)."""
        if self.projection is None:
            raise ValueError("This pipeline has no map. Use to_pipeline(compute_embedding=True).")
        return self._map(type(self)._project, X, (2,))

    def _map(
        self,
        step: Callable[[Any, Table], HostArray],
        X: Any,
        row_shape: tuple[int, ...] = (),
        dtype: DType = np.float64,
    ) -> Array:
        if is_dask(X):  # on a copy, which a later change of threshold does not reach
            work = partial(replace(self)._map, step, row_shape=row_shape, dtype=dtype)
            return partitions.lazily(work, X, row_shape, dtype)
        table = self.reader.table(X)
        out = np.empty((table.n_rows, *row_shape), dtype)
        for start, block in self.blocks(table):
            out[start : start + block.n_rows] = step(self, block)
        return deliver(out, table.home)

    def blocks(self, table: Table) -> Iterator[tuple[int, Table]]:
        """Yield each first row and block of a table that `reader` has wrapped."""
        return table.blocks(len(self.reader.features))

    def score_block(self, block: Table) -> HostArray:
        rows = self.reader.engineer(block)
        return self.fences.lift(self.ensemble.score(rows), rows) if block.n_rows else np.empty(0)

    def _label(self, scores: HostArray) -> HostArray:
        if self.operating_threshold is None:
            return (~(scores <= self.decision_threshold)).astype(np.int64)
        return (~(scores < self.operating_threshold)).astype(np.int64)

    def _predict(self, block: Table) -> HostArray:
        return self._label(self.score_block(block))

    def _normalize(self, block: Table) -> HostArray:
        low, high = self.score_range
        scaled = np.clip((self.score_block(block) - low) / (high - low or 1.0), 0, 1)
        return np.stack([1 - scaled, scaled], axis=1)

    def _project(self, block: Table) -> HostArray:
        assert self.projection is not None
        return self.projection.project(self.reader.engineer(block).block(0, block.n_rows))

    # Words

    @cached_property
    def explainer(self) -> Explainer:
        return Explainer(self.reader, self.baseline)

    def explain_rows(self, X: Any, *, top_k_features: int = 3) -> list[dict[str, Any]]:
        """Return for each row a dict of ``label``, ``score``, ``top_features`` and ``narrative``.

        Each of the top features has its name in ``feature``, its ``source_column``, its
        ``z_score`` against the training rows, and the row's ``value`` in that column. They are
        in order of ``abs(z_score)``, with at most one for each source column. A pandas
        frame's rows also have their label in ``index``.
        """
        top_k = check_count("top_k_features", top_k_features)
        if is_dask(X):
            parts = partitions.eagerly(partial(self.explain_rows, top_k_features=top_k), X)
            return [finding for part in parts for finding in part]
        findings = []
        for _, block in self.blocks(self.reader.table(X)):
            scores = self.score_block(block)
            findings += self.explainer.findings(block, scores, self._label(scores), top_k)
        return findings

    def assess(self, X: Any) -> Assessment:
        """Return the scores, the labels, and one line of text for each flagged row.

        It is the quick form of `explain_rows`, for millions of rows.
        """
        if is_dask(X):
            parts = partitions.eagerly(self.assess, X)
        else:
            parts = [self._assess(block) for _, block in self.blocks(self.reader.table(X))]
        return Assessment(*map(np.concat, zip(*parts, strict=True)))

    def reasons(self, X: Any, labels: Any) -> HostArray:
        """Return the reasons of `assess` for known labels, such as ``result_.labels``."""
        table, labels = self.reader.table(X), to_host(labels)
        if labels.shape != (table.n_rows,):
            raise ValueError(f"X has {table.n_rows} rows, but labels has shape {labels.shape}.")
        return np.concat(
            [self._reasons(part, labels[at : at + part.n_rows]) for at, part in self.blocks(table)]
        )

    def _assess(self, block: Table) -> Assessment:
        scores = self.score_block(block)
        labels = self._label(scores)
        return Assessment(scores, labels, self._reasons(block, labels))

    def _reasons(self, block: Table, labels: HostArray) -> HostArray:
        reasons, flagged = np.full(block.n_rows, "", object), np.flatnonzero(labels)
        if len(flagged):
            reasons[flagged] = self.explainer.reasons(block.take(flagged))
        return reasons

    def check(self) -> None:
        """Refuse the parts of a loaded file if they do not fit together."""
        require(isinstance(self.reader, Reader), "the reader is missing")
        parts: list[tuple[Any, type]] = [
            (self.ensemble, Ensemble),
            (self.fences, Fences),
            (self.baseline, Baseline),
            *[(self.projection, Projection)] * (self.projection is not None),
        ]
        for part, kind in parts:
            require(type(part) is kind, f"the {kind.__name__.lower()} is missing")
            part.check_for(len(self.reader.features))
        check_floats("the threshold", np.array([self.decision_threshold, *self.score_range]), 3)
        self.set_operating_threshold(self.operating_threshold)
        require(type(self.summary) is type(self.metadata) is dict, "the summary is missing")
        require(all(isinstance(text, str) for text in self.caveats), "a caveat is not text")
