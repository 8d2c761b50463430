"""Plots of a fitted detector, and self-contained HTML pages that hold them."""

from xpod.report.series_page import write_series_report
from xpod.report.series_plots import plot_series
from xpod.report.table_page import write_table_report
from xpod.report.table_plots import plot_map, plot_scores, plot_sweep

__all__ = [
    "plot_map",
    "plot_scores",
    "plot_series",
    "plot_sweep",
    "write_series_report",
    "write_table_report",
]
