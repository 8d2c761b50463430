"""Words that several layers read or write."""

from collections.abc import Callable, Sequence
from typing import Any

# What people write for a missing value, in lower case.
GAPS = (
    *("", "-", "--", "\N{EN DASH}", "\N{EM DASH}", ".", "?", "\\n"),
    *("na", "n/a", "n.a.", "<na>", "nan", "nat", "null", "none", "nil", "missing"),
    *("#n/a", "#div/0!", "#value!", "#ref!", "#num!", "#name?", "#null!"),
)


def listed(names: Sequence[Any], most: int = 5, show: Callable[[Any], str] = repr) -> str:
    """Join the first names, and count the rest."""
    more = len(names) - most
    return ", ".join(map(show, names[:most])) + f" and {more:,} more" * (more > 0)
