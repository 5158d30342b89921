"""Options that several verbs share."""

import argparse
import re
from collections.abc import Callable
from pathlib import Path
from typing import Any

Verbs = Any  # what ArgumentParser.add_subparsers returns, whose type is private


def add_verb(
    verbs: Verbs, name: str, run: Callable[[argparse.Namespace], int | None], *examples: str
) -> argparse.ArgumentParser:
    """The docstring of `run` is the verb's help."""
    parser: argparse.ArgumentParser = verbs.add_parser(
        name,
        help=run.__doc__,
        description=run.__doc__,
        epilog="examples:" + "".join(f"\n  %(prog)s {example}" for example in examples),
        formatter_class=argparse.RawDescriptionHelpFormatter,
    )
    parser.set_defaults(run=run)
    return parser


def add_search_options(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--grid", type=grid_shape, default=(5, 5), metavar="ROWSxCOLS", help="(5x5)"
    )
    parser.add_argument("--budget", type=at_least(0), default=10, help="the most moves (10)")
    parser.add_argument("--seed", type=at_least(0), default=0, help="for all that is drawn (0)")
    add_bundle_option(parser)


def add_clue_options(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--photo", action="append", help="a photo taken at the place; repeatable")
    parser.add_argument("--text", action="append", help="a description of the place; repeatable")
    parser.add_argument("--map", help="an earlier north-up picture of the same area, as a prior")


def add_training_options(parser: argparse.ArgumentParser) -> None:
    source = parser.add_mutually_exclusive_group(required=True)
    source.add_argument("--images", type=path, help="a folder of aerial images, for the agent")
    source.add_argument("--records", type=path, help="a CSV or a dataset, for GeoBridge")
    parser.add_argument("--output", type=path, required=True, help="the run's folder")
    parser.add_argument("--cache", type=path, help="for pyramids and features (OUTPUT/cache)")


def add_retrieval_options(parser: Any) -> None:
    parser.add_argument("--split", choices=("train", "val", "test"), default="test", help="(test)")
    parser.add_argument("--queries", type=path, help="a CSV of place,text to ask instead")


def add_bundle_option(parser: Any) -> None:
    parser.add_argument("--bundle", type=path, help="a model bundle's folder (the shipped one)")


def add_json_option(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--json", action="store_true", help="print the result as JSON")


def path(text: str) -> Path:
    return Path(text).expanduser()


def at_least(lowest: int) -> Callable[[str], int]:
    def parse(text: str) -> int:
        if not text.strip().isdecimal() or int(text) < lowest:
            raise argparse.ArgumentTypeError(f"{text!r} is not a whole number from {lowest} up")
        return int(text)

    return parse


def grid_shape(text: str) -> tuple[int, int]:
    if not (match := re.fullmatch(r"\s*(\d+)\s*[xX\u00d7,]\s*(\d+)\s*", text)):
        raise argparse.ArgumentTypeError(f"{text!r} is not a grid such as 5x5")
    return int(match[1]), int(match[2])
