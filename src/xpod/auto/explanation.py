"""Say in the table's own terms what is odd about a row."""

from itertools import pairwise
from typing import Any, NamedTuple

import numpy as np

from xpod._typing import HostArray
from xpod.auto.baseline import Baseline
from xpod.auto.reading import Reader
from xpod.data.names import name_of
from xpod.data.table import Table

MATERIAL_Z = 3.0
_IN_A_REASON = 3
_LONGEST_TEXT = 40
_UNUSUAL = "no extreme value; least usual: "
_FIXED_REMARKS = {
    "other": "a rare or unseen value",
    "clock": "an unusual time of day",
    "era": "far from the training dates",
}


class Cause(NamedTuple):
    """One feature of one row."""

    feature: int
    z: float
    value: Any  # in the source column


class Explainer:
    """Ranks the source columns of each row by the z-score of their most deviant feature."""

    def __init__(self, reader: Reader, baseline: Baseline) -> None:
        self._reader, self._baseline, self._features = reader, baseline, reader.features
        sources = [feature.source for feature in self._features]
        is_first = [True, *(a != b for a, b in pairwise(sources))]
        self._starts = np.flatnonzero(is_first)  # of each source column's features
        self._names = list(map(name_of, sources))
        self._is_level = np.array([each.role in ("level", "other") for each in self._features])

    def findings(
        self, block: Table, scores: HostArray, labels: HostArray, top_k: int
    ) -> list[dict[str, Any]]:
        """Return a dict for each row."""
        z = self._z_scores(block)
        causes = self._top(block, z, top_k, 0)
        rows = zip(
            scores.tolist(), labels.tolist(), causes, self._mismatches(block, z), strict=True
        )
        findings = [
            {
                "label": label,
                "score": score,
                "top_features": [self._entry(cause) for cause in own],
                "narrative": self._narrative(label, own, mismatches),
            }
            for score, label, own, mismatches in rows
        ]
        if (index := block.labels()) is None:
            return findings
        return [{"index": name, **each} for name, each in zip(index, findings, strict=True)]

    def reasons(self, block: Table) -> list[str]:
        """Return one short line for each row."""
        z = self._z_scores(block)
        reasons = [self._listed(own) for own in self._top(block, z, _IN_A_REASON, MATERIAL_Z)]
        quiet = np.flatnonzero([not reason for reason in reasons])
        block, z = block.take(quiet), z[quiet]
        rest = zip(quiet, self._mismatches(block, z), self._top(block, z, 2, 0), strict=True)
        for row, mismatches, largest in rest:
            reasons[row] = mismatches or _UNUSUAL + " and ".join(map(self._cell, largest))
        return reasons

    def _z_scores(self, block: Table) -> HostArray:
        return self._baseline.z_scores(self._reader.engineer(block).block(0, block.n_rows))

    def _top(self, block: Table, z: HostArray, most: int, least_z: float) -> list[list[Cause]]:
        """Return for each row its `most` strongest causes, of those that reach `least_z`."""
        # A category is explained by the value that it has, not by one that it lacks.
        strength = np.where(self._is_level & (z < 0), -1, np.abs(z))
        by_source = np.maximum.reduceat(strength, self._starts, axis=1)
        ranked = np.argsort(-by_source, axis=1, kind="stable")[:, :most]
        rows, ranks = np.nonzero(np.take_along_axis(by_source, ranked, 1) >= least_z)
        sources = ranked[rows, ranks]
        features, values = np.empty(len(rows), np.intp), np.empty(len(rows), object)
        schema = self._reader.schema
        ends = [*self._starts[1:], z.shape[1]]
        for source in np.unique(sources):
            own, start = np.flatnonzero(sources == source), self._starts[source]
            features[own] = start + strength[rows[own], start : ends[source]].argmax(axis=1)
            values[own] = schema.parser(block.take(rows[own])).cells(schema.fields[source])
        causes: list[list[Cause]] = [[] for _ in z]
        found = map(Cause, features.tolist(), z[rows, features].tolist(), values.tolist())
        for row, cause in zip(rows.tolist(), found, strict=True):
            causes[row].append(cause)
        return causes

    def _mismatches(self, block: Table, z: HostArray) -> list[str]:
        """Return for each row the numbers that are at odds with its other numbers, as text."""
        return [
            "; ".join(
                f"{self._cell(cause)} ({'high' if cause.z > 0 else 'low'} given the other columns)"
                for cause in own
                if cause.value is not None
            )
            for own in self._top(block, self._baseline.surprises(z), 2, MATERIAL_Z)
        ]

    def _entry(self, cause: Cause) -> dict[str, Any]:
        name, source, _ = self._features[cause.feature]
        return {"feature": name, "source_column": source, "z_score": cause.z, "value": cause.value}

    def _narrative(self, label: int, causes: list[Cause], mismatches: str) -> str:
        verdict = "Flagged as an anomaly." if label else "Not flagged."
        if material := [cause for cause in causes if abs(cause.z) >= MATERIAL_Z]:
            return f"{verdict} What stands out: {self._listed(material)}."
        calm = f"{verdict} No feature deviates materially (every |z| is under {MATERIAL_Z:g})"
        if not label:
            return f"{calm}."
        return f"{calm}; the combination is unusual{': ' * bool(mismatches)}{mismatches}."

    def _listed(self, causes: list[Cause]) -> str:
        return "; ".join([f"{self._cell(cause)} ({self._remark(cause)})" for cause in causes])

    def _cell(self, cause: Cause) -> str:
        name, value = self._names[cause.feature], cause.value
        if isinstance(value, float):
            return f"{name} = {value:{'.15g' if value % 1 == 0 else '.7g'}}"
        if isinstance(value, str):
            return f"{name} = {value[:_LONGEST_TEXT] + '...' * (len(value) > _LONGEST_TEXT)!r}"
        return f"{name} is missing" if value is None else f"{name} = {value}"

    def _remark(self, cause: Cause) -> str:
        """Return what is odd about a material cause."""
        role, z = self._features[cause.feature].role, cause.z
        if role == "era" and not isinstance(cause.value, str):
            return "out of its range"
        if role in _FIXED_REMARKS:
            return _FIXED_REMARKS[role]
        if role == "missing" and z > 0 and cause.value is not None:
            return "not usable, so taken as missing"
        if self._baseline.deviation[cause.feature] == 0:
            return "never so in training"
        if role == "value":
            return f"z = {z:+.1f}" if abs(z) < 1e4 else f"z = {z:+.1e}"
        # The other features have two values, and the z-score of one tells its share.
        share = f"{100 / (1 + z * z):.2g}%"
        if role == "weekend":
            return f"a {'weekend' if z > 0 else 'weekday'}, like {share} of the training rows"
        if role == "missing" and cause.value is not None:
            return f"present, as in {share} of the training rows"
        return f"as in {share} of the training rows"
