"""What ends the link's control, in the aircraft's own state."""

import math
from typing import NamedTuple

from geoexplorer_ros.flight.carrot import Carrot, Point
from geoexplorer_ros.flight.mavlink.telemetry import Home, Telemetry
from geoexplorer_ros.geo.frames import LocalFrame

STUCK_S, HOME_SHIFT_M = 20.0, 5.0


class Exit(NamedTuple):
    """Handing over to the autopilot's return mode, or else to its hold."""

    returning: bool
    reason: str


def reason_to_let_go(telemetry: Telemetry, expected_mode: int, now_s: float) -> str | None:
    """To send nothing more, not even a change of mode."""
    if not telemetry.connected(now_s):
        return "the autopilot is silent"
    if telemetry.mode != expected_mode:
        return f"the mode is now {telemetry.flavour.mode_name(telemetry.mode)}"
    return telemetry.lost(now_s) if telemetry.armed else "the aircraft is disarmed"


def hazard_to_aircraft(
    telemetry: Telemetry, checked_home: Home, clearance_m: float, now_s: float
) -> Exit | None:
    """These make a return unsafe too, so each ends in a hold."""
    if (range_m := telemetry.range_m(now_s)) < clearance_m:
        return Exit(False, f"the ground is only {range_m:.0f} m below")
    if (home := telemetry.home) and home != checked_home:
        across_m = LocalFrame(checked_home.place).distance_m(home.place)
        if math.hypot(across_m, home.above_sea_m - checked_home.above_sea_m) > HOME_SHIFT_M:
            return Exit(False, "home has moved, so heights and the way back are unchecked")
    return None


def hazard_to_search(carrot: Carrot, aircraft: Point, moves_affordable: int) -> Exit | None:
    if not moves_affordable:
        return Exit(True, "the battery is needed for the way home")
    if carrot.strayed(aircraft):
        return Exit(True, "the aircraft cannot keep to its route")
    return Exit(True, "the aircraft makes no headway") if carrot.stuck_s() > STUCK_S else None
