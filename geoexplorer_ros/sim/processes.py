"""The agent and the simulator as two processes, where there is rclpy but no `ros2 launch`."""

import importlib.util
import json
import os
import signal
import subprocess
import sys
import time
from collections.abc import Mapping
from pathlib import Path

from geoexplorer_ros.errors import InputError, SetupError
from geoexplorer_ros.sim.isolation import sim_environment, sim_namespace

Overrides = Mapping[str, str | int | list[str] | None]
# The simulator gives the agent its goals.
SIMULATED_AGENT: Overrides = {"start_on_goal": True, "goal": "", "goal_photo": "", "goal_text": ""}
GRACE_S = 5


def default_config() -> Path:
    """sim.yaml, in the checkout or under the prefix that the package is installed in."""
    parents = Path(__file__).parents
    for folder in (parents[2], *(parent / "share" / "geoexplorer_ros" for parent in parents)):
        if (path := folder / "config" / "sim.yaml").is_file():
            return path
    raise SetupError(
        "config/sim.yaml is not installed; install the package again, or give --config"
    )


def check_config(path: Path) -> None:
    """ROS silently skips a section whose name lacks the node's namespace, and ours is made up."""
    import yaml  # comes with ROS

    try:
        sections = yaml.safe_load(path.read_bytes())
    except (OSError, yaml.YAMLError) as error:
        cause = " ".join(str(error).split())
        raise InputError(
            f"cannot read {path} ({cause}); give a file like config/sim.yaml"
        ) from None
    if not isinstance(sections, dict) or not all(str(name).startswith("/**") for name in sections):
        raise InputError(f"{path} would not reach the nodes; put its parameters under /**")


def run_nodes(config: Path | None, agent: Overrides, simulator: Overrides) -> int:
    """Run both until either ends, and return that one's status. None keeps the YAML's value."""
    if importlib.util.find_spec("rclpy") is None:
        raise SetupError("rclpy is not installed; source a ROS 2 install, or run `make demo`")
    if config:
        check_config(config)
    shared = ["--params-file", str(config or default_config()), "-r", f"__ns:=/{sim_namespace()}"]
    processes: list[subprocess.Popen[bytes]] = []
    previous = signal.signal(signal.SIGTERM, signal.default_int_handler)
    try:
        for node, overrides in {
            "agent": {**agent, **SIMULATED_AGENT},
            "simulator": simulator,
        }.items():
            command = [sys.executable, "-m", f"geoexplorer_ros.nodes.{node}", "--ros-args", *shared]
            for name, value in overrides.items():
                if value is not None:  # JSON is YAML, and its quotes keep text from being parsed
                    command += ["-p", f"{name}:={json.dumps(value, ensure_ascii=False)}"]
            environment = os.environ | sim_environment()
            processes.append(subprocess.Popen(command, env=environment, preexec_fn=_leave_ctrl_c))
        while all(process.poll() is None for process in processes):
            time.sleep(0.05)
        if (status := processes[1].poll()) is not None and status >= 0:
            return status
        if processes[0].returncode == 1:  # it has said why
            return 1
        raise SetupError("a node was stopped before the simulation ended; run it again")
    finally:
        for process in processes:
            _stop(process)
        signal.signal(signal.SIGTERM, previous)


def _leave_ctrl_c() -> None:
    """To this process, until the node has finished importing and can stop cleanly."""
    signal.signal(signal.SIGINT, signal.SIG_IGN)


def _stop(process: subprocess.Popen[bytes]) -> None:
    process.terminate()
    try:
        process.wait(GRACE_S)
    except subprocess.TimeoutExpired:
        process.kill()
        process.wait()
