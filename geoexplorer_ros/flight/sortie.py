"""One search in flight: its state, where it wants the aircraft, and which frames may advance it."""

import hashlib
import math
from collections import deque
from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from geoexplorer_ros.errors import InputError
from geoexplorer_ros.flight.frames import Frame, View, view_of
from geoexplorer_ros.flight.layout import Layout
from geoexplorer_ros.flight.reports import OFF_ROUTE, State
from geoexplorer_ros.flight.track import SAME_S, Fix, Track
from geoexplorer_ros.pictures import Picture
from geoexplorer_ros.search.goal import Goal
from geoexplorer_ros.search.grid import Cell
from geoexplorer_ros.search.loop import Search, Step

WAITING_FRAMES = 3  # wait here for the pose that follows them
ROUTE_REACH_CELLS = 0.6  # from the centre of the last cell or the next, allowing for pose noise
HEIGHT_TOLERANCE = 0.1  # of the height from which a cell is to be seen
PATIENCE_S = 3.0


@dataclass(frozen=True, eq=False)
class Brief:
    """All that a search is begun from, but for its first cell."""

    name: str
    layout: Layout
    goal: Goal
    prior: np.ndarray | None
    budget: int
    backdrop: Picture | None = None  # for the report
    notes: Sequence[str] = ()  # for the operator

    @property
    def key(self) -> str:
        """The same for the same goal in the same cells, so that one search can go on another."""
        digest = hashlib.sha256(f"{self.layout.digest} {self.goal!r}".encode())
        for picture in (*(aerial.picture for aerial in self.goal.aerials), *self.goal.photos):
            digest.update(picture.tobytes())
        return digest.hexdigest()[:16]


@dataclass(frozen=True)
class Limits:
    max_age_s: float = 1.0  # of a frame or a pose
    arrival_radius_cells: float = 0.1
    retry_s: float = 1.0  # for a frame that passes the quality gates


class Taken(NamedTuple):
    frame: Frame
    view: View
    step: Step


def cell_below(layout: Layout, track: Track, limits: Limits, now_s: float) -> tuple[Cell, Fix]:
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


