"""The stages of a fit. Everything is learnt from one sample, and then all rows are scored."""

from collections import defaultdict
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np

from xpod._typing import Array, HostArray, Seed
from xpod.algorithms.sampling import generator
from xpod.auto import members, summary
from xpod.auto.baseline import fit_baseline
from xpod.auto.config import AnomalyConfig, UnsupervisedConfig
from xpod.auto.embedding import Projection, fit_projection
from xpod.auto.fences import fit_fences, usual_range
from xpod.auto.members import Ensemble, Member
from xpod.auto.outputs import Journal
from xpod.auto.pipeline import UnsupervisedPipeline
from xpod.auto.reading import Reader
from xpod.auto.routing import Choice, Profile, choose
from xpod.backends import HOST, choose_backend, to_host
from xpod.data.rows import Rows
from xpod.data.table import Matrix, Table
from xpod.engine.checks import check_model_size, check_not_empty
from xpod.engine.placement import deliver
from xpod.engine.thresholds import fit_threshold
from xpod.engine.training import TrainingScores
from xpod.savable import check_floats, require, saved_as

_MOST_FINDINGS = 100


@saved_as("auto.result")
@dataclass(frozen=True, eq=False)
class AnomalyResult:
    """What a fit found in the training rows.

    Attributes
    ----------
    scores : array of shape (n_rows,)
        Higher is more anomalous. A row is not compared with itself.
    labels : array of shape (n_rows,)
        ``scores > decision_threshold`` as integers.
    n_anomalies : int
        The number of flagged rows.
    decision_threshold : float
        The ``1 - contamination`` quantile of the scores.
    findings : list of dict
        For up to 100 flagged rows, highest score first: the dict of
        `AnomalyDetector.explain_rows`, with the row's position in ``row``.
    """

    scores: Array
    labels: Array
    n_anomalies: int
    decision_threshold: float
    findings: list[dict[str, Any]]

    def __repr__(self) -> str:
        return (
            f"<AnomalyResult: {self.n_anomalies:,} of {self.scores.shape[0]:,} rows "
            f"above {self.decision_threshold:.4g}>"
        )

    def __reduce__(self) -> tuple[Any, ...]:
        """Pickle NumPy arrays alone, so that the result opens without this device."""
        arrays = (to_host(array) for array in (self.scores, self.labels))
        return type(self), (*arrays, self.n_anomalies, self.decision_threshold, self.findings)

    def check(self) -> None:
        shape = check_floats("scores", self.scores, None)
        require(self.labels.shape == shape, "the labels do not match the scores")


class Fitted(NamedTuple):
    """What a fit gives."""

    pipeline: UnsupervisedPipeline
    projection: Projection
    result: AnomalyResult


class _View(NamedTuple):
    """Some features of the sample."""

    Z: HostArray
    seen: HostArray  # their places among all the features
    is_number: HostArray

    def numbers(self) -> "_View":
        own = np.flatnonzero(self.is_number)
        return _View(members.select(self.Z, own), self.seen[own], self.is_number[own])


def fit(
    X: Any, preprocessor: Any, config: AnomalyConfig, options: UnsupervisedConfig, journal: Journal
) -> Fitted:
    """Run the stages."""
    choose_backend(config.backend, HOST)  # a missing one is an error, not a member's failure
    with journal.stage("preprocess"):
        reader, table = Reader.fit(X, preprocessor, options)
        if journal.folder is not None:
            reader.refuse_to_save()  # now, not after the work
        sampled, sample = engineered_sample(reader, table, options.sample_rows)
    with journal.stage(f"fit_{config.mode}"):
        pipeline, sample_scores = _learn(reader, sample, table.n_rows, config, journal)
        scores = _score_all(pipeline, table, sampled, sample_scores, journal)
    with journal.stage("build_result"):
        pipeline, result = _conclude(pipeline, table, scores, config.contamination)
        projection = _map_axes(pipeline, sample, options.embedding_rows)
    if journal.folder is not None:
        with journal.stage("persist"):
            journal.persist(pipeline)
    return Fitted(pipeline, projection, result)


def engineered_sample(reader: Reader, table: Table, most: int) -> tuple[HostArray, HostArray]:
    """Return the positions of up to `most` rows, and their features on the host."""
    check_not_empty((table.n_rows, len(table.names)))
    positions, sample = table.sample(most, len(reader.features))
    check_model_size(sample.n_rows * len(reader.features), "sample_rows or the number of columns")
    features = reader.engineer(sample).block(0, sample.n_rows)
    if reader.encoding is None and not np.isfinite(features).all():
        assert isinstance(table, Matrix)
        raise table.rows.not_finite_error()
    return positions, features


def _learn(
    reader: Reader, sample: HostArray, n_rows: int, config: AnomalyConfig, journal: Journal
) -> tuple[UnsupervisedPipeline, HostArray]:
    """Return a pipeline that lacks only its threshold, and the scores of the sampled rows."""
    wide = sample.astype(np.float64, copy=False)
    usual = usual_range(wide)
    is_number = np.array([feature.role == "value" for feature in reader.features])
    baseline = fit_baseline(wide, usual, is_number)
    # Constant features would only dilute the detectors; the fences watch them.
    is_seen = baseline.deviation > 0
    is_seen |= reader.encoding is None or not is_seen.any()
    seen = np.flatnonzero(is_seen).astype(np.int32)
    view = _View(members.select(sample, seen), seen, is_number[seen])

    profile = Profile.of(view.Z, view.is_number, n_rows)
    served, scores, dropped = _fit_members(choose(profile, config), view, config, journal)
    ensemble = Ensemble([member for _, member in served])
    fences = fit_fences(wide, usual, scores)
    described = summary.describe_members(config, profile, served)
    if dropped:
        described["dropped_detectors"] = dropped
    pipeline = UnsupervisedPipeline(reader, ensemble, fences, baseline, summary=described)
    return pipeline, fences.lift(scores, Rows(wide))


