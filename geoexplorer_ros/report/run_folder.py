"""A run's folder: a line and a picture for each search. No later run overwrites it."""

import json
import tempfile
from datetime import datetime
from pathlib import Path

from geoexplorer_ros.errors import InputError
from geoexplorer_ros.report.path_picture import draw_path
from geoexplorer_ros.sim.outcome import Outcome


def new_folder(parent: Path) -> Path:
    try:
        parent.expanduser().mkdir(parents=True, exist_ok=True)
        prefix = f"{datetime.now():%Y%m%d-%H%M%S}-"
        folder = Path(tempfile.mkdtemp(prefix=prefix, dir=parent.expanduser()))
        folder.chmod(parent.expanduser().stat().st_mode & 0o775)
    except OSError as error:
        raise InputError(
            f"cannot write in {parent} ({error.strerror}); give another output"
        ) from None
    return folder


def save_outcome(folder: Path, number: int, outcome: Outcome) -> Path:
    """Returns the picture's path."""
    with (folder / "episodes.jsonl").open("a", encoding="utf-8") as file:
        print(json.dumps(outcome.record()), file=file)
    picture = folder / f"path-{number:04d}.png"
    draw_path(outcome).save(picture, compress_level=1)
    return picture
