"""An aircraft that flies straight to its target at a steady speed, and hovers there."""

import math
from dataclasses import dataclass


@dataclass
class Vehicle:
    position_m: tuple[float, float]  # east, north
    target_m: tuple[float, float]
    speed_m_per_s: float

    @property
    def hovering(self) -> bool:
        return self.position_m == self.target_m

    def fly(self, seconds: float) -> None:
        distance_m = math.dist(self.position_m, self.target_m)
        reach_m = self.speed_m_per_s * seconds
        if distance_m <= reach_m:
            self.position_m = self.target_m
        else:
            (east, north), share = self.position_m, reach_m / distance_m
            self.position_m = (
                east + share * (self.target_m[0] - east),
                north + share * (self.target_m[1] - north),
            )
