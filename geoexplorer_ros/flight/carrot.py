"""The setpoint: led towards a target at a limited speed, never far ahead of the aircraft, and
kept inside the fence, above the clearance and under the ceiling whatever the target is."""

import math

import shapely

from geoexplorer_ros.mission.plan import MARGIN_M, Plan, leash_m

Point = tuple[float, float, float]  # east, north and up in the map frame
CLIMB_M_PER_S, DESCENT_M_PER_S, VERTICAL_LEASH_M = 2.5, 1.5, 4.0
LONGEST_STEP_S = 0.2  # after a stall of this computer, the setpoint does not leap


class Carrot:
    def __init__(self, plan: Plan, aircraft: Point, now_s: float) -> None:
        self.point, self._plan = aircraft, plan
        self._time_s, self._progress = now_s, (now_s, aircraft)

    def allows(self, target: Point) -> bool:
        if not all(map(math.isfinite, target)):
            return False
        return self._plan.fence.covers(shapely.LineString([self.point[:2], target[:2]]))

    def strayed(self, aircraft: Point) -> bool:
        """Whether the aircraft is far from where it was told to be."""
        return math.dist(self.point, aircraft) > 2 * leash_m(self._plan.limits) + VERTICAL_LEASH_M

    def stuck_s(self) -> float:
        return self._time_s - self._progress[0]

    def advance(self, target: Point | None, aircraft: Point, now_s: float) -> None:
        """With no target it stays where it is."""
        seconds, self._time_s = min(now_s - self._time_s, LONGEST_STEP_S), now_s
        if target is None:
            self._progress = now_s, self.point
            return
        limits, (east, north, up) = self._plan.limits, self.point
        away_m = math.dist((east, north), target[:2])
        share = min(limits.speed_m_per_s * seconds / away_m, 1) if away_m else 0
        ahead = east + share * (target[0] - east), north + share * (target[1] - north)
        floors, roofs = zip(*map(self._band, ((east, north), ahead)), strict=True)
        if not all(map(math.isfinite, floors + roofs)):
            return
        wanted = min(max(target[2], max(floors) + MARGIN_M), min(roofs) - MARGIN_M)
        higher = up + min(max(wanted - up, -DESCENT_M_PER_S * seconds), CLIMB_M_PER_S * seconds)
        if abs(higher - aircraft[2]) <= max(VERTICAL_LEASH_M, abs(up - aircraft[2])):
            up = higher
        # It goes on only once the aircraft itself is at a safe height for what lies ahead.
        safe = max(floors) <= min(up, aircraft[2]) and max(up, aircraft[2]) <= min(roofs)
        lead_m = max(leash_m(limits), math.dist((east, north), aircraft[:2]))
        if safe and math.dist(ahead, aircraft[:2]) <= lead_m:
            east, north = ahead
        self.point = east, north, up
        if not away_m or math.dist(self.point, self._progress[1]) > 1:
            self._progress = now_s, self.point

    def _band(self, place: tuple[float, float]) -> tuple[float, float]:
        terrain, limits = self._plan.terrain, self._plan.limits
        floor_m = terrain.highest_m(*place) + limits.clearance_m
        return float(floor_m), float(terrain.lowest_m(*place) + limits.ceiling_m)
