"""Cells as words: gaps, truth values and categories."""

import re
import unicodedata
from collections.abc import Sequence

# What people write for a missing value, in lower case.
GAPS = (
    *("", "-", "--", "\N{EN DASH}", "\N{EM DASH}", ".", "?", "\\n"),
    *("na", "n/a", "n.a.", "<na>", "nan", "nat", "null", "none", "nil", "missing"),
    *("#n/a", "#div/0!", "#value!", "#ref!", "#num!", "#name?", "#null!"),
)
TRUTHS = {"true": 1.0, "yes": 1.0, "false": 0.0, "no": 0.0}
# These are read where a model expects truth values, but elsewhere may be grades or marks.
TRUTH_SIGNS = {"t": 1.0, "y": 1.0, "f": 0.0, "n": 0.0}
_WHOLE = re.compile(r"(-?\d+)\.0+")
_WORD = re.compile(r"[A-Z]+(?![^\W\dA-Z_])|[A-Z]?[^\W\dA-Z_]+|\d+")


def folded(text: str) -> str:
    """Return text without differences of case, outer spaces, width or accent encoding."""
    return unicodedata.normalize("NFKC", text).strip().lower()


def label_of(text: str) -> str:
    """Return a category as it is shown: 7 and 7.0 are the same, and so are True and true."""
    text = text.strip()
    if text.lower() in ("true", "false", "nan"):
        return text.lower().replace("nan", "")
    return whole[1] if (whole := _WHOLE.fullmatch(text)) else text


def key_of(text: str) -> str:
    """Return what all spellings of a category share. Programs often drop a code's first zeros."""
    key = label_of(folded(text).removesuffix("."))
    return key.lstrip("0") or "0" if key.isdecimal() else key


_GAP_KEYS = frozenset(map(key_of, GAPS))


def gap_keys(missing: Sequence[str]) -> frozenset[str]:
    """Return the keys of the words for a gap, with those that the user has named."""
    return _GAP_KEYS.union(map(key_of, missing)) if missing else _GAP_KEYS


def words_of(name: object) -> str:
    """Return a column's name as lower-case words: InvoiceNo is "invoice no"."""
    return " ".join(_WORD.findall(str(name))).lower()
