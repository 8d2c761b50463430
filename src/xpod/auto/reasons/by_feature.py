"""The causes behind named detectors: each column's most deviant one-hot or scaled feature."""

import numpy as np

from xpod._typing import HostArray
from xpod.auto.features.baseline import Baseline
from xpod.auto.features.reading import Reader
from xpod.auto.reasons.causes import MATERIAL_Z, Cause, share_of_rows

_FIXED = {
    "other": ("a new value", "a rare or unseen value"),
    "clock": ("at an unusual time", "an unusual time of day"),
    "era": ("out of range", "far outside the training range"),
}


class FeatureExplainer:
    """Sets each feature against its training mean and deviation."""

    def __init__(self, reader: Reader, baseline: Baseline) -> None:
        self._reader, self._baseline, features = reader, baseline, reader.features
        fields = np.array([feature.field for feature in features])
        self._starts = np.flatnonzero(np.diff(fields, prepend=-1))
        self._is_level = np.array([each.role in ("level", "other") for each in features])

    def causes(self, values: HostArray, most: int) -> list[list[Cause]]:
        baseline = self._baseline
        z = baseline.z_scores(self._reader.encode(values))
        # A category is explained by the value that it has, not by one that it lacks.
        z[self._is_level & (z < 0)] = -0.0
        # Where no value is extreme, a number may still be at odds with the others.
        predicted, is_calm = np.zeros_like(z), np.abs(z).max(axis=1, initial=0) < MATERIAL_Z
        guesses, mismatches = baseline.given_the_others(z[is_calm])
        is_at_odds = np.zeros(z.shape, bool)
        is_at_odds[is_calm] = np.abs(mismatches) >= MATERIAL_Z
        predicted[is_at_odds], z[is_at_odds] = (
            each[is_at_odds[is_calm]] for each in (guesses, mismatches)
        )

        strength, ends = np.abs(z), [*self._starts[1:], z.shape[1]]
        by_field = np.maximum.reduceat(strength, self._starts, axis=1)
        ranked = np.argsort(-by_field, axis=1, kind="stable")[:, :most]
        chosen = np.empty_like(ranked)
        for field in np.unique(ranked):
            rows, ranks = np.nonzero(ranked == field)
            start = self._starts[field]
            chosen[rows, ranks] = start + strength[rows, start : ends[field]].argmax(axis=1)
        parts = (
            np.take_along_axis(each, chosen, 1).tolist() for each in (z, predicted, is_at_odds)
        )
        return [list(map(self._cause, *row)) for row in zip(chosen.tolist(), *parts, strict=True)]

    def _cause(self, place: int, z: float, predicted: float, is_at_odds: bool) -> Cause:
        feature, deviation = self._reader.features[place], float(self._baseline.deviation[place])
        role, levels = feature.role, self._reader.schema.fields[feature.field].levels
        expected: str | float | None = levels[0] if levels else None
        if role == "value":
            center, scale = feature.parameters
            expected = center + scale * (float(self._baseline.mean[place]) + predicted * deviation)
        cause, size = Cause(feature.field, feature.name, z, expected), "high" if z > 0 else "low"
        if not cause.is_material:
            return cause
        if role in _FIXED:
            kind, remark = _FIXED[role]
        elif role == "value" and deviation:
            by_itself = f"z = {z:+.1f}" if abs(z) < 1e4 else f"z = {z:+.1e}"
            kind = f"too {size}"
            remark = f"{size} given the other columns" if is_at_odds else by_itself
        else:  # the feature has two values, and the z-score of one tells its share
            kind = "missing" if role == "missing" and z > 0 else "a rare value"
            remark = share_of_rows(1 / (1 + z * z) if deviation else 0)
            remark = f"a {'weekend' if z > 0 else 'weekday'}, " * (role == "weekend") + remark
        return cause._replace(kind=kind, remark=remark)
