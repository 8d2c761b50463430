"""Turn the records of older files into today's, so that no other module knows an old format.

To change what a class saves, add a function here under the name that the class had in format 1.
It gets the old fields and returns the new record, which may be of another class. Inner records
are migrated before the one that holds them, and one without a migration stays as it is. The
loader then builds and checks the result like any other file.
"""

from collections.abc import Callable
from functools import partial
from typing import Any, NamedTuple, TypeAlias

import numpy as np

FORMAT_VERSION = 2

Fields: TypeAlias = dict[str, Any]


class Record(NamedTuple):
    """A saved object before it is built: the name given to `saved_as`, and its fields."""

    name: str
    fields: Fields


Migration: TypeAlias = Callable[[Fields], Record]
_MIGRATIONS: dict[tuple[int, str], list[Migration]] = {}


def migrate(record: Record, version: int) -> Record:
    """Return today's form of a record from a file of this format version."""
    for step in range(version, FORMAT_VERSION):
        for migration in _MIGRATIONS.get((step, record.name), ()):
            record = migration(record.fields)
    return record


def migrates(name: str, version: int = 1) -> Callable[[Migration], Migration]:
    """Register the function that takes a record from `version` to the next one.

    Several for one name run in the order in which they stand here.
    """

    def register(migration: Migration) -> Migration:
        _MIGRATIONS.setdefault((version, name), []).append(migration)
        return migration

    return register


# Columns


@migrates("auto.encoding")
def _encoding(old: Fields) -> Record:
    """Move what the encoders knew about cells into a schema. Python did not fold case."""
    columns = []
    for kind, own in old["encoders"]:
        role = {"auto.category": "category", "auto.moment": "date"}.get(kind, "number")
        column = {
            "name": own["column"],
            "role": "boolean" if own.get("is_flag") else role,
            "levels": own.get("levels", ()),
            "folds_case": False,
            "zone": own.pop("time_zone", None),
        }
        columns.append(Record("columns.field", column))
    schema = {name: old[name] for name in ("names", "left_out", "notes")} | {"fields": columns}
    new = {"schema": Record("columns.schema", schema), "encoders": old["encoders"]}
    return Record("auto.encoding", new)


@migrates("auto.pipeline")
def _pipeline(old: Fields) -> Record:
    """Put in the schema what ``xpod fit`` noted in the metadata about reading its file."""
    new = {name.removeprefix("_"): value for name, value in old.items()}
    if (noted := new["metadata"].pop("xpod_reading", None)) is not None:
        schema = new["reader"].fields["encoding"].fields["schema"].fields
        schema["missing"], schema["has_names"] = tuple(noted["missing"]), noted["has_header"]
        schema["separator"] = noted["separator"]
        for _, column in schema["fields"]:
            spelling = noted["spellings"].get(column["name"]) or None
            if column["role"] == "category" and noted["kinds"].get(column["name"]) == "number":
                spelling = spelling or "."
            column |= {"folds_case": True, "spelling": spelling}
    return Record("auto.pipeline", new)


@migrates("auto.member")
def _member(old: Fields) -> Record:
    """Keep only the record of a member's detector."""
    detector = old.pop("detector").fields
    own = {"model": detector["fitted"]["model"], "n_jobs": detector["parameters"]["n_jobs"]}
    return Record("auto.member", old | own)


@migrates("auto.pipeline")
def _named_ensemble(old: Fields) -> Record:
    """Every ensemble was one of named detectors. Its baseline serves as the profile."""
    parts = {name: old.pop(name) for name in ("fences", "baseline")}
    old["ensemble"] = Record("auto.named_ensemble", old["ensemble"].fields | parts)
    reader, baseline = old["reader"].fields, parts["baseline"].fields
    encoders = [Record("auto.number", {"center": 0.0, "scale": 1.0})] * len(reader["names"])
    if reader["encoding"] is not None:
        encoders = reader["encoding"].fields["encoders"]
    profile, first = np.array([[0.0], [-1e38], [1e38]]).repeat(len(encoders), axis=1), 0
    for place, (kind, own) in enumerate(encoders):
        if kind == "auto.number":
            reach = np.array([-2, 2]) * baseline["deviation"][first] + baseline["mean"][first]
            profile[1:, place] = np.nan_to_num(reach * own["scale"] + own["center"])
        first += (
            1 + len(own.get("levels", ())) + 2 * own.get("has_clock", 0) + own.get("has_week", 0)
        )
        if reader["encoding"] is not None:  # the last feature of each column marks its gaps
            profile[0, place], first = baseline["mean"][first], first + 1
    fields = dict(zip(("gaps", "low", "high"), map(np.copy, profile), strict=True))
    return Record("auto.pipeline", old | {"profile": Record("auto.profile", fields)})


