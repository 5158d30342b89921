"""The checks before the link takes control. Each fault says how to mend it."""

import math
from collections.abc import Iterator

import cv2
import numpy as np
import shapely

from geoexplorer_ros.errors import InputError
from geoexplorer_ros.flight import failsafes
from geoexplorer_ros.flight.mavlink.telemetry import Home, Position, Telemetry
from geoexplorer_ros.mission.plan import Plan, shadowed

MAX_DATUM_GAP_M = 25.0  # between the autopilot's and the elevation model's height of home
MAX_START_M_PER_S = 2.0
WAY_POINTS = 300  # at which the ground is looked up on each way home


def home_in_map(plan: Plan, home: Home) -> tuple[float, float, float]:
    """Heights are tied to the ground at home, so that no sea level or ellipsoid comes into them."""
    east_m, north_m = plan.frame.to_local(home.place)
    return east_m, north_m, float(plan.terrain.ground_m(east_m, north_m))


def state_faults(telemetry: Telemetry, now_s: float) -> Iterator[str]:
    flavour = telemetry.flavour
    if not (telemetry.armed and telemetry.airborne):
        yield "the aircraft is not airborne; take off first"
    if lost := telemetry.lost(now_s):
        yield f"{lost}; wait for a good fix"
    if telemetry.failsafe:
        yield "the autopilot is in a failsafe; deal with that first"
    if telemetry.mode not in flavour.startable:
        modes = flavour.mode_name(telemetry.mode), flavour.mode_name(flavour.hold)
        yield "the mode is {}; stop the aircraft first, as with {}".format(*modes)
    if telemetry.position and math.hypot(*telemetry.position.velocity_enu) > MAX_START_M_PER_S:
        yield "the aircraft is moving; stop it first"
    if telemetry.home is None:
        yield "the autopilot has no home; wait for it"
    if telemetry.battery is None:
        yield "the battery's charge is unknown; set up the autopilot's battery monitor"


def place_faults(plan: Plan, telemetry: Telemetry, now_s: float) -> Iterator[str]:
    assert telemetry.position and telemetry.home
    try:
        here = plan.place_near(telemetry.position.place, "the aircraft")
    except InputError as error:
        yield str(error)
        return
    cell = plan.layout.cell_at(*here)
    if cell is None or not plan.fence.covers(shapely.LineString([here, plan.layout.centre(cell)])):
        yield "the aircraft is not over an open cell; fly into the area first"
        return
    up_m = home_in_map(plan, telemetry.home)[2] + telemetry.position.above_home_m
    least_m = min(up_m - plan.terrain.highest_m(*here), telemetry.range_m(now_s))
    if least_m < plan.limits.clearance_m:
        yield f"the aircraft is {least_m:.0f} m up; climb above {plan.limits.clearance_m:g} m"
    if (most_m := up_m - plan.terrain.lowest_m(*here)) > plan.limits.ceiling_m:
        yield f"the aircraft is {most_m:.0f} m up; descend below {plan.limits.ceiling_m:g} m"


def setting_faults(plan: Plan | None, telemetry: Telemetry) -> Iterator[str]:
    """The autopilot's failsafes and, once home is known, the way there."""
    reach = None
    if plan and telemetry.home:
        try:
            reach = _reach(plan, telemetry.home, telemetry.position if telemetry.airborne else None)
        except InputError as error:
            yield str(error)
    yield from failsafes.faults(telemetry.flavour, telemetry.settings, reach)


def _reach(plan: Plan, home: Home, aircraft: Position | None) -> failsafes.Reach:
    layout, limits, open_ = plan.layout, plan.limits, plan.layout.grid.open
    plan.place_near(home.place, "home")
    *home_m, home_up_m = home_in_map(plan, home)
    if crossing := int((shadowed(layout, plan.no_fly, (home_m[0], home_m[1])) & open_).sum()):
        raise InputError(
            f"the way home from {crossing} cells crosses a no-fly zone; take off elsewhere, or put "
            f"`home: {home.place}` in the mission to leave those cells out"
        )
    centres = np.stack(layout.centres(), -1)[open_]
    ways = home_m + (centres - home_m) * np.linspace(0, 1, WAY_POINTS)[:, None, None]
    floors_m = plan.terrain.highest_m(ways[..., 0], ways[..., 1]).max(0) + limits.clearance_m
    if np.isnan(floors_m).any():
        raise InputError("the elevation model does not cover the way home; give a wider one")
    if plan.mission.ground and abs(home.above_sea_m - home_up_m) > MAX_DATUM_GAP_M:
        raise InputError(
            f"home is {home.above_sea_m:.0f} m high by the autopilot, and {home_up_m:.0f} by the "
            "elevation model; give one in metres above sea level"
        )
    assert layout.altitudes_m is not None
    # It returns at its own height if that is greater, and may be on its way to a lower cell.
    flown_m = np.where(open_, layout.altitudes_m, np.inf)
    if aircraft and (cell := layout.cell_at(*plan.frame.to_local(aircraft.place))):
        flown_m[cell] = min(flown_m[cell], home_up_m + aircraft.above_home_m)
    lowest_m = cv2.erode(flown_m, None)[open_]
    too_low = lowest_m < floors_m
    highest_m = max(layout.altitudes_m[open_].max(), floors_m.max())
    return failsafes.Reach(
        float(np.linalg.norm(centres - home_m, axis=1).max()) + layout.cell_size_m / 4,
        highest_m - home_up_m + 2,
        float(floors_m[too_low].max()) - home_up_m if too_low.any() else -np.inf,
        float(floors_m.max()) - limits.clearance_m + limits.ceiling_m - home_up_m,
        straight_home=bool(plan.mission.ground) or not plan.no_fly.is_empty,
    )
