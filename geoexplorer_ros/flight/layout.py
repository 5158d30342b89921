"""Where the grid lies in the `map` frame (REP 105: x east, y north, in metres)."""

import math
from dataclasses import dataclass

from geoexplorer_ros.search.grid import Cell, Grid, Position


@dataclass(frozen=True)
class Layout:
    grid: Grid
    cell_size_m: float
    west_m: float = 0.0
    south_m: float = 0.0

    def to_map(self, position: Position) -> tuple[float, float]:
        """(row, col) to (east_m, north_m)."""
        east_m = self.west_m + position[1] * self.cell_size_m
        return east_m, self.south_m + (self.grid.rows - position[0]) * self.cell_size_m

    def centre(self, cell: Cell) -> tuple[float, float]:
        return self.to_map((cell[0] + 0.5, cell[1] + 0.5))

    def cell_at(self, east_m: float, north_m: float) -> Cell | None:
        row = self.grid.rows - 1 - math.floor((north_m - self.south_m) / self.cell_size_m)
        col = math.floor((east_m - self.west_m) / self.cell_size_m)
        return (row, col) if 0 <= row < self.grid.rows and 0 <= col < self.grid.cols else None
