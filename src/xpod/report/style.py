"""The look that the plots share."""

from matplotlib.axes import Axes
from matplotlib.figure import Figure

# Blue and vermilion stay apart for readers with any kind of colour blindness.
USUAL, FLAGGED, INK = "#5b84b1", "#d55e00", "#24292f"
RANKS_SHOWN = 5


def new_figure(width: float, height: float) -> Figure:
    """Return a figure of pyplot's, which a notebook or ``plt.show()`` will display."""
    from matplotlib import pyplot

    return pyplot.figure(figsize=(width, height), layout="constrained")


def styled(ax: Axes | None, x_label: str, y_label: str) -> Axes:
    """Return `ax`, or new axes, with labels that are never read as formulas."""
    ax = new_figure(6, 4).add_subplot() if ax is None else ax
    ax.set_xlabel(x_label, parse_math=False)
    ax.set_ylabel(y_label, parse_math=False)
    ax.spines[["top", "right"]].set_visible(False)
    return ax


def legend_above(ax: Axes) -> None:
    """Put the legend where it covers no data."""
    ax.legend(loc="lower left", bbox_to_anchor=(0, 1), ncols=3, frameon=False, borderaxespad=0)


def check_same_rows(n_given: int, n_fitted: int) -> None:
    """Refuse rows that cannot be those of the fit."""
    if n_given != n_fitted:
        raise ValueError(f"X must be the {n_fitted:,} rows that were fitted, but has {n_given:,}.")
