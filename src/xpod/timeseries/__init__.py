"""Detectors of anomalies in time series: one score for each step, and ranked spans."""

from xpod.timeseries.base import SeriesDetector
from xpod.timeseries.consensus import TimeSeriesDetector
from xpod.timeseries.intervals import Interval
from xpod.timeseries.windowed import Windowed

__all__ = ["Interval", "SeriesDetector", "TimeSeriesDetector", "Windowed"]
