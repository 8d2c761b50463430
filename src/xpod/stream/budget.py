"""Keep to the set rate of alarms when high scores come in runs, but let new peaks through.

A quantile of recent scores is passed at the set rate only if scores are independent. Those of
a wandering signal are not: on its way out of the known range, every event sets a new record.
"""

import math
from dataclasses import dataclass

from xpod.savable import require, saved_as
from xpod.stream.snapshot import CLEAR_JUMP

GROSS_JUMP = 100.0  # times the fence of steps; it is an alarm whatever came before
_BAR_GROWTH = 1.2
_HIGH_SCORE = 0.8  # such scores in a row are a run
_LONG_RUN = 5  # independent scores seldom make one
_ESCALATION = 30.0  # a score that is this many times nearer to 1 than the run's alarms is news
_FIRST_PEAK = 0.99  # stands in for them until the run has one


@saved_as("stream.budget")
@dataclass(slots=True)
class Budget:
    """How many alarms the set rate still allows, and what raises one when none is left."""

    credit: float = 0.0  # the alarms that the rate has allowed so far, less those raised
    jump_bar: float = CLEAR_JUMP  # the least jump that is an alarm by itself
    run: int = 0  # high scores in a row, up to the last event
    peak: float = 0.0  # the highest score with an alarm in this run, or 0

    def holds_back(self, score: float, wanders: bool) -> bool:
        """Return whether a score past the threshold only repeats an alarm that is over budget."""
        is_repeat = self.run >= (1 if wanders else _LONG_RUN)
        is_news = (1 - score) * _ESCALATION < 1 - (self.peak or _FIRST_PEAK)
        return self.credit < 0 and is_repeat and not is_news

    def record(self, score: float, jump: float, is_alarm: bool, rate: float, span: int) -> None:
        """Count an event. Credit and debt are limited to what `rate` allows in `span` events."""
        most, credit = max(2.0, rate * span), self.credit + rate - is_alarm
        self.credit = most if credit > most else -most if credit < -most else credit
        self.run = self.run + 1 if score > _HIGH_SCORE else 0
        if is_alarm or not self.run:
            self.peak = max(self.peak, score) if self.run else 0.0
        # The bar rises with each jump over it and sinks slowly, so it settles where jumps come
        # at the set rate. Gross jumps do not count, or they would hide smaller ones.
        is_over = self.jump_bar <= jump < GROSS_JUMP
        if is_over or self.jump_bar > CLEAR_JUMP:
            bar = self.jump_bar * _BAR_GROWTH ** (is_over - rate)
            self.jump_bar = min(max(bar, CLEAR_JUMP), GROSS_JUMP)

    def check(self) -> None:
        require(CLEAR_JUMP <= self.jump_bar <= GROSS_JUMP, "the bar for jumps is out of range")
        require(math.isfinite(self.credit + self.run + self.peak), "the budget is not finite")
