"""Text for a terminal."""

import json
import sys
import unicodedata
import warnings
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from functools import cache
from typing import Any, TypeAlias

# Takes what is being done, and the share of it that is finished.
Advance: TypeAlias = Callable[[str, float], None]


def plain(text: object) -> str:
    """Return text on one line, with control characters spelt out so that none takes effect."""
    return "".join(c if c.isprintable() else repr(c)[1:-1] for c in str(text))


def table(header: Sequence[str], rows: Sequence[Sequence[object]], align: str) -> str:
    """Return aligned columns. `align` has ``<`` or ``>`` for each."""
    lines = [[plain(cell) for cell in row] for row in (header, *rows)]
    widths = [max(map(_width, column)) for column in zip(*lines, strict=True)]

    def padded(cell: str, side: str, width: int) -> str:
        return format(cell, f"{side}{width - _width(cell) + len(cell) or ''}")

    return "\n".join("  ".join(map(padded, line, align, widths)).rstrip() for line in lines)


def ranking(
    header: Sequence[str], rows: Sequence[Sequence[object]], align: str, n_clear: int
) -> str:
    """Return a `table` with a line between the first `n_clear` rows and the others."""
    lines = table(header, rows, align).splitlines()
    if 0 < n_clear < len(rows):
        lines.insert(1 + n_clear, "Only the least usual:")
    return "\n".join(lines)


def _width(text: str) -> int:
    """Return how many cells of the screen text takes."""
    spacing = (c for c in text if not unicodedata.combining(c))
    return sum(1 + (unicodedata.east_asian_width(c) in "WF") for c in spacing)


def show(*paragraphs: str) -> None:
    """Print those that are not empty, with escapes for what the terminal cannot encode."""
    encoding = sys.stdout.encoding or "utf-8"
    text = "\n\n".join(filter(None, paragraphs))
    print(text.encode(encoding, "backslashreplace").decode(encoding))


def show_json(content: Any) -> None:
    """Print strict JSON, in ASCII. It has no infinity, so that becomes text."""
    print(json.dumps(json.loads(json.dumps(content), parse_constant=str), indent=2))


@contextmanager
def noting_warnings() -> Iterator[list[str]]:
    """Yield a list that receives the text of each warning as it is shown."""
    notices: list[str] = []
    show_warning = warnings.showwarning

    def note(message: Warning | str, *details: Any, **more: Any) -> None:
        notices.append(str(message))
        show_warning(message, *details, **more)

    with warnings.catch_warnings():
        warnings.showwarning = note
        yield notices


@contextmanager
def progress() -> Iterator[Advance]:
    """Show a bar on standard error if that is a terminal, and remove it afterwards."""
    if not sys.stderr.isatty():
        yield lambda stage, done: None
        return
    from tqdm import tqdm

    layout, show_warning = "{desc:8}{percentage:3.0f}%|{bar}| {elapsed}", warnings.showwarning
    with tqdm(total=1, bar_format=layout, leave=False) as bar, warnings.catch_warnings():

        def advance(stage: str, done: float) -> None:
            bar.n = done
            bar.set_description_str(stage)

        def show_above(*details: Any, **more: Any) -> None:
            with bar.external_write_mode(sys.stderr):
                show_warning(*details, **more)

        warnings.showwarning = show_above
        yield advance


@contextmanager
def announcing_compilation() -> Iterator[None]:
    """Say once why a first run is slow, if standard error is a terminal."""
    from xpod.kernels.fusion import ON_COMPILING

    @cache
    def announce() -> None:
        if sys.stderr.isatty():
            from tqdm import tqdm

            tqdm.write(
                "xpod: compiling kernels for this processor; later runs reuse them", sys.stderr
            )

    ON_COMPILING.append(announce)
    try:
        yield
    finally:
        ON_COMPILING.remove(announce)
