"""Seeing a tile with a goal's aerial pictures in mind: the networks and the pinpointer together."""

from collections.abc import Sequence
from typing import NamedTuple

import cv2
import numpy as np

from geoexplorer_ros.inference.networks import Networks
from geoexplorer_ros.pictures import Picture
from geoexplorer_ros.search.belief import (
    ALIGNED_SHARE_ANY_HEADING,
    ALIGNED_SHARE_DESCRIBED,
    ALIGNED_SHARE_KNOWN_HEADING,
    HALF,
)
from geoexplorer_ros.search.evidence import NO_EVIDENCE, REACH, Evidence, Floats
from geoexplorer_ros.search.goal import Aerial
from geoexplorer_ros.search.pinpoint import Pinpointer, Sighting, pinpoint_evidence
from geoexplorer_ros.search.preprocessing import goal_views, tile_view

BLANK_NATS = 1.0  # the most that a picture with no detail, such as of snow or a lens cap, proves


class Look(NamedTuple):
    features: Floats
    evidence: Evidence
    sighting: Sighting | None


class Sight:
    """The pictures are encoded once, here. With none, a look has features and no evidence."""

    def __init__(self, networks: Networks, aerials: Sequence[Aerial]) -> None:
        self._networks = networks
        self._matchers = [_Matcher(networks, aerial) for aerial in aerials]
        self.aligned_share = max(
            (matcher.aligned_share for matcher in self._matchers), default=ALIGNED_SHARE_DESCRIBED
        )
        self.goal_features = self._matchers[0].features[:1] if aerials else None

    def look(self, tile: Picture) -> Look:
        view = tile_view(tile, self._networks.tile_px)
        features, blank = self._networks.encode(view), _is_blank(view)
        looks = [matcher.look(tile, features, blank) for matcher in self._matchers]
        if len(looks) < 2:
            return looks[0] if looks else Look(features, NO_EVIDENCE, None)
        # Pictures of one place are not independent, and any may be out of date: take their mean.
        parts = zip(*(look.evidence for look in looks), strict=True)
        mean = (np.logaddexp.reduce(part) - np.float32(np.log(len(looks))) for part in parts)
        sighting = next((look.sighting for look in looks if look.sighting), None)
        return Look(features, Evidence(*mean), sighting)

    def support(self, tile: Picture) -> float:
        """The log-likelihood ratio for the goal being centred within the tile."""
        if not self._matchers:
            return 0.0
        aligned, nearby, overlap = (part.astype(np.float64) for part in self.look(tile).evidence)
        within = overlap[HALF - 1 : 1 - HALF, HALF - 1 : 1 - HALF] + nearby[REACH, REACH]
        ratio = self.aligned_share * np.exp(aligned[REACH, REACH])
        return float(np.log(ratio + (1 - self.aligned_share) * np.exp(within).mean()))


class _Matcher:
    def __init__(self, networks: Networks, aerial: Aerial) -> None:
        views = goal_views(aerial, networks.tile_px)
        self.features = np.concatenate([networks.encode(view) for view in views])
        known = aerial.heading_deg is not None
        self.aligned_share = ALIGNED_SHARE_KNOWN_HEADING if known else ALIGNED_SHARE_ANY_HEADING
        self._blank = _is_blank(views[0])
        self._networks, self._pinpointer = networks, Pinpointer(aerial)

    def look(self, tile: Picture, features: Floats, blank: bool) -> Look:
        aligned, nearby, overlap = self._networks.compare(self.features, features)
        sighting = self._pinpointer.find(tile)
        evidence = Evidence(aligned, nearby, overlap + pinpoint_evidence(sighting))
        if self._blank or blank:
            evidence = Evidence(*(part.clip(max=BLANK_NATS) for part in evidence))
        return Look(features, evidence, sighting)


def _is_blank(view: Picture) -> bool:
    return bool(cv2.meanStdDev(view)[1][:3].max() < 0.5)
