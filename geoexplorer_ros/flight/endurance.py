"""How many moves the battery can still pay for, with the way home and the reserve set aside."""

import math
from collections import deque

from geoexplorer_ros.mission.plan import Plan

# The defaults of the slower autopilot's return.
RETURN_M_PER_S, DESCENT_M_PER_S, LANDING_S = 5.0, 1.5, 20.0
WINDOW_S, LEAST_SPAN_S = 90.0, 20.0  # over which the drain is measured


class Endurance:
    def __init__(self, plan: Plan) -> None:
        self._plan = plan
        self._readings: deque[tuple[float, float]] = deque()

    def note(self, charge: float | None, now_s: float) -> None:
        """`charge` is 0 to 1, or None while it is unknown."""
        readings = self._readings
        if charge is None or (
            readings and now_s - readings[-1][0] < 1 and charge == readings[-1][1]
        ):
            return
        if readings and charge > readings[-1][1] + 0.05:  # a new battery
            readings.clear()
        readings.append((now_s, charge))
        while now_s - readings[0][0] > WINDOW_S:
            readings.popleft()

    def moves(self, from_home_m: float, above_home_m: float, now_s: float) -> int:
        if not self._readings:
            return 0
        limits = self._plan.limits
        first_s, first = self._readings[0]
        last_s, last = self._readings[-1]
        measured = (
            (first - last - 0.01) / (last_s - first_s) if last_s - first_s > LEAST_SPAN_S else 0
        )
        drain = max(1 / (60 * limits.endurance_min), measured)
        left_s = (last - limits.reserve_percent / 100) / drain - (now_s - last_s)
        way_m = from_home_m + self._plan.layout.cell_size_m  # the next move may lead away
        home_s = way_m / RETURN_M_PER_S + max(above_home_m, 0) / DESCENT_M_PER_S + LANDING_S
        return max(math.floor((left_s - home_s) / self._plan.move_s), 0)
