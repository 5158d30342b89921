"""What one tile says about where the goal is, and the sizes that the networks share."""

from typing import NamedTuple

import numpy as np
import numpy.typing as npt

Floats = npt.NDArray[np.float32]

TILE_PX = 64
VECTOR_SIZE = 64  # a tile's features begin with a vector of this size that sums it up
REACH = 3  # a tile bears on cells up to this many rows and columns away
CONTEXT = 2 * REACH + 1
LATTICE = 8  # goal positions that are told apart along a cell's side
OVERLAPS = 2 * LATTICE - 1


class Evidence(NamedTuple):
    """Log-likelihood ratios against "the goal is far from here", by the goal's offset.

    The last two axes are the offset (south, east) from the tile, with zero in the middle.
    """

    aligned: Floats  # [..., CONTEXT, CONTEXT] the goal picture is that very cell
    nearby: Floats  # [..., CONTEXT, CONTEXT] it is centred anywhere in that cell
    overlap: Floats  # [..., OVERLAPS, OVERLAPS] it is centred on that lattice point


NO_EVIDENCE = Evidence(*(np.zeros((n, n), np.float32) for n in (CONTEXT, CONTEXT, OVERLAPS)))
