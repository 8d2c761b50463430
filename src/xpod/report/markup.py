"""Sections of text, tables and plots as one HTML file that needs nothing else."""

import base64
import io
import os
import re
import warnings
from collections.abc import Callable, Sequence
from importlib.resources import files
from typing import NamedTuple

import jinja2
import matplotlib.style
from matplotlib.figure import Figure

import xpod
from xpod.backends.threads import PROCESS_SETTINGS
from xpod.files import replacing

# Text stays text, which is smaller and lets the browser find a font for any script.
_SVG = {"svg.fonttype": "none", "svg.hashsalt": "xpod"}
# Control codes, and the marks that would reverse the direction of the text after them.
_CONTROL = re.compile("[\0-\x08\x0b\x0c\x0e-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069]")


class Cell(NamedTuple):
    """A cell of a table."""

    text: str
    look: str = ""  # any of "number", "prose" and "odd"


class Section(NamedTuple):
    """A heading, and whichever of the rest is given."""

    title: str
    note: str = ""
    picture: str = ""
    points: Sequence[str] = ()
    header: Sequence[str] = ()
    rows: Sequence[Sequence[Cell]] = ()
    remarks: Sequence[str] = ()  # a line below each row
    is_half: bool = False


def picture(draw: Callable[[Figure], object], width: float, height: float) -> str:
    """Return what `draw` puts on a new figure as SVG in base 64, the same bytes on every run."""
    with PROCESS_SETTINGS, matplotlib.style.context(["default", _SVG]), warnings.catch_warnings():
        warnings.filterwarnings("ignore", r"Glyph \d+ .* missing from font")
        figure = Figure((width, height), layout="constrained")
        draw(figure)
        figure.savefig(svg := io.BytesIO(), format="svg", dpi=110, metadata={"Date": None})
    return base64.b64encode(svg.getvalue()).decode()


def write_page(
    path: str | os.PathLike[str], title: str, lead: str, sections: Sequence[Section]
) -> None:
    """Write the whole page, or leave `path` as it was."""
    source = files("xpod.report").joinpath("page.html").read_text("utf-8")
    template = jinja2.Template(source, autoescape=True, trim_blocks=True)
    page = template.render(title=title, lead=lead, sections=sections, version=xpod.__version__)
    page = _CONTROL.sub(lambda found: ascii(found[0])[1:-1], page)
    with replacing(path) as draft:
        draft.write_bytes(page.encode(errors="replace"))  # a file name can be any bytes
