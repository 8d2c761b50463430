"""Read a new file in the way that a model's training file was read."""

from collections.abc import Callable
from typing import TYPE_CHECKING, Any

import polars as pl

from xpod.cli.tables.columns import Typist
from xpod.cli.tables.loading import Loaded
from xpod.cli.tables.source import Source
from xpod.cli.tables.spellings import DATE, NUMBER, TRUTH

if TYPE_CHECKING:
    from xpod.auto import UnsupervisedPipeline

_KEY = "xpod_reading"  # in a pipeline's metadata
_KINDS = {"number": NUMBER, "date": DATE, "boolean": TRUTH}


def reading_notes(loaded: Loaded) -> dict[str, Any]:
    """Return the metadata with which `match` reads other files alike."""
    typist, cells = loaded.typist, loaded.rows.cells
    columns = typist.columns.items()
    notes = {
        "has_header": loaded.source.has_header,
        "missing": typist.further_gaps,
        "texts": [name for name, c in columns if c is None and cells[name].dtype == pl.String],
        "spellings": {name: c.spellings[0] for name, c in columns if c and len(c.spellings) == 1},
    }
    return {_KEY: notes}


def match(
    pipeline: "UnsupervisedPipeline", source: Source, typist: Typist
) -> Callable[[pl.DataFrame], pl.DataFrame]:
    """Tell `typist` what the model expects. Return what gives its values the model's names."""
    notes, reader = pipeline.metadata.get(_KEY, {}), pipeline._reader
    used, fitted = pipeline.columns_used, reader.names
    is_named = all(isinstance(name, str) for name in fitted)
    if is_named and notes.get("has_header", True) and source.has_header:
        own = {name: source.require(name, "the model") for name in used}
    elif len(source.names) == len(fitted):
        own = dict(zip(fitted, source.names, strict=True))
    else:
        raise ValueError(
            f"{source.path} has {len(source.names)} columns, but the model was fitted on "
            f"{len(fitted)}. Without a header on both sides, columns match by position."
        )
    typist.add_gaps(notes.get("missing", []))
    for name, column in own.items():
        is_text = name not in used or name in notes.get("texts", [])
        typist.expect(column, None if is_text else _KINDS.get(used[name]))
        typist.fallbacks[column] = notes.get("spellings", {}).get(name)
    for encoder in reader.encoding.encoders if reader.encoding else ():
        typist.labels[own[encoder.column]] = list(getattr(encoder, "levels", ()))
    return lambda values: pl.DataFrame({str(name): values[own[name]] for name in own})
