"""Search areas: a north-up picture of the ground, and perhaps one from an earlier date."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from pathlib import Path

import cv2
import numpy as np

from geoexplorer_ros.pictures import Picture, as_picture
from geoexplorer_ros.search.grid import Cell
from geoexplorer_ros.sim.landscape import generate_landscape

CELL_PX = 300
MAX_SCENE_PX = 6000  # cells of large grids get fewer pixels, so that a scene stays near 100 MB


@dataclass(frozen=True)
class Area:
    """Pictures are read when asked for, so that a list of areas may be of any length."""

    name: str
    read: Callable[[], Picture]
    read_earlier: Callable[[], Picture] | None = None
    path: Path | None = None
    goal_cell: Cell | None = None  # of a 5x5 grid, where the dataset fixes it


@dataclass(frozen=True)
class Scene:
    """An area's pictures, resized to a grid."""

    name: str
    flown: Picture
    earlier: Picture | None
    cell_px: int

    @classmethod
    def of(cls, area: Area, shape: tuple[int, int]) -> "Scene":
        cell_px = min(CELL_PX, MAX_SCENE_PX // max(shape))
        size = (shape[1] * cell_px, shape[0] * cell_px)
        earlier = None if area.read_earlier is None else _resize(area.read_earlier(), size)
        return cls(area.name, _resize(area.read(), size), earlier, cell_px)

    @property
    def goal_source(self) -> Picture:
        return self.flown if self.earlier is None else self.earlier


def synthetic_area(seed: int) -> Area:
    return Area(f"synthetic landscape {seed}", partial(generate_landscape, seed))


def picture_area(path: Path, earlier: Path | None = None) -> Area:
    read_earlier = None if earlier is None else partial(as_picture, earlier, "area")
    return Area(path.stem, partial(as_picture, path, "area"), read_earlier, path)


def _resize(picture: Picture, size: tuple[int, int]) -> Picture:
    # OpenCV's bicubic filter aliases when it shrinks.
    method = cv2.INTER_CUBIC if size[0] >= picture.shape[1] else cv2.INTER_AREA
    return np.asarray(cv2.resize(picture, size, interpolation=method), np.uint8)
