"""geoexplorer data"""

import argparse

from geoexplorer_ros.cli import options
from geoexplorer_ros.errors import SetupError

HUB_DATASETS = {"swissview": "EPFL-ECEO/SwissView", "mm-gag": "MVRL/MM-GAG"}


def register(verbs: options.Verbs) -> None:
    actions = verbs.add_parser("data", help="Get datasets.").add_subparsers(
        required=True, metavar="ACTION"
    )
    parser = options.add_verb(
        actions, "download", download, "swissview --output datasets/swissview"
    )
    parser.add_argument("dataset", choices=HUB_DATASETS)
    parser.add_argument("--output", type=options.path, required=True, help="the dataset's folder")


def download(args: argparse.Namespace) -> None:
    """Download a public dataset from Hugging Face; run it again to resume."""
    import huggingface_hub

    name = HUB_DATASETS[args.dataset]
    try:
        # Asked first, since a snapshot that cannot reach the hub passes off the folder as whole.
        revision = huggingface_hub.dataset_info(name).sha
        huggingface_hub.snapshot_download(
            name, repo_type="dataset", revision=revision, local_dir=args.output
        )
    except Exception as error:  # the hub's errors are those of whichever HTTP client it uses
        cause = str(error).strip().partition("\n")[0] or type(error).__name__
        raise SetupError(
            f"cannot download {name} ({cause}); check the network, and run this again"
        ) from None
    print(f"{name} is in {args.output}")
