"""Frames in flight: from one that was taken over a cell to that cell's tile, or to why not."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from geoexplorer_ros.camera.lens import Lens
from geoexplorer_ros.camera.quality import MAX_SATURATED, Fault, fault_of
from geoexplorer_ros.camera.rectify import Mount, Projection, Square
from geoexplorer_ros.flight.layout import Layout
from geoexplorer_ros.flight.track import Fix
from geoexplorer_ros.pictures import Picture
from geoexplorer_ros.search.grid import Cell

RENDERED_FRAME_ID = "rendered_camera_optical"  # marks every frame that a simulation draws


@dataclass(frozen=True)
class Optics:
    lens: Lens
    mount: Mount
    delay_s: float = 0.0  # from the exposure to the frame's stamp

    def project(self, fix: Fix, layout: Layout, cell: Cell) -> Projection:
        ground_m = 0.0 if layout.ground_m is None else layout.ground_m[cell]
        square = Square(*layout.centre(cell), ground_m, layout.cell_size_m)
        return Projection(self.lens, self.mount, fix, square)


class Frame(NamedTuple):
    stamp_ns: int
    decode: Callable[[], Picture]  # called only if the frame is used
    optics: Optics | None = None  # None if it is a tile already

    @property
    def taken_s(self) -> float:
        return self.stamp_ns / 1e9 - (self.optics.delay_s if self.optics else 0)


class View(NamedTuple):
    tile: Picture | None  # None if the cell would count as not seen
    fault: str | None = None  # a reason to wait for a better frame
    sample: np.ndarray | None = None  # of the frame's pixels, to tell a camera that has hung


def view_of(frame: Frame, fix: Fix, layout: Layout, cell: Cell) -> View:
    projection = frame.optics and frame.optics.project(fix, layout, cell)
    if projection and projection.fault:
        return View(None, projection.fault)
    picture = frame.decode()
    tile = projection.tile(picture) if projection else picture
    sample = picture[:: len(picture) // 64 + 1].copy()
    # Unlike a dataset's crop, a frame with a white roof or a glint is worth having.
    if (fault := fault_of(tile, max_pure=MAX_SATURATED)) is None:
        return View(tile, None, sample)
    # A boat on water has little contrast. A ready-made tile is its maker's best.
    usable = fault is Fault.C or projection is None
    return View(tile if usable else None, fault.value, sample)
