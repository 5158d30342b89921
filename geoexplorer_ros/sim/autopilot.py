"""A simulated autopilot's MAVLink side, in either flavour."""

import math
import struct
from collections import deque
from typing import Any

import numpy as np

from geoexplorer_ros.flight.mavlink.flavours import BY_AUTOPILOT, PX4, mavlink
from geoexplorer_ros.flight.mavlink.port import Wire
from geoexplorer_ros.geo.frames import LatLon, LocalFrame
from geoexplorer_ros.sim.flight_modes import FlightModes

GEOID_M = 47.0  # of the ellipsoid below sea level
GLOBAL_FRAMES = {
    mavlink.MAV_FRAME_GLOBAL_INT: True,  # whether its heights are above sea level
    mavlink.MAV_FRAME_GLOBAL_RELATIVE_ALT_INT: False,
}
POSITION_IGNORED, YAW_IGNORED = 7, 1024
PX4_STREAMS = (
    "attitude",
    "global_position_int",
    "sys_status",
    "extended_sys_state",
    "gps_raw_int",
    "home_position",
    "estimator_status",
)


class SimulatedAutopilot:
    def __init__(
        self, wire: Wire, modes: FlightModes, home: LatLon, home_above_sea_m: float = 400.0
    ) -> None:
        self.modes, self.frame, self.home_above_sea_m = modes, LocalFrame(home), home_above_sea_m
        # What a test can change, and look at.
        self.admits_simulation, self.knows_charge, self.boot_s = True, True, -60.0
        self.channels: list[int] = []
        self.range_m: float | None = None
        self.lists = {mavlink.MAV_MISSION_TYPE_FENCE: 0, mavlink.MAV_MISSION_TYPE_RALLY: 0}
        self.heard: deque[tuple[float, Any]] = deque(maxlen=20_000)

        self._wire, self._px4 = wire, modes.flavour is PX4
        self._mav = mavlink.MAVLink(wire, 1, mavlink.MAV_COMP_ID_AUTOPILOT1)
        self._mav.robust_parsing = True
        # ArduPilot sends little until it is asked.
        self._intervals_s = {"heartbeat": 1.0} | dict.fromkeys(
            PX4_STREAMS if self._px4 else (), 0.5
        )
        self._due_s: dict[str, float] = {}

    def tick(self, seconds: float) -> None:
        for message in self._mav.parse_buffer(self._wire.read()) or ():
            self.heard.append((self.modes.time_s, message))
            ours = getattr(message, "target_system", 0) in (0, 1)
            ours = ours and getattr(message, "target_component", 0) in (0, 1)
            if ours and (handler := getattr(self, f"_on_{message.get_type().lower()}", None)):
                handler(message)
        self.modes.fly(seconds)
        for name, interval_s in self._intervals_s.items():
            if (due_s := self._due_s.get(name, 0)) <= self.modes.time_s:
                self._due_s[name] = max(due_s + interval_s, self.modes.time_s)
                getattr(self, f"_send_{name}")()

    def _on_command_long(self, command: Any) -> None:
        kind, done = command.command, False
        if kind == mavlink.MAV_CMD_DO_SET_MODE:
            main, sub = int(command.param2), int(command.param3)
            mode = main << 16 | sub << 24 if self._px4 else main
            done = mode in self.modes.flavour.names and self.modes.switch(mode)
        elif kind in (mavlink.MAV_CMD_SET_MESSAGE_INTERVAL, mavlink.MAV_CMD_REQUEST_MESSAGE):
            asked = mavlink.mavlink_map.get(int(command.param1))
            name = asked.msgname.lower() if asked else ""
            lacking = ("simstate", "ekf_status_report") if self._px4 else ("estimator_status",)
            done = hasattr(self, f"_send_{name}") and name not in lacking
            if done and kind == mavlink.MAV_CMD_REQUEST_MESSAGE:
                getattr(self, f"_send_{name}")()
            elif done and command.param2 > 0:
                self._intervals_s[name] = command.param2 / 1e6
        result = mavlink.MAV_RESULT_ACCEPTED if done else mavlink.MAV_RESULT_DENIED
        self._mav.command_ack_send(
            kind, result, 0, 0, command.get_srcSystem(), command.get_srcComponent()
        )

    def _on_set_position_target_global_int(self, setpoint: Any) -> None:
        if setpoint.coordinate_frame in GLOBAL_FRAMES and not setpoint.type_mask & POSITION_IGNORED:
            place_m = self.frame.to_local(LatLon(setpoint.lat_int / 1e7, setpoint.lon_int / 1e7))
            up_m = setpoint.alt - GLOBAL_FRAMES[setpoint.coordinate_frame] * self.home_above_sea_m
            yaw_rad = None if setpoint.type_mask & YAW_IGNORED else setpoint.yaw
            self.modes.take_setpoint(np.array([*place_m, up_m]), yaw_rad)

    def _on_param_request_read(self, request: Any) -> None:
        settings, name = self.modes.settings, request.param_id
        if name not in settings:
            return
        value, kind = settings[name], mavlink.MAV_PARAM_TYPE_REAL32
        if isinstance(value, int):
            kind = mavlink.MAV_PARAM_TYPE_INT32
            value = struct.unpack("<f", struct.pack("<i", value))[0] if self._px4 else value
        self._mav.param_value_send(
            name.encode(), value, kind, len(settings), [*settings].index(name)
        )

    def _on_mission_request_list(self, request: Any) -> None:
        sender, kind = (request.get_srcSystem(), request.get_srcComponent()), request.mission_type
        self._mav.mission_count_send(*sender, self.lists.get(kind, 0), kind)

    def _send_heartbeat(self) -> None:
        modes, base = self.modes, mavlink.MAV_MODE_FLAG_CUSTOM_MODE_ENABLED
        base |= mavlink.MAV_MODE_FLAG_SAFETY_ARMED * modes.armed
        base |= mavlink.MAV_MODE_FLAG_HIL_ENABLED * (self._px4 and self.admits_simulation)
        state = mavlink.MAV_STATE_CRITICAL if modes.failsafe else mavlink.MAV_STATE_ACTIVE
        autopilot = next(number for number, known in BY_AUTOPILOT.items() if known is modes.flavour)
        self._mav.heartbeat_send(mavlink.MAV_TYPE_QUADROTOR, autopilot, base, modes.mode, state)

    def _send_autopilot_version(self) -> None:
        abilities = (
            mavlink.MAV_PROTOCOL_CAPABILITY_MAVLINK2 | mavlink.MAV_PROTOCOL_CAPABILITY_COMMAND_INT
        )
        self._mav.autopilot_version_send(abilities, 0, 0, 0, 0, *[[0] * 8] * 3, 0, 0, 1)

    def _send_attitude(self) -> None:
        roll, pitch, yaw = self.modes.airframe.estimated_angles_rad
        self._mav.attitude_send(self._boot_ms, roll, pitch, math.remainder(yaw, math.tau), 0, 0, 0)

    def _send_global_position_int(self) -> None:
        airframe = self.modes.airframe
        east, north, up = (round(100 * speed) for speed in airframe.velocity)
        heading = round(100 * math.degrees(airframe.estimated_angles_rad[2])) % 36000
        fix, above_home_mm = self._fix(), round(1000 * airframe.estimate_m[2])
        self._mav.global_position_int_send(
            self._boot_ms, *fix, above_home_mm, north, east, -up, heading
        )

    def _send_gps_raw_int(self) -> None:
        fix, kind = self._fix(), mavlink.GPS_FIX_TYPE_3D_FIX if self.modes.has_position else 1
        above_ellipsoid_mm = fix[2] + round(1000 * GEOID_M)
        self._mav.gps_raw_int_send(
            1000 * self._boot_ms, kind, *fix, 80, 120, 0, 0, 14, above_ellipsoid_mm, 1500
        )

    def _send_home_position(self) -> None:
        lat, lon = (round(1e7 * angle) for angle in self.frame.origin)
        self._mav.home_position_send(
            lat, lon, round(1000 * self.home_above_sea_m), 0, 0, 0, [1, 0, 0, 0], 0, 0, 0
        )

    def _send_sys_status(self) -> None:
        charge = self.modes.airframe.charge
        percent = round(100 * charge) if self.knows_charge else -1
        millivolts = 13_600 + round(3200 * charge)
        self._mav.sys_status_send(0, 0, 0, 300, millivolts, -1, percent, 0, 0, 0, 0, 0, 0)

    def _send_extended_sys_state(self) -> None:
        states = mavlink.MAV_LANDED_STATE_ON_GROUND, mavlink.MAV_LANDED_STATE_IN_AIR
        self._mav.extended_sys_state_send(0, states[bool(self.modes.armed)])

    def _send_estimator_status(self) -> None:
        self._mav.estimator_status_send(1000 * self._boot_ms, self._estimator_flags, *[0.1] * 8)

    def _send_ekf_status_report(self) -> None:
        self._mav.ekf_status_report_send(self._estimator_flags, *[0.1] * 5)

    def _send_simstate(self) -> None:
        if self.admits_simulation:
            self._mav.simstate_send(*self.modes.airframe.angles_rad, *[0] * 6, *self._fix()[:2])

    def _send_distance_sensor(self) -> None:
        if self.range_m is not None:
            centimetres = min(round(100 * self.range_m), 5000)
            down = mavlink.MAV_SENSOR_ROTATION_PITCH_270
            self._mav.distance_sensor_send(self._boot_ms, 20, 5000, centimetres, 0, 0, down, 255)

    def _send_rc_channels(self) -> None:
        pulses_us = (self.channels + [65535] * 18)[:18]
        self._mav.rc_channels_send(self._boot_ms, len(self.channels), *pulses_us, 255)

    @property
    def _boot_ms(self) -> int:
        return round(1000 * (self.modes.time_s - self.boot_s))

    @property
    def _estimator_flags(self) -> int:
        """The low bits mean the same to both. Without a position it has attitude and height."""
        return 0b111111 if self.modes.has_position else 0b100101

    def _fix(self) -> tuple[int, int, int]:
        east_m, north_m, up_m = self.modes.airframe.estimate_m
        lat, lon = self.frame.to_earth(east_m, north_m)
        return round(1e7 * lat), round(1e7 * lon), round(1000 * (self.home_above_sea_m + up_m))
