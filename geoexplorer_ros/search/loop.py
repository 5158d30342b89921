"""The step loop: from a tile to a move."""

from collections.abc import Callable
from dataclasses import dataclass, field

import numpy as np
import numpy.typing as npt

from geoexplorer_ros.errors import InputError
from geoexplorer_ros.inference.networks import Networks
from geoexplorer_ros.pictures import Picture, PictureSource, as_picture
from geoexplorer_ros.search.evidence import Floats
from geoexplorer_ros.search.grid import MOVES, Cell, Grid, Position, moved, whole_number
from geoexplorer_ros.search.guard import Guard
from geoexplorer_ros.search.senses import Senses
from geoexplorer_ros.search.situation import Situation
from geoexplorer_ros.search.verifier import Candidate, StopRule, Verifier

MAX_BUDGET = 10**9


@dataclass(frozen=True)
class Step:
    """What the agent makes of the tiles so far."""

    cell: Cell  # where the tile was seen
    move: str | None  # one of MOVES; None once the search is over
    found: bool
    position: Position  # the best estimate, whether found or not
    confidence: float  # that the goal is within half a cell of `position`
    radius: float  # the error of `position`, in cells, if it is the right place
    belief: Floats = field(repr=False, compare=False)  # by cell, if the goal is in the area
    absent: float  # the probability that it is not
    candidates: tuple[Candidate, ...] = ()  # once the search is over: the best places seen
    curiosity: float = 0.0  # the policy's error in predicting this tile
    overruled: bool = False  # the guard did not allow the policy's first choice


@dataclass(frozen=True)
class Variant:
    """Departures from the agent that flies, for baselines and ablations."""

    pilot: Callable[[Situation], Floats] | None = None  # scores the moves, in the policy's place
    guarded: bool = True


class Search:
    """One search. Give `observe` the tile of `cell`, fly the move, and repeat."""

    def __init__(
        self,
        networks: Networks,
        senses: Senses,
        rule: StopRule,
        variant: Variant,
        grid: Grid,
        start: Cell,
        budget: int,
    ) -> None:
        self.grid, self.cell = grid, grid.cell("start", start)
        self.moves_left = whole_number("budget", budget, 0, MAX_BUDGET)
        self.moves_affordable = MAX_BUDGET  # the policy plans for no more, but may go on later
        self.over = False
        if not grid.open[self.cell]:
            raise InputError(f"start {self.cell} is a barred cell; start in an open one")
        self._networks, self._senses, self._variant = networks, senses, variant
        self._visited, self._seen = np.zeros((2, *grid.shape), bool)
        self._verifier = Verifier(senses.belief, senses.prior, grid, self._seen, rule)
        self._guard = Guard(grid)
        self._cache = networks.empty_cache()
        self._last_move: int | None = None

    def observe(self, tile: PictureSource) -> Step:
        """Take in the north-up RGB picture of the current cell."""
        return self._step(as_picture(tile, "tile"))

    def miss(self) -> Step:
        """Go on without a picture of the current cell, which then counts as not seen."""
        return self._step(None)

    def move_to(self, cell: Cell) -> None:
        """Go on from another cell, to which the aircraft has been taken. It costs no move."""
        cell = self.grid.cell("the cell", cell)
        if not self.grid.open[cell]:
            raise InputError(f"{cell} is a barred cell; go to an open one")
        if cell != self.cell:
            self.cell = cell
            self._guard.move_to(cell)

    def retrace(self, cell: Cell, tile: Picture | None, move: str) -> Step:
        """Repeat a step of an earlier flight, whatever the agent would choose now."""
        self.move_to(cell)
        return self._step(tile, MOVES.index(move))

    def candidates(self) -> tuple[Candidate, ...]:
        """The best places seen so far."""
        layers, odds = self._senses.layers()
        return self._verifier.candidates(layers[0].sum(0), odds)

    def _step(self, tile: Picture | None, forced: int | None = None) -> Step:
        if self.over:
            raise InputError("the search is over; begin another with Agent.search")
        cell, features = self.cell, np.zeros((1, self._networks.feature_size), np.float32)
        if tile is not None:
            features, _, sighting = self._senses.look(cell, tile)
            self._seen[cell] = True
            self._verifier.note(cell, sighting)
        self._visited[cell] = True
        self._guard.visit(cell)

        layers, odds = self._senses.layers()
        belief = layers[0].sum(0)
        best, absent = self._verifier.best(belief, odds), float(np.exp(-np.logaddexp(0, odds)))
        final = self.moves_left == 0 or self._guard.exhausted
        found = forced is None and self._verifier.is_found(best, final)
        estimate = found, best.position, best.probability, best.radius, belief, absent
        if forced is None and (found or final):
            self.over = True
            return Step(cell, None, *estimate, self._verifier.candidates(belief, odds))

        scores, curiosity = self._score_moves(features, layers)
        options = sorted(self.grid.neighbours(cell), key=lambda option: -scores[option[0]])
        move = options[0][0] if forced is None else forced
        if forced is None and self._variant.guarded:
            move = self._guard.choose(cell, options)
        self.cell, self._last_move = moved(cell, MOVES[move]), move
        self.moves_left = max(self.moves_left - 1, 0)
        return Step(cell, MOVES[move], *estimate, (), curiosity, move != options[0][0])

    def _score_moves(self, features: Floats, layers: Floats) -> tuple[Floats, float]:
        moves = max(min(self.moves_left, self.moves_affordable), 1)
        situation = Situation(
            layers, self.grid.open[None], self._visited[None], np.array([self.cell]), moves
        )
        if self._variant.pilot is not None:
            return self._variant.pilot(situation)[0], 0.0
        goal = self._senses.sight.goal_features
        goal = np.zeros_like(features) if goal is None else goal  # as the policy was trained
        scores, curiosity, self._cache = self._networks.step_policy(
            goal, self._last_move, features, situation.observation(), self._cache
        )
        return scores, curiosity


def prior_weights(prior: npt.ArrayLike | None, grid: Grid) -> np.ndarray:
    if not isinstance(grid, Grid):
        raise InputError(f"grid is a {type(grid).__name__}; give Grid(rows, cols)")
    try:
        weights = np.ones(grid.shape) if prior is None else np.asarray(prior, np.float64)
    except (TypeError, ValueError):
        raise InputError(
            f"the prior is not an array of numbers; give {grid.shape} weights"
        ) from None
    if weights.shape != grid.shape:
        raise InputError(f"the prior has shape {weights.shape}; give the grid's, {grid.shape}")
    if not np.isfinite(weights).all() or (weights < 0).any():
        raise InputError("the prior has a negative, infinite or NaN weight; give weights from 0 up")
    if not weights[grid.open].any():
        raise InputError("the prior is zero on every open cell; give some weight to at least one")
    return weights * grid.open
