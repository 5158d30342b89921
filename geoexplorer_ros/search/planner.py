"""The belief planner: the policy's teacher, and a baseline.

It looks for the walk that collects the most belief. Entering an unseen cell collects all of its
belief, a share of its neighbours' (the tile often shows that the goal is next to it) and most of
that around its corners (the tile overlaps a picture centred there). Like a Viterbi decoder it
keeps, for each first move, only the best walk to each cell. Its cost grows with the square of the
number of cells.
"""

from functools import cache

import numpy as np

from geoexplorer_ros.search.evidence import Floats
from geoexplorer_ros.search.grid import OFFSETS
from geoexplorer_ros.search.situation import HORIZON, Situation

SIDE_SHARE, DIAGONAL_SHARE, CORNER_SHARE = 0.6, 0.12, 0.85
AT_CORNERS = 0.7  # of the free goal's belief; the rest, a faint match, needs its own cell seen
DISCOUNT = 0.98
ILLEGAL = -1e3


def move_values(situation: Situation) -> Floats:
    """[n, 4]: the belief that the best walk after each move collects; negative if illegal."""
    n, rows, cols = situation.open.shape
    reach = _reach(rows, cols)
    size = len(reach)  # the cells, and a last one that stands for everything off the grid

    def flat(maps: np.ndarray) -> np.ndarray:
        return np.pad(maps.reshape(n, -1), ((0, 0), (0, 1)))

    layers = situation.layers
    in_cells = (layers[:, 0] + (1 - AT_CORNERS) * layers[:, 1:].sum(1)) * situation.unseen
    mass = np.concatenate([flat(in_cells), AT_CORNERS * situation.corners.reshape(n, -1)], 1)
    shares = np.repeat([1, SIDE_SHARE, DIAGONAL_SHARE, CORNER_SHARE], [1, 4, 4, 4])
    shares = (shares * flat(situation.unseen)[..., None]).astype(np.float32)  # [n, cell, 13]
    mass /= (mass[:, reach] * shares).sum(2).max(1, keepdims=True) + 1e-30

    # One family of walks for each search and first move. `left` is the belief that the best walk
    # to each cell has not collected yet.
    families, cells = np.arange(4 * n)[:, None], np.arange(size)
    shares, closed = shares.repeat(4, 0), np.float32(ILLEGAL) * ~flat(situation.open).repeat(4, 0)
    left = np.broadcast_to(mass.repeat(4, 0)[:, None], (4 * n, size, mass.shape[1]))
    value = np.full((4 * n, size), ILLEGAL, np.float32)
    value[families[:, 0], reach[situation.cells @ (cols, 1), 1:5].ravel()] = 0
    sources = cells[:, None]
    for step in range(min(situation.moves_left, HORIZON)):
        if step == situation.moves_left - 1:
            shares[..., 1:9] = 0  # no move remains to enter a neighbour
        offered = left.reshape(4 * n, -1).take(
            sources[..., None] * mass.shape[1] + reach[:, None], 1
        )
        options = value[:, sources] + DISCOUNT**step * np.einsum("fcsi,fci->fcs", offered, shares)
        best = options.argmax(2)
        value = options[families, cells, best] + closed
        left = left[families, sources[cells, best]]
        left[:, cells[:, None], reach] = offered[families, cells, best] * (1 - shares)
        sources = reach[:, 1:5]
    return np.maximum(value.max(1), -1).reshape(n, 4)


@cache
def _reach(rows: int, cols: int) -> np.ndarray:
    """[cell, 13]: the indices of a cell, its four neighbours, its diagonals and its corners."""
    off_grid = rows * cols
    index = np.pad(np.arange(off_grid).reshape(rows, cols), 1, constant_values=off_grid)
    corners = off_grid + 1 + np.arange((rows + 1) * (cols + 1)).reshape(rows + 1, cols + 1)
    offsets = ((0, 0), *OFFSETS, (-1, -1), (-1, 1), (1, -1), (1, 1))
    table = [np.roll(index, (-south, -east), (0, 1))[1:-1, 1:-1] for south, east in offsets]
    table += [corners[south:, east:][:rows, :cols] for south, east in np.ndindex(2, 2)]
    return np.pad(np.stack(table, -1).reshape(-1, 13), ((0, 1), (0, 0)), constant_values=off_grid)
