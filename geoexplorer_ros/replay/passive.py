"""A search that follows a recorded flight, and is given the best frame of each cell in turn."""

import math
from collections import defaultdict
from pathlib import Path

import numpy as np

from geoexplorer_ros.agent import Agent
from geoexplorer_ros.camera.rectify import Mount
from geoexplorer_ros.errors import InputError
from geoexplorer_ros.flight.frames import Frame, Optics, view_of
from geoexplorer_ros.flight.layout import Layout
from geoexplorer_ros.flight.sortie import Brief
from geoexplorer_ros.journal.writer import JournalWriter
from geoexplorer_ros.mission.plan import CELL_SHARE, Plan
from geoexplorer_ros.replay.recording import Recording, Shot
from geoexplorer_ros.report.progress import progress
from geoexplorer_ros.search.grid import MAX_SIDE, Cell, Grid

TRIES = 4  # frames of one cell, before it counts as not seen


def fitted(recording: Recording, plan: Plan | None) -> tuple[Recording, Optics, Layout]:
    """With no plan the ground is flat, and the grid lies under the flight."""
    calibrated = plan and (plan.mission.camera.calibration or recording.lens is None)
    if (lens := plan.optics.lens if plan and calibrated else recording.lens) is None:
        raise InputError("the recording has no calibration; give a --mission, which has a camera")
    optics = Optics(lens, plan.optics.mount if plan and not recording.camera_poses else Mount())
    if plan is None:
        return recording, optics, _layout_under(recording, lens.span)
    if recording.camera_poses and plan.mission.ground:
        if plan.mission.home is None:
            raise InputError("these heights are above the take-off point; give that as `home`")
        home_m = plan.terrain.ground_m(*plan.frame.to_local(plan.mission.home))
        shots = [Shot(s.fix._replace(up_m=s.fix.up_m + home_m), s.decode) for s in recording.shots]
        recording = recording._replace(shots=shots)
    return recording, optics, plan.layout


def replay(agent: Agent, recording: Recording, optics: Optics, brief: Brief, path: Path) -> None:
    """Leaves a journal at `path`. Its moves are advice that nobody took."""
    layout = brief.layout
    if not (cells := _best_shots(recording, optics, layout)):
        raise InputError("no frame shows a whole cell of the area; check the area, and the heights")
    search = agent.search(brief.goal, layout.grid, next(iter(cells)), len(cells) - 1, brief.prior)
    journal = JournalWriter(path, layout.grid, layout)
    journal.begin(
        recording.shots[0].fix.stamp_s, brief.name, brief.goal, len(cells) - 1, brief.backdrop
    )
    for note in (*brief.notes, *recording.notes):
        journal.event(recording.shots[0].fix.stamp_s, note)
    for cell, shots in progress(cells.items(), "cells", len(cells)):
        views = (view_of(Frame(0, shot.decode, optics), shot.fix, layout, cell) for shot in shots)
        tile = next((view.tile for view in views if view.tile is not None), None)
        search.move_to(cell)
        journal.step(
            shots[0].fix.stamp_s, search.miss() if tile is None else search.observe(tile), tile
        )
        if search.over:
            break
    if journal.failure:
        raise InputError(f"{journal.failure}; free some space")


def _best_shots(recording: Recording, optics: Optics, layout: Layout) -> dict[Cell, list[Shot]]:
    """For each cell that some frame shows, the nearest such frames; cells in the order flown."""
    near: dict[Cell, list[tuple[float, int]]] = defaultdict(list)
    for index, shot in enumerate(recording.shots):
        row, col = layout.position_at(shot.fix.east_m, shot.fix.north_m)
        for south, east in np.ndindex(3, 3):
            cell = math.floor(row) + south - 1, math.floor(col) + east - 1
            if (
                0 <= cell[0] < layout.grid.rows
                and 0 <= cell[1] < layout.grid.cols
                and layout.grid.open[cell]
            ):
                near[cell].append((math.dist((row - 0.5, col - 0.5), cell), index))
    best: dict[Cell, list[Shot]] = {}
    for cell, ranked in near.items():
        shots = (recording.shots[index] for _, index in sorted(ranked)[: 5 * TRIES])
        if fit := [shot for shot in shots if not optics.project(shot.fix, layout, cell).fault]:
            best[cell] = fit[:TRIES]
    return dict(sorted(best.items(), key=lambda item: item[1][0].fix.stamp_s))


def _layout_under(recording: Recording, span: float) -> Layout:
    points = np.array([shot.fix[1:4] for shot in recording.shots])
    if (cell_m := CELL_SHARE * span * float(np.median(points[:, 2]))) < 1:
        raise InputError("the recording was mostly made on the ground; give one of a flight")
    low, high = points[:, :2].min(0), points[:, :2].max(0)
    cols, rows = sides = np.ceil((high - low) / cell_m).astype(int) + 1
    if sides.max() > MAX_SIDE:
        raise InputError(
            f"the flight spans over {MAX_SIDE} cells; give a --mission with a part of it"
        )
    west_m, south_m = ((low + high - sides * cell_m) / 2).tolist()
    return Layout(Grid(rows, cols), cell_m, west_m, south_m, recording.frame)
