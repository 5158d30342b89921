"""Writing a journal, so that a power cut loses at most the line in hand."""

import base64
import json
import os
from collections.abc import Sequence
from pathlib import Path
from typing import Any, Protocol

import cv2
import numpy as np

from geoexplorer_ros.errors import InputError
from geoexplorer_ros.geo.frames import LatLon
from geoexplorer_ros.pictures import Picture
from geoexplorer_ros.search.goal import Goal
from geoexplorer_ros.search.grid import Grid, Position
from geoexplorer_ros.search.loop import Step
from geoexplorer_ros.search.preprocessing import resize
from geoexplorer_ros.search.verifier import Candidate

FORMAT_VERSION = 1
TILE_PX, GOAL_PX, BACKDROP_PX = 224, 640, 1400


class Places(Protocol):
    """What a grid's positions mean on the ground."""

    def to_earth(self, position: Position) -> LatLon | None: ...

    def place(self, position: Position, radius_cells: float) -> dict[str, float]: ...


def describe(candidate: Candidate, places: Places | None) -> dict[str, float]:
    row, col = candidate.position
    place = places.place(candidate.position, candidate.radius) if places else {}
    return {"row": row, "col": col, **place, "confidence": candidate.probability}


def where(place: dict[str, float]) -> str:
    if "lat" not in place or "lon" not in place:
        return f"row {place['row']:.2f}, column {place['col']:.2f}"
    return f"{place['lat']:.6f}, {place['lon']:.6f} +/- {place.get('radius_m', 0):.0f} m"


class JournalWriter:
    """What cannot be written, as on a full disk, is kept and tried again with each later line."""

    def __init__(self, path: Path, grid: Grid, places: Places | None, durable: bool = True) -> None:
        """A `durable` one waits for the disk after each line."""
        self.path, self._grid, self._places, self._durable = path, grid, places, durable
        self.failure: str | None = None
        self._unwritten = bytearray()

    def begin(
        self,
        time_s: float,
        name: str,
        goal: Goal,
        budget: int,
        backdrop: Picture | None,
        key: str = "",
        flight: int = 1,
        earlier: bytes = b"",
        simulated: bool = False,
    ) -> None:
        """`earlier` is the lines, but for the first, of a journal that this one carries on."""
        rows, cols = self._grid.shape
        corners = [
            self._places.to_earth(corner) if self._places else None
            for corner in ((0, 0), (0, cols), (rows, 0), (rows, cols))
        ]
        header = {
            "format_version": FORMAT_VERSION,
            "time_s": time_s,
            "name": name,
            "key": key,
            "flight": flight,
            "simulated": simulated,
            "rows": rows,
            "cols": cols,
            "barred": np.argwhere(~self._grid.open).tolist(),
            "corners": corners if all(corners) else None,
            "budget": budget,
            "aerials": [_jpeg(aerial.picture, GOAL_PX) for aerial in goal.aerials],
            "photos": [_jpeg(photo, GOAL_PX) for photo in goal.photos],
            "texts": goal.texts,
            "backdrop": None if backdrop is None else _jpeg(backdrop, BACKDROP_PX),
        }
        self._unwritten += _line(header) + earlier
        self._flush()
        if self.failure:
            self.path.unlink(missing_ok=True)  # or its first steps would pass for all of them
            raise InputError(f"{self.failure}; free some space, or give another output")
        folder = os.open(self.path.parent, os.O_RDONLY)
        os.fsync(folder)  # or a power cut could lose the file's name
        os.close(folder)

    def step(self, time_s: float, step: Step, tile: Picture | None) -> None:
        best = Candidate(step.position, step.confidence, step.radius)
        belief = np.rint(255 * np.sqrt(step.belief / step.belief.max())).astype(np.uint8)
        self._add(
            kind="step",
            time_s=time_s,
            cell=step.cell,
            move=step.move,
            found=step.found,
            tile=None if tile is None else _jpeg(tile, TILE_PX),
            belief=base64.b64encode(belief.tobytes()).decode(),
            estimate=describe(best, self._places),
            candidates=[describe(candidate, self._places) for candidate in step.candidates],
        )

    def event(
        self, time_s: float, text: str, candidates: Sequence[Candidate] = (), ends: bool = False
    ) -> None:
        ranked = [describe(candidate, self._places) for candidate in candidates]
        self._add(kind="event", time_s=time_s, text=text, candidates=ranked, ends=ends)

    def _add(self, **record: Any) -> None:
        self._unwritten += _line(record)
        self._flush()

    def _flush(self) -> None:
        try:
            with self.path.open("ab", buffering=0) as file:
                while self._unwritten:
                    del self._unwritten[: file.write(self._unwritten)]
                if self._durable:
                    os.fsync(file.fileno())
            self.failure = None
        except OSError as error:
            self.failure = f"cannot write the journal {self.path} ({error.strerror})"


def _line(record: dict[str, Any]) -> bytes:
    return json.dumps(record, separators=(",", ":")).encode() + b"\n"


def _jpeg(picture: Picture, longest_px: int) -> str:
    scale = min(longest_px / max(picture.shape), 1)
    height, width = (max(round(side * scale), 8) for side in picture.shape[:2])
    bgr = cv2.cvtColor(resize(picture, width, height), cv2.COLOR_RGB2BGR)
    content = cv2.imencode(".jpg", bgr, (cv2.IMWRITE_JPEG_QUALITY, 90))[1]
    return base64.b64encode(content.tobytes()).decode()
