"""What a simulated search leaves in its run's folder: a line with its score, and a picture."""

import json
from pathlib import Path
from typing import Any

from geoexplorer_ros.report.path_picture import draw_path
from geoexplorer_ros.sim.outcome import Outcome

SCORES = "episodes.jsonl"


def add_score(folder: Path, record: dict[str, Any]) -> None:
    with (folder / SCORES).open("a", encoding="utf-8") as file:
        print(json.dumps(record), file=file)


def save_outcome(folder: Path, number: int, outcome: Outcome) -> Path:
    """Returns the picture's path."""
    add_score(folder, outcome.record())
    picture = folder / f"path-{number:04d}.png"
    draw_path(outcome).save(picture, compress_level=1)
    return picture
