"""Seeing a tile with one goal in mind: the networks' evidence and the pinpointer's, together."""

from typing import NamedTuple

import cv2
import numpy as np

from geoexplorer_ros.inference.networks import Networks
from geoexplorer_ros.pictures import Picture, PictureSource, as_picture
from geoexplorer_ros.search.belief import (
    ALIGNED_SHARE_ANY_HEADING,
    ALIGNED_SHARE_KNOWN_HEADING,
    HALF,
)
from geoexplorer_ros.search.evidence import REACH, Evidence, Floats
from geoexplorer_ros.search.goal import Goal
from geoexplorer_ros.search.pinpoint import Pinpointer, Sighting, pinpoint_evidence
from geoexplorer_ros.search.preprocessing import goal_views, tile_view

MATCH_PRIOR_ODDS = 1 / 24  # as for one cell of a 5x5 grid
BLANK_NATS = 1.0  # the most that a picture with no detail, such as of snow or a lens cap, proves


class Look(NamedTuple):
    features: Floats
    evidence: Evidence
    sighting: Sighting | None


class Sight:
    """The goal is encoded once, here."""

    def __init__(self, networks: Networks, goal: Goal) -> None:
        views = goal_views(goal, networks.tile_px)
        self.goal_features = np.concatenate([networks.encode(view) for view in views])
        self._blank = _is_blank(views[0])
        known = goal.heading_deg is not None
        self.aligned_share = ALIGNED_SHARE_KNOWN_HEADING if known else ALIGNED_SHARE_ANY_HEADING
        self._networks, self._pinpointer = networks, Pinpointer(goal)

    def look(self, tile: PictureSource) -> Look:
        picture = as_picture(tile, "tile")
        view = tile_view(picture, self._networks.tile_px)
        features = self._networks.encode(view)
        aligned, nearby, overlap = self._networks.compare(self.goal_features, features)
        sighting = self._pinpointer.find(picture)
        evidence = Evidence(aligned, nearby, overlap + pinpoint_evidence(sighting))
        if self._blank or _is_blank(view):
            evidence = Evidence(*(part.clip(max=BLANK_NATS) for part in evidence))
        return Look(features, evidence, sighting)

    def match(self, tile: PictureSource) -> float:
        """The probability that the goal picture is centred within the tile."""
        aligned, nearby, overlap = (part.astype(np.float64) for part in self.look(tile).evidence)
        within = overlap[HALF - 1 : 1 - HALF, HALF - 1 : 1 - HALF] + nearby[REACH, REACH]
        ratio = self.aligned_share * np.exp(aligned[REACH, REACH])
        odds = MATCH_PRIOR_ODDS * (ratio + (1 - self.aligned_share) * np.exp(within).mean())
        return float(odds / (1 + odds))


def _is_blank(view: Picture) -> bool:
    return bool(cv2.meanStdDev(view)[1][:3].max() < 0.5)
