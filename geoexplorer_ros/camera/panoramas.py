"""A ground photo as the ordinary views that an image tower was trained on."""

import cv2
import numpy as np

from geoexplorer_ros.pictures import Picture
from geoexplorer_ros.search.preprocessing import resize

WIDEST_PHOTO = 2.3  # phones take up to 20:9
VIEWS = 4


def ground_views(photo: Picture, view_px: int) -> list[Picture]:
    """One square view of an ordinary photo, and up to VIEWS of a panorama."""
    height, width = photo.shape[:2]
    if abs(width / height - 2) < 0.02 and _wraps(photo):
        sphere = resize(photo, 8 * view_px, 4 * view_px)
        headings = np.arange(VIEWS) * 2 * np.pi / VIEWS
        views = [_look(sphere, heading, 2 * view_px) for heading in headings]
    else:
        aspect = max(width, height) / min(width, height)
        count = 1 if aspect <= WIDEST_PHOTO else min(round(aspect * 3 / 4), VIEWS)
        views = np.array_split(photo, count, axis=int(width > height))
    return [resize(view, view_px, view_px) for view in views]


def _wraps(photo: Picture) -> bool:
    """Whether the two ends join, as those of a whole sphere do."""
    small = resize(photo, 256, 128).astype(np.float32)
    steps = np.abs(small - np.roll(small, 1, 1)).mean((0, 2))
    return bool(steps[0] <= 1.5 * np.percentile(steps[1:], 90))


def _look(sphere: Picture, heading: float, view_px: int) -> Picture:
    """A level view, 90 degrees wide, of an equirectangular picture."""
    down, right = (np.indices((view_px, view_px)) + 0.5) * 2 / view_px - 1
    x = ((heading + np.arctan(right)) / (2 * np.pi) + 0.5) * sphere.shape[1]
    y = (np.arctan2(down, np.hypot(1, right)) / np.pi + 0.5) * sphere.shape[0]
    places = np.dstack([x, y]).astype(np.float32) - 0.5
    return cv2.remap(sphere, places, None, cv2.INTER_LINEAR, borderMode=cv2.BORDER_WRAP)
