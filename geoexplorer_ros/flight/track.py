"""The aircraft's recent poses, to tell where it was when a frame was taken."""

import math
from bisect import bisect_left
from collections import deque
from typing import Any, NamedTuple

import numpy as np

from geoexplorer_ros.geo.attitudes import Quaternion

KEPT_POSES = 1000
SAME_S = 1e-6  # stamps lose about this much as floats
MAX_GAP_S = 1.0  # between two poses that a position is interpolated from
REORDER_S = 1.0  # a stamp further back than this means that the clock was set back


class Fix(NamedTuple):
    stamp_s: float
    east_m: float
    north_m: float
    up_m: float
    attitude: Quaternion = (0.0, 0.0, 0.0, 1.0)  # of base_link; this one faces east

    @classmethod
    def of(cls, located: Any) -> "Fix":
        """Anything with the fields of geometry_msgs/PoseStamped."""
        stamp, point, turn = located.header.stamp, located.pose.position, located.pose.orientation
        attitude = turn.x, turn.y, turn.z, turn.w
        return cls(stamp.sec + stamp.nanosec / 1e9, point.x, point.y, point.z, attitude)


class Track:
    def __init__(self, kept: int | None = KEPT_POSES) -> None:
        self._fixes: deque[Fix] = deque(maxlen=kept)

    @property
    def latest(self) -> Fix | None:
        return self._fixes[-1] if self._fixes else None

    def add(self, fix: Fix) -> None:
        if not (all(map(math.isfinite, fix[:4])) and 0.5 < math.hypot(*fix.attitude) < 2):
            return
        if self._fixes and fix.stamp_s < self._fixes[-1].stamp_s - REORDER_S:
            self._fixes.clear()
        if not self._fixes or fix.stamp_s > self._fixes[-1].stamp_s:
            self._fixes.append(fix)

    def at(self, stamp_s: float) -> Fix | None:
        """The pose at that time, if there are poses close by on both sides of it."""
        index = bisect_left(self._fixes, stamp_s - SAME_S, key=lambda fix: fix.stamp_s)
        if index == len(self._fixes):
            return None
        after = self._fixes[index]
        if after.stamp_s <= stamp_s + SAME_S:
            return after
        if index == 0 or after.stamp_s - (before := self._fixes[index - 1]).stamp_s > MAX_GAP_S:
            return None
        share = (stamp_s - before.stamp_s) / (after.stamp_s - before.stamp_s)
        sign = np.sign(np.dot(before.attitude, after.attitude))  # q and -q are one rotation
        first = (*before[:4], *before.attitude)
        last = (*after[:4], *sign * np.array(after.attitude))
        time_s, east, north, up, x, y, z, w = np.add(
            first, share * np.subtract(last, first)
        ).tolist()
        return Fix(time_s, east, north, up, (x, y, z, w))
