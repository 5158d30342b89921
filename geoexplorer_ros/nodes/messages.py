"""To and from standard ROS messages."""

import array
from collections.abc import Mapping, Sequence

import numpy as np
from diagnostic_msgs.msg import DiagnosticArray, DiagnosticStatus, KeyValue
from geometry_msgs.msg import Point, Pose, PoseStamped, TransformStamped, Vector3
from nav_msgs.msg import OccupancyGrid, Path
from rclpy.time import Time
from sensor_msgs.msg import Image
from std_msgs.msg import Header

from geoexplorer_ros.camera.encodings import decode
from geoexplorer_ros.flight.layout import Layout
from geoexplorer_ros.flight.mission import Mission, State
from geoexplorer_ros.pictures import Picture
from geoexplorer_ros.search.grid import Position

LEVELS = {State.NOT_FOUND: DiagnosticStatus.WARN, State.ABORTED: DiagnosticStatus.WARN}


def header(stamp_ns: int, frame: str) -> Header:
    return Header(stamp=Time(nanoseconds=stamp_ns).to_msg(), frame_id=frame)


def stamp_ns(head: Header) -> int:
    return head.stamp.sec * 10**9 + head.stamp.nanosec


def to_image(head: Header, picture: Picture) -> Image:
    height, width = picture.shape[:2]
    data = array.array("B", picture.tobytes())  # anything else is checked byte by byte
    return Image(
        header=head, height=height, width=width, encoding="rgb8", step=3 * width, data=data
    )


def from_image(image: Image) -> Picture:
    return decode(image.data, image.encoding, image.width, image.height, image.step)


def pose(head: Header, east_m: float, north_m: float, up_m: float) -> PoseStamped:
    return PoseStamped(header=head, pose=Pose(position=Point(x=east_m, y=north_m, z=up_m)))


def transform(located: PoseStamped, child_frame: str) -> TransformStamped:
    message, point = (
        TransformStamped(header=located.header, child_frame_id=child_frame),
        located.pose.position,
    )
    message.transform.translation = Vector3(x=point.x, y=point.y, z=point.z)
    return message


def path(head: Header, mission: Mission) -> Path:
    centres = map(mission.layout.centre, mission.path)
    return Path(header=head, poses=[pose(head, *centre, mission.height_m) for centre in centres])


def occupancy(head: Header, layout: Layout, percent: np.ndarray) -> OccupancyGrid:
    """A north-up array over the whole grid. An OccupancyGrid's rows run from the south."""
    message = OccupancyGrid(
        header=head, data=array.array("b", percent[::-1].astype(np.int8).tobytes())
    )
    message.info.height, message.info.width = percent.shape
    message.info.resolution = layout.cell_size_m * layout.grid.cols / percent.shape[1]
    message.info.origin.position = Point(x=layout.west_m, y=layout.south_m)
    return message


def status(name: str, level: bytes, message: str, values: Mapping[str, object]) -> DiagnosticStatus:
    pairs = [KeyValue(key=key, value=str(value)) for key, value in values.items()]
    return DiagnosticStatus(name=name, level=level, message=message, values=pairs)


def result(head: Header, mission: Mission) -> DiagnosticArray:
    """The outcome and the best estimate, then one status for each candidate."""

    def place(position: Position, confidence: float) -> dict[str, object]:
        east_m, north_m = mission.layout.to_map(position)
        row, col = position
        return {
            "row": row,
            "col": col,
            "east_m": east_m,
            "north_m": north_m,
            "confidence": confidence,
        }

    values: dict[str, object] = {"moves": len(mission.path) - 1}
    candidates: Sequence[DiagnosticStatus] = ()
    if step := mission.last_step:
        values |= place(step.position, step.confidence)
        candidates = [
            status(f"candidate {rank}", DiagnosticStatus.OK, "", place(c.position, c.probability))
            for rank, c in enumerate(step.candidates, start=1)
        ]
    level = LEVELS.get(mission.state, DiagnosticStatus.OK)
    outcome = status("result", level, mission.state.value, values)
    return DiagnosticArray(header=head, status=[outcome, *candidates])
