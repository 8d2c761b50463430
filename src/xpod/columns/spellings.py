"""Choose between the readings of 1.234 and of 01/02/2024, once for a whole column."""

import warnings
from collections.abc import Callable, Mapping
from typing import NamedTuple

import numpy as np

from xpod._typing import HostArray
from xpod.columns import dates, numbers
from xpod.columns.field import Field
from xpod.data.column import Column
from xpod.data.table import Table
from xpod.messages import quoted

_PROBED = 200  # cells that usually answer a question about all


class AmbiguousError(ValueError):
    """A column can be read in two ways, and nothing tells which is right."""


class Notation(NamedTuple):
    """A type of value that has several spellings."""

    noun: str
    option: str  # of the commands, and of `Conventions`
    spellings: tuple[str, ...]
    parse: Callable[[list[str], str], HostArray]  # NaN where it cannot read
    is_affected: Callable[[list[str]], bool]  # whether the spelling may matter to some text


NUMBERS = Notation(
    "a number",
    "decimal",
    numbers.DECIMALS,
    numbers.parse_numbers,
    lambda texts: any(map("".join(texts).__contains__, numbers.DECIMALS)),
)
DATES = Notation(
    "a date",
    "dates",
    dates.ORDERS,
    lambda texts, order: dates.seconds_of(dates.parse_dates(texts, order).wall),
    dates.depends_on_order,
)


def notation_of(field: Field) -> Notation | None:
    """Return how a field's cells are written, if they are numbers or dates."""
    if field.role == "date" and not field.unit:
        return DATES
    return NUMBERS if field.role in ("number", "date") else None


class _Evidence(NamedTuple):
    spellings: tuple[str, ...]  # those that read the most cells
    doubt: str | None = None  # a cell that two of them read differently


def _narrowed(evidence: _Evidence, notation: Notation, column: Column) -> _Evidence:
    """Weigh some rows of a column, and then all its values if that leaves a choice."""
    spellings, doubt = evidence
    for is_probe in (True, False)[: 1 + (len(column) > _PROBED)]:
        if len(spellings) == 1 or not column.is_text:
            break
        texts = column.probe(_PROBED).texts() if is_probe else column.distinct[0]
        if not notation.is_affected(texts):
            continue
        if doubt and notation is NUMBERS:
            texts = numbers.number_shapes(texts)
        read = {spelling: notation.parse(texts, spelling) for spelling in spellings}
        unread = {spelling: np.isnan(values).sum() for spelling, values in read.items()}
        spellings = tuple(each for each in spellings if unread[each] == min(unread.values()))
        first, *others = (read[spelling] for spelling in spellings)
        unequal = [
            row for each in others for row in np.flatnonzero((first < each) | (first > each))[:1]
        ]
        doubt = (doubt or (texts[unequal[0]] if unequal else None)) if others else None
    return _Evidence(spellings, doubt)


def settle_spelling(
    table: Table, position: int, fields: Mapping[int, Field], *, trusts_fit: bool
) -> str | None:
    """Return a column's spelling, or None if its cells do not depend on one.

    Its own cells decide. Then come the other columns and later rows, the spelling that its field
    has from the fit, and the file's separator.
    """
    notation = notation_of(fields[position])
    assert notation is not None
    blank = _Evidence(notation.spellings)
    own = _narrowed(blank, notation, next(table.whole()).column(position))
    if own.doubt is None:
        return own.spellings[0] if own != blank else None
    peers = [place for place, field in fields.items() if notation_of(field) is notation]
    if (key := (notation.option, *peers)) not in table.known:
        found = table.known[key] = dict.fromkeys(peers, blank)
        for part in table.whole():
            found |= {j: _narrowed(found[j], notation, part.column(j)) for j in peers}
            if any(len(each.spellings) == 1 for each in found.values()):
                break
    proved = {j: each[0] for j, (each, _) in table.known[key].items() if len(each) == 1}
    fitted = {j: fields[j].spelling if trusts_fit else None for j in peers}
    # A column that has changed its spelling since the fit shows that the others have too.
    changed = {spelling for j, spelling in proved.items() if fitted[j] not in (spelling, None)}
    for hint in ({proved.get(position)}, changed, {fitted[position]}, set(proved.values())):
        if len(fitting := [spelling for spelling in own.spellings if spelling in hint]) == 1:
            return fitting[0]
    return _by_separator(table, table.names[position], notation, own)


def _by_separator(table: Table, name: object, notation: Notation, own: _Evidence) -> str:
    cell, separator, option = own.doubt or "", table.conventions.separator, notation.option
    start = f"{table.title}, column {name!r}: {quoted(cell)}"
    if notation is NUMBERS and "." in cell and separator != ";":
        return "."
    if notation is NUMBERS and separator in (",", None):
        remedy = "--decimal" if table.is_file else "UnsupervisedConfig.decimal"
        warnings.warn(f"{start} is read as thousands. See {remedy}.", stacklevel=1)
        return "."
    form = "--{} {}" if table.is_file else "{}={!r}"
    choices = " or ".join(form.format(option, spelling) for spelling in own.spellings)
    advice = "Give" if table.is_file else "Convert it, or for a table give UnsupervisedConfig"
    raise AmbiguousError(
        f"{start} can be read as {notation.noun} in more than one way, and no other cell tells "
        f"which. {advice} {choices}"
    )


def decimal_marks(table: Table) -> dict[int, str]:
    """Return by position the decimal mark of each column whose cells have needed one so far."""
    if given := table.conventions.decimal:
        return dict.fromkeys(range(len(table.names)), given)
    return dict(table.known.get(NUMBERS.option, {}))
