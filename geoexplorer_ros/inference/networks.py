"""The agent's three networks, as typed calls on whichever back end runs the graphs."""

from dataclasses import dataclass
from typing import Protocol

import numpy as np

from geoexplorer_ros.pictures import Picture
from geoexplorer_ros.search.evidence import Evidence, Floats
from geoexplorer_ros.search.preprocessing import SCALES

GRAPHS = ("encoder", "evidence_known_heading", "evidence_any_heading", "policy")


class Backend(Protocol):
    """Runs one of GRAPHS on float32 arrays of its fixed shapes."""

    @property
    def name(self) -> str: ...

    def run(self, graph: str, *inputs: Floats) -> list[Floats]: ...


@dataclass(frozen=True)
class Networks:
    backend: Backend
    tile_px: int
    cache_shape: tuple[int, ...]

    def encode(self, view: Picture) -> Floats:
        """An RGBA view to its features, [1, size]."""
        return self.backend.run("encoder", view[None].astype(np.float32))[0]

    def compare(self, goal: Floats, tile: Floats) -> Evidence:
        """The tile's evidence, averaged over the guesses in `goal`, [guesses, size]."""
        graph = "evidence_known_heading" if len(goal) == len(SCALES) else "evidence_any_heading"
        return Evidence(*self.backend.run(graph, goal, tile))

    def empty_cache(self) -> Floats:
        return np.zeros(self.cache_shape, np.float32)

    def step_policy(
        self, goal: Floats, last_move: int | None, tile: Floats, observation: Floats, cache: Floats
    ) -> tuple[Floats, float, Floats]:
        """The four moves' scores, the curiosity that the tile aroused, and the next cache."""
        move = (np.arange(4) == last_move).astype(np.float32)[None]
        scores, curiosity, cache = self.backend.run("policy", goal, move, tile, observation, cache)
        return scores[0], float(curiosity[0]), cache
