"""The pixel layouts of sensor_msgs/Image."""

import numpy as np

from geoexplorer_ros.errors import InputError
from geoexplorer_ros.pictures import Picture

# Each encoding's bytes to a pixel, and which of them are red, green and blue.
LAYOUTS = {
    "rgb8": (3, [0, 1, 2]),
    "bgr8": (3, [2, 1, 0]),
    "rgba8": (4, [0, 1, 2]),
    "bgra8": (4, [2, 1, 0]),
    "mono8": (1, [0, 0, 0]),
}


def decode(data: bytes, encoding: str, width: int, height: int, step: int) -> Picture:
    """`step` is the length of a row in bytes, with any padding."""
    if encoding not in LAYOUTS:
        raise InputError(f"the image's encoding is {encoding!r}; send one of {', '.join(LAYOUTS)}")
    depth, rgb = LAYOUTS[encoding]
    if step < width * depth or len(data) != step * height:
        raise InputError(
            f"a {width}x{height} {encoding} image with step {step} cannot have {len(data)} bytes; "
            "check its publisher"
        )
    rows = np.frombuffer(data, np.uint8).reshape(height, step)
    return np.ascontiguousarray(rows[:, : width * depth].reshape(height, width, depth)[..., rgb])