class Sortie:
    """Times are passed in; it has no clock."""

    def __init__(
        self, search: Search, layout: Layout, track: Track, limits: Limits, start: Fix, now_s: float
    ) -> None:
        self.search, self.layout, self._start_up_m = search, layout, start.up_m
        self.state = State.SEARCHING
        self.path: list[Cell] = [search.cell]
        self.last_step: Step | None = None
        self.waiting_for = "a frame"
        self._track, self._limits = track, limits
        self._frames: deque[Frame] = deque()
        self._leg = (search.cell, search.cell)
        self._since_s = now_s  # frames from before the latest command show another cell
        self._last_sample: np.ndarray | None = None
        self._poor_since_s: float | None = None
        self._idle_since_s: float | None = None  # over the target, with no step taken

    @property
    def under_way(self) -> bool:
        return self.state in (State.SEARCHING, State.PAUSED)

    @property
    def target(self) -> tuple[float, float, float]:
        return self.over(self.search.cell)

    def over(self, cell: Cell) -> tuple[float, float, float]:
        """(east_m, north_m, up_m) from which `cell` is to be seen."""
        altitudes_m = self.layout.altitudes_m
        up_m = self._start_up_m if altitudes_m is None else float(altitudes_m[cell])
        return *self.layout.centre(cell), up_m

    def trouble(self, now_s: float) -> str | None:
        """What keeps the search from advancing, if that is more than the flight to the target."""
        fix = self._track.latest
        if self.state is not State.SEARCHING or fix is None:
            return None
        if not self._on_route(fix):
            return OFF_ROUTE
        if not self._arrived(fix) or self._idle_since_s is None or self._idle_since_s > now_s:
            self._idle_since_s = now_s
        stalled = now_s - self._idle_since_s > PATIENCE_S + self._limits.retry_s
        return f"waiting for {self.waiting_for}" if stalled else None

    def pause(self) -> None:
        self._change(State.PAUSED, allowed=self.state is State.SEARCHING)

    def resume(self, now_s: float) -> None:
        """Towards the target if the aircraft is still on its way, else from the cell below."""
        if self.state is State.PAUSED:
            cell, fix = cell_below(self.layout, self._track, self._limits, now_s)
            if cell not in self._leg:
                self.search.move_to(cell)
                self.path[-1], self._leg, self._start_up_m = cell, (cell, cell), fix.up_m
        self._change(State.SEARCHING, allowed=self.state is State.PAUSED)
        self._since_s, self._idle_since_s, self._poor_since_s = now_s, None, None

    def abort(self) -> None:
        self._change(State.ABORTED, allowed=self.under_way)

    def retrace(self, cell: Cell, tile: Picture | None, move: str) -> None:
        """A step from an earlier flight's journal."""
        self.path[-1] = cell
        self._record(self.search.retrace(cell, tile, move))

    def offer(self, frame: Frame) -> None:
        # The oldest are kept, since their poses come first.
        if self.state is State.SEARCHING and len(self._frames) < WAITING_FRAMES:
            self._frames.append(frame)

    def advance(self, now_s: float) -> Taken | None:
        """Take one step if a waiting frame shows the target cell."""
        self._since_s = min(self._since_s, now_s)  # the clock may have been set back
        while self._frames and self.state is State.SEARCHING:
            latest, taken_s = self._track.latest, self._frames[0].taken_s
            fresh = abs(now_s - taken_s) <= self._limits.max_age_s
            if fresh and (latest is None or latest.stamp_s < taken_s - SAME_S):
                return None
            frame = self._frames.popleft()
            try:
                view = self._admit(frame, now_s)
                step = self.search.miss() if view.tile is None else self.search.observe(view.tile)
            except InputError as refusal:
                self.waiting_for = str(refusal)
                continue
            self._last_sample, self._since_s = view.sample, max(now_s, taken_s)
            self._record(step)
            return Taken(frame, view, step)
        return None

    def _admit(self, frame: Frame, now_s: float) -> View:
        taken_s = frame.taken_s
        if abs(now_s - taken_s) > self._limits.max_age_s:
            raise InputError(f"a fresh frame: the last was stamped {now_s - taken_s:.0f} s ago")
        if taken_s <= self._since_s:
            raise InputError("a frame taken since the last command")
        if (fix := self._track.at(taken_s)) is None:
            raise InputError("a pose from the time of a frame")
        if not self._arrived(fix):
            raise InputError(f"the aircraft to reach cell {self.search.cell}")
        view = view_of(frame, fix, self.layout, self.search.cell)
        # Two cells look the same to the last bit only if both are blank, or the camera has hung.
        sample, last = view.sample, self._last_sample
        repeated = sample is not None and last is not None and np.array_equal(sample, last)
        if repeated and np.ptp(view.sample, (0, 1)).any():  # type: ignore[arg-type]
            raise InputError("a new picture: the camera repeats that of the last cell")
        # Water and snow fail the gates however often they are photographed, so the wait is bounded.
        if view.fault:
            self._poor_since_s = min(self._poor_since_s or now_s, now_s)
            if now_s - self._poor_since_s < self._limits.retry_s:
                raise InputError(f"a better frame: the last showed {view.fault}")
        return view

    def _arrived(self, fix: Fix) -> bool:
        east_m, north_m, up_m = self.target
        if self.layout.ground_m is not None:
            height_m = up_m - self.layout.ground_m[self.search.cell]
            if abs(fix.up_m - up_m) > max(HEIGHT_TOLERANCE * height_m, 1.5):
                return False
        away_m = math.dist((fix.east_m, fix.north_m), (east_m, north_m))
        return away_m <= self._limits.arrival_radius_cells * self.layout.cell_size_m

    def _on_route(self, fix: Fix) -> bool:
        """Off it, a straight leg to the target could cross a barred cell."""
        reach_m = ROUTE_REACH_CELLS * self.layout.cell_size_m
        return any(
            max(abs(fix.east_m - east_m), abs(fix.north_m - north_m)) <= reach_m
            for east_m, north_m in map(self.layout.centre, self._leg)
        )

    def _record(self, step: Step) -> None:
        self.last_step, self._leg = step, (step.cell, self.search.cell)
        self.waiting_for, self._idle_since_s, self._poor_since_s = "a frame", None, None
        if step.move is None:
            self.state = State.FOUND if step.found else State.NOT_FOUND
        else:
            self.path.append(self.search.cell)

    def _change(self, state: State, allowed: bool) -> None:
        if not allowed:
            raise InputError(f"the search is {self.state.value}, so nothing was changed")
        self.state = state
        self._frames.clear()
