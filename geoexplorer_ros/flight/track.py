"""The aircraft's recent positions, to tell where it was when a frame was taken."""

import math
from bisect import bisect_left
from collections import deque
from typing import NamedTuple

KEPT_POSES = 1000
MAX_GAP_S = 1.0  # between two poses that a position is interpolated from
REORDER_S = 1.0  # a stamp further back than this means that the clock was set back


class Fix(NamedTuple):
    stamp_s: float
    east_m: float
    north_m: float
    up_m: float


class Track:
    def __init__(self) -> None:
        self._fixes: deque[Fix] = deque(maxlen=KEPT_POSES)

    @property
    def latest(self) -> Fix | None:
        return self._fixes[-1] if self._fixes else None

    def add(self, fix: Fix) -> None:
        if not all(map(math.isfinite, fix)):
            return
        if self._fixes and fix.stamp_s < self._fixes[-1].stamp_s - REORDER_S:
            self._fixes.clear()
        if not self._fixes or fix.stamp_s > self._fixes[-1].stamp_s:
            self._fixes.append(fix)

    def at(self, stamp_s: float) -> Fix | None:
        """The position at that time, if there are poses close by on both sides of it."""
        index = bisect_left(self._fixes, stamp_s, key=lambda fix: fix.stamp_s)
        if index == len(self._fixes):
            return None
        after = self._fixes[index]
        if after.stamp_s == stamp_s:
            return after
        if index == 0 or after.stamp_s - (before := self._fixes[index - 1]).stamp_s > MAX_GAP_S:
            return None
        share = (stamp_s - before.stamp_s) / (after.stamp_s - before.stamp_s)
        return Fix(*(a + share * (b - a) for a, b in zip(before, after, strict=True)))
