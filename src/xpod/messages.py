"""Lists, cells and counts as messages quote them."""

from collections.abc import Callable, Sequence
from typing import Any


def listed(names: Sequence[Any], most: int = 5, show: Callable[[Any], str] = repr) -> str:
    """Join the first names, and count the rest."""
    more = len(names) - most
    return ", ".join(map(show, names[:most])) + f" and {more:,} more" * (more > 0)


def quoted(cell: str, most: int = 40) -> str:
    """Return a cell in quotes, cut short if it is long."""
    return repr(cell if len(cell) <= most else cell[:most] + "...")


def count_cases(n_clear: int, n_flagged: int) -> str:
    """Return how many of the flagged rows or spans are clear cases, and how many are not."""
    clear = f"{n_clear:,} clear case{'s' * (n_clear != 1)}" if n_clear else "no clear case"
    if more := n_flagged - n_clear:
        return f"{clear}, and {more:,} that {'is' if more == 1 else 'are'} only the least usual"
    return clear
