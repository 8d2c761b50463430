"""Everything that scoring and explaining raw rows takes, and nothing that grows with the fit."""

import copy
import math
import warnings
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field, fields, replace
from functools import cached_property, partial, reduce
from numbers import Real
from typing import Any, NamedTuple, Self

import numpy as np

from xpod._typing import Array, DType, HostArray
from xpod.auto import partitions
from xpod.auto.drift import Profile, Tally
from xpod.auto.ensemble.default import DefaultEnsemble
from xpod.auto.ensemble.named import NamedEnsemble
from xpod.auto.features.embedding import Projection
from xpod.auto.features.reading import Reader
from xpod.auto.reasons import causes
from xpod.auto.reasons.by_context import ContextExplainer
from xpod.auto.reasons.by_feature import FeatureExplainer
from xpod.backends import HOST, backend_for, choose_backend, is_dask, to_host
from xpod.columns.schema import Schema
from xpod.data.table import Table
from xpod.engine.checks import check_count
from xpod.engine.executor import Executor
from xpod.engine.placement import deliver
from xpod.savable import check_floats, require, saved_as

_EXPLAINED_CELLS = 2**17  # at a time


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
    ['', 'kg = 700, usually ... to ...', 'kg is missing, never so in training']
    """

    reader: Reader
    ensemble: DefaultEnsemble | NamedEnsemble
    profile: Profile
    summary: dict[str, Any]
    score_range: tuple[float, float] = (0.0, 0.0)
    projection: Projection | None = None
    decision_threshold: float = 0.0
    operating_threshold: float | None = None
    metadata: dict[str, Any] = field(default_factory=dict)
    backend: str | None = None

    @classmethod
    def from_anomaly_detector(cls, detector: Any, **options: Any) -> "UnsupervisedPipeline":
        """Return ``detector.to_pipeline(**options)``."""
        return detector.to_pipeline(**options)  # type: ignore[no-any-return]

    def __repr__(self) -> str:
        names = " + ".join(each["name"] for each in self.summary["detectors"])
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
    def clear_threshold(self) -> float:
        """The score from which a flagged row is a clear case. A clean table has about none."""
        return self.ensemble.clear_threshold

    @property
    def caveats(self) -> list[str]:
        """What to know before trusting the scores, in sentences."""
        return list(self.summary.get("caveats", []))

    def explain(self) -> dict[str, Any]:
        """Return what is served and why, as plain values."""
        return copy.deepcopy(self.summary) | {
            "decision_threshold": self.decision_threshold,
            "clear_threshold": self.clear_threshold,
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
        self.backend = backend
        return self

    # One array for a table

    def decision_function(self, X: Any) -> Array:
        """Return one score for each row, taken as new data. Higher is more anomalous."""
        return self._map(type(self).score_values, X)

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
        step: Callable[[Any, Array], Array],
        X: Any,
        row_shape: tuple[int, ...] = (),
        dtype: DType = np.float64,
    ) -> Array:
        """Return `step` of each block's values, where X is."""
        if is_dask(X):  # on a copy, which a later change of threshold does not reach
            work = partial(replace(self)._map, step, row_shape=row_shape, dtype=dtype)
            return partitions.lazily(work, X, row_shape, dtype)
        table = self.reader.table(X)
        if table.n_rows == 0:
            self.reader.read(table)  # its columns must be right all the same
            return deliver(np.empty((0, *row_shape), dtype), table.home)
        with table.home.active():
            parts = [step(self, self.reader.read(block)) for block in self.blocks(table)]
            return deliver(backend_for(parts[0]).xp.concat(parts), table.home)

    def blocks(self, table: Table) -> Iterator[Table]:
        """Yield the blocks of a table that `reader` has wrapped."""
        is_encoded = isinstance(self.ensemble, NamedEnsemble) or self.projection is not None
        width = len(self.reader.features if is_encoded else self.schema.fields)
        return (block for _, block in table.blocks(width))

    def score_values(self, values: Array) -> Array:
        """Return the scores of rows that `reader` has read, where those are."""
        home = backend_for(values)
        scores = self.ensemble.score(self.reader, values, Executor(self.backend))
        if backend_for(scores) != home:
            scores = home.from_host(to_host(scores))
        return home.xp.astype(scores, getattr(home.xp, home.widest_float.name), copy=False)

    def _predict(self, values: Array) -> Array:
        return self._label(self.score_values(values))

    def _label(self, scores: Array) -> Array:
        backend, threshold = backend_for(scores), self.operating_threshold
        is_usual = scores <= self.decision_threshold if threshold is None else scores < threshold
        return backend.xp.astype(~is_usual, backend.label_dtype)

    def _normalize(self, values: Array) -> Array:
        xp, (low, high) = backend_for(values).xp, self.score_range
        scaled = xp.clip((self.score_values(values) - low) / (high - low or 1.0), 0.0, 1.0)
        return xp.stack([1 - scaled, scaled], axis=1)

    def _project(self, values: Array) -> Array:
        assert self.projection is not None
        return self.projection.project(self.reader.encode(values))

    # Explanations

    @cached_property
    def _explainer(self) -> causes.Explainer:
        if isinstance(self.ensemble, NamedEnsemble):
            return FeatureExplainer(self.reader, self.ensemble.baseline)
        return ContextExplainer(self.schema, self.ensemble, self.profile)

    def find_causes(self, values: Array, most: int) -> list[list[causes.Cause]]:
        """Return up to `most` causes for each row that `reader` has read."""
        values, step = to_host(values), max(1, _EXPLAINED_CELLS // values.shape[1])
        parts = (values[start : start + step] for start in range(0, len(values), step))
        return [own for part in parts for own in self._explainer.causes(part, most)]

    def explain_rows(self, X: Any, *, top_k_features: int = 3) -> list[dict[str, Any]]:
        """Return for each row its ``label``, ``score``, ``is_clear``, ``narrative`` and more.

        Each of its ``top_features`` has a name in ``feature``, its ``source_column``, the row's
        ``value`` in that column, the value that was ``expected``, and the ``z_score`` between
        the two. They are in order of ``abs(z_score)``, with at most one for each source column,
        and the row's own ``expected`` is that of the first. A pandas frame's rows also have
        their label in ``index``.
        """
        top_k = check_count("top_k_features", top_k_features)
        if is_dask(X):
            parts = partitions.eagerly(partial(self.explain_rows, top_k_features=top_k), X)
            return [finding for part in parts for finding in part]
        table, found = self.reader.table(X), []
        with table.home.active():
            for block in self.blocks(table):
                values = self.reader.read(block)
                scores, own = self._host_scores(values), self.find_causes(values, top_k)
                found += causes.findings(
                    self.schema, block, own, scores, self._label(scores), self.clear_threshold
                )
        return found

    def assess(self, X: Any) -> Assessment:
        """Return the scores, the labels, and one line of text for each flagged row.

        It is the quick form of `explain_rows`, for millions of rows. It warns, naming the
        column, if X is flagged far above the set rate, or a column is empty or has shifted.
        """
        parts = partitions.eagerly(self.assess_part, X) if is_dask(X) else [self.assess_part(X)]
        assessment, tally = _joined(parts)
        self.warn_of_drift(tally)
        return assessment

    def assess_part(self, X: Any) -> tuple[Assessment, Tally]:
        """Assess a part of a batch. Add up the tallies of all parts for `warn_of_drift`."""
        table, parts = self.reader.table(X), []
        with table.home.active():
            for block in self.blocks(table):
                values = self.reader.read(block)
                scores = self._host_scores(values)
                labels = self._label(scores)
                reasons, blamed = self._reasons(block, labels)
                parts.append(
                    (Assessment(scores, labels, reasons), self.profile.tally(values, blamed))
                )
        return _joined(parts)

    def warn_of_drift(self, tally: Tally) -> None:
        """Warn once if a batch is not like the training table."""
        rate = self.summary["contamination"] if self.operating_threshold is None else None
        if message := self.profile.describe(tally, self.schema.fields, rate):
            warnings.warn(message, stacklevel=3)

    def reasons(self, X: Any, labels: Any) -> HostArray:
        """Return the reasons of `assess` for known labels, such as ``result_.labels``."""
        table, labels, parts = self.reader.table(X), to_host(labels), []
        if labels.shape != (table.n_rows,):
            raise ValueError(f"X has {table.n_rows} rows, but labels has shape {labels.shape}.")
        with table.home.active():
            for block in self.blocks(table):
                parts.append(self._reasons(block, labels[: block.n_rows])[0])
                labels = labels[block.n_rows :]
        return np.concat(parts)

    def _host_scores(self, values: Array) -> HostArray:
        return to_host(self.score_values(values)) if values.shape[0] else np.empty(0)

    def _reasons(self, block: Table, labels: HostArray) -> tuple[HostArray, list[int]]:
        """Return each row's reason, and the field that each flagged one blames first."""
        reasons, flagged = np.full(block.n_rows, "", object), block.take(np.flatnonzero(labels))
        found = (
            self.find_causes(self.reader.read(flagged), causes.IN_A_REASON)
            if flagged.n_rows
            else []
        )
        reasons[labels != 0] = causes.reasons(self.schema, flagged, found)
        return reasons, [own[0].field for own in found]

    def _saved_state(self) -> dict[str, Any]:
        return {
            each.name: getattr(self, each.name) for each in fields(self) if each.name != "backend"
        }

    def check(self) -> None:
        """Refuse the parts of a loaded file if they do not fit together."""
        require(isinstance(self.reader, Reader), "the reader is missing")
        require(isinstance(self.ensemble, DefaultEnsemble | NamedEnsemble), "the model is missing")
        self.ensemble.check_for(self.reader)
        require(type(self.profile) is Profile, "the profile is missing")
        self.profile.check_for(len(self.schema.fields))
        if self.projection is not None:
            require(type(self.projection) is Projection, "the projection is missing")
            self.projection.check_for(len(self.reader.features))
        require(type(self.summary) is type(self.metadata) is dict, "the summary is missing")
        numbers = [self.decision_threshold, *self.score_range, self.summary["contamination"]]
        check_floats("the threshold", np.array(numbers), 4)
        self.set_operating_threshold(self.operating_threshold)
        require(all(isinstance(text, str) for text in self.caveats), "a caveat is not text")
        require(self.backend is None, "a backend cannot come from a file")


def _joined(parts: list[tuple[Assessment, Tally]]) -> tuple[Assessment, Tally]:
    assessments, tallies = zip(*parts, strict=True)
    return Assessment(*map(np.concat, zip(*assessments, strict=True))), reduce(Tally.plus, tallies)
