"""Latitude and longitude, and metres east and north of a nearby origin."""

from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

from pyproj import Proj


class LatLon(NamedTuple):
    """WGS 84, in degrees."""

    lat: float
    lon: float


@dataclass(frozen=True)
class LocalFrame:
    """Azimuthal equidistant about `origin`, so no UTM zone or antimeridian runs through it."""

    origin: LatLon

    @property
    def crs(self) -> str:
        return f"+proj=aeqd +lat_0={self.origin.lat:.9f} +lon_0={self.origin.lon:.9f} +datum=WGS84"

    def to_local(self, place: LatLon) -> tuple[float, float]:
        """(east_m, north_m)"""
        return self._projection(place.lon, place.lat)

    def to_earth(self, east_m: float, north_m: float) -> LatLon:
        lon, lat = self._projection(east_m, north_m, inverse=True)
        return LatLon(lat, lon)

    @cached_property
    def _projection(self) -> Proj:
        return Proj(self.crs)
