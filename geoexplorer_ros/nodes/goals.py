"""The agent node's goal: the later of its `goal` parameter and its `goal` topic."""

from sensor_msgs.msg import Image

from geoexplorer_ros.errors import InputError
from geoexplorer_ros.nodes import messages
from geoexplorer_ros.nodes.settings import AgentSettings
from geoexplorer_ros.search.goal import Goal


class Goals:
    def __init__(self, file: str, now_s: float) -> None:
        self._file, self._file_set_s = file, now_s
        self._image: Image | None = None
        self._last_received: Image | None = None

    def notice_file(self, file: str, now_s: float) -> None:
        if file != self._file:
            self._file, self._file_set_s = file, now_s
            self._image = None if file else self._image

    def receive(self, image: Image) -> bool:
        """Whether `image` is a new goal. An unusable one is an error, and changes nothing."""
        if image == self._last_received:  # a latched goal comes again on each new subscription
            return False
        self._last_received = image
        if self._file and 0 < messages.stamp_ns(image.header) / 1e9 < self._file_set_s:
            return False
        Goal.aerial(messages.from_image(image))
        self._image = image
        return True

    def current(self, settings: AgentSettings) -> tuple[Goal, str]:
        """The goal, and where it came from."""
        if self._image is not None:
            north_up = self._image.header.frame_id == settings.map_frame
            heading_deg = 0 if north_up else settings.heading_deg()
            return Goal.aerial(messages.from_image(self._image), heading_deg), "the goal topic"
        if not self._file:
            raise InputError("there is no goal; set the goal parameter, or publish on its topic")
        return Goal.aerial(self._file, settings.heading_deg()), self._file
