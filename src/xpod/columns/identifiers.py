"""The one rule for identifiers: columns whose values name rows, and will not come again."""

import re
from collections import Counter
from collections.abc import Sequence

import numpy as np

from xpod._typing import HostArray
from xpod.columns.words import words_of
from xpod.data.table import Table

IDENTIFIER = "identifier"  # how the reason for leaving one out begins
_CODE_NAME = re.compile(
    r"^id |\b(id|uuid|guid|ssn|sku|zip|(zip|post|postal) ?code|phone)$"
    r"|(?<!of )\bcode$|\w (no|nr|number|key)$"
)
_INDEX_NAME = re.compile(r"unnamed 0|column 1|index|level 0")
_PADDED = re.compile(r"0\d{2}")
_MARKED = re.compile(r"[A-Za-z]{1,4}[-_ ]?(\d+)[A-Za-z]{0,2}|(\d+)[A-Z]{1,2}")
_ADDRESS = re.compile(r"(?:(?:1?\d?\d|2[0-4]\d|25[0-5])(?:\.|$)){4}")
_FEWEST_COUNTED, _FEWEST_SHUFFLED = 8, 50  # rows that can show a column to be a row number
_LONG = 1e15, 2.0**64  # whole numbers of 16 to 20 digits, which no instrument measures
_LATEST = 0.2  # of the rows


def are_codes(texts: list[str]) -> bool:
    """Return whether cells that look like numbers are codes, such as 00123 or C545277."""
    digits = [text for text in texts if text.isdecimal()]
    if 2 * len(digits) <= len(texts):
        return all(text.count(".") == 3 and _ADDRESS.fullmatch(text) for text in texts)
    sizes = Counter(map(len, digits))
    size, count = sizes.most_common(1)[0]
    if size > 15 or (len(sizes) == 1 and any(map(_PADDED.match, digits))):
        return True  # a float would lose their last digits or their first zeros
    marked = [found for text in texts if (found := _MARKED.fullmatch(text))]
    is_alike = any(len(found[1] or found[2]) >= size - 1 for found in marked)
    return size >= 4 and count >= 0.9 * len(digits) and is_alike


def is_named_as_code(name: object) -> bool:
    """Return whether a name is like customer_id, StockCode or "Invoice No"."""
    return bool(_CODE_NAME.search(words_of(name)))


def is_pandas_index(name: object, table: Table) -> bool:
    """Return whether pandas made a column of its index when it saved a frame."""
    return name in table.index_names or str(name).startswith("__index_level_")


def numbers_are_codes(name: object, values: HostArray) -> bool:
    """Return whether finite numbers are labels and no amounts."""
    low, high = float(values.min()), float(values.max())
    is_long = low >= _LONG[0] and high < min(10 * low, _LONG[1])
    return bool((is_long or is_named_as_code(name)) and (values % 1 == 0).all())


def numbers_the_rows(name: object, values: HostArray, n_rows: int) -> bool:
    """Return whether finite numbers are whole, distinct, and too dense to be so by chance."""
    if len(values) < _FEWEST_SHUFFLED:
        return len(values) >= _FEWEST_COUNTED and bool((np.diff(values.astype(float)) == 1).all())
    is_dense = float(values.max()) - float(values.min()) < 2 * n_rows
    if not (is_dense or (isinstance(name, str) and _INDEX_NAME.fullmatch(words_of(name)))):
        return False
    return bool((values % 1 == 0).all()) and len(np.unique(values)) == len(values)


def why_identifier(
    name: object, levels: Sequence[str], codes: HostArray, times: Sequence[HostArray]
) -> str:
    """Return why a category is an identifier or free text, or nothing if it is neither.

    `codes` gives each row's place in `levels`, or -1 for a gap. `times` gives the order of the
    rows by each column of dates or calendar parts.
    """
    counts = np.bincount(codes[codes >= 0])
    total = int(counts.sum())
    if 2 * np.count_nonzero(counts == 1) > total:
        if is_named_as_code(name):
            return f"{IDENTIFIER}: by its name and its many values"
        if sum(level.count(" ") for level in levels) >= 2 * len(levels):
            return "free text"
        return f"{IDENTIFIER}: {len(levels):,} distinct values in {total:,}"
    # A table that is sorted by town has its towns in runs too, but those have no serial numbers.
    n_numbered = sum(any(map(str.isdigit, level)) for level in levels[:100])
    if len(levels) < _FEWEST_COUNTED or 2 * n_numbered <= len(levels[:100]):
        return ""
    # Values in runs need one date to agree, if there is any. Shuffled ones need every date.
    in_runs, in_time = _is_used_up(codes), [_is_used_up(codes[order]) for order in times]
    if (any if in_runs else all)(in_time or [in_runs]):
        return f"{IDENTIFIER}: its values are used up and replaced as time goes on"
    return ""


def _is_used_up(codes: HostArray) -> bool:
    """Return whether most of the last rows hold a value that no earlier row has."""
    codes = codes[codes >= 0]
    earlier, latest = np.split(codes, [int((1 - _LATEST) * len(codes))])
    return bool(np.isin(latest, earlier).mean() < 0.4)
