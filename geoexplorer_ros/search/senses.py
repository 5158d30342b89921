"""From tiles to a belief, by every clue that the goal has."""

import numpy as np

from geoexplorer_ros.inference.networks import Networks
from geoexplorer_ros.inference.shared_space import SharedSpace
from geoexplorer_ros.pictures import Picture
from geoexplorer_ros.search.belief import Belief
from geoexplorer_ros.search.evidence import NO_EVIDENCE, Evidence, Floats
from geoexplorer_ros.search.goal import Goal
from geoexplorer_ros.search.grid import Cell
from geoexplorer_ros.search.likeness import Likeness, LikenessMap
from geoexplorer_ros.search.sight import Look, Sight

_ONLY = np.array([0])  # this search's index in its batch of one


class Senses:
    def __init__(
        self, networks: Networks, space: SharedSpace | None, goal: Goal, weights: np.ndarray
    ) -> None:
        self.sight = Sight(networks, goal.aerials)
        share = np.array([self.sight.aligned_share])
        self.belief, self.prior = (Belief(weights[None], share) for _ in range(2))
        self._looks: dict[Cell, Evidence] = {}
        self._likeness, self._from_likeness = None, np.zeros(weights.shape, np.float32)
        if goal.photos or goal.texts:
            self._likeness = LikenessMap(Likeness(space, goal), weights.shape)

    def look(self, cell: Cell, tile: Picture) -> Look:
        """A second look at a cell replaces the first: it is not independent evidence."""
        look = self.sight.look(tile)
        if self._likeness:
            self._likeness.look(cell, tile)
            earlier, self._from_likeness = self._from_likeness, self._likeness.evidence()
            self.belief.add_to_cells(0, self._from_likeness - earlier)
        pairs = zip(look.evidence, self._looks.get(cell, NO_EVIDENCE), strict=True)
        self.belief.add(_ONLY, np.array([cell]), Evidence(*(new - old for new, old in pairs)))
        self._looks[cell] = look.evidence
        return look

    def layers(self) -> tuple[Floats, float]:
        """As Belief.layers."""
        layers, log_odds = self.belief.layers(_ONLY)
        return layers, float(log_odds[0])
