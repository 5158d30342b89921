"""A square of ground, and where its pixels lie in a larger picture."""

from dataclasses import dataclass

import numpy as np


@dataclass(frozen=True)
class Footprint:
    """A square on the ground. Lengths are in cells; `heading_deg` is the bearing of its top."""

    row: float
    col: float
    side: float = 1.0
    heading_deg: float = 0.0

    def view_to_scene(self, cell_px: float, view_px: int) -> np.ndarray:
        """The 2x3 matrix from a view's pixel (x, y) to the scene's."""
        heading = np.radians(self.heading_deg)
        cos, sin = np.array([np.cos(heading), np.sin(heading)]) * self.side * cell_px / view_px
        turn = np.array([[cos, -sin], [sin, cos]])
        centre = np.array([self.col, self.row]) * cell_px - 0.5
        return np.column_stack([turn, centre - turn @ np.full(2, (view_px - 1) / 2)])
