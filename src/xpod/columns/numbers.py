"""Numbers as people write them: with thousands marks, currencies, units and brackets."""

import math
import re
import unicodedata
from functools import cache

import numpy as np

from xpod._typing import HostArray
from xpod.columns.words import folded

DECIMALS = (".", ",")
_TRUTHS = {"true": 1.0, "false": 0.0}
# Other letters before a number make a code, as in "Room 12".
_CURRENCIES = "usd|eur|gbp|chf|jpy|cny|rmb|inr|cad|aud|nzd|sek|nok|dkk|pln|czk|brl|mxn|zar|kr|rs"
_UNIT = r"(?:[^\W\d_]|°)(?:[^\W_]|[°/·^. ](?!\d)|\^\d){0,15}"
_NO_UNIT = re.compile(r"st|nd|rd|th|[ap]m|e\d*|k|bn?|mio\.?")  # 4th, 5pm and 3k are no amounts
_SHAPES = str.maketrans("23456789", "11111111")


@cache
def _pattern(decimal: str) -> re.Pattern[str]:
    signs = "".join(c for c in map(chr, range(0x20D0)) if unicodedata.category(c) == "Sc")
    marks = "[,.' \N{RIGHT SINGLE QUOTATION MARK}]".replace(decimal, "")
    whole = rf"[1-9]\d{{0,2}}(?:{marks}\d\d)*(?:{marks}\d{{3}})+|\d*"  # India groups by two
    return re.compile(
        rf"(?P<open>\()?(?P<sign>[+-]?) ?(?:[a-z]{{0,2}}[{signs}]|(?P<money>{_CURRENCIES})\.?)? ?"
        rf"(?P<late>[+-]?)(?P<whole>{whole})(?:[{decimal}](?P<part>\d*))?(?P<power>e[+-]?\d+)?"
        rf" ?(?:[{signs}]|(?P<percent>%)|(?P<unit>{_UNIT}))?"
        rf"(?(open)\)|(?P<minus>-)?)(?: ?[{signs}])?"
    )


def parse_number(text: str, decimal: str) -> tuple[float, str]:
    """Return the number that text spells, or NaN, and its unit in lower case."""
    if "_" not in text and (decimal == "." or "." not in text):
        try:
            return float(text.replace(decimal, ".")), ""
        except ValueError:
            pass
    text = folded(text).replace("\N{MINUS SIGN}", "-") if len(text) < 80 else ""
    found = _pattern(decimal).fullmatch(text)
    if not found or not (found["whole"] or found["part"]):
        return _TRUTHS.get(text, math.nan), ""
    bracket, sign, money, late, whole, part, power, percent, unit, minus = found.groups("")
    if (sign and late) or (_NO_UNIT.fullmatch(unit) and (unit != "k" or " k" not in text)):
        return math.nan, ""
    digits = whole if whole.isdecimal() else re.sub(r"\D", "", whole)
    value = float(f"{digits}.{part}{power}") / (100 if percent else 1)
    is_negative = bracket or minus or "-" in (sign, late)
    unit = (money or unit).removesuffix(".")
    return -value if is_negative else value, unit.removesuffix("s") if len(unit) > 2 else unit


def parse_numbers(texts: list[str], decimal: str, unit: str | None = None) -> HostArray:
    """Return the numbers, with NaN for other text and for any unit but `unit`, if one is given."""
    pairs = (parse_number(text, decimal) for text in texts)
    values = (value if not own or unit in (own, None) else math.nan for value, own in pairs)
    return np.fromiter(values, float, len(texts))


def number_shapes(texts: list[str]) -> list[str]:
    """Return the few shapes of these texts. A decimal mark reads a text if it reads its shape."""
    return list(set("\n".join(texts).translate(_SHAPES).replace("10", "11").split("\n")))
