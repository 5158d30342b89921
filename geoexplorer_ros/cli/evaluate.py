"""geoexplorer eval"""

import argparse
import json

from geoexplorer_ros.cli import options

PROTOCOLS = ("paper", "uniform", "field")
METHODS = ("policy", "unguarded", "planner", "wrong_goal", "blind", "lawnmower", "random", "sift")


def register(verbs: options.Verbs) -> None:
    parser = options.add_verb(verbs, "eval", run, "--area scenes/ --protocol uniform --output runs")
    parser.add_argument(
        "--area", type=options.path, help="a picture, folder or dataset (synthetic)"
    )
    parser.add_argument("--split", choices=("train", "val", "test"), default="test", help="(test)")
    parser.add_argument("--protocol", nargs="+", choices=PROTOCOLS, default=PROTOCOLS, help="(all)")
    parser.add_argument(
        "--methods", nargs="+", choices=METHODS, help="(all that suit the protocol)"
    )
    parser.add_argument("--episodes", type=options.at_least(1), default=200, help="for each (200)")
    options.add_search_options(parser)
    parser.add_argument("--output", type=options.path, help="leave a folder of JSON and plots here")
    options.add_json_option(parser)


def run(args: argparse.Namespace) -> None:
    """Score the agent and its baselines under the evaluation protocols."""
    from geoexplorer_ros import Agent, Grid
    from geoexplorer_ros.evaluation.methods import Experiment
    from geoexplorer_ros.evaluation.report import evaluate, table
    from geoexplorer_ros.report.run_folder import new_folder
    from geoexplorer_ros.sim.areas import synthetic_area
    from geoexplorer_ros.sim.datasets import find_areas

    synthetic = [synthetic_area(args.seed + number) for number in range(5)]
    areas = find_areas(args.area, args.split) if args.area else synthetic
    agent, grid = Agent.load(args.bundle), Grid(*args.grid)
    folder, reports = args.output and new_folder(args.output), []
    for protocol in args.protocol:
        # Routes that never stop cannot succeed in `field`, and SIFT adds nothing to an oracle.
        unsuited = ("lawnmower", "random") if protocol == "field" else ("sift",)
        methods = args.methods or [method for method in METHODS if method not in unsuited]
        experiment = Experiment(areas, protocol, grid, args.budget, args.episodes, args.seed)
        reports.append(evaluate(agent, experiment, methods, folder))
        if not args.json:
            print(table(reports[-1]), end="\n\n", flush=True)
    if args.json:
        print(json.dumps(reports))
    elif folder:
        print(f"JSON and plots: {folder}")
