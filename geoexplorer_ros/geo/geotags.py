"""Where a photo was taken, by its EXIF."""

from pathlib import Path

from PIL import ExifTags, Image

from geoexplorer_ros.geo.frames import LatLon
from geoexplorer_ros.pictures import FORMATS

GPS = ExifTags.GPS


def read_geotag(path: Path) -> LatLon | None:
    """None if it has none that can be read, or the zeros that a phone with no fix writes."""
    try:
        with Image.open(path, formats=FORMATS) as image:
            tags = image.getexif().get_ifd(ExifTags.IFD.GPSInfo)
        lat = _degrees(tags[GPS.GPSLatitude], tags[GPS.GPSLatitudeRef], "NS")
        lon = _degrees(tags[GPS.GPSLongitude], tags[GPS.GPSLongitudeRef], "EW")
    except (KeyError, TypeError, ValueError, OSError, SyntaxError, Image.DecompressionBombError):
        return None
    return LatLon(lat, lon) if abs(lat) <= 90 and abs(lon) <= 180 and (lat or lon) else None


def _degrees(parts: tuple[float, float, float], side: str, sides: str) -> float:
    degrees, minutes, seconds = map(float, parts)
    return (1, -1)[sides.index(side.upper()[:1] or "?")] * (degrees + minutes / 60 + seconds / 3600)
