"""geoexplorer export"""

import argparse

from geoexplorer_ros.cli import options


def register(verbs: options.Verbs) -> None:
    example = "--checkpoints runs/mine --images my_survey/ --output my_bundle"
    parser = options.add_verb(verbs, "export", run, example)
    parser.add_argument("--checkpoints", type=options.path, required=True, help="a run's folder")
    parser.add_argument(
        "--images", type=options.path, required=True, help="to calibrate and check on"
    )
    parser.add_argument("--output", type=options.path, required=True, help="the bundle's folder")
    parser.add_argument("--episodes", type=options.at_least(4), default=60, help="for each (60)")
    parser.add_argument("--float32", action="store_true", help="do not quantise")


def run(args: argparse.Namespace) -> None:
    """Turn checkpoints into a quantised bundle, checked against PyTorch."""
    from geoexplorer_export.bundling import export_bundle
    from geoexplorer_ros.sim.datasets import find_areas

    areas, int8 = find_areas(args.images, "train"), not args.float32
    parity = export_bundle(args.checkpoints, args.output, areas, int8, episodes=args.episodes)
    print(f"wrote {args.output}: {parity}")
