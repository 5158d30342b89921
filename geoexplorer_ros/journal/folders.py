"""A run's folder. It is made when first needed, and no later run writes in it."""

import secrets
from datetime import datetime
from functools import cached_property
from itertools import count
from pathlib import Path

from geoexplorer_ros.errors import InputError


def new_run_name() -> str:
    return f"{datetime.now():%Y%m%d-%H%M%S}-{secrets.token_hex(3)}"


class RunFolder:
    def __init__(self, parent: Path, name: str = "") -> None:
        """The nodes of one run share a folder by its `name`."""
        self.parent, self.name = parent.expanduser(), name or new_run_name()

    @cached_property
    def path(self) -> Path:
        try:
            (self.parent / self.name).mkdir(parents=True, exist_ok=True)
        except OSError as error:
            raise InputError(
                f"cannot write in {self.parent} ({error.strerror}); give another output"
            ) from None
        return self.parent / self.name

    def next_journal(self) -> Path:
        paths = (self.path / f"journal-{number:04d}.jsonl" for number in count(1))
        return next(path for path in paths if not path.exists())
