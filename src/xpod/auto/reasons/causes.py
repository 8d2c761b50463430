"""A cause of a row's score, and the findings and reasons that causes make."""

from typing import Any, NamedTuple, Protocol

import numpy as np

from xpod._typing import HostArray
from xpod.columns.schema import Schema
from xpod.data.names import name_of
from xpod.data.table import Table
from xpod.messages import quoted

MATERIAL_Z = 3.0
IN_A_REASON = 3  # the most causes that one reason names


class Cause(NamedTuple):
    """What is odd about one cell. Only a material one needs its `kind` and `remark`."""

    field: int  # its place in the schema
    feature: str
    z: float
    expected: Any  # fit for JSON
    kind: str = ""  # a few words, which rows with a like reason share
    remark: str = ""

    @property
    def is_material(self) -> bool:
        return abs(self.z) >= MATERIAL_Z


class Explainer(Protocol):
    """Finds the causes behind one kind of ensemble."""

    def causes(self, values: HostArray, most: int) -> list[list[Cause]]:
        """Return up to `most` for each row, one for a field, in order of ``abs(z)``."""


def findings(
    schema: Schema,
    block: Table,
    causes: list[list[Cause]],
    scores: HostArray,
    labels: HostArray,
    clear_threshold: float,
) -> list[dict[str, Any]]:
    """Return the dict of `UnsupervisedPipeline.explain_rows` for each row."""
    index, found = block.labels(), []
    for row, cells in enumerate(_with_cells(schema, block, causes)):
        label, score = int(labels[row]), float(scores[row])
        features = [
            {
                "feature": cause.feature,
                "source_column": schema.fields[cause.field].name,
                "z_score": cause.z,
                "value": value,
                "expected": cause.expected,
            }
            for cause, value in cells
        ]
        finding = {
            "label": label,
            "score": score,
            "is_clear": bool(label and score >= clear_threshold),
            "top_features": features,
            "expected": features[0]["expected"] if features else None,
            "narrative": _narrative(schema, label, cells),
        }
        found.append(finding if index is None else {"index": index[row], **finding})
    return found


def reasons(schema: Schema, block: Table, causes: list[list[Cause]]) -> list[str]:
    """Return one short line for each flagged row."""
    told = [[cause for cause in own if cause.is_material] or own[:2] for own in causes]
    return [
        _standing_out(schema, cells) or f"no extreme value; least usual: {_together(schema, cells)}"
        for cells in _with_cells(schema, block, told)
    ]


def quote(value: Any) -> str:
    """Return a cell as a reason shows it."""
    if isinstance(value, float):
        return f"{value:.15g}" if abs(value) < 1e15 and value % 1 == 0 else f"{value:.7g}"
    return quoted(value) if isinstance(value, str) else str(value)


def share_of_rows(share: float) -> str:
    """Return how often the training held something."""
    return f"as in {100 * share:.2g}% of the training rows" if share else "never so in training"


def _with_cells(
    schema: Schema, block: Table, causes: list[list[Cause]]
) -> list[list[tuple[Cause, Any]]]:
    """Pair each cause with its cell. A column is read once, and only in the rows that need it."""
    wanted: dict[int, list[int]] = {}
    for row, own in enumerate(causes):
        for cause in own:
            wanted.setdefault(cause.field, []).append(row)
    cells = {
        field: iter(schema.parser(block.take(np.array(rows))).cells(schema.fields[field]))
        for field, rows in wanted.items()
    }
    return [[(cause, next(cells[cause.field])) for cause in own] for own in causes]


def _narrative(schema: Schema, label: int, cells: list[tuple[Cause, Any]]) -> str:
    standing_out = _standing_out(schema, cells)
    calm = f"No feature deviates materially (every |z| is under {MATERIAL_Z:g})"
    if not label:
        return "Not flagged." if standing_out else f"Not flagged. {calm}."
    if standing_out:
        return f"Flagged as an anomaly. What stands out: {standing_out}."
    return f"Flagged as an anomaly. {calm}; the combination is unusual: {_together(schema, cells)}."


def _standing_out(schema: Schema, cells: list[tuple[Cause, Any]]) -> str:
    material = [(cause, value) for cause, value in cells if cause.is_material]
    return "; ".join(
        [f"{_cell(schema, cause, value)}, {cause.remark}" for cause, value in material]
    )


def _together(schema: Schema, cells: list[tuple[Cause, Any]]) -> str:
    return " and ".join([_cell(schema, *cell) for cell in cells[:2]])


def _cell(schema: Schema, cause: Cause, value: Any) -> str:
    name = name_of(schema.fields[cause.field].name)
    if value is None:
        return f"{name} is missing"
    return f"{name} = {quote(value)}" + " (taken as missing)" * (cause.kind == "missing")
