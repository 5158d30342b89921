"""What is known of an autopilot, from its messages. Times are those of this computer."""

import math
from collections import defaultdict
from typing import Any, NamedTuple

from geoexplorer_ros.flight.mavlink.flavours import Flavour, mavlink
from geoexplorer_ros.geo import attitudes
from geoexplorer_ros.geo.frames import LatLon

HEARTBEAT_S, POSITION_S, STATUS_S = 3.0, 1.0, 5.0  # after which each is stale
JUMP_M, JUMP_MEMORY_S = 8.0, 10.0  # beyond what the velocity explains
CLOCK_DRIFT, CLOCK_STEP_S = 1e-3, 2.0
METRES_A_DEGREE = 111_200.0


class Position(NamedTuple):
    time_s: float
    place: LatLon
    above_home_m: float
    above_sea_m: float
    velocity_enu: tuple[float, float, float]


class Home(NamedTuple):
    place: LatLon
    above_sea_m: float


class Telemetry:
    def __init__(self, flavour: Flavour) -> None:
        self.flavour = flavour
        self.mode, self.armed, self.failsafe, self.airborne = -1, False, False, False
        self.simulated = False
        self.position: Position | None = None
        self.attitude: tuple[float, attitudes.Quaternion] | None = None
        self.home: Home | None = None
        self.battery: float | None = None  # 0 to 1
        self.volts = self.geoid_m = self.accuracy_m = math.nan
        self.channels: tuple[int, ...] = ()  # empty without a transmitter
        self.settings: dict[str, float] = {}  # parameters, and counts of fence and rally points
        self.counts: dict[int, int] = defaultdict(int)  # of each kind of message
        self._heard_s: dict[int, float] = defaultdict(lambda: -math.inf)
        self._clock_s: float | None = None  # our time less the autopilot's
        self._estimating, self._receiving, self._jumped_s = False, True, -math.inf
        self._range: tuple[float, float] = (-math.inf, math.inf)

    def take(self, message: Any, now_s: float) -> None:
        kind = message.get_msgId()
        self._heard_s[kind], self.counts[kind] = now_s, self.counts[kind] + 1
        if handler := getattr(self, f"_on_{message.get_type().lower()}", None):
            handler(message, now_s)

    def age_s(self, kind: int, now_s: float) -> float:
        return now_s - self._heard_s[kind]

    def connected(self, now_s: float) -> bool:
        return self.age_s(mavlink.MAVLINK_MSG_ID_HEARTBEAT, now_s) < HEARTBEAT_S

    def lost(self, now_s: float) -> str | None:
        """Why its position cannot be trusted."""
        if self.position is None or now_s - self.position.time_s > POSITION_S:
            return "the autopilot sends no position"
        if not self._estimating or self.age_s(self.flavour.estimator_message, now_s) > STATUS_S:
            return "the autopilot has lost its position"
        return "the position has jumped" if now_s - self._jumped_s < JUMP_MEMORY_S else None

    def range_m(self, now_s: float) -> float:
        """To the ground below; infinite with no rangefinder, or out of its reach."""
        return self._range[1] if now_s - self._range[0] < POSITION_S else math.inf

    def _on_heartbeat(self, message: Any, now_s: float) -> None:
        self.mode = message.custom_mode
        self.armed = bool(message.base_mode & mavlink.MAV_MODE_FLAG_SAFETY_ARMED)
        self.failsafe = message.system_status >= mavlink.MAV_STATE_CRITICAL
        hil = bool(message.base_mode & mavlink.MAV_MODE_FLAG_HIL_ENABLED)
        self.simulated = hil or self.age_s(mavlink.MAVLINK_MSG_ID_SIMSTATE, now_s) < STATUS_S

    def _on_simstate(self, message: Any, now_s: float) -> None:
        self.simulated = True  # only ArduPilot's simulator sends it

    def _on_extended_sys_state(self, message: Any, now_s: float) -> None:
        self.airborne = message.landed_state == mavlink.MAV_LANDED_STATE_IN_AIR

    def _on_global_position_int(self, message: Any, now_s: float) -> None:
        if not (message.lat or message.lon) or abs(message.lat) > 90e7:  # no fix yet
            return
        last = self.position
        self.position = Position(
            self._our_time(message.time_boot_ms, now_s),
            LatLon(message.lat / 1e7, message.lon / 1e7),
            message.relative_alt / 1000,
            message.alt / 1000,
            (message.vy / 100, message.vx / 100, -message.vz / 100),
        )
        if last and _unexplained_m(last, self.position) > JUMP_M:
            self._jumped_s = now_s

    def _on_attitude(self, message: Any, now_s: float) -> None:
        angles = message.roll, message.pitch, message.yaw
        if all(map(math.isfinite, angles)):
            time_s = self._our_time(message.time_boot_ms, now_s)
            self.attitude = time_s, attitudes.enu_from_ned(*angles)

    def _on_home_position(self, message: Any, now_s: float) -> None:
        place = LatLon(message.latitude / 1e7, message.longitude / 1e7)
        self.home = Home(place, message.altitude / 1000) if abs(place.lat) <= 90 else None

    def _on_sys_status(self, message: Any, now_s: float) -> None:
        self.battery = None if message.battery_remaining < 0 else message.battery_remaining / 100
        self.volts = math.nan if message.voltage_battery == 65535 else message.voltage_battery / 1e3
        broken = message.onboard_control_sensors_present & ~message.onboard_control_sensors_health
        self._receiving = not broken & mavlink.MAV_SYS_STATUS_SENSOR_RC_RECEIVER

    def _on_gps_raw_int(self, message: Any, now_s: float) -> None:
        # Both are MAVLink 2 extensions, and zero where they are not sent.
        self.geoid_m = (
            (message.alt_ellipsoid - message.alt) / 1000 if message.alt_ellipsoid else math.nan
        )
        self.accuracy_m = message.h_acc / 1000 or math.nan

    def _on_estimator_status(self, message: Any, now_s: float) -> None:
        self._estimating = bool(message.flags & mavlink.ESTIMATOR_POS_HORIZ_ABS)

    def _on_ekf_status_report(self, message: Any, now_s: float) -> None:
        doubts = mavlink.EKF_CONST_POS_MODE | mavlink.EKF_UNINITIALIZED | mavlink.EKF_GPS_GLITCHING
        self._estimating = (
            message.flags & (mavlink.EKF_POS_HORIZ_ABS | doubts) == mavlink.EKF_POS_HORIZ_ABS
        )

    def _on_distance_sensor(self, message: Any, now_s: float) -> None:
        # Out of reach, sensors report zero or their limit. A quality of one marks a bad reading.
        within = message.min_distance < message.current_distance < message.max_distance
        down = message.orientation == mavlink.MAV_SENSOR_ROTATION_PITCH_270
        if down and within and message.signal_quality != 1:
            self._range = now_s, message.current_distance / 100

    def _on_rc_channels(self, message: Any, now_s: float) -> None:
        count = min(message.chancount, 18) if self._receiving else 0
        self.channels = tuple(getattr(message, f"chan{i + 1}_raw") for i in range(count))

    def _on_param_value(self, message: Any, now_s: float) -> None:
        value = self.flavour.parameter(message.param_value, message.param_type)
        if math.isfinite(value):  # ArduPilot's answer for a name that it lacks is NaN
            self.settings[message.param_id] = value

    def _our_time(self, boot_ms: int, now_s: float) -> float:
        """By the message that came soonest, so that a queue's delay does not shift a pose."""
        offset_s = now_s - boot_ms / 1000
        if self._clock_s is None or offset_s - self._clock_s > CLOCK_STEP_S:  # it has rebooted
            self._clock_s = offset_s
        self._clock_s = min(offset_s, self._clock_s + CLOCK_DRIFT / 30)
        return boot_ms / 1000 + self._clock_s


def _unexplained_m(first: Position, last: Position) -> float:
    seconds = last.time_s - first.time_s
    if abs(seconds) > POSITION_S:
        return 0.0
    east_deg = (last.place.lon - first.place.lon + 180) % 360 - 180
    moved_m = (
        east_deg * METRES_A_DEGREE * math.cos(math.radians(last.place.lat)),
        (last.place.lat - first.place.lat) * METRES_A_DEGREE,
        last.above_home_m - first.above_home_m,
    )
    return math.dist(moved_m, [speed * seconds for speed in last.velocity_enu])
