"""The sections that both reports have."""

from collections.abc import Mapping, Sequence
from typing import Any

from xpod.data.names import name_of
from xpod.report.markup import Cell, Section

ROWS_LISTED = 25
HALF, WHOLE = (5.4, 3.4), (11, 4)  # the sizes of plots, in inches
_NAMES_LISTED, _LONGEST_CELL = 200, 40


def shortened(text: str) -> str:
    """Return text that fits in a cell."""
    return text if len(text) <= _LONGEST_CELL else text[:_LONGEST_CELL] + "..."


def column_sections(used: Mapping[Any, str], left_out: Mapping[Any, str]) -> list[Section]:
    """Return the lists of the columns used and left out."""

    def section(title: str, heading: str, columns: Mapping[Any, str]) -> Section:
        rows = [[Cell(shortened(name_of(n))), Cell(text, "prose")] for n, text in columns.items()]
        note = f"The first {_NAMES_LISTED} of {len(rows):,}." * (len(rows) > _NAMES_LISTED)
        header, rows = ["column", heading], rows[:_NAMES_LISTED]
        return Section(title, note if rows else "None.", header=header, rows=rows, is_half=True)

    return [section("Columns used", "read as", used), section("Columns left out", "why", left_out)]


def caveats_section(contamination: Any, noun: str, others: Sequence[str]) -> Section:
    """Return what to know before trusting the scores of rows or steps."""
    share = f" ({contamination:.2g})" if isinstance(contamination, float) else ""
    always = (
        f"The contamination{share} sets the share of {noun} that are flagged, even in clean data. "
        "Scores rank them, and are not probabilities."
    )
    return Section("Caveats", points=[always, *others[:_NAMES_LISTED]])
