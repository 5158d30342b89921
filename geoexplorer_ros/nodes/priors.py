"""The agent node's prior. Matching an old map takes a step for each cell, so the result is kept."""

import hashlib

import numpy as np

from geoexplorer_ros.agent import Agent
from geoexplorer_ros.nodes.settings import AgentSettings
from geoexplorer_ros.pictures import as_picture
from geoexplorer_ros.search.goal import Goal


class Priors:
    def __init__(self) -> None:
        self._basis: object = None
        self._prior: np.ndarray | None = None

    def get(self, agent: Agent, goal: Goal, settings: AgentSettings) -> np.ndarray | None:
        if not settings.map:
            return settings.prior_weights()
        old_map = as_picture(settings.map, "map")
        pictures = old_map, *goal.photos, *(aerial.picture for aerial in goal.aerials)
        basis = settings, repr(goal), [hashlib.sha256(p.tobytes()).digest() for p in pictures]
        if basis != self._basis:
            grid, weights = settings.layout().grid, settings.prior_weights()
            self._prior, self._basis = agent.prior_from_map(goal, grid, old_map, weights), basis
        return self._prior
