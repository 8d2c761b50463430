"""Feed rows to a stream model."""

import numpy as np

import xpod
from xpod.stream import QuantileThreshold, SlidingWindow


def events_of(X):
    return [{f"x{column}": value for column, value in enumerate(row)} for row in X.tolist()]


def follow(model, events):
    """Score each event, then learn it."""
    scores = []
    for event in events:
        scores.append(model.score_one(event))
        model.learn_one(event)
    return scores


def flags_of(alarm, X):
    return np.array([alarm.score_then_learn(event).is_alarm for event in events_of(X)])


def watching(detector=None, window_size=1000):
    """Return the alarm of ``xpod watch``."""
    model = SlidingWindow(detector or xpod.RSHashDetector(random_state=0), window_size)
    return model | QuantileThreshold(0.99, 500)


def small_window(window_size=100, **options):
    return SlidingWindow(xpod.RSHashDetector(20, random_state=0), window_size, **options)
