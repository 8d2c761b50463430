"""What a fit has learnt about the columns of a table, and the reading of new rows by it."""

from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

import numpy as np

from xpod._typing import Array
from xpod.columns.field import Field
from xpod.columns.parser import ColumnParser
from xpod.data.names import match_columns
from xpod.data.table import Matrix, Table, as_table
from xpod.savable import require, saved_as


@saved_as("columns.schema")
@dataclass(frozen=True)
class Schema:
    """The columns of a table: which are in use, in what role, and how they are spelt.

    Attributes
    ----------
    names : list
        All the columns of the training table, in its order.
    fields : list of Field
        Those in use, in the order of the columns that `read` returns.
    left_out : dict
        For each other column, the reason.
    notes : dict
        For some columns in use, what the user should know.
    missing : tuple of str
        The user's further words for a gap.
    separator : str or None
        That of the training file. A file with another one may spell its cells otherwise.
    has_names : bool
        False for a matrix or a file without a header, whose columns match by position.
    time : Field or None
        The time column of a series, whose fields are its channels.
    """

    names: list[Any]
    fields: list[Field]
    left_out: dict[Any, str] = field(default_factory=dict)
    notes: dict[Any, str] = field(default_factory=dict)
    missing: tuple[str, ...] = ()
    separator: str | None = None
    has_names: bool = True
    time: Field | None = None

    @cached_property
    def roles(self) -> dict[Any, str]:
        """For each column that `read` needs, its role, in the order of the table."""
        roles = {name: each.role for each in self.fields for name in each.columns}
        return {name: roles[name] for name in self.names if name in roles}

    def locate(self, table: Table) -> dict[Any, int]:
        """Return the position in a table of each column that `read` needs."""
        needed, names = list(self.roles), table.names
        by_name = table.has_names and (self.has_names or set(names) == set(self.names))
        places = match_columns(self.names, names, needed, has_names=by_name, title=table.title)
        if places is not None:
            return dict(zip(needed, places, strict=True))
        if len(names) != len(self.names):
            words = "features, but AnomalyDetector is expecting {} features as input"
            words = "columns, but the model was fitted on {}" if table.is_file else words
            raise ValueError(
                f"{table.title} has {len(names)} {words.format(len(self.names))}. "
                "Without names on both sides, columns match by position."
            )
        return {name: position for position, name in enumerate(self.names)}

    def parser(self, table: Table) -> ColumnParser:
        """Return what reads single fields of a table."""
        return ColumnParser(
            table,
            self.fields,
            self.locate(table),
            self.missing,
            trusts_fit=table.conventions.separator in (None, self.separator),
            on_unread="raise" if table.is_file else "gap",
        )

    def read(self, table: Table) -> Array:
        """Return a float64 matrix with one column for each field, and NaN for a gap.

        Numbers stay as they are, dates are wall-clock seconds since 1970, and a category is its
        place in the field's `levels`, or -1. A matrix on a device stays there, and keeps float32.
        The result may share the table's memory.
        """
        if isinstance(table, Matrix) and (
            table.rows.array is not None or (all(self._is_plain) and not self._has_placeholders)
        ):
            return self._read_matrix(table)
        parser, out = self.parser(table), np.empty((len(self.fields), table.n_rows))
        for values, each in zip(out, self.fields, strict=True):
            values[:] = parser.read(each)
        return out.T

    @cached_property
    def _is_plain(self) -> list[bool]:
        """For each field, whether a number in it is read as it is."""
        return [each.role in ("number", "boolean") and not self.missing for each in self.fields]

    @cached_property
    def _has_placeholders(self) -> bool:
        return any(each.placeholders for each in self.fields)

    def _read_matrix(self, table: Matrix) -> Array:
        rows, located = table.rows, self.locate(table)
        places = [located[each.name] for each in self.fields]
        is_whole = places == list(range(rows.shape[1])) and all(self._is_plain)
        is_whole &= not self._has_placeholders
        if rows.array is None:
            values = rows.block(0, table.n_rows)
            return (values if is_whole else values.T[places].T).astype(np.float64, copy=False)
        home, xp = rows.home, rows.home.xp
        with home.active():
            values = xp.astype(rows.array, getattr(xp, home.float_of(rows.array).name), copy=False)
            if is_whole:
                return values
            columns = [values[:, place] for place in places]
            for j, each in enumerate(self.fields):
                for placeholder in each.placeholders:
                    columns[j] = xp.where(columns[j] == placeholder, xp.nan, columns[j])
                if not self._is_plain[j]:  # then its distinct values visit the host
                    distinct, inverse = xp.unique_inverse(columns[j])
                    part = as_table({each.name: home.to_host(distinct)})
                    read = ColumnParser(part, [each], {each.name: 0}, self.missing).read(each)
                    columns[j] = home.take(home.from_host(read.astype(np.float64)), inverse)
            return xp.stack(columns, axis=1)

    def check(self) -> None:
        fields = [*self.fields, *[self.time] * (self.time is not None)]
        require(
            self.fields and all(isinstance(each, Field) for each in fields), "no column is used"
        )
        require(type(self.names) is list, "the columns are missing")
        used = {name for each in self.fields for name in each.columns}
        require(used <= set(self.names), "a column is unknown")
        require(type(self.left_out) is type(self.notes) is dict, "the notes are missing")
        require(all(isinstance(word, str) for word in self.missing), "a gap's word is not text")
