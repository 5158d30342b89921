"""One search in flight: its state, where it wants the aircraft, and which frames may advance it."""

import math
from collections import deque
from collections.abc import Callable
from dataclasses import dataclass
from enum import Enum
from typing import NamedTuple

import numpy as np

from geoexplorer_ros.camera.quality import fault_of
from geoexplorer_ros.errors import InputError
from geoexplorer_ros.flight.layout import Layout
from geoexplorer_ros.flight.track import Fix, Track
from geoexplorer_ros.pictures import Picture
from geoexplorer_ros.search.grid import Cell
from geoexplorer_ros.search.loop import Search, Step

WAITING_FRAMES = 16  # a frame waits here for the pose that follows it
ROUTE_REACH_CELLS = 0.6  # from the centre of the last cell or the next, allowing for pose noise
PATIENCE_S = 3.0


class State(Enum):
    SEARCHING = "searching"
    PAUSED = "paused"
    FOUND = "found"
    NOT_FOUND = "not found"
    ABORTED = "aborted"


class Frame(NamedTuple):
    stamp_ns: int
    decode: Callable[[], Picture]  # called only if the frame is used


@dataclass(frozen=True)
class Limits:
    max_age_s: float  # of a frame or a pose
    arrival_radius_cells: float
    retry_s: float = 0.0  # for a frame that passes the quality gates


def start_cell(layout: Layout, track: Track, limits: Limits, now_s: float) -> tuple[Cell, Fix]:
    """The open cell that the aircraft is over now."""
    fix = track.latest
    if fix is None or abs(now_s - fix.stamp_s) > limits.max_age_s:
        raise InputError("there is no recent pose; check the pose topic, its frame and the clocks")
    cell = layout.cell_at(fix.east_m, fix.north_m)
    if cell is None or not layout.grid.open[cell]:
        raise InputError(
            f"the aircraft, at {fix.east_m:.0f} m east and {fix.north_m:.0f} m north, is not over "
            "an open cell; fly into the area first"
        )
    return cell, fix


class Mission:
    """Flies `search` at the height of `start`. Times are passed in; it has no clock."""

    def __init__(
        self, search: Search, layout: Layout, track: Track, limits: Limits, start: Fix, now_s: float
    ) -> None:
        self.layout, self.height_m = layout, start.up_m
        self.state = State.SEARCHING
        self.path: list[Cell] = [search.cell]
        self.last_step: Step | None = None
        self.waiting_for = "a frame"
        self._search, self._track, self._limits = search, track, limits
        self._frames: deque[Frame] = deque(maxlen=WAITING_FRAMES)
        self._since_s = now_s  # frames from before the latest command show another cell
        self._last_tile: Picture | None = None
        self._poor_since_s: float | None = None
        self._idle_since_s: float | None = None  # over the target, with no step taken

    @property
    def under_way(self) -> bool:
        return self.state in (State.SEARCHING, State.PAUSED)

    @property
    def target(self) -> tuple[float, float, float]:
        """(east_m, north_m, up_m) over the cell that is to be seen next."""
        return *self.layout.centre(self._search.cell), self.height_m

    @property
    def on_route(self) -> bool:
        """Off it, a straight leg to the target could cross a barred cell."""
        fix, reach_m = self._track.latest, ROUTE_REACH_CELLS * self.layout.cell_size_m
        return fix is not None and any(
            max(abs(fix.east_m - east_m), abs(fix.north_m - north_m)) <= reach_m
            for east_m, north_m in map(self.layout.centre, self.path[-2:])
        )

    def trouble(self, now_s: float) -> str | None:
        """What keeps the search from advancing, if that is more than the flight to the target."""
        fix = self._track.latest
        if self.state is not State.SEARCHING or fix is None:
            return None
        if not self.on_route:
            return self._off_route
        if not self._arrived(fix) or self._idle_since_s is None:
            self._idle_since_s = now_s
        return (
            f"waiting for {self.waiting_for}" if now_s - self._idle_since_s > PATIENCE_S else None
        )

    def pause(self) -> None:
        self._change(State.PAUSED, allowed=self.state is State.SEARCHING)

    def resume(self, now_s: float) -> None:
        if self.state is State.PAUSED:
            start_cell(self.layout, self._track, self._limits, now_s)
            if not self.on_route:
                raise InputError(self._off_route)
        self._change(State.SEARCHING, allowed=self.state is State.PAUSED)
        self._since_s = now_s

    def abort(self) -> None:
        self._change(State.ABORTED, allowed=self.under_way)

    def offer(self, frame: Frame) -> None:
        if self.state is State.SEARCHING:
            self._frames.append(frame)

    def advance(self, now_s: float) -> tuple[Frame, Step] | None:
        """Take one step if a waiting frame shows the target cell."""
        self._since_s = min(self._since_s, now_s)  # the clock may have been set back
        while self._frames and self.state is State.SEARCHING:
            latest, stamp_s = self._track.latest, self._frames[0].stamp_ns / 1e9
            fresh = abs(now_s - stamp_s) <= self._limits.max_age_s
            if fresh and (latest is None or latest.stamp_s < stamp_s):
                return None
            frame = self._frames.popleft()
            try:
                tile = self._admit(frame, now_s)
                step = self._search.observe(tile)
            except InputError as refusal:
                self.waiting_for = str(refusal)
                continue
            self._record(tile, step, max(now_s, stamp_s))
            return frame, step
        return None

    def _admit(self, frame: Frame, now_s: float) -> Picture:
        stamp_s = frame.stamp_ns / 1e9
        if abs(now_s - stamp_s) > self._limits.max_age_s:
            raise InputError(f"a fresh frame: the last was stamped {now_s - stamp_s:.0f} s ago")
        if stamp_s <= self._since_s:
            raise InputError("a frame taken since the last command")
        if (fix := self._track.at(stamp_s)) is None:
            raise InputError("a pose from the time of a frame")
        if not self._arrived(fix):
            raise InputError(f"the aircraft to reach cell {self._search.cell}")
        tile = frame.decode()
        # Two cells look the same to the last bit only if both are blank, or the camera has hung.
        if np.array_equal(tile, self._last_tile) and (tile != tile[0, 0]).any():  # type: ignore[arg-type]
            raise InputError("a new picture: the camera repeats that of the last cell")
        # Water and snow fail the gates however often they are photographed, so the wait is bounded.
        if fault := fault_of(tile):
            self._poor_since_s = min(self._poor_since_s or now_s, now_s)
            if now_s - self._poor_since_s < self._limits.retry_s:
                raise InputError(f"a better frame: the last showed {fault.value}")
        return tile

    def _arrived(self, fix: Fix) -> bool:
        away_m = math.dist((fix.east_m, fix.north_m), self.target[:2])
        return away_m <= self._limits.arrival_radius_cells * self.layout.cell_size_m

    @property
    def _off_route(self) -> str:
        return f"the aircraft has left the route; fly back to cell {self.path[-1]}, or abort"

    def _record(self, tile: Picture, step: Step, now_s: float) -> None:
        self._last_tile, self.last_step, self._since_s = tile, step, now_s
        self.waiting_for, self._idle_since_s, self._poor_since_s = "a frame", None, None
        if step.move is None:
            self.state = State.FOUND if step.found else State.NOT_FOUND
        else:
            self.path.append(self._search.cell)

    def _change(self, state: State, allowed: bool) -> None:
        if not allowed:
            raise InputError(f"the search is {self.state.value}, so nothing was changed")
        self.state = state
        self._frames.clear()
