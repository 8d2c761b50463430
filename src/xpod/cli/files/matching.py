"""Read a new file in the way that a model's training file was read."""

from collections.abc import Callable
from typing import TYPE_CHECKING, Any

import polars as pl

from xpod.cli.files.columns import Typist
from xpod.cli.files.loading import Loaded
from xpod.cli.files.source import Source
from xpod.cli.files.spellings import DATE, NUMBER, TRUTH

if TYPE_CHECKING:
    from xpod.auto import UnsupervisedPipeline

_KEY = "xpod_reading"  # in a pipeline's metadata
_KINDS = {"number": NUMBER, "date": DATE, "boolean": TRUTH}


def reading_notes(loaded: Loaded) -> dict[str, Any]:
    """Return the metadata with which `match` reads other files alike."""
    typist, cells = loaded.typist, loaded.rows.cells
    kinds = {kind: name for name, kind in _KINDS.items()}
    texts = {n: column for n, column in typist.columns.items() if cells[n].dtype == pl.String}
    notes = {
        "has_header": loaded.source.has_header,
        "separator": loaded.source.separator,
        "missing": typist.further_gaps,
        # A model's own kinds differ: it takes the numbers of store_id for categories.
        "kinds": {name: kinds[column.kind] if column else "text" for name, column in texts.items()},
        "spellings": {n: c.spellings[0] for n, c in texts.items() if c and len(c.spellings) == 1},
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
    # A file with another separator is from another program, which may spell otherwise.
    spellings = notes.get("spellings", {}) if notes.get("separator") == source.separator else {}
    for name, column in own.items():
        kind = notes.get("kinds", {}).get(name, used[name]) if name in used else "text"
        typist.expect(column, _KINDS.get(kind))
        typist.fallbacks[column] = spellings.get(name)
    for encoder in reader.encoding.encoders if reader.encoding else ():
        typist.labels[own[encoder.column]] = list(getattr(encoder, "levels", ()))
    return lambda values: pl.DataFrame({str(name): values[own[name]] for name in own})
