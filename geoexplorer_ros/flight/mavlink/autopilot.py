"""One autopilot on a wire, and all that we ever send it. Nothing here can arm or take off."""

import math
import textwrap
from collections.abc import Iterable
from typing import Any

from geoexplorer_ros.flight.mavlink.flavours import (
    BY_AUTOPILOT,
    MULTICOPTERS,
    POSITION_AND_YAW,
    mavlink,
)
from geoexplorer_ros.flight.mavlink.port import Wire
from geoexplorer_ros.flight.mavlink.telemetry import STATUS_S, Telemetry
from geoexplorer_ros.geo.frames import LatLon

COMPONENT = mavlink.MAV_COMP_ID_ONBOARD_COMPUTER
AUTOPILOT = mavlink.MAV_COMP_ID_AUTOPILOT1
RATES_HZ = {  # about 2 kB a second, which 57,600 baud can carry
    mavlink.MAVLINK_MSG_ID_HEARTBEAT: 5,
    mavlink.MAVLINK_MSG_ID_ATTITUDE: 20,
    mavlink.MAVLINK_MSG_ID_GLOBAL_POSITION_INT: 10,
    mavlink.MAVLINK_MSG_ID_SYS_STATUS: 2,
    mavlink.MAVLINK_MSG_ID_EXTENDED_SYS_STATE: 1,
    mavlink.MAVLINK_MSG_ID_GPS_RAW_INT: 1,
    mavlink.MAVLINK_MSG_ID_HOME_POSITION: 1,
    mavlink.MAVLINK_MSG_ID_DISTANCE_SENSOR: 5,
    mavlink.MAVLINK_MSG_ID_RC_CHANNELS: 4,
    mavlink.MAVLINK_MSG_ID_SIMSTATE: 1,
}
ESSENTIAL = (
    mavlink.MAVLINK_MSG_ID_GLOBAL_POSITION_INT,
    mavlink.MAVLINK_MSG_ID_SYS_STATUS,
    mavlink.MAVLINK_MSG_ID_EXTENDED_SYS_STATE,
    mavlink.MAVLINK_MSG_ID_HOME_POSITION,
)
# Names under which the lengths of these lists stand among the settings.
LISTS = {
    "fence points": mavlink.MAV_MISSION_TYPE_FENCE,
    "rally points": mavlink.MAV_MISSION_TYPE_RALLY,
}
TEXT_CHARACTERS = 50


