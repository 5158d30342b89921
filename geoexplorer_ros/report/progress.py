"""A progress bar for long work, on standard error and only on a terminal."""

from collections.abc import Iterable
from typing import TypeVar

from rich.console import Console
from rich.progress import track

T = TypeVar("T")


def progress(items: Iterable[T], label: str, total: int | None = None) -> Iterable[T]:
    console = Console(stderr=True)
    hidden = not console.is_terminal
    return track(items, label, total, console=console, transient=True, disable=hidden)
