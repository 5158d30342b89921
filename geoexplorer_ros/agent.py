"""The agent: a loaded bundle, from which searches are begun."""

import os
from collections.abc import Iterable
from dataclasses import dataclass, field, replace
from pathlib import Path

import numpy as np
import numpy.typing as npt

from geoexplorer_ros.errors import InputError
from geoexplorer_ros.inference.bundle import SHIPPED, Bundle
from geoexplorer_ros.inference.networks import Networks
from geoexplorer_ros.inference.onnx_runtime import OnnxRuntime
from geoexplorer_ros.pictures import PictureSource
from geoexplorer_ros.search.goal import Goal
from geoexplorer_ros.search.grid import Cell, Grid
from geoexplorer_ros.search.loop import Search, Variant
from geoexplorer_ros.search.sight import Sight
from geoexplorer_ros.search.verifier import StopRule


@dataclass(frozen=True)
class Agent:
    networks: Networks
    rule: StopRule
    variant: Variant = field(default_factory=Variant)

    @classmethod
    def load(cls, path: str | os.PathLike[str] | None = None) -> "Agent":
        """Load the bundle in the folder `path`, or the shipped one."""
        bundle = Bundle.open(SHIPPED if path is None else Path(path).expanduser())
        return cls(Networks(OnnxRuntime(bundle), bundle.tile_px, bundle.cache_shape), bundle.rule)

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
        _check_goal(goal)
        if not isinstance(grid, Grid):
            raise InputError(f"grid is a {type(grid).__name__}; give Grid(rows, cols)")
        return Search(self.networks, self.rule, self.variant, goal, grid, start, budget, prior)

    def match(self, goal: Goal, tiles: Iterable[PictureSource]) -> np.ndarray:
        """For each north-up tile, the probability that it shows the goal."""
        _check_goal(goal)
        if isinstance(tiles, str) or not isinstance(tiles, Iterable):
            raise InputError(f"tiles is a {type(tiles).__name__}; give a list of pictures")
        sight = Sight(self.networks, goal)
        return np.array([sight.match(tile) for tile in tiles])


def _check_goal(goal: object) -> None:
    if not isinstance(goal, Goal):
        raise InputError(f"goal is a {type(goal).__name__}; make one with Goal.aerial(picture)")
