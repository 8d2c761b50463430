"""Why a step is odd, as one integer: the channel, the reason, and whether the cause lies there."""

from typing import NamedTuple

from xpod._typing import Array, HostArray
from xpod.backends import backend_for

REASONS = ("rhythm", "level", "spike", "frozen", "gap")
RHYTHM, LEVEL, SPIKE, FROZEN, GAP = range(len(REASONS))
CODES = 16  # for each channel
_HERE = 8


class Causes(NamedTuple):
    """One value of each kind for each step."""

    channel: Array
    reason: Array  # a place in `REASONS`
    # Whether the step is odd itself. Others score high only as they share windows with it.
    is_here: Array

    def packed(self) -> Array:
        xp = backend_for(self.channel).xp
        return self.channel * CODES + self.reason + _HERE * xp.astype(self.is_here, xp.int32)

    @classmethod
    def unpacked(cls, codes: HostArray) -> "Causes":
        return cls(codes // CODES, codes % _HERE, codes & _HERE > 0)
