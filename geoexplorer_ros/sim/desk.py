"""One search at a desk: over a picture, with no aircraft, leaving a journal as a flight would."""

import time
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from geoexplorer_ros.agent import Agent
from geoexplorer_ros.errors import InputError
from geoexplorer_ros.geo.geotags import read_geotag
from geoexplorer_ros.journal.folders import RunFolder
from geoexplorer_ros.journal.writer import JournalWriter, Places, describe
from geoexplorer_ros.pictures import as_picture
from geoexplorer_ros.search.goal import Goal
from geoexplorer_ros.search.grid import Grid
from geoexplorer_ros.search.loop import Step
from geoexplorer_ros.search.verifier import Candidate
from geoexplorer_ros.sim.areas import raster_of
from geoexplorer_ros.sim.episodes import Episode
from geoexplorer_ros.sim.outcome import Outcome, fly, outcome_of
from geoexplorer_ros.sim.scenario import parse_cell, scenario

MAX_STRETCH = 1.2


@dataclass(frozen=True)
class Job:
    episode: Episode
    places: Places | None
    notes: Sequence[str]

    def from_cell(self, start: str | None) -> "Job":
        if start is None:
            return self
        cell = self.episode.grid.cell("--start", parse_cell(start) or start)
        return replace(self, episode=replace(self.episode, start=cell))


def picture_job(
    area: str,
    goal: str,
    heading_deg: float | None,
    width_cells: float | None,
    photos: Sequence[str],
    texts: Sequence[str],
    old_map: str | None,
    grid: Grid,
    budget: int,
    seed: int,
) -> Job:
    episode = next(scenario(area, goal, grid, budget, 1, seed, "uniform", photos, texts))
    raster = raster_of(Path(area).expanduser())
    if old_map:
        earlier, shape = raster_of(Path(old_map).expanduser(), "map"), episode.scene.source.shape
        if raster and earlier and raster.georeferenced and earlier.georeferenced:
            episode = replace(episode, old_map=earlier.over(raster, (shape[0], shape[1])))
        else:
            episode = replace(episode, old_map=as_picture(old_map, "map"))
    if heading_deg is not None or width_cells is not None:
        if episode.scored or not goal:
            raise InputError("--heading and --width describe a goal picture; give one with --goal")
        aerial = Goal.aerial(goal, heading_deg, width_cells=width_cells)
        episode = replace(episode, goal=replace(episode.goal, aerials=aerial.aerials))
    places = None
    if raster and raster.georeferenced:
        from geoexplorer_ros.geo.rasters import RasterPlaces

        places = RasterPlaces(raster, grid.shape)
    tags = {name: read_geotag(Path(name).expanduser()) for name in (goal, *photos) if name}
    notes = [f"{name} is geotagged {tag}" for name, tag in tags.items() if tag]
    across = episode.scene.aspect * grid.rows / grid.cols
    if not episode.scored and not 1 / MAX_STRETCH < across < MAX_STRETCH:
        square = f"{grid.rows}x{max(round(grid.cols * across), 1)}"
        notes.append(f"the cells are not square, which spoils matching; try --grid {square}")
    return Job(episode, places, notes)


def mission_job(agent: Agent, mission: Path, area: str, budget: int | None, seed: int) -> Job:
    # The geography's libraries load slowly.
    from geoexplorer_ros.mission.brief import brief_of, imagery_of
    from geoexplorer_ros.mission.plan import read_plan
    from geoexplorer_ros.sim.aircraft import start_cell
    from geoexplorer_ros.sim.grounds import scene_of

    plan = read_plan(mission)
    if not area and imagery_of(plan) is None:
        raise InputError(f"{mission} has no picture of its area to search; give one with --area")
    brief, scene = brief_of(plan, agent), scene_of(plan, area, seed)
    search = (
        brief.goal,
        start_cell(plan, seed),
        brief.budget if budget is None else budget,
        brief.prior,
    )
    episode = Episode("uniform", scene, plan.layout.grid, *search, None, 0, scored=False)
    return Job(episode, plan.layout, brief.notes)


def carry_out(
    agent: Agent, job: Job, folder: RunFolder
) -> tuple[Outcome, dict[str, float], list[dict[str, float]]]:
    """The outcome, its estimate and its candidates."""
    episode, journal = job.episode, None
    steps: list[Step] = []
    for step in fly(agent, episode):
        if journal is None:  # only now, so that a search which cannot begin leaves no folder
            journal = JournalWriter(folder.next_journal(), episode.grid, job.places, durable=False)
            journal.begin(
                time.time(),
                episode.scene.name,
                episode.goal,
                episode.budget,
                episode.scene.backdrop(),
            )
            for note in job.notes:
                journal.event(time.time(), note)
        journal.step(time.time(), step, episode.tile(step.cell, len(steps)))
        steps.append(step)
    best = Candidate(step.position, step.confidence, step.radius)
    estimate, *candidates = (describe(place, job.places) for place in (best, *step.candidates))
    return outcome_of(episode, steps), estimate, candidates
