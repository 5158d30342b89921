"""From a frame and the pose at its stamp to the north-up tile of one cell."""

import math
from dataclasses import dataclass
from typing import NamedTuple

import cv2
import numpy as np

from geoexplorer_ros.camera.lens import Lens
from geoexplorer_ros.flight.track import Fix
from geoexplorer_ros.geo import attitudes
from geoexplorer_ros.pictures import Picture

TILE_PX = 224  # the most that any of the agent's senses uses
MESH = 28  # points a side that are projected exactly; the rest are interpolated
MAX_TILT_DEG, MIN_COVER = 25.0, 0.8
MAX_OVERSAMPLING = 4
# The columns are the optical axes (right, down, ahead) of a camera that looks straight down with
# the top of its picture towards the nose, in the body's (forward, left, up).
NADIR = np.array([[0, -1, 0], [-1, 0, 0], [0, 0, -1]])


@dataclass(frozen=True)
class Mount:
    gimbal: bool = False  # it keeps the camera level, and turns with the aircraft
    yaw_deg: float = 0.0  # of the picture's top edge, clockwise from the nose
    pitch_deg: float = 0.0  # from straight down, towards the top edge

    def optical_to_map(self, attitude: attitudes.Quaternion) -> np.ndarray:
        if self.gimbal:
            attitude = attitudes.level(attitudes.heading_deg(attitude))
        # Mounted with no yaw it faces forward, which is where east is in the map.
        angles = map(math.radians, (0, self.pitch_deg, self.yaw_deg + 90))
        return (
            attitudes.rotation(attitude)
            @ attitudes.rotation(attitudes.enu_from_ned(*angles))
            @ NADIR
        )


class Square(NamedTuple):
    """A cell, taken as level."""

    east_m: float
    north_m: float
    up_m: float
    side_m: float


class Projection:
    """Where a square lies in a frame. It needs no pixels, so a useless frame is never decoded."""

    def __init__(self, lens: Lens, mount: Mount, fix: Fix, square: Square) -> None:
        to_map = mount.optical_to_map(fix.attitude)
        # One more point past each edge, so that interpolation reaches the tile's rim.
        steps = ((np.arange(-1, MESH + 1) + 0.5) / MESH - 0.5) * square.side_m
        ground = np.stack([*np.meshgrid(steps, -steps), np.zeros((MESH + 2, MESH + 2))], -1)
        directions = (ground + square[:3] - (fix.east_m, fix.north_m, fix.up_m)) @ to_map
        self._lens = lens
        self._pixels, visible = lens.pixels(directions)
        self.cover = float(visible[1:-1, 1:-1].mean())
        self.tilt_deg = math.degrees(math.acos(np.clip(-to_map[2, 2], -1, 1)))

    @property
    def fault(self) -> str | None:
        if self.tilt_deg > MAX_TILT_DEG:
            return f"a tilt of {self.tilt_deg:.0f} degrees"
        return f"only {self.cover:.0%} of the cell" if self.cover < MIN_COVER else None

    def tile(self, frame: Picture) -> Picture:
        """What the frame misses at the rim is filled by reflection, as in training."""
        lens, (height_px, width_px) = self._lens, frame.shape[:2]
        scale = lens.at_size(width_px, height_px).width_px / lens.width_px
        mesh = ((self._pixels + 0.5) * scale - 0.5).astype(np.float32)
        step_px = np.linalg.norm(mesh[MESH // 2, MESH // 2] - mesh[MESH // 2, MESH // 2 + 1])
        # Sampled finely and then averaged, or the frame's fine detail would alias.
        times = min(math.ceil(step_px * MESH / TILE_PX / 1.8) or 1, MAX_OVERSAMPLING)
        rim = times * TILE_PX // MESH
        places = cv2.resize(mesh, None, None, rim, rim, cv2.INTER_LINEAR)[rim:-rim, rim:-rim]
        fine = cv2.remap(frame, places, None, cv2.INTER_LINEAR, borderMode=cv2.BORDER_REFLECT)
        return cv2.resize(fine, (TILE_PX, TILE_PX), interpolation=cv2.INTER_AREA)
