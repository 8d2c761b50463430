"""Models that take one event at a time: ``score_one(x)``, then ``learn_one(x)``.

An event is a dict from feature name to number. A higher score is more anomalous.
"""

from xpod.stream.alarm import Alarm, Verdict
from xpod.stream.base import StreamModel
from xpod.stream.baselines import NullModel, RandomModel, ThresholdModel
from xpod.stream.events import EventError
from xpod.stream.keyed import ByKey
from xpod.stream.quantile import QuantileThreshold
from xpod.stream.window import SlidingWindow

__all__ = [
    "Alarm",
    "ByKey",
    "EventError",
    "NullModel",
    "QuantileThreshold",
    "RandomModel",
    "SlidingWindow",
    "StreamModel",
    "ThresholdModel",
    "Verdict",
]
