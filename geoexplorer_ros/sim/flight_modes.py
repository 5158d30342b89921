"""The modes and failsafes of the simulated autopilot, after PX4's and ArduCopter's documents."""

import math

import numpy as np

from geoexplorer_ros.flight.mavlink.flavours import ARDUCOPTER, PX4, Flavour
from geoexplorer_ros.sim.airframe import MAX_SPEED, Airframe

RETURN_SPEED = 5.0
LOW_CHARGE = 0.12
# As docs/flight-safety.md would have them, with a fence that is wider than any mission.
SETTINGS: dict[Flavour, dict[str, int | float]] = {
    PX4: {
        **{"COM_OBL_RC_ACT": 3, "COM_OF_LOSS_T": 1.0, "COM_RC_OVERRIDE": 3, "COM_LOW_BAT_ACT": 3},
        **{"NAV_RCL_ACT": 2, "GF_ACTION": 3, "GF_MAX_HOR_DIST": 1e5, "GF_MAX_VER_DIST": 1e4},
        **{"RTL_RETURN_ALT": 30.0, "RTL_TYPE": 0, "RTL_CONE_ANG": 0, "COM_RC_IN_MODE": 0},
    },
    ARDUCOPTER: {
        **{"BATT_FS_LOW_ACT": 2, "BATT_LOW_VOLT": 14.0, "BATT_LOW_MAH": 0, "FS_THR_ENABLE": 1},
        **{"FS_EKF_ACTION": 1, "FENCE_ENABLE": 1, "FENCE_ACTION": 1, "FENCE_TYPE": 7},
        **{"FENCE_RADIUS": 1e5, "FENCE_ALT_MAX": 1e4, "RTL_ALT": 1500},
        **{"FS_EKF_THRESH": 0.8, "RTL_CONE_SLOPE": 0.0},
    },
}
PILOTED = {PX4: 3 << 16, ARDUCOPTER: 5}  # Position and Loiter


class FlightModes:
    """It begins in the air, holding, as after a pilot's take-off."""

    def __init__(self, flavour: Flavour, airframe: Airframe) -> None:
        self.flavour, self.airframe = flavour, airframe
        self.settings = dict(SETTINGS[flavour])
        self.mode, self.armed, self.failsafe, self.has_position = flavour.hold, True, False, True
        self.time_s = 0.0
        self._target_m, self._yaw_rad = airframe.estimate_m, airframe.estimated_angles_rad[2]
        self._streaming_since_s = self._setpoint_s = -math.inf

    def switch(self, mode: int) -> bool:
        """Whether the mode was entered."""
        streaming = (
            self.time_s - self._setpoint_s < 0.5 and self.time_s - self._streaming_since_s >= 1
        )
        offboard = mode == self.flavour.ours and self.flavour is PX4
        needs_position = mode != self.flavour.land
        if (offboard and not streaming) or (needs_position and not self.has_position):
            return False
        if mode != self.mode:
            stopping_m = self.airframe.velocity * (1, 1, 0)
            self.mode, self._target_m = mode, self.airframe.estimate_m + stopping_m
        return True

    def move_sticks(self) -> None:
        """Only PX4 leaves its mode for them, and only if it is set to."""
        if int(self.settings.get("COM_RC_OVERRIDE", 0)) & 2:
            self.switch(PILOTED[PX4])

    def take_setpoint(self, target_m: np.ndarray, yaw_rad: float | None) -> None:
        if self.time_s - self._setpoint_s > 0.5:
            self._streaming_since_s = self.time_s
        self._setpoint_s = self.time_s
        if self.mode == self.flavour.ours:
            self._target_m = target_m
            self._yaw_rad = self._yaw_rad if yaw_rad is None else yaw_rad

    def fly(self, seconds: float) -> None:
        self.time_s += seconds
        if not self.armed:
            return
        self._run_failsafes()
        flavour, here = self.flavour, self.airframe.estimate_m
        if self.mode == flavour.home:
            height_m = self.settings.get("RTL_RETURN_ALT", self.settings.get("RTL_ALT", 0) / 100)
            self._target_m[2] = max(self._target_m[2], height_m)
            if here[2] > height_m - 1:
                self._target_m[:2] = 0
            if math.hypot(*here[:2]) < 1:
                self.switch(flavour.land)
        if self.mode == flavour.land:
            self._target_m[2] = here[2] - 2
            self.armed = self.airframe.position_m[2] > 0
        speed = RETURN_SPEED if self.mode == flavour.home else MAX_SPEED
        self.airframe.fly(self._target_m, self._yaw_rad, speed, seconds)

    def _run_failsafes(self) -> None:
        flavour, settings, (east, north, up) = self.flavour, self.settings, self.airframe.estimate_m
        low = self.airframe.charge < LOW_CHARGE
        if flavour is PX4:
            silent = self.time_s - self._setpoint_s > settings["COM_OF_LOSS_T"]
            if silent and self.mode == flavour.ours:
                actions = {3: flavour.home, 4: flavour.land, 5: flavour.hold}
                self.switch(actions.get(int(settings["COM_OBL_RC_ACT"]), PILOTED[PX4]))
            radius_m, top_m = settings["GF_MAX_HOR_DIST"], settings["GF_MAX_VER_DIST"]
            low = low and settings["COM_LOW_BAT_ACT"] > 0
        else:  # Guided has no time-out
            radius_m, top_m = settings["FENCE_RADIUS"], settings["FENCE_ALT_MAX"]
            low = low and settings["BATT_FS_LOW_ACT"] > 0
        breached = 0 < radius_m < math.hypot(east, north) or 0 < top_m < up
        if not self.failsafe and (low or breached or not self.has_position):
            self.failsafe = self.switch(flavour.home if self.has_position else flavour.land)
