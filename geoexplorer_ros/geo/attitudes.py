"""Rotations. ROS has east-north-up and forward-left-up, MAVLink north-east-down and
forward-right-down, and this is the one place that converts between them."""

import math

import numpy as np

Quaternion = tuple[float, float, float, float]  # x, y, z, w


def enu_from_ned(roll_rad: float, pitch_rad: float, yaw_rad: float) -> Quaternion:
    """An autopilot's angles (right wing down, nose up, clockwise from north) as a ROS attitude."""
    halves = roll_rad / 2, -pitch_rad / 2, (math.pi / 2 - yaw_rad) / 2
    (cr, sr), (cp, sp), (cy, sy) = ((math.cos(half), math.sin(half)) for half in halves)
    return (
        sr * cp * cy - cr * sp * sy,
        cr * sp * cy + sr * cp * sy,
        cr * cp * sy - sr * sp * cy,
        cr * cp * cy + sr * sp * sy,
    )


def level(heading_deg: float) -> Quaternion:
    return enu_from_ned(0, 0, math.radians(heading_deg))


def rotation(attitude: Quaternion) -> np.ndarray:
    """The matrix from the body's axes to the map's."""
    x, y, z, w = np.divide(attitude, math.hypot(*attitude))
    cross = np.array([[0, -z, y], [z, 0, -x], [-y, x, 0]])
    return np.eye(3) + 2 * cross @ (cross + w * np.eye(3))


def heading_deg(attitude: Quaternion) -> float:
    east, north, _ = rotation(attitude)[:, 0]
    return math.degrees(math.atan2(east, north)) % 360
