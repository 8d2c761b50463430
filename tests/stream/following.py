"""Feed rows to a stream model."""

import xpod
from xpod.stream import SlidingWindow


def events_of(X):
    return [{f"x{column}": value for column, value in enumerate(row)} for row in X.tolist()]


def follow(model, events):
    """Score each event, then learn it."""
    scores = []
    for event in events:
        scores.append(model.score_one(event))
        model.learn_one(event)
    return scores


def small_window(window_size=100, **options):
    return SlidingWindow(xpod.RSHashDetector(20, random_state=0), window_size, **options)
