"""The agent and the simulator, on this computer only. It exits when the episodes are done."""

import difflib
import os
from pathlib import Path
from typing import List  # noqa: UP035

from ament_index_python.packages import get_package_share_directory
from launch.actions import DeclareLaunchArgument, OpaqueFunction, Shutdown
from launch.events.process import ProcessExited
from launch_ros.actions import Node
from launch_ros.parameter_descriptions import ParameterValue

from geoexplorer_ros.errors import GeoExplorerError, InputError
from geoexplorer_ros.sim.isolation import DOMAIN_ID, sim_environment, sim_namespace
from geoexplorer_ros.sim.processes import SIMULATED_AGENT, check_config
from launch import Action, LaunchContext, LaunchDescription

CONFIG = Path(get_package_share_directory("geoexplorer_ros"), "config")
MAX_DOMAIN_ID = 232  # above it, DDS runs out of UDP ports
# An empty value keeps the one in the parameter file.
ARGUMENTS = {
    "area": ("", "A picture or a folder of pictures; by default a synthetic landscape."),
    "goal": ("", "An aerial picture, or a cell as row,col; by default drawn."),
    "photo": ("", "A ground photo of the goal; several are joined by a colon, as in PATH."),
    "text": ("", "A description of the goal."),
    "map": ("", "An earlier north-up picture of the same area, as a prior."),
    "episodes": ("", "How many searches to run; by default one for each area."),
    "seed": ("", "Fixes the landscape, the starts and the goals."),
    "protocol": ("", "uniform or field."),
    "output": ("", "Each run leaves a new folder in this one; by default ./runs."),
    "bundle": ("", "A model bundle's folder; by default the shipped one."),
    "config": (str(CONFIG / "sim.yaml"), "The ROS parameter file."),
    "namespace": ("", "By default one of this run's own."),
    "domain_id": (str(DOMAIN_ID), "The ROS domain, which no real aircraft should share."),
}


def generate_launch_description() -> LaunchDescription:
    declared = [
        DeclareLaunchArgument(n, default_value=v, description=d) for n, (v, d) in ARGUMENTS.items()
    ]
    rviz = DeclareLaunchArgument("rviz", default_value="false", choices=["true", "false"])
    return LaunchDescription([*declared, rviz, OpaqueFunction(function=_nodes)])


def _nodes(context: LaunchContext) -> list[Action]:
    given = context.launch_configurations
    check_config(Path(given["config"]))
    for name in given.keys() - ARGUMENTS.keys():
        if near := difflib.get_close_matches(name, ARGUMENTS, 1, 0.85):
            raise InputError(f"there is no argument {name}; did you mean {near[0]}?")
    if _number(given, "domain_id") > MAX_DOMAIN_ID:
        raise InputError(f"domain_id:={given['domain_id']} is too high; give 0 to {MAX_DOMAIN_ID}")
    shared = {
        "namespace": given["namespace"] or sim_namespace(),
        "additional_env": sim_environment(_number(given, "domain_id")),
        "output": "screen",
    }

    def node(name: str, **values: str | int | list[str] | None) -> Node:
        typed = {name: _typed(value) for name, value in values.items() if value is not None}
        return Node(
            package="geoexplorer_ros",
            executable=f"geoexplorer_{name}",
            name=name,
            parameters=[given["config"], *([typed] if typed else [])],
            on_exit=_finish,
            **shared,
        )

    texts = {name: given[name] or None for name in ("area", "goal", "text", "protocol", "output")}
    numbers = {name: _number(given, name) for name in ("episodes", "seed") if given[name]}
    photos = list(filter(None, given["photo"].split(os.pathsep)))
    nodes = [
        node("agent", bundle=given["bundle"] or None, map=given["map"] or None, **SIMULATED_AGENT),
        node("simulator", **texts, **numbers, photo=photos or None),
    ]
    if given["rviz"] == "true":
        arguments = ["-d", str(CONFIG / "sim.rviz")]
        nodes.append(Node(package="rviz2", executable="rviz2", arguments=arguments, **shared))
    return nodes


def _typed(value: str | int | list[str]) -> ParameterValue:
    """Without its type, text such as 12 would be read as a number."""
    kind = List[str] if isinstance(value, list) else type(value)  # noqa: UP006 (launch knows no other)
    return ParameterValue(value, value_type=kind)


def _number(given: dict[str, str], name: str) -> int:
    if not given[name].isdecimal():
        raise InputError(f"{name}:={given[name]} is not a whole number; give one from 0 up")
    return int(given[name])


def _finish(event: ProcessExited, context: LaunchContext) -> list[Action]:
    if context.is_shutdown:
        return []
    if event.returncode:  # ros2 launch exits with zero unless something is raised
        raise GeoExplorerError(f"{event.process_name} failed; its own message is above")
    return [Shutdown(reason="the simulation is over")]
