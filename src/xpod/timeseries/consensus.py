"""The default detector of series."""

from dataclasses import dataclass
from typing import Any

from xpod.savable import saved_as
from xpod.timeseries.windowed import Windowed


@saved_as("series.default")
@dataclass(eq=False, repr=False)
class TimeSeriesDetector(Windowed):
    """The default detector of series: principal components of sliding windows."""

    contamination: Any = 0.1
