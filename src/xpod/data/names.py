"""The one way in which column names are compared."""

import re
import unicodedata
from collections.abc import Sequence
from typing import Any

from xpod.messages import listed


def name_of(column: Any) -> str:
    """Return a column's name as text. Those of a matrix are x0, x1 and so on."""
    return f"x{column}" if isinstance(column, int) else str(column)


def squeezed(name: Any) -> str:
    """Return a name without its case, spaces and underscores."""
    return re.sub(r"[\s_]", "", unicodedata.normalize("NFKC", str(name))).casefold()


def find_columns(wanted: Sequence[Any], names: Sequence[Any]) -> dict[Any, int]:
    """Return the position in `names` of each wanted column that is there.

    A name matches itself, or else the only free name that differs in case, spaces or underscores.
    """
    places = {name: position for position, name in enumerate(names)}
    found = {name: places.pop(name) for name in wanted if name in places}
    if len(found) < len(wanted):
        alike: dict[str, list[int]] = {}
        for name, position in places.items():
            alike.setdefault(squeezed(name), []).append(position)
        for name in wanted:
            if name not in found and len(own := alike.pop(squeezed(name), [])) == 1:
                found[name] = own[0]
    return found


def match_columns(
    fitted: Sequence[Any],
    names: Sequence[Any],
    needed: Sequence[Any] | None = None,
    *,
    has_names: bool = True,
    title: str = "X",
) -> list[int] | None:
    """Return where the `needed` columns of a fit are, or None if columns go by position.

    They do if a side has no names or none that is text. Without `needed`, the two sides must
    have the same columns.
    """
    has_text = all(any(isinstance(name, str) for name in side) for side in (fitted, names))
    if not (has_names and (has_text or set(fitted) == set(names))):
        return None
    found, wanted = find_columns(fitted, names), fitted if needed is None else needed
    faults = {"missing": [name for name in wanted if name not in found]}
    if faults["missing"] or (needed is None and len(names) > len(found)):
        taken = set(found.values())
        faults["not seen in fit"] = [name for j, name in enumerate(names) if j not in taken]
        told = "; ".join(f"{how}: {listed(some)}" for how, some in faults.items() if some)
        raise ValueError(f"{title} does not have the fitted columns ({told}).")
    return [found[name] for name in wanted]
