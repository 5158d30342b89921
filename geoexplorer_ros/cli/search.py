"""geoexplorer search"""

import argparse
import json
from dataclasses import asdict, replace

from geoexplorer_ros.cli import options
from geoexplorer_ros.errors import InputError

NOT_FOUND = 3
EXAMPLES = (
    "--area valley.jpg --goal farm.jpg --map last_year.jpg --budget 24",
    "--area valley.jpg --text 'a bridge over a river' --photo last_sent.heic --budget 32",
)


def register(verbs: options.Verbs) -> None:
    parser = options.add_verb(verbs, "search", run, *EXAMPLES)
    parser.add_argument("--area", default="", help="a north-up picture (a synthetic landscape)")
    parser.add_argument(
        "--goal", default="", help="an aerial picture, or a cell as ROW,COL (drawn)"
    )
    parser.add_argument("--heading", type=float, help="the bearing of its top edge (unknown)")
    parser.add_argument("--width", type=float, help="its width on the ground, in cells (about 1)")
    options.add_clue_options(parser)
    parser.add_argument("--start", metavar="ROW,COL", help="the first cell (drawn)")
    options.add_search_options(parser)
    parser.add_argument(
        "--output", type=options.path, help="leave a run folder, with a picture, here"
    )
    options.add_json_option(parser)


def run(args: argparse.Namespace) -> int:
    """Run one search over a picture, without ROS."""
    from geoexplorer_ros import Agent, Goal, Grid
    from geoexplorer_ros.pictures import as_picture
    from geoexplorer_ros.report.run_folder import new_folder, save_outcome
    from geoexplorer_ros.sim.outcome import fly, outcome_of
    from geoexplorer_ros.sim.scenario import parse_cell, scenario

    if args.area and options.path(args.area).is_dir():
        raise InputError(f"{args.area} is a folder; give one picture, or use `geoexplorer eval`")
    grid = Grid(*args.grid)
    clues = args.photo or (), args.text or ()
    episode = next(
        scenario(args.area, args.goal, grid, args.budget, 1, args.seed, "uniform", *clues)
    )
    if args.map:
        episode = replace(episode, old_map=as_picture(args.map, "map"))
    if args.start is not None:
        episode = replace(episode, start=grid.cell("--start", parse_cell(args.start) or args.start))
    if args.heading is not None or args.width is not None:
        if episode.scored or not args.goal:
            raise InputError("--heading and --width describe a goal picture; give one with --goal")
        aerial = Goal.aerial(args.goal, args.heading, width_cells=args.width)
        episode = replace(episode, goal=replace(episode.goal, aerials=aerial.aerials))
    steps = list(fly(Agent.load(args.bundle), episode))
    outcome, candidates = outcome_of(episode, steps), steps[-1].candidates
    picture = save_outcome(new_folder(args.output), 1, outcome) if args.output else None
    if args.json:
        print(json.dumps({**outcome.record(), "candidates": [asdict(c) for c in candidates]}))
    else:
        print(f"{episode.scene.name}, from cell {episode.start}")
        for number, (move, cell) in enumerate(zip(outcome.moves, outcome.path[1:], strict=True), 1):
            print(f"  move {number}: {move} to {cell}")
        print(outcome.describe())
        for candidate in () if outcome.found and episode.goal.aerials else candidates:
            row, col = candidate.position
            print(f"  candidate at row {row:.2f}, column {col:.2f}: {candidate.probability:.3f}")
        if picture:
            print(f"picture: {picture}")
    return 0 if outcome.found else NOT_FOUND
