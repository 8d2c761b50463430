"""Detectors of anomalies in time series: one score for each step, and ranked spans."""

from xpod.timeseries.arima import ARIMADetector
from xpod.timeseries.autoencoder import AutoencoderDetector
from xpod.timeseries.base import SeriesDetector
from xpod.timeseries.black_forest import RandomBlackForestDetector
from xpod.timeseries.consensus import TimeSeriesDetector
from xpod.timeseries.dwt_mlead import DWTMLEADDetector
from xpod.timeseries.intervals import Interval, SeriesResult
from xpod.timeseries.lstm import LSTMDetector
from xpod.timeseries.windowed import Windowed

__all__ = [
    "ARIMADetector",
    "AutoencoderDetector",
    "DWTMLEADDetector",
    "Interval",
    "LSTMDetector",
    "RandomBlackForestDetector",
    "SeriesDetector",
    "SeriesResult",
    "TimeSeriesDetector",
    "Windowed",
]
