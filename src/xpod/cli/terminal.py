"""Text for a terminal."""

from collections.abc import Sequence


def plain(text: object) -> str:
    """Return text on one line, with control characters spelt out so that none takes effect."""
    return "".join(c if c.isprintable() else repr(c)[1:-1] for c in str(text))


def table(header: Sequence[str], rows: Sequence[Sequence[object]], align: str) -> str:
    """Return aligned columns. `align` has ``<`` or ``>`` for each."""
    lines = [[plain(cell) for cell in row] for row in (header, *rows)]
    widths = [max(map(len, column)) for column in zip(*lines, strict=True)]
    layout = "  ".join(f"{{:{side}{width}}}" for side, width in zip(align, widths, strict=True))
    return "\n".join(layout.format(*line).rstrip() for line in lines)
