"""Where the files that are made on the device from a bundle are kept."""

import os
from pathlib import Path


def cache_folder() -> Path:
    caches = Path(os.environ.get("XDG_CACHE_HOME") or "~/.cache")
    return Path(os.environ.get("GEOEXPLORER_CACHE") or caches / "geoexplorer").expanduser()
