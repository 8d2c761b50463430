"""Tell from a sample of its cells what a column of text holds."""

import re
from collections.abc import Sequence

import polars as pl

from xpod.cli.files.source import quoted
from xpod.cli.files.spellings import NUMBER, TRUTH, TRUTH_WORDS, Kind, folded

_SAMPLED, _FEWEST_SAMPLED = 1000, 20
_MOSTLY = 0.8  # of the cells: the others are then mistakes, and not a sign of text
_DATE_NAME = re.compile(r"(?i)(?<![a-z])date|[ _](at|on)$|^(when|day|hour|timestamp)$")
_DAY_NUMBER = r"^[345]\d{4}(?:[.,]\d+)?$"  # days since 1900, from 1982 to 2064
_ADDRESS = r"^(?:(?:1?\d?\d|2[0-4]\d|25[0-5])(?:\.|$)){4}$"
_ALMOST = {
    "dates": r"^\d\d?[-/. ].*\b(?:19|20)\d\d\b|^\d{4}[-/]\d\d[-/]\d\d",
    "numbers": r"^(?:\pL{1,3}[ \p{Sc}])?\W{0,3}\d[\d.,' ]*\W?(?:\pL{1,5}(?:/\pL+)?\d?)?$",
}


def guess_kind(cells: pl.Series, gaps: Sequence[str], date: Kind) -> tuple[Kind | None, str]:
    """Return the kind, or None for text, and what the user should know about that."""
    sample = _sample(cells, gaps)
    if sample.is_empty() or _are_codes(sample):
        return None, ""
    if _DATE_NAME.search(cells.name) and sample.str.contains(_DAY_NUMBER).all():
        return NUMBER, (
            "may hold a spreadsheet's day numbers, and is read as numbers. "
            "To use dates, format them as such before the export."
        )
    for kind in (NUMBER, date):
        if any(kind.read(sample, s).count() >= _MOSTLY * len(sample) for s in kind.spellings):
            return kind, ""
    words = sample.unique(maintain_order=True)
    if words.is_in(list(TRUTH_WORDS)).all():
        return TRUTH, ""
    for (noun, pattern), kind in zip(_ALMOST.items(), (date, NUMBER), strict=True):
        unread = words.filter(kind.read(words, kind.spellings[0]).is_null())
        if 2 * words.str.contains(pattern).sum() >= len(words) > 2 and len(unread):
            written = cells.filter(folded(cells) == unread[0])[0]
            return None, (
                f"seems to hold {noun}, but is read as text because of cells such as "
                f"{quoted(written)}. See --missing and --text."
            )
    return None, ""


def _sample(cells: pl.Series, gaps: Sequence[str]) -> pl.Series:
    """Return folded cells from all over a column, without the gaps."""
    cells = cells.drop_nulls()
    for size in (_SAMPLED, len(cells)):  # all of them, if it is nearly empty
        sample = folded(cells.sample(size, seed=0) if len(cells) > size else cells)
        sample = sample.filter(~sample.is_in(gaps))
        if len(sample) >= _FEWEST_SAMPLED or len(cells) <= size:
            break
    return sample


def _are_codes(sample: pl.Series) -> bool:
    """Say whether cells are padded like postcodes, too long for a float, or IP addresses."""
    digits = sample.filter(sample.str.contains(r"^\d+$"))
    if 2 * len(digits) <= len(sample):
        return sample[0].count(".") == 3 and bool(sample.str.contains(_ADDRESS).all())
    sizes = digits.str.len_bytes()
    is_padded = digits.str.contains(r"^0\d{2}").any() and sizes.n_unique() == 1
    return bool(is_padded or 2 * (sizes > 15).sum() > len(sizes))
