"""All the files of a report, beside their journal or in another folder."""

from pathlib import Path

from geoexplorer_ros.errors import InputError
from geoexplorer_ros.journal.reader import PATTERN
from geoexplorer_ros.report import map_files
from geoexplorer_ros.report.animation import write_animation
from geoexplorer_ros.report.page import page
from geoexplorer_ros.report.story import Story

MAP_FILES = {".geojson": map_files.geojson, ".kml": map_files.kml, ".gpx": map_files.gpx}


def find_journals(path: Path) -> list[Path]:
    """A journal, those of a run's folder, or those of the latest run in a folder of runs."""
    if not path.is_dir():
        return [path]
    latest = max(path.glob(f"*/{PATTERN}"), key=lambda file: file.stat().st_mtime, default=None)
    if not (
        found := sorted(path.glob(PATTERN)) or (latest and sorted(latest.parent.glob(PATTERN)))
    ):
        raise InputError(f"{path} holds no journal; give the folder that a search left")
    return found


def write_report(story: Story, folder: Path) -> list[Path]:
    """Map files need a search that knew where it was."""
    folder.mkdir(parents=True, exist_ok=True)
    stem = folder / f"report{story.journal.path.stem.removeprefix('journal')}"
    makers = {".html": page, **(MAP_FILES if story.header.corners else {})}
    files = [Path(f"{stem}{suffix}") for suffix in (*makers, ".gif")]
    for file, make in zip(files, makers.values(), strict=False):
        file.write_bytes(make(story))
    write_animation(story, files[-1])
    return files