class Autopilot:
    """That with `system_id` or, if it is zero, the only one on the wire."""

    def __init__(self, wire: Wire, system_id: int = 0) -> None:
        self.telemetry: Telemetry | None = None
        self.doubt: str | None = None  # why it must not be commanded
        self._wire, self._chosen, self._system = wire, bool(system_id), system_id
        self._mav = mavlink.MAVLink(wire, system_id or 1, COMPONENT)
        self._mav.robust_parsing = True
        self._beat_s, self._attitudes, self._asked_s = -math.inf, 0, -math.inf

    def poll(self, now_s: float) -> list[Any]:
        """Take in what has come, and return the commands that are addressed to this computer."""
        commands = []
        for message in self._mav.parse_buffer(self._wire.read()) or ():
            kind, source = message.get_type(), (message.get_srcSystem(), message.get_srcComponent())
            if kind == "HEARTBEAT" and source[1] == AUTOPILOT and message.autopilot in BY_AUTOPILOT:
                self._meet(message)
            if self.telemetry and source == (self._system, AUTOPILOT):
                self.telemetry.take(message, now_s)
            if kind not in ("MISSION_COUNT", "COMMAND_LONG", "COMMAND_INT"):
                continue
            if (message.target_system, message.target_component) == (self._system, COMPONENT):
                if kind == "MISSION_COUNT":
                    self._count(message)
                else:
                    commands.append(message)
        if now_s - self._beat_s >= 1:
            self._beat(now_s)
        return commands

    def ask_for(self, names: Iterable[str]) -> None:
        """The answers go to the telemetry's settings."""
        for name in names:
            if name in LISTS:
                self._mav.mission_request_list_send(self._system, AUTOPILOT, LISTS[name])
            else:
                self._mav.param_request_read_send(self._system, AUTOPILOT, name.encode(), -1)

    def send_setpoint(self, place: LatLon, above_home_m: float, heading_deg: float) -> None:
        """On the Earth, since the local frame's origin is the estimator's, which is not home."""
        self._mav.set_position_target_global_int_send(
            *(0, self._system, AUTOPILOT),
            *(mavlink.MAV_FRAME_GLOBAL_RELATIVE_ALT_INT, POSITION_AND_YAW),
            *(round(place.lat * 1e7), round(place.lon * 1e7), above_home_m),
            *(0, 0, 0, 0, 0, 0),
            *(math.radians((heading_deg + 180) % 360 - 180), 0),
        )

    def send_mode(self, mode: int) -> None:
        assert self.telemetry is not None
        arguments = self.telemetry.flavour.mode_arguments(mode)
        custom = mavlink.MAV_MODE_FLAG_CUSTOM_MODE_ENABLED
        self._command(mavlink.MAV_CMD_DO_SET_MODE, custom, *arguments)

    def send_text(self, text: str, warning: bool) -> None:
        severity = mavlink.MAV_SEVERITY_WARNING if warning else mavlink.MAV_SEVERITY_NOTICE
        for line in textwrap.wrap(text, TEXT_CHARACTERS, max_lines=4):
            self._mav.statustext_send(severity, line.encode("ascii", "replace"))

    def answer(self, command: Any, accepted: bool) -> None:
        result = mavlink.MAV_RESULT_ACCEPTED if accepted else mavlink.MAV_RESULT_DENIED
        sender = command.get_srcSystem(), command.get_srcComponent()
        self._mav.command_ack_send(command.command, result, 0, 0, *sender)

    def _meet(self, heartbeat: Any) -> None:
        system, flavour = heartbeat.get_srcSystem(), BY_AUTOPILOT[heartbeat.autopilot]
        self._system = self._mav.srcSystem = self._system or system
        if system != self._system:
            if not self._chosen:
                self.doubt = f"systems {self._system} and {system} are on the link; set system_id"
            return
        if self.telemetry is None or self.telemetry.flavour is not flavour:
            self.telemetry, self._beat_s = Telemetry(flavour), -math.inf
        if heartbeat.type not in MULTICOPTERS:
            self.doubt = "the aircraft is not a multicopter, and could not stop over a cell"

    def _count(self, message: Any) -> None:
        for name, kind in LISTS.items():
            if self.telemetry and message.mission_type == kind:
                self.telemetry.settings[name] = message.count
                accepted = mavlink.MAV_MISSION_ACCEPTED  # which ends the download
                self._mav.mission_ack_send(self._system, AUTOPILOT, accepted, kind)

    def _beat(self, now_s: float) -> None:
        """ArduPilot sends little until asked, and a ground station may change the rates again."""
        self._mav.heartbeat_send(
            mavlink.MAV_TYPE_ONBOARD_CONTROLLER,
            mavlink.MAV_AUTOPILOT_INVALID,
            0,
            0,
            mavlink.MAV_STATE_ACTIVE,
        )
        self._beat_s = now_s
        if (telemetry := self.telemetry) is None:
            return
        estimator = telemetry.flavour.estimator_message
        count = telemetry.counts[mavlink.MAVLINK_MSG_ID_ATTITUDE]
        needed = (estimator, *ESSENTIAL)
        slow = count - self._attitudes < 10 or any(telemetry.age_s(k, now_s) > 3 for k in needed)
        self._attitudes = count
        if self._asked_s < 0 or (slow and now_s - self._asked_s > STATUS_S / 2):
            self._asked_s = now_s
            for kind, rate_hz in (RATES_HZ | {estimator: 4}).items():
                self._command(mavlink.MAV_CMD_SET_MESSAGE_INTERVAL, kind, 1e6 / rate_hz)

    def _command(self, command: int, *arguments: float) -> None:
        padded = (*arguments, 0, 0, 0, 0, 0, 0, 0)[:7]
        self._mav.command_long_send(self._system, AUTOPILOT, command, 0, *padded)
