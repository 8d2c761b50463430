"""What a fit found in the training rows."""

from collections import Counter
from dataclasses import dataclass, field, fields, replace
from typing import Any, Self

from xpod._typing import Array, HostArray
from xpod.backends import backend_for, to_host
from xpod.savable import check_floats, require, saved_as

_ROWS_IN_A_GROUP = 5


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
    clear_threshold : float
        The score from which a flagged row is a clear case. A clean table has about none.
    groups : list of dict
        The reasons that several rows at or above that score share, the commonest first: the
        ``column``, the ``reason`` in a few words, ``n_rows``, and the five highest ``rows``.
        It covers the highest 2,000 of those rows, whether or not they are flagged.
    n_repeated : int
        The rows of a table on the host that repeat an earlier row in every column.
    """

    scores: Array
    labels: Array
    n_anomalies: int
    decision_threshold: float
    findings: list[dict[str, Any]]
    clear_threshold: float = float("inf")
    groups: list[dict[str, Any]] = field(default_factory=list)
    n_repeated: int = 0
    # Those of the highest 100 rows that a larger contamination would flag.
    further_findings: list[dict[str, Any]] = field(default_factory=list)

    @property
    def is_clear(self) -> Array:
        """For each row, whether it is a clear case."""
        with backend_for(self.scores).active():
            return (self.scores >= self.clear_threshold) & (self.labels == 1)

    @property
    def n_clear(self) -> int:
        """The number of clear cases. They are the highest of the flagged rows."""
        with (backend := backend_for(self.scores)).active():
            return int(backend.xp.count_nonzero(self.is_clear))

    def with_threshold(self, threshold: float, labels: Array) -> Self:
        """Return the result under another threshold."""
        count = int(backend_for(labels).xp.sum(labels))
        ranked = [*self.findings, *self.further_findings]
        return replace(
            self,
            labels=labels,
            n_anomalies=count,
            decision_threshold=threshold,
            findings=ranked[:count],
            further_findings=ranked[count:],
        )

    def __repr__(self) -> str:
        return (
            f"<AnomalyResult: {self.n_anomalies:,} of {self.scores.shape[0]:,} rows "
            f"above {self.decision_threshold:.4g}, {self.n_clear:,} of them clear>"
        )

    def __reduce__(self) -> tuple[Any, ...]:
        """Pickle NumPy arrays alone, so that the result opens without this device."""
        rest = (getattr(self, each.name) for each in fields(self)[2:])
        return type(self), (to_host(self.scores), to_host(self.labels), *rest)

    def check(self) -> None:
        shape = check_floats("scores", self.scores, None)
        require(self.labels.shape == shape, "the labels do not match the scores")
        require(isinstance(self.clear_threshold, float), "the clear threshold is missing")
        for entries in self.findings, self.groups, self.further_findings:
            require(
                type(entries) is list and all(type(each) is dict for each in entries),
                "a finding is missing",
            )


def highest(scores: Array, threshold: float, most: int) -> HostArray:
    """Return the positions of up to `most` rows above `threshold`, from the highest score down."""
    backend = backend_for(scores)
    xp, scores = backend.xp, backend.unsharded(scores)
    cut = max(threshold, float(backend.sort(scores)[max(0, scores.shape[0] - max(most, 1))]))
    (rows,) = xp.nonzero((scores >= cut) & (scores > threshold))
    order = xp.argsort(-backend.take(scores, rows), stable=True)
    return backend.to_host(backend.take(rows, order[: min(most, order.shape[0])]))


def group_rows(rows: list[int], reasons: list[tuple[Any, str]]) -> list[dict[str, Any]]:
    """Return the `groups` of rows, given from the highest down with their column and reason."""
    members: dict[tuple[Any, str], list[int]] = {}
    for row, reason in zip(rows, reasons, strict=True):
        members.setdefault(reason, []).append(row)
    return [
        {
            "column": column,
            "reason": kind,
            "n_rows": count,
            "rows": members[column, kind][:_ROWS_IN_A_GROUP],
        }
        for (column, kind), count in Counter(reasons).most_common()
        if count > 1 and kind
    ]
