"""Square views cut from a north-up scene, exactly or as an imperfect camera sees them."""

import cv2
import numpy as np

from geoexplorer_ros.pictures import Picture
from geoexplorer_ros.search.footprint import Footprint


def disturb(footprint: Footprint, rng: np.random.Generator, strength: float = 1.0) -> Footprint:
    """With the pose errors of the `field` protocol, times `strength`."""
    south, east, scale, turn = rng.normal(0, (0.04, 0.04, 0.04, 3.0)) * strength
    return Footprint(
        footprint.row + south,
        footprint.col + east,
        footprint.side * (1 + scale),
        footprint.heading_deg + turn,
    )


def cut(scene: Picture, footprint: Footprint, cell_px: float, view_px: int) -> Picture:
    """The view of `footprint`, filled by reflection past the scene's edge."""
    view = cv2.warpAffine(
        scene,
        footprint.view_to_scene(cell_px, view_px),
        (view_px, view_px),
        flags=cv2.INTER_CUBIC | cv2.WARP_INVERSE_MAP,
        borderMode=cv2.BORDER_REFLECT,
    )
    return np.asarray(view, np.uint8)


def relight(picture: Picture, rng: np.random.Generator) -> Picture:
    """With the changes of gamma and of each channel's gain that the `field` protocol has."""
    levels = np.linspace(0, 1, 256)[:, None, None] ** np.exp(rng.normal(0, 0.15))
    table = np.clip(levels * rng.normal(1, 0.06, 3) * 255 + 0.5, 0, 255).astype(np.uint8)
    return np.asarray(cv2.LUT(picture, table), np.uint8)