# Streams


@migrates("stream.alarm")
def _alarm(fields: Fields) -> Record:
    return Record("stream.alarm", fields | {"budget": Record("stream.budget", {})})


@migrates("stream.sliding_window")
def _sliding_window(fields: Fields) -> Record:
    """Release 0.1.0 had no fences. It only noticed a change in a constant feature."""
    fields = fields | {"parameters": fields["parameters"] | {"fences": False}}
    if "window" in fields:
        window, constants = fields["window"], fields.pop("constants")
        names = "center", "per_below", "per_above", "per_step", "wanders", "rarity"
        fences = {name: np.zeros(window.shape[1]) for name in names}
        if constants is not None:
            columns = constants.fields["columns"]
            fences["center"][columns] = constants.fields["values"]
            fences["rarity"][columns] = constants.fields["least_score"]
        fields |= {
            "recent": np.full((2, window.shape[1]), np.nan),
            "fitted_on": None if fields["fitted"] is None else window,
            "fences": Record("stream.fences", fences),
        }
    return Record("stream.sliding_window", fields)


# Series


def _series_detector(name: str, old: Fields) -> Record:
    """Turn the channels' names into a schema. There was one series, whose causes are unknown."""
    if (fitted := old.get("fitted")) is not None:
        names = fitted.pop("channel_names")
        columns = [Record("columns.field", {"name": n, "role": "number"}) for n in names or ()]
        schema = names and Record("columns.schema", {"names": names, "fields": columns})
        fitted |= {"schema": schema, "groups": None, "causes": None}
    return Record(name, old)


for _name in ("arima", "autoencoder", "black_forest", "consensus", "dwt_mlead", "lstm", "windowed"):
    migrates(f"series.{_name}")(partial(_series_detector, f"series.{_name}"))


@migrates("record.consensus")
def _series_consensus(old: Fields) -> Record:
    """Make a fleet of one series, whose score is the mean of a summary and a forecast per scale."""
    forecast, scales = old["forecast"].fields, [scale.fields for scale in old["scales"]]
    gaussian = {name: part[None] for name, part in forecast["gaussian"].fields.items()}
    linear = {
        "weights": forecast["forecaster"].fields["weights"][None],
        "gaussian": Record("record.gaussian", gaussian),
        "typical": forecast["typical"][None],
    }
    n_channels = linear["weights"].shape[2]
    consensus = {
        "forecast": Record("record.autoregressions", linear),
        "scales": [_series_scale(scale, n_channels, 0.5 / len(scales)) for scale in scales],
        "lengths": np.ones(1),
        "spikes": None,
    }
    baseline = dict.fromkeys(["growth", "rhythm", "wait", "run_limits", "tail"])
    fleet = {
        "baselines": [Record("record.series_baseline", baseline | {"units": forecast["units"]})],
        "cohorts": [Record("record.series_consensus", consensus)],
        "cohort_of": np.zeros(1, np.int32),
        "units": np.ones(1),
        "window": scales[-1]["window"] // 2,
    }
    return Record("record.series_fleet", fleet)


def _series_scale(old: Fields, n_channels: int, weight: float) -> Record:
    """Put LeSiNN's subsamples back into the units of the summaries."""
    lesinn = old["summaries"].fields
    scaling, sets = lesinn["scaling"].fields, lesinn["subsamples"].fields
    points = sets["points"] + (scaling["center"] + scaling["residual"]) * scaling["factor"]
    stored = {"points": points[None, None], "factor": scaling["factor"][None, None]}
    parts = {
        "summary": {name: part * lesinn["unit"] for name, part in stored.items()},
        "forecast": dict.fromkeys([*stored, "starts"]),
    }
    parts["summary"]["starts"] = np.zeros((1, 1, *points.shape[:2]))
    views = {}
    for (kind, own), median, spread in zip(
        parts.items(), old["medians"], old["spreads"], strict=True
    ):
        numbers = {"median": median, "spread": spread, "weight": weight, "peak_weight": 0.0}
        own |= {name: np.array([number], float) for name, number in numbers.items()}
        own["usual"] = np.zeros((1, 1 if kind == "summary" else n_channels))
        views[kind] = Record("record.series_view", own)
    new = {"window": old["window"], "stride": 1, "levels": None, "views": views}
    return Record("record.series_scale", new | {"apart": np.zeros(1), "tolerance": np.zeros(1)})
