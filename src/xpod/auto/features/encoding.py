"""All the one-hot and scaled features of a table, computed where its values are."""

import math
from collections import Counter
from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from typing import Any, Self

import numpy as np

from xpod._typing import Array, HostArray
from xpod.auto.config import UnsupervisedConfig
from xpod.auto.features.encoders import Encoder, Feature, fit_encoder, is_weekend, time_of_day
from xpod.backends import backend_for, to_host
from xpod.columns.schema import Schema
from xpod.columns.tables import fit_schema
from xpod.data.table import Table
from xpod.savable import require, saved_as

_LARGEST = 1e15  # its square is finite in float32, which a backend may be limited to


def _scaled(xp: Any, values: Array, center: Array, scale: Array) -> Array:
    return xp.clip((values - center) / scale, -_LARGEST, _LARGEST)


# For each role, the feature from the values and the feature's two parameters.
_FORMULAS: dict[str, Callable[[Any, Array, Array, Array], Array]] = {
    "value": _scaled,
    "flag": _scaled,
    "level": lambda xp, codes, own, _: codes == own,
    "other": lambda xp, codes, count, _: (codes < 0) | (codes >= count),
    "clock": lambda xp, seconds, phase, _: xp.sin(time_of_day(seconds) * math.tau + phase),
    "weekend": lambda xp, seconds, *_: is_weekend(seconds),
    "era": lambda xp, values, low, high: (values < low) | (values > high),
    "missing": lambda xp, values, *_: xp.zeros_like(values),
}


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
        sample = to_host(schema.read(table.sample(config.sample_rows)[1])).astype(np.float64)
        with np.errstate(all="ignore"):
            pairs = zip(schema.fields, sample.T, strict=True)
            return cls(schema, [fit_encoder(*pair, config.max_categories) for pair in pairs])

    @cached_property
    def features(self) -> list[Feature]:
        seen: Counter[str] = Counter()
        features = []
        for field, encoder in enumerate(self.encoders):
            for feature in encoder.features():
                seen[feature.name] += 1  # a column may be named like another's feature
                suffix = f"#{seen[feature.name]}" * (seen[feature.name] > 1)
                features.append(feature._replace(name=feature.name + suffix, field=field))
        return features

    @cached_property
    def _plan(self) -> tuple[dict[str, list[HostArray]], HostArray]:
        """Return each role's fields and parameters, and where its features then belong."""
        roles: dict[str, list[int]] = {}
        for place, feature in enumerate(self.features):
            roles.setdefault(feature.role, []).append(place)
        fields = np.array([feature.field for feature in self.features])
        parameters = np.array([feature.parameters for feature in self.features], float)
        first, second = parameters.T[..., None]
        plan = {role: [fields[own], first[own], second[own]] for role, own in roles.items()}
        return plan, np.argsort(np.concat(list(roles.values())))

    @np.errstate(all="ignore")
    def encode(self, values: Array) -> Array:
        """Return the features (rows, features) of what the schema has read."""
        backend, (plan, order) = backend_for(values), self._plan
        xp, parts = backend.xp, []
        by_field = xp.astype(values.T, getattr(xp, backend.widest_float.name), copy=False)
        for role, arrays in plan.items():
            fields, first, second = map(backend.from_host, arrays)
            own = backend.take(by_field, fields)
            found = xp.astype(_FORMULAS[role](xp, own, first, second), own.dtype, copy=False)
            parts.append(xp.where(xp.isfinite(own), found, float(role == "missing")))
        return backend.take(xp.concat(parts), backend.from_host(order)).T

    def check(self) -> None:
        require(isinstance(self.schema, Schema), "the schema is missing")
        require(all(isinstance(each, Encoder) for each in self.encoders), "an encoder is missing")
        names = [field.name for field in self.schema.fields]
        require([each.column for each in self.encoders] == names, "a column is unknown")