def _fit_members(
    choices: list[Choice], view: _View, config: AnomalyConfig, journal: Journal
) -> tuple[list[tuple[Choice, Member]], HostArray, dict[str, str]]:
    """Return the members that could be fitted, their joint scores, and why the others failed."""
    is_auto = config.mode == "auto"
    seeds: list[Seed] = [config.random_state]
    if is_auto:
        seeds = generator(config.random_state).integers(2**31, size=len(choices)).tolist()
    served, scores, errors = [], [], {}
    for choice, seed in zip(choices, seeds, strict=True):
        journal.check_cancelled()
        name = choice.name
        detector = members.build_detector(
            name, choice.parameters, config.contamination, seed, config.backend
        )
        if journal.folder is not None:
            members.refuse_to_save(name, detector)  # now, not after the work
        Z, seen, _ = view.numbers() if choice.sees_numbers_only else view
        try:
            own = members.fit_detector(detector, Z)
        except Exception as error:
            if not is_auto:
                raise
            journal.log.info("dropped %s after %s", name, type(error).__name__)
            errors[name] = error
            continue
        member = Member.of(name, detector, seen)
        member = member.centred_on(own) if is_auto else member
        served.append((choice, member))
        scores.append(member.standardized(own))
    dropped = {name: f"{type(error).__name__}: {error}" for name, error in errors.items()}
    if not served:
        listed = "; ".join(f"{name}: {why}" for name, why in dropped.items())
        raise RuntimeError(f"Every detector failed ({listed})") from next(iter(errors.values()))
    return served, members.mean_of(scores), dropped


def _score_all(
    pipeline: UnsupervisedPipeline,
    table: Table,
    sampled: HostArray,
    sample_scores: HostArray,
    journal: Journal,
) -> HostArray:
    """Return every row's score: as known for the sampled rows, and as new data for the others."""
    scores, is_new = np.empty(table.n_rows), np.ones(table.n_rows, bool)
    is_new[sampled] = False
    # Picking rows out costs a copy on the host, which only a large sample makes up for.
    picks = pipeline.reader.encoding is not None and 8 * len(sampled) > table.n_rows
    for start, block in pipeline.blocks(table) if is_new.any() else ():
        journal.check_cancelled()
        own = slice(start, start + block.n_rows)
        if picks:
            scores[own][is_new[own]] = pipeline.score_block(block.take(np.flatnonzero(is_new[own])))
        else:
            scores[own] = pipeline.score_block(block)
    scores[sampled] = sample_scores
    # The threshold must fit the scores as the caller gets them.
    return scores.astype(table.home.widest_float, copy=False)


def _conclude(
    draft: UnsupervisedPipeline, table: Table, scores: HostArray, contamination: float
) -> tuple[UnsupervisedPipeline, AnomalyResult]:
    training = TrainingScores(scores)
    threshold, labels = fit_threshold(training, contamination)
    described = draft.summary | summary.describe_scores(scores, labels, contamination)
    if caveats := summary.list_caveats(described, draft.schema, _constant_columns(draft)):
        described["caveats"] = caveats
    pipeline = replace(
        draft,
        score_range=(training.low, training.high),
        summary=described,
        decision_threshold=threshold.value,
    )
    top = highest(scores, labels, _MOST_FINDINGS)
    found = pipeline.explainer.findings(table.take(top), scores[top], labels[top], 3)
    findings = [{"row": row, **each} for row, each in zip(top.tolist(), found, strict=True)]
    arrays = deliver(scores, table.home), deliver(labels, table.home)
    return pipeline, AnomalyResult(*arrays, int(labels.sum()), threshold.value, findings)


def highest(scores: HostArray, is_flagged: HostArray, most: int) -> HostArray:
    """Return the positions of up to `most` flagged rows, from the highest score down."""
    flagged = np.flatnonzero(is_flagged)
    return flagged[np.argsort(-scores[flagged], kind="stable")[:most]]


def _constant_columns(pipeline: UnsupervisedPipeline) -> list[Any]:
    varies: defaultdict[Any, bool] = defaultdict(bool)
    for feature, deviation in zip(
        pipeline.reader.features, pipeline.baseline.deviation.tolist(), strict=True
    ):
        varies[feature.source] |= deviation > 0 or feature.role == "era"
    steady = {field.name for field in pipeline.schema.fields if not field.moves_on}
    return [name for name in pipeline.schema.roles if name in steady and not varies[name]]


def _map_axes(pipeline: UnsupervisedPipeline, sample: HostArray, most: int) -> Projection:
    baseline = pipeline.baseline
    is_raw = (baseline.deviation > 0) & (pipeline.reader.encoding is None)
    rows = sample[:: -(-len(sample) // most)]
    return fit_projection(rows, baseline.mean, np.where(is_raw, baseline.deviation, 1.0))
