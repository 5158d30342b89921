"""geoexplorer eval"""

import argparse
import json

from geoexplorer_ros.cli import options

PROTOCOLS = ("paper", "uniform", "field")
METHODS = ("policy", "unguarded", "planner", "wrong_goal", "blind", "lawnmower", "random", "sift")
MAP_METHODS = ("policy", "map", "wrong_map")
EXAMPLES = "--area scenes/ --protocol uniform --output runs", "--records pairs.csv --budget 32"


def register(verbs: options.Verbs) -> None:
    parser = options.add_verb(verbs, "eval", run, *EXAMPLES)
    source = parser.add_mutually_exclusive_group()
    source.add_argument(
        "--area", type=options.path, help="a picture, folder or dataset (synthetic)"
    )
    source.add_argument("--records", type=options.path, help="to score text and ground goals on")
    options.add_retrieval_options(parser)
    parser.add_argument(
        "--protocol",
        nargs="+",
        choices=(*PROTOCOLS, "map"),
        default=PROTOCOLS,
        help="(all but map)",
    )
    parser.add_argument(
        "--methods",
        nargs="+",
        choices=(*METHODS, *MAP_METHODS[1:]),
        help="(all that suit the protocol)",
    )
    parser.add_argument("--episodes", type=options.at_least(1), default=200, help="for each (200)")
    options.add_search_options(parser)
    parser.add_argument("--output", type=options.path, help="leave a folder of JSON and plots here")
    options.add_json_option(parser)


def run(args: argparse.Namespace) -> None:
    """Score the agent and its baselines under the evaluation protocols."""
    (_score_records if args.records else _score_areas)(args)


def _score_records(args: argparse.Namespace) -> None:
    from geoexplorer_ros import Agent, Grid
    from geoexplorer_ros.evaluation.clue_searches import evaluate_records
    from geoexplorer_ros.evaluation.retrieval import table
    from geoexplorer_ros.report.run_folder import new_folder
    from geoexplorer_ros.sim.records import find_records, scored_records

    records = scored_records(find_records(args.records), args.split, args.queries)
    agent, grid = Agent.load(args.bundle), Grid(*args.grid)
    folder = args.output and new_folder(args.output)
    report = evaluate_records(agent, records, grid, args.budget, args.episodes, args.seed)
    if folder:
        (folder / "records.json").write_text(json.dumps(report, indent=1) + "\n")
    tables = (table(results, title) for title, results in report.items())
    print(json.dumps(report) if args.json else "\n\n".join(tables))


def _score_areas(args: argparse.Namespace) -> None:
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
        suited = MAP_METHODS if protocol == "map" else [m for m in METHODS if m not in unsuited]
        methods = args.methods or suited
        experiment = Experiment(areas, protocol, grid, args.budget, args.episodes, args.seed)
        reports.append(evaluate(agent, experiment, methods, folder))
        if not args.json:
            print(table(reports[-1]), end="\n\n", flush=True)
    if args.json:
        print(json.dumps(reports))
    elif folder:
        print(f"JSON and plots: {folder}")
