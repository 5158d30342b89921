"""The verifier: where exactly the goal would be, how sure that is, and whether to stop."""

import math
from dataclasses import dataclass

import numpy as np

from geoexplorer_ros.search.belief import Belief
from geoexplorer_ros.search.evidence import LATTICE, Floats
from geoexplorer_ros.search.grid import Cell, Grid, Mask, Position
from geoexplorer_ros.search.pinpoint import Sighting, overlap_share

NEAR_POINTS = 3  # lattice steps: belief this near to a position counts as the same place
CANDIDATES = 5
PINPOINTED_RADIUS, MATCHED_RADIUS, CELL_RADIUS = 0.05, 0.5, 0.71  # in cells
# Shares of the goal picture. Before it stops early the agent takes a proper look, which also
# averages out the error of its own pose.
PROPER_LOOK, GLIMPSE = 0.9, 0.05


@dataclass(frozen=True)
class StopRule:
    """What it takes to declare a place found."""

    early: float  # its probability
    final: float  # the same when no move remains, so that no more evidence can come
    support_nats: float  # from the tiles: neither a strong prior nor elimination is a find


@dataclass(frozen=True)
class Candidate:
    position: Position
    probability: float  # that the goal is within half a cell of `position`
    radius: float  # the error of `position`, in cells, if it is the right place


class Verifier:
    def __init__(
        self, belief: Belief, prior: Belief, grid: Grid, seen: Mask, rule: StopRule
    ) -> None:
        self._prior = prior
        self._belief, self._grid, self._seen, self._rule = belief, grid, seen, rule
        self._sightings: dict[Cell, tuple[np.ndarray, float]] = {}

    def note(self, cell: Cell, sighting: Sighting | None) -> None:
        if sighting is not None:
            weight = 0.3 + float(overlap_share(np.array(sighting)))
            self._sightings[cell] = np.add(cell, 0.5) + sighting, weight

    def best(self, by_cell: Floats, log_odds: float) -> Candidate:
        return self._locate(divmod(int(by_cell.argmax()), self._grid.cols), log_odds)

    def is_found(self, best: Candidate, final: bool) -> bool:
        if best.probability < (self._rule.final if final else self._rule.early):
            return False
        cell = int(best.position[0]), int(best.position[1])
        if self._support(cell, best.position) < self._rule.support_nats:
            return False
        viewed = overlap_share(np.argwhere(self._seen) + 0.5 - best.position).sum()
        if final or not self._grid.open[cell]:
            return bool(viewed >= GLIMPSE or self._sightings_near(best.position))
        return bool(self._seen[cell] or viewed >= PROPER_LOOK)

    def candidates(self, by_cell: Floats, log_odds: float) -> tuple[Candidate, ...]:
        """The likeliest distinct places in the cells that were seen, best first."""
        cells = np.argwhere(self._seen)[np.argsort(-by_cell[self._seen])[: 3 * CANDIDATES]]
        places = [self._locate((row, col), log_odds) for row, col in cells.tolist()]
        ranked: list[Candidate] = []
        for place in sorted(places, key=lambda place: -place.probability):
            if all(math.dist(place.position, other.position) > 0.7 for other in ranked):
                ranked.append(place)
        return tuple(ranked[:CANDIDATES])

    def _support(self, cell: Cell, position: Position) -> float:
        """The log-likelihood ratio of all the evidence, for the goal being near `position`."""
        point = np.rint((np.subtract(position, cell) + 1) * LATTICE).astype(int)
        after, before = (_near(b.around(0, cell), point) for b in (self._belief, self._prior))
        return float(np.logaddexp.reduce(after, None) - np.logaddexp.reduce(before, None))

    def _locate(self, cell: Cell, log_odds: float) -> Candidate:
        logs = self._belief.around(0, cell)
        peak = np.add(divmod(logs[LATTICE:-LATTICE, LATTICE:-LATTICE].argmax(), LATTICE), LATTICE)
        near = _near(logs, peak)
        weights = np.exp(near - near.max())
        probability = weights.sum() * np.exp(float(near.max()) - np.logaddexp(0, log_odds))
        steps = np.arange(-NEAR_POINTS, NEAR_POINTS + 1)
        shift = np.array([weights.sum(1) @ steps, weights.sum(0) @ steps]) / weights.sum()
        position = np.subtract(cell, 1) + (peak + shift) / LATTICE
        # All the belief on a cell's very centre names the cell, and no point within it.
        radius = CELL_RADIUS if weights.sum() < 1.01 else MATCHED_RADIUS
        if sightings := self._sightings_near(position):
            places, trust = zip(*sightings, strict=True)
            position, radius = np.average(places, 0, trust), PINPOINTED_RADIUS
        row, col = np.clip(position, 0, np.subtract(self._grid.shape, 1e-6)).tolist()
        return Candidate((row, col), min(float(probability), 1.0), radius)

    def _sightings_near(self, position: Position | np.ndarray) -> list[tuple[np.ndarray, float]]:
        return [s for s in self._sightings.values() if math.dist(s[0], position) < 0.4]


def _near(logs: Floats, point: np.ndarray) -> Floats:
    return logs[tuple(slice(i - NEAR_POINTS, i + NEAR_POINTS + 1) for i in point)]
