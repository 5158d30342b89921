"""A georeferenced picture of any size and projection, read a window at a time."""

import math
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cached_property
from pathlib import Path

import numpy as np
import rasterio
from rasterio.enums import ColorInterp, Resampling
from rasterio.errors import NotGeoreferencedWarning, RasterioError
from rasterio.vrt import WarpedVRT
from rasterio.warp import transform
from rasterio.windows import Window

from geoexplorer_ros.errors import InputError
from geoexplorer_ros.geo.frames import LatLon, LocalFrame
from geoexplorer_ros.pictures import Picture

COLOURS = (ColorInterp.red, ColorInterp.green, ColorInterp.blue)
PROBES, PROBE_PX = 6, 64  # windows along each side, from which a deep picture's range is taken


class Raster:
    def __init__(self, path: Path, role: str) -> None:
        """`role` names it in errors."""
        self._name = f"the {role} {path}"
        with self._reading(), warnings.catch_warnings():
            warnings.simplefilter("ignore", NotGeoreferencedWarning)
            # Other drivers, VRT above all, can make GDAL open further files and addresses.
            self._file = rasterio.open(path.expanduser().resolve(), driver="GTiff")
        crs = self._file.crs
        if (
            not (crs and (crs.is_projected or crs.is_geographic))
            or self._file.transform.is_identity
        ):
            raise InputError(
                f"{self._name} is not georeferenced; export it as a GeoTIFF with a CRS"
            )
        kinds = list(self._file.colorinterp)
        plain = [band for band, kind in enumerate(kinds, 1) if kind != ColorInterp.alpha]
        named = [kinds.index(colour) + 1 for colour in COLOURS if colour in kinds]
        self._bands = named if len(named) == 3 else plain[:3] if len(plain) >= 3 else plain[:1]

    def place_of(self, row: float, col: float) -> LatLon:
        x, y = self._file.xy(row, col, offset="ul")
        (lon,), (lat,) = transform(self._file.crs, "EPSG:4326", [x], [y])
        return LatLon(lat, lon)

    @cached_property
    def centre(self) -> LatLon:
        return self.place_of(self._file.height / 2, self._file.width / 2)

    @cached_property
    def pixel_m(self) -> float:
        beside = self.place_of(self._file.height / 2 + 1, self._file.width / 2 + 1)
        return math.hypot(*LocalFrame(self.centre).to_local(beside)) / 2**0.5

    def crop(self, centre: LatLon, side_m: float, side_px: int) -> Picture:
        """A square with true north up, pure black where there is no data."""
        step_m = side_m / side_px
        with (
            self._reading(),
            WarpedVRT(
                self._file,
                crs=LocalFrame(centre).crs,
                transform=rasterio.Affine(step_m, 0, -side_m / 2, 0, -step_m, side_m / 2),
                width=side_px,
                height=side_px,
                resampling=Resampling.nearest if self._palette is not None else Resampling.bilinear,
                add_alpha=ColorInterp.alpha not in self._file.colorinterp
                and self._file.nodata is None,
            ) as view,
        ):
            bands = np.ma.masked_invalid(view.read(self._bands), copy=False)
            missing = (view.dataset_mask() == 0) | np.ma.getmaskarray(bands).any(0)
        values = np.moveaxis(bands.filled(0), 0, -1)
        if self._palette is not None:
            values = self._palette[values[..., 0]]
        elif values.dtype != np.uint8:
            low, high = self._range
            values = np.clip(1 + (values.astype(np.float32) - low) * 253 / (high - low), 1, 254)
        return np.where(missing[..., None], 0, values * np.ones(3, np.uint8)).astype(np.uint8)

    @cached_property
    def _palette(self) -> np.ndarray | None:
        if self._file.colorinterp[0] != ColorInterp.palette:
            return None
        return np.array(list(self._file.colormap(1).values()), np.uint8)[:, :3]

    @cached_property
    def _range(self) -> tuple[float, float]:
        """Sensors seldom fill their range. One stretch serves all bands, to keep the colours."""
        tops, lefts = (np.linspace(0, max(px - PROBE_PX, 0), PROBES) for px in self._file.shape)
        windows = [Window(int(x), int(y), PROBE_PX, PROBE_PX) for y in tops for x in lefts]
        with self._reading():
            parts = [self._file.read(self._bands, window=w, masked=True) for w in windows]
        values = np.concatenate([np.ma.masked_invalid(part).compressed() for part in parts])
        low, high = np.percentile(values, (0.2, 99.8)) if values.size else (0, 1)
        return float(low), float(high if high > low else low + 1)

    @contextmanager
    def _reading(self) -> Iterator[None]:
        try:
            yield
        except RasterioError as error:
            cause = " ".join(str(error.__cause__ or error).split())
            raise InputError(f"cannot read {self._name} ({cause}); give a whole GeoTIFF") from None
