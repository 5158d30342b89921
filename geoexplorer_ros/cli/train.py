"""geoexplorer train, and geoexplorer ablate"""

import argparse
from statistics import mean, pstdev

from geoexplorer_ros.cli import options


def register(verbs: options.Verbs) -> None:
    parser = options.add_verb(verbs, "train", train, "--images my_survey/ --output runs/mine")
    _add_folders(parser)
    parser.add_argument("--recipe", help="a YAML file, or a shipped recipe's name (a short run)")
    parser.add_argument("--until", choices=("perception", "dm", "ce"), default="ce", help="(ce)")
    parser.add_argument(
        "--cache", type=options.path, help="for pyramids and features (OUTPUT/cache)"
    )

    example = "--images train/ --validation val/ --output runs/ablation"
    parser = options.add_verb(verbs, "ablate", ablate, example)
    _add_folders(parser)
    parser.add_argument("--validation", type=options.path, required=True, help="images to score on")
    parser.add_argument("--recipe", default="ablation", help="our design's recipe (ablation)")
    parser.add_argument("--published", default="paper_small", help="the other's (paper_small)")
    parser.add_argument("--seeds", type=options.at_least(1), default=3, help="(3)")


def train(args: argparse.Namespace) -> None:
    """Train from a folder of aerial images to DM and CE checkpoints; run it again to resume."""
    from geoexplorer_training.config import Recipe, read_recipe

    recipe = read_recipe(args.recipe) if args.recipe else Recipe()
    from geoexplorer_training import pipeline

    pipeline.train(args.images, args.output, recipe, args.cache, args.until)
    print(f"the checkpoints are in {args.output}")


def ablate(args: argparse.Namespace) -> None:
    """Train short variants of the design, and compare them in one table."""
    from geoexplorer_training import ablation
    from geoexplorer_training.config import read_recipe

    recipes = read_recipe(args.recipe), read_recipe(args.published)
    results = ablation.ablate(args.images, args.validation, args.output, *recipes, args.seeds)
    print("| Variant | paper | uniform | DM action accuracy |\n|---|---|---|---|")
    for name, runs in results.items():
        columns = zip(*(run.values() for run in runs), strict=True)
        print(f"| {name} |", *(f"{mean(c):.3f} ± {pstdev(c):.3f} |" for c in columns))


def _add_folders(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--images", type=options.path, required=True, help="a folder to train on")
    parser.add_argument("--output", type=options.path, required=True, help="the run's folder")
