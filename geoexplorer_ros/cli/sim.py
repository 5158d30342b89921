"""geoexplorer sim"""

import argparse

from geoexplorer_ros.cli import options


def register(verbs: options.Verbs) -> None:
    parser = options.add_verb(verbs, "sim", run, "--area scenes/ --episodes 10")
    parser.add_argument("--area", help="a picture or a folder of them (a synthetic landscape)")
    parser.add_argument("--goal", help="an aerial picture, or a cell as ROW,COL (drawn)")
    options.add_clue_options(parser)
    parser.add_argument("--episodes", type=options.at_least(1), help="(one for each area)")
    parser.add_argument("--protocol", choices=("uniform", "field"), help="(uniform)")
    options.add_search_options(parser)
    parser.add_argument("--output", help="each run leaves a new folder in this one (runs)")
    parser.add_argument("--config", type=options.path, help="ROS parameters (config/sim.yaml)")
    parser.set_defaults(grid=None, budget=None, seed=None)  # the YAML has the defaults


def run(args: argparse.Namespace) -> int:
    """Run the agent and simulator nodes over ROS 2, on this computer only."""
    from geoexplorer_ros.sim.processes import run_nodes

    rows, cols = args.grid or (None, None)
    shared = {"rows": rows, "cols": cols, "budget": args.budget}
    names = ("area", "goal", "photo", "text", "episodes", "protocol", "seed", "output")
    return run_nodes(
        args.config,
        agent={**shared, "bundle": args.bundle and str(args.bundle), "map": args.map},
        simulator={**shared, **{name: getattr(args, name) for name in names}},
    )
