"""The environment that a node needs before ROS starts."""

import importlib.util
import os
import sys

from rclpy.utilities import get_rmw_implementation_identifier

from geoexplorer_ros.nodes.lineups import config_file

PROFILES, RANGE = "FASTRTPS_DEFAULT_PROFILES_FILE", "ROS_AUTOMATIC_DISCOVERY_RANGE"


def prepare_environment() -> None:
    """Gives Fast DDS our profile, unless the user has one. config/fastdds.xml says why."""
    settings = os.environ
    settings.setdefault("AMENT_PREFIX_PATH", sys.prefix)  # for rclpy from wheels
    local = settings.get("ROS_LOCALHOST_ONLY") == "1" or settings.get(RANGE) == "LOCALHOST"
    own = (PROFILES, "FASTDDS_DEFAULT_PROFILES_FILE", "ROS_STATIC_PEERS", "ROS_DISCOVERY_SERVER")
    ours = get_rmw_implementation_identifier().startswith("rmw_fastrtps")
    if ours and not any(map(settings.get, own)) and settings.get(RANGE) != "OFF":
        settings[PROFILES] = str(config_file("fastdds-localhost.xml" if local else "fastdds.xml"))
        if local:
            settings[RANGE] = "SYSTEM_DEFAULT"
            settings.pop("ROS_LOCALHOST_ONLY", None)
    elif settings.get(RANGE) == "LOCALHOST" and importlib.util.find_spec("rclpy.event_handler"):
        settings.pop("ROS_LOCALHOST_ONLY", None)  # after Humble it only adds a warning
