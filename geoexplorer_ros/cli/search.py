"""geoexplorer search"""

import argparse
import json

from geoexplorer_ros.cli import options
from geoexplorer_ros.errors import InputError

EXAMPLES = (
    "--area valley.jpg --goal farm.jpg --map last_year.jpg --budget 24",
    "--area valley.tif --text 'a bridge over a river' --photo last_sent.heic --budget 32",
    "--mission mission.yaml --area todays_orthophoto.tif",
)


def register(verbs: options.Verbs) -> None:
    parser = options.add_verb(verbs, "search", run, *EXAMPLES)
    parser.add_argument("--area", default="", help="a picture or GeoTIFF (a synthetic landscape)")
    options.add_mission_option(parser)
    parser.add_argument(
        "--goal", default="", help="an aerial picture, or a cell as ROW,COL (drawn)"
    )
    parser.add_argument("--heading", type=float, help="the bearing of its top edge (unknown)")
    parser.add_argument("--width", type=float, help="its width on the ground, in cells (about 1)")
    options.add_clue_options(parser)
    parser.add_argument("--start", metavar="ROW,COL", help="the first cell (drawn)")
    options.add_search_options(parser)
    options.add_runs_option(parser)
    options.add_json_option(parser)


def run(args: argparse.Namespace) -> int:
    """Run one search over a picture, without ROS."""
    from geoexplorer_ros.journal.folders import RunFolder
    from geoexplorer_ros.journal.writer import where
    from geoexplorer_ros.report.episodes import save_outcome
    from geoexplorer_ros.sim import desk

    if args.area and options.path(args.area).is_dir():
        raise InputError(f"{args.area} is a folder; give one picture, or use `geoexplorer eval`")
    options.refuse_with_mission(args, "goal", "heading", "width", "photo", "text", "map", "grid")
    agent = options.load_agent(args)
    if args.mission:
        job = desk.mission_job(agent, args.mission, args.area, args.budget, args.seed)
    else:
        clues = args.goal, args.heading, args.width, args.photo or (), args.text or (), args.map
        job = desk.picture_job(args.area, *clues, *options.grid_and_budget(args), args.seed)
    folder = RunFolder(args.output)
    outcome, estimate, candidates = desk.carry_out(agent, job.from_cell(args.start), folder)
    save_outcome(folder.path, 1, outcome)
    if args.json:
        extra = {"estimate": estimate, "candidates": candidates, "notes": job.notes}
        print(json.dumps({**outcome.record(), **extra, "folder": str(folder.path)}))
    else:
        print(*job.notes, f"{outcome.episode.scene.name}, from cell {outcome.path[0]}", sep="\n")
        for number, (move, cell) in enumerate(zip(outcome.moves, outcome.path[1:], strict=True), 1):
            print(f"  move {number}: {move} to {cell}")
        print(outcome.describe())
        if outcome.found and "lat" in estimate:
            print(f"  at {where(estimate)}")
        for place in () if outcome.found and outcome.episode.goal.aerials else candidates:
            print(f"  candidate at {where(place)}: {place['confidence']:.3f}")
        print(f"for the report, run: geoexplorer report {folder.path}")
    return 0 if outcome.found else options.NOT_FOUND
