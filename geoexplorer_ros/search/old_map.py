"""An earlier picture of the whole area as a prior: the goal is looked for in it before take-off."""

import numpy as np

from geoexplorer_ros.errors import InputError
from geoexplorer_ros.pictures import MIN_SIDE_PX, Picture, PictureSource, as_picture
from geoexplorer_ros.search.grid import Grid
from geoexplorer_ros.search.senses import Senses

TRUST = 0.9  # the rest of the belief stays as it was, so that a wrong map only delays a search
TEMPER = 0.6  # a power of the belief: across dates its second and third choices are often right


def read_map(image: PictureSource, grid: Grid) -> Picture:
    picture = as_picture(image, "map")
    if min(np.divide(picture.shape[:2], grid.shape)) < MIN_SIDE_PX:
        raise InputError(
            f"the map is {picture.shape[1]}x{picture.shape[0]} px; "
            f"give one of at least {MIN_SIDE_PX} px a cell"
        )
    return picture


def prior_from_map(senses: Senses, picture: Picture, weights: np.ndarray) -> np.ndarray:
    """`picture` is north-up and covers the grid exactly. `senses` has seen nothing yet."""
    rows, cols = (
        np.linspace(0, px, cells + 1).round().astype(int)
        for px, cells in zip(picture.shape[:2], weights.shape, strict=True)
    )
    for row, col in np.ndindex(weights.shape):
        senses.look((row, col), picture[rows[row] : rows[row + 1], cols[col] : cols[col + 1]])
    layers, _ = senses.layers()
    belief = layers[0].sum(0) ** TEMPER * weights ** (1 - TEMPER)
    return TRUST * belief / belief.sum() + (1 - TRUST) * weights / weights.sum()
