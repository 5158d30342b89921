"""Reading a journal, however it was cut off."""

import json
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import Annotated, Literal

import numpy as np
from pydantic import AfterValidator, Base64Bytes, BaseModel, ConfigDict, Field, TypeAdapter

from geoexplorer_ros.errors import InputError
from geoexplorer_ros.geo.frames import LatLon
from geoexplorer_ros.journal.writer import FORMAT_VERSION
from geoexplorer_ros.search.grid import MAX_SIDE, Grid, Position, moved

MAX_BYTES, MAX_LINE_BYTES = 1_000_000_000, 20_000_000
WORTH_A_VISIT = 0.01  # the confidence of a runner-up, once the goal has been found
PATTERN = "journal*.jsonl"
OPENING = b'{"format_version":'
Time = Annotated[float, Field(ge=0, le=2**33)]
Side = Annotated[int, Field(ge=1, le=MAX_SIDE)]
# A file's name that is not UTF-8 has lone surrogates, which no output could hold.
Text = Annotated[str, AfterValidator(lambda text: text.encode(errors="replace").decode())]


class Line(BaseModel):
    model_config = ConfigDict(frozen=True, allow_inf_nan=False)


class Place(Line):
    row: float = Field(ge=0, le=MAX_SIDE)
    col: float = Field(ge=0, le=MAX_SIDE)
    confidence: float = Field(ge=0, le=1)
    lat: float | None = Field(None, ge=-90, le=90)
    lon: float | None = Field(None, ge=-360, le=360)
    radius_m: float | None = Field(None, ge=0, le=1e7)


class Header(Line):
    time_s: Time
    name: Text
    key: str
    flight: int
    simulated: bool
    rows: Side
    cols: Side
    barred: list[tuple[int, int]]
    corners: Annotated[list[tuple[float, float]], Field(min_length=4, max_length=4)] | None
    budget: int
    aerials: list[Base64Bytes]
    photos: list[Base64Bytes]
    texts: list[Text]
    backdrop: Base64Bytes | None

    def grid(self) -> Grid:
        return Grid(self.rows, self.cols, self.barred)

    def to_earth(self, position: Position) -> LatLon:
        """Between the corners: to a metre or so across 5 km. A Place has its own, exact."""
        corners = np.array(self.corners)
        corners[:, 1] = np.unwrap(corners[:, 1], period=360)
        south, east = position[0] / self.rows, position[1] / self.cols
        lat, lon = (np.outer([1 - south, south], [1 - east, east]).ravel() @ corners).tolist()
        return LatLon(lat, (lon + 180) % 360 - 180)


class StepLine(Line):
    kind: Literal["step"]
    time_s: Time
    cell: tuple[int, int]
    move: Literal["up", "right", "down", "left"] | None
    found: bool
    tile: Base64Bytes | None  # None: not seen
    belief: Base64Bytes
    estimate: Place
    candidates: list[Place]


class EventLine(Line):
    kind: Literal["event"]
    time_s: Time
    text: Text
    candidates: list[Place]
    ends: bool


_LINES: TypeAdapter[StepLine | EventLine] = TypeAdapter(StepLine | EventLine)


@dataclass
class Journal:
    path: Path
    header: Header | None = None  # None if it was cut off within its first line
    lines: list[StepLine | EventLine] = field(default_factory=list)
    span: tuple[int, int] = (0, 0)  # of `lines`, in the file's bytes
    damaged: bool = False  # more than a cut-off last line could not be read

    @property
    def steps(self) -> list[StepLine]:
        return [line for line in self.lines if isinstance(line, StepLine)]

    @property
    def outcome(self) -> str:
        for line in self.lines:
            if isinstance(line, EventLine) and line.ends:
                return "aborted"
            if isinstance(line, StepLine) and line.move is None:
                return "found" if line.found else "not found"
        return "unfinished"

    @property
    def candidates(self) -> list[Place]:
        """The latest ranking or, if steps followed it, the latest estimate."""
        for line in reversed(self.lines):
            if isinstance(line, StepLine) and line.found:
                others = (c for c in line.candidates if c.confidence >= WORTH_A_VISIT)
                return [line.estimate, *(c for c in others if _apart(c, line.estimate))]
            if line.candidates or isinstance(line, StepLine):
                return line.candidates or [line.estimate]  # type: ignore[union-attr]
        return []

    def body(self) -> bytes:
        """`lines`, as they were written."""
        content = self.path.read_bytes()[slice(*self.span)]
        return content.removesuffix(b"\n") + b"\n" if content else b""


def read_journal(path: Path, header_only: bool = False) -> Journal:
    journal = Journal(path)
    try:
        if path.stat().st_size > MAX_BYTES:
            raise InputError(f"{path} has over {MAX_BYTES // 10**6} MB; give a journal")
        with path.open("rb") as file:
            journal.header = _header(path, file.readline(MAX_LINE_BYTES))
            if journal.header is None or header_only:
                return journal
            grid, journal.span = journal.header.grid(), (file.tell(), file.tell())
            while text := file.readline(MAX_LINE_BYTES):
                try:
                    journal.lines.append(_checked(_LINES.validate_python(json.loads(text)), grid))
                except (ValueError, RecursionError):
                    journal.damaged = text.endswith(b"\n")
                    break
                journal.span = journal.span[0], file.tell()
    except OSError as error:
        raise InputError(f"cannot read {path} ({error.strerror}); check the path") from None
    return journal


def latest_journal(
    output: Path, key: str, simulated: bool, header_only: bool = False
) -> Journal | None:
    """Of the search with that key. Flights are numbered, since a clock may be reset at boot."""
    flights = []
    for path in output.expanduser().glob(f"*/{PATTERN}"):
        with suppress(InputError):  # another search's trouble must not stop this one
            header = read_journal(path, header_only=True).header
            if header and (header.key, header.simulated) == (key, simulated):
                flights.append((header.flight, path.stat().st_size, path))
    return read_journal(max(flights)[2], header_only) if flights else None


def _header(path: Path, text: bytes) -> Header | None:
    try:
        fields = json.loads(text)
        if (version := fields["format_version"]) == FORMAT_VERSION:
            header = Header.model_validate(fields)
            header.grid()
            return header
    except (ValueError, TypeError, KeyError, RecursionError):
        if not text.endswith(b"\n") and OPENING.startswith(text.rstrip(b"\0")[: len(OPENING)]):
            return None
        raise InputError(f"{path} is not a journal; give a run's folder or journal file") from None
    raise InputError(
        f"{path} has format version {version!r}, and this release reads {FORMAT_VERSION}; "
        "upgrade geoexplorer_ros"
    )


def _checked(line: StepLine | EventLine, grid: Grid) -> StepLine | EventLine:
    if isinstance(line, StepLine):
        cells = line.cell, moved(line.cell, line.move) if line.move else line.cell
        legal = all(grid.open[grid.cell("a step", cell)] for cell in cells)
        if not legal or len(line.belief) != grid.open.size:
            raise ValueError("a step does not fit the grid")
    return line


def _apart(first: Place, second: Place) -> bool:
    return abs(first.row - second.row) + abs(first.col - second.col) > 0.5
