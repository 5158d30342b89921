"""What to look for."""

import math
from dataclasses import dataclass, field
from numbers import Real

from geoexplorer_ros.errors import InputError
from geoexplorer_ros.pictures import Picture, PictureSource, as_picture

WIDTH_RANGE_CELLS = (0.25, 16.0)


@dataclass(frozen=True, eq=False)
class Goal:
    """Make one with `Goal.aerial`."""

    picture: Picture = field(repr=False)
    heading_deg: float | None
    width_cells: float

    @classmethod
    def aerial(
        cls,
        image: PictureSource,
        heading_deg: float | None = None,
        *,
        width_cells: float | None = None,
    ) -> "Goal":
        """A picture of the place from above: an RGB array or a file.

        `heading_deg` is the compass bearing of its top edge, or None if unknown. `width_cells` is
        its width on the ground; without it, the shorter side counts as about one cell.
        """
        picture = as_picture(image, "goal picture").copy()
        if heading_deg is not None:
            if not isinstance(heading_deg, Real) or not math.isfinite(heading_deg):
                raise InputError(
                    f"heading_deg is {heading_deg!r}; give degrees, or None if unknown"
                )
            heading_deg = float(heading_deg) % 360
        low, high = WIDTH_RANGE_CELLS
        if width_cells is None:
            width_cells = picture.shape[1] / min(picture.shape[:2])
        elif not isinstance(width_cells, Real) or not low <= float(width_cells) <= high:
            raise InputError(f"width_cells is {width_cells!r}; give a number from {low} to {high}")
        return cls(picture, heading_deg, float(width_cells))
