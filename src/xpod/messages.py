"""Lists and cells as messages quote them."""

from collections.abc import Callable, Sequence
from typing import Any


def listed(names: Sequence[Any], most: int = 5, show: Callable[[Any], str] = repr) -> str:
    """Join the first names, and count the rest."""
    more = len(names) - most
    return ", ".join(map(show, names[:most])) + f" and {more:,} more" * (more > 0)


def quoted(cell: str, most: int = 40) -> str:
    """Return a cell in quotes, cut short if it is long."""
    return repr(cell if len(cell) <= most else cell[:most] + "...")
