"""Evidence from ground photos and descriptions: how like the goal each tile is.

Unlike an aerial picture, such a clue can fit many cells. So what a tile proves depends on the
others seen, and each new tile revises them all.
"""

import numpy as np

from geoexplorer_ros.errors import BundleError
from geoexplorer_ros.inference.shared_space import SharedSpace
from geoexplorer_ros.pictures import Picture
from geoexplorer_ros.search.evidence import Floats
from geoexplorer_ros.search.goal import Goal
from geoexplorer_ros.search.grid import Cell

# The share of an area's other cells that a description fits is not known. These are as likely.
FITTING_SHARES = np.array([0.0002, 0.001, 0.003, 0.01, 0.03, 0.1, 0.3, 0.7])
MISS = 0.01  # the chance that the goal's own tile does not look as described
PRIOR_TILES = 3  # until more are seen, an area's scores are taken to be like the background's


class Likeness:
    """The goal's photos and texts are encoded once, here."""

    def __init__(self, space: SharedSpace | None, goal: Goal) -> None:
        if space is None:
            raise BundleError(
                "this bundle matches only aerial pictures; use the shipped one, or add GeoBridge "
                "to it with `geoexplorer export bridge`"
            )
        self._space = space
        self._texts = space.text_query(goal.texts) if goal.texts else None
        self._photos = space.ground_query(goal.photos) if goal.photos else None

    def scores(self, tile: Picture) -> np.ndarray:
        """The log-odds that the tile fits every text, and its standard score for the photos."""
        fit = likeness = 0.0
        if self._texts is not None:
            fit = self._space.score(self._texts, tile).sum()
        if self._photos is not None:
            likeness = self._space.score(self._photos, tile).mean()
        return np.array([fit, likeness])

    def alone(self, scores: np.ndarray) -> np.ndarray:
        """Log-likelihood ratios for tiles, [n, 2] scores, with nothing known of the area."""
        return scores[:, 0] + self._from_photos(scores[:, 1])

    def among(self, scores: np.ndarray) -> np.ndarray:
        """The same for the tiles of one area."""
        likeness = scores[:, 1] - scores[:, 1].sum() / (len(scores) + 0.5)
        spread = np.sqrt((likeness @ likeness + PRIOR_TILES) / (len(scores) + PRIOR_TILES))
        from_texts = 0 if self._texts is None else _discount_common_fits(scores[:, 0])
        return from_texts + self._from_photos(likeness / spread)

    def _from_photos(self, likeness: np.ndarray) -> np.ndarray:
        """The goal's tile is taken to score `separation` deviations above the others."""
        separation = 0 if self._photos is None else self._space.bridge.ground_separation
        return separation * likeness - separation**2 / 2


class LikenessMap:
    """The scores of the cells seen, and their evidence."""

    def __init__(self, likeness: Likeness, shape: tuple[int, int]) -> None:
        self._likeness = likeness
        self._scores, self._seen = np.zeros((*shape, 2)), np.zeros(shape, bool)

    def look(self, cell: Cell, tile: Picture) -> None:
        self._scores[cell], self._seen[cell] = self._likeness.scores(tile), True

    def evidence(self) -> Floats:
        """[rows, cols]: zero where nothing has been seen."""
        logs = np.zeros(self._seen.shape, np.float32)
        logs[self._seen] = self._likeness.among(self._scores[self._seen])
        return logs


def _discount_common_fits(fits: np.ndarray) -> np.ndarray:
    """A fit proves little where many cells fit. Bayes' rule, summed over FITTING_SHARES."""
    ratios = np.exp(fits.clip(-30, 30))
    as_other = FITTING_SHARES[:, None] * ratios + 1 - FITTING_SHARES[:, None]
    logs = np.log(as_other).sum(1)
    chances = np.exp(logs - np.logaddexp.reduce(logs))
    return np.log(MISS + (1 - MISS) * chances @ (ratios / as_other))
