"""The agent: a loaded bundle, from which searches are begun."""

import math
import os
from collections.abc import Iterable
from dataclasses import dataclass, field, replace
from pathlib import Path

import numpy as np
import numpy.typing as npt

from geoexplorer_ros.errors import BundleError, InputError
from geoexplorer_ros.inference.backends import open_backend
from geoexplorer_ros.inference.bundle import MANIFEST, REMEDY, SHIPPED, Bundle
from geoexplorer_ros.inference.networks import Backend, Networks
from geoexplorer_ros.inference.shared_space import SharedSpace
from geoexplorer_ros.pictures import PictureSource, as_picture
from geoexplorer_ros.search import old_map
from geoexplorer_ros.search.goal import Goal, check_goal
from geoexplorer_ros.search.grid import Cell, Grid
from geoexplorer_ros.search.likeness import Likeness
from geoexplorer_ros.search.loop import Search, Variant, prior_weights
from geoexplorer_ros.search.senses import Senses
from geoexplorer_ros.search.sight import Sight
from geoexplorer_ros.search.verifier import StopRule

MATCH_PRIOR_LOG_ODDS = math.log(1 / 24)  # as for one cell of a 5x5 grid


@dataclass(frozen=True)
class Agent:
    networks: Networks
    rule: StopRule
    space: SharedSpace | None = None  # for ground photos and text
    variant: Variant = field(default_factory=Variant)

    @classmethod
    def load(cls, path: str | os.PathLike[str] | None = None, backend: str = "auto") -> "Agent":
        """Load the bundle in the folder `path`, or the shipped one, ready for its first step.

        `backend` is cpu, cuda, tensorrt, or auto for TensorRT where its engines are built.
        """
        bundle = Bundle.open(SHIPPED if path is None else Path(path).expanduser())
        return cls.on(open_backend(bundle, backend), bundle)

    @classmethod
    def on(cls, backend: Backend, bundle: Bundle) -> "Agent":
        networks = Networks(backend)
        if (networks.tile_px, networks.cache_shape) != (bundle.tile_px, bundle.cache_shape):
            raise BundleError(f"{bundle.folder / MANIFEST} does not describe its graphs; {REMEDY}")
        networks.warm_up()
        space = SharedSpace(backend, bundle.bridge) if bundle.bridge else None
        return cls(networks, bundle.rule, space)

    def varied(self, variant: Variant) -> "Agent":
        return replace(self, variant=variant)

    def search(
        self,
        goal: Goal,
        grid: Grid,
        start: Cell,
        budget: int,
        prior: npt.ArrayLike | None = None,
    ) -> Search:
        """Begin a search of at most `budget` moves. `prior` holds a weight for each cell."""
        senses = self._senses(goal, prior_weights(prior, grid))
        rule = self.rule if goal.aerials or self.space is None else self.space.bridge.rule
        return Search(self.networks, senses, rule, self.variant, grid, start, budget)

    def prior_from_map(
        self, goal: Goal, grid: Grid, image: PictureSource, prior: npt.ArrayLike | None = None
    ) -> np.ndarray:
        """`prior`, updated by an earlier north-up picture that covers the grid exactly."""
        weights, picture = prior_weights(prior, grid), old_map.read_map(image, grid)
        return old_map.prior_from_map(self._senses(goal, weights), picture, weights)

    def match(self, goal: Goal, tiles: Iterable[PictureSource]) -> np.ndarray:
        """For each north-up tile, the probability that it shows the goal."""
        check_goal(goal)
        single = isinstance(tiles, str) or (isinstance(tiles, np.ndarray) and tiles.ndim == 3)
        if single or not isinstance(tiles, Iterable):
            raise InputError(f"tiles is one {type(tiles).__name__}; give a list of pictures")
        sight, supports = Sight(self.networks, goal.aerials), []
        likeness = Likeness(self.space, goal) if goal.photos or goal.texts else None
        for tile in (as_picture(tile, "tile") for tile in tiles):
            supports.append(sight.support(tile))
            if likeness:
                supports[-1] += likeness.alone(likeness.scores(tile)[None])[0]
        return np.exp(-np.logaddexp(0, -MATCH_PRIOR_LOG_ODDS - np.array(supports)))

    def _senses(self, goal: Goal, weights: np.ndarray) -> Senses:
        check_goal(goal)
        return Senses(self.networks, self.space, goal, weights)
