"""Would the autopilot's own settings bring the aircraft down safely, with this computer dead?

The values are those of PX4's commander and navigator parameters, and of ArduCopter's.
"""

from collections.abc import Iterator, Mapping
from typing import NamedTuple

from geoexplorer_ros.flight.mavlink.flavours import ARDUCOPTER, PX4, Flavour

Settings = Mapping[str, float]
CHOICES = {  # the safe values, and what to tell the pilot
    PX4: {
        "COM_OBL_RC_ACT": ({3, 4}, "3 (Return) or 4 (Land)"),
        "COM_LOW_BAT_ACT": ({1, 2, 3}, "3 (Return) or 2 (Land)"),
        "NAV_RCL_ACT": ({1, 2, 3}, "2 (Return)"),
        "GF_ACTION": ({2, 3, 5}, "3 (Return)"),
    },
    ARDUCOPTER: {  # Guided has no time-out, so the battery failsafe ends the hover
        "BATT_FS_LOW_ACT": ({1, 2, 3, 4, 7}, "2 (RTL) or 1 (Land)"),
        "FS_THR_ENABLE": ({1, 3, 4, 5, 7}, "1 (RTL)"),
        "FS_EKF_ACTION": ({1, 3}, "1 (Land)"),
        "FENCE_ENABLE": ({1}, "1"),
        "FENCE_ACTION": ({1, 2, 3, 4, 5}, "1 (RTL or Land)"),
    },
}
# Each entry is the names of one setting in the releases that have it.
OTHERS = {
    PX4: "COM_OF_LOSS_T COM_RC_OVERRIDE|MAN_OVERRIDE_SPD GF_MAX_HOR_DIST GF_MAX_VER_DIST "
    "COM_RC_IN_MODE RTL_RETURN_ALT RTL_TYPE RTL_CONE_ANG",
    ARDUCOPTER: "BATT_LOW_VOLT BATT_LOW_MAH FENCE_TYPE FENCE_RADIUS FENCE_ALT_MAX "
    "FS_EKF_THRESH RTL_ALT|RTL_ALT_M RTL_CONE_SLOPE",
}
MAX_OFFBOARD_LOSS_S = 3.0


class Reach(NamedTuple):
    """What a mission needs of the settings. All are measured from home."""

    distance_m: float
    height_m: float
    return_height_m: float  # the least that clears the ground on the way home
    max_return_height_m: float
    straight_home: bool  # only the straight way home has been checked, and others could be unsafe


def unanswered(flavour: Flavour, settings: Settings) -> list[str]:
    entries = *CHOICES[flavour], *OTHERS[flavour].split(), "fence points", "rally points"
    groups = (entry.split("|") for entry in entries)
    return [name for names in groups if not settings.keys() & names for name in names]


def faults(flavour: Flavour, settings: Settings, reach: Reach | None) -> Iterator[str]:
    """Without `reach`, only what does not depend on where home is."""
    if missing := unanswered(flavour, settings):
        yield f"the autopilot did not give {missing[0]}; check the link and its firmware"
        return
    for name, (safe, advice) in CHOICES[flavour].items():
        if settings[name] not in safe:
            yield f"{name} is {settings[name]:g}; set it to {advice}"
    yield from (_px4 if flavour is PX4 else _arducopter)(settings, reach)
    if reach and reach.straight_home and settings["rally points"]:
        yield "the way to a rally point may be unsafe here; remove the rally points"


def _px4(settings: Settings, reach: Reach | None) -> Iterator[str]:
    if not 0 <= settings["COM_OF_LOSS_T"] <= MAX_OFFBOARD_LOSS_S:
        yield f"COM_OF_LOSS_T is {settings['COM_OF_LOSS_T']:g} s; set it to 1"
    if settings["COM_RC_IN_MODE"] == 4:
        yield "the sticks are disabled; set COM_RC_IN_MODE to 0"
    if "MAN_OVERRIDE_SPD" in settings and settings["MAN_OVERRIDE_SPD"] < 0:
        yield "the sticks cannot take over; set MAN_OVERRIDE_SPD to 1"
    if "MAN_OVERRIDE_SPD" not in settings and not int(settings["COM_RC_OVERRIDE"]) & 2:
        yield "the sticks cannot take over; set COM_RC_OVERRIDE to 3"
    if reach and reach.straight_home and settings["RTL_TYPE"] != 0:
        yield f"RTL_TYPE is {settings['RTL_TYPE']:g}; set it to 0, which flies straight home"
    radius, top = ((name, settings[name]) for name in ("GF_MAX_HOR_DIST", "GF_MAX_VER_DIST"))
    yield from _fence(radius, top, bool(settings["fence points"]), reach)
    yield from _return_height("RTL_RETURN_ALT", 1, "RTL_CONE_ANG", top[1], settings, reach)


def _arducopter(settings: Settings, reach: Reach | None) -> Iterator[str]:
    if max(settings["BATT_LOW_VOLT"], settings["BATT_LOW_MAH"]) <= 0:
        yield "the battery failsafe has no threshold; set BATT_LOW_VOLT or BATT_LOW_MAH"
    if settings["FS_EKF_THRESH"] <= 0:
        yield "the position failsafe is off; set FS_EKF_THRESH to 0.8"
    has_top, has_circle, has_polygon = (int(settings["FENCE_TYPE"]) >> bit & 1 for bit in range(3))
    radius = "FENCE_RADIUS, with bit 1 of FENCE_TYPE,", settings["FENCE_RADIUS"] * has_circle
    top = "FENCE_ALT_MAX, with bit 0 of FENCE_TYPE,", settings["FENCE_ALT_MAX"] * has_top
    yield from _fence(radius, top, bool(has_polygon and settings["fence points"]), reach)
    name, per_metre = ("RTL_ALT_M", 1) if "RTL_ALT_M" in settings else ("RTL_ALT", 100)
    yield from _return_height(name, per_metre, "RTL_CONE_SLOPE", top[1], settings, reach)


def _fence(
    radius: tuple[str, float], top: tuple[str, float], polygon: bool, reach: Reach | None
) -> Iterator[str]:
    """A fence that the search would breach is as bad as none: zero switches each off."""
    needs = (reach.distance_m, reach.height_m) if reach else (0, 0)
    for (name, limit_m), need_m, optional in zip(
        (radius, top), needs, (polygon, False), strict=True
    ):
        if limit_m <= need_m and not (optional and limit_m <= 0):
            yield f"set {name} above {need_m:.0f} m; the fence is at {limit_m:g}"


def _return_height(
    name: str, per_metre: int, cone: str, top_m: float, settings: Settings, reach: Reach | None
) -> Iterator[str]:
    """Within the cone around home, an aircraft returns below the height that is set."""
    height_m = settings[name] / per_metre
    if 0 < top_m <= height_m:
        yield f"{name} is {settings[name]:g}, above the fence; lower it, or raise the fence"
    if reach is None:
        return
    if not reach.return_height_m <= height_m <= reach.max_return_height_m:
        low, high = max(reach.return_height_m, 0) * per_metre, reach.max_return_height_m * per_metre
        yield f"{name} is {settings[name]:g}; set it from {low + 0.5:.0f} to {high - 0.5:.0f}"
    if reach.return_height_m > 0 and settings[cone]:
        yield f"the way home must clear high ground; set {cone} to 0"
