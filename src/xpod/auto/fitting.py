"""The stages of a fit. Everything is learnt from one sample, and then all rows are scored."""

from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from xpod._typing import Array, HostArray
from xpod.auto import summary
from xpod.auto.config import AnomalyConfig, UnsupervisedConfig
from xpod.auto.drift import fit_profile
from xpod.auto.ensemble import default, named
from xpod.auto.features.embedding import Projection, fit_projection
from xpod.auto.features.reading import Reader
from xpod.auto.journal import Journal
from xpod.auto.outputs import persist
from xpod.auto.pipeline import UnsupervisedPipeline
from xpod.auto.reasons import causes
from xpod.auto.repeats import count_repeated, row_keys
from xpod.auto.result import AnomalyResult, group_rows, highest
from xpod.backends import HOST, backend_for, choose_backend, to_host
from xpod.data.table import Table
from xpod.engine.checks import check_model_size, check_not_empty
from xpod.engine.executor import Executor
from xpod.engine.left_out import known_rows
from xpod.engine.placement import deliver, to_device
from xpod.engine.thresholds import fit_threshold
from xpod.engine.training import TrainingScores
from xpod.kernels.fingerprints import substitute

_MOST_FINDINGS, _MOST_GROUPED = 100, 2000


class Fitted(NamedTuple):
    """What a fit gives."""

    pipeline: UnsupervisedPipeline
    projection: Projection
    result: AnomalyResult

    def with_threshold(self, threshold: float, labels: Array, contamination: float) -> "Fitted":
        """Return the fit under another threshold, which flags about that share of the rows."""
        pipeline, result = self.pipeline, self.result.with_threshold(threshold, labels)
        described = summary.with_outcome(pipeline.summary, result, contamination)
        pipeline = replace(pipeline, summary=described, decision_threshold=threshold)
        return Fitted(pipeline, self.projection, result)


def fit(
    X: Any, preprocessor: Any, config: AnomalyConfig, options: UnsupervisedConfig, journal: Journal
) -> Fitted:
    """Run the stages. `preprocessor` is DEFAULT_PREPROCESSOR, None or a transformer."""
    choose_backend(config.backend, HOST)  # a missing one is an error, not a member's failure
    with journal.stage("preprocess"):
        reader, table = Reader.fit(X, preprocessor, options)
        if journal.folder is not None:
            reader.refuse_to_save()  # now, not after the work
        sample = read_sample(reader, table, options.sample_rows)
    with table.home.active():
        on_host = to_host(sample)
        with journal.stage(f"fit_{config.mode}"):
            pipeline, sample_scores = _learn(reader, on_host, table, config, journal)
            scores, keys = _score_all(pipeline, table, sample, sample_scores, journal)
        with journal.stage("build_result"):
            training = TrainingScores(deliver(scores, table.home))
            pipeline.score_range = training.low, training.high
            result = _draft_result(
                pipeline, table, training.scores, count_repeated(table, reader.schema, keys)
            )
            projection = fit_projection(reader, on_host, options.embedding_rows)
            rule, labels = fit_threshold(training, config.contamination)
            fitted = Fitted(pipeline, projection, result).with_threshold(
                rule.value, labels, config.contamination
            )
    if journal.folder is not None:
        with journal.stage("persist"):
            persist(fitted.pipeline, journal)
    return fitted


def read_sample(reader: Reader, table: Table, most: int) -> Array:
    """Return the values of up to `most` rows, where the table is."""
    check_not_empty((table.n_rows, len(table.names)))
    sample = table.sample(most, len(reader.features))[1]
    check_model_size(sample.n_rows * len(reader.features), "sample_rows or the number of columns")
    try:
        return reader.read(sample)
    except ValueError:
        reader.read(table)  # the same error, with the row's number in the whole table
        raise


def _learn(
    reader: Reader, sample: HostArray, table: Table, config: AnomalyConfig, journal: Journal
) -> tuple[UnsupervisedPipeline, HostArray]:
    """Return a pipeline that lacks only its threshold, and the scores of the sampled rows."""
    # The sample is on the host, but the scoring of a table on a GPU stays there.
    backend = config.backend or (table.home.name if table.home.is_accelerator else None)
    ensemble: default.DefaultEnsemble | named.NamedEnsemble
    if config.mode == "auto" and config.router == "xpod":
        ensemble, scores = default.DefaultEnsemble.fit(
            reader, sample, config.random_state, Executor(backend)
        )
        members, rule = {"detectors": ensemble.describe(len(sample))}, default.SCORING_RULE
    else:
        ensemble, scores, members = named.NamedEnsemble.fit(
            reader, sample, table.n_rows, config, backend, journal
        )
        rule = named.SCORING_RULE
    described = summary.describe_fit(config, members, rule, reader.schema, sample)
    profile = fit_profile(reader.schema.fields, sample)
    pipeline = UnsupervisedPipeline(reader, ensemble, profile, described, backend=config.backend)
    return pipeline, scores


def _score_all(
    pipeline: UnsupervisedPipeline,
    table: Table,
    sample: Array,
    sample_scores: HostArray,
    journal: Journal,
) -> tuple[Array, Array]:
    """Return every row's score and key. A sampled row and its copies have its known score."""
    home, keys = backend_for(sample), row_keys(sample)
    if len(sample_scores) == table.n_rows:
        return sample_scores, keys
    known = to_device(known_rows(to_host(keys), sample_scores), home, home.widest_float)
    parts = []
    for block in pipeline.blocks(table):
        journal.check_cancelled()
        values = pipeline.reader.read(block)
        keys = row_keys(values)
        if home is HOST:  # a device would wait, or compile again, for the number of other rows
            scores = substitute(np.full(len(keys), np.inf), keys, known)
            if (is_new := scores == np.inf).any():
                scores[is_new] = pipeline.score_values(values if is_new.all() else values[is_new])
        else:
            scores = substitute(pipeline.score_values(values), keys, known)
        parts.append((scores, keys))
    scores, keys = map(home.xp.concat, zip(*parts, strict=True))
    return scores, keys


def _draft_result(
    pipeline: UnsupervisedPipeline, table: Table, scores: Array, n_repeated: int
) -> AnomalyResult:
    """Return a result with the findings of the highest rows, which a threshold then completes."""
    backend, clear = backend_for(scores), pipeline.clear_threshold
    n_clear = int(backend.xp.count_nonzero(scores >= clear))
    top = highest(scores, -np.inf, min(max(n_clear, _MOST_FINDINGS), _MOST_GROUPED))
    values, schema = pipeline.reader.read(table.take(top)), pipeline.schema
    found = pipeline.find_causes(values[: min(len(top), _MOST_FINDINGS), :], causes.IN_A_REASON)
    others = pipeline.find_causes(values[_MOST_FINDINGS:, :], 1) if len(top) > len(found) else []
    first = [(schema.fields[own[0].field].name, own[0].kind) for own in [*found, *others][:n_clear]]
    groups = group_rows(top[:n_clear].tolist(), first)

    top = top[:_MOST_FINDINGS]
    own = to_host(backend.take(backend.unsharded(scores), backend.hold(top)))
    findings = causes.findings(schema, table.take(top), found, own, np.ones(len(top)), clear)
    findings = [{"row": row, **each} for row, each in zip(top.tolist(), findings, strict=True)]
    return AnomalyResult(scores, None, 0, np.inf, findings, clear, groups, n_repeated)
