"""The package as users install it, away from the checkout."""

import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[1]
SEARCH = "from geoexplorer_ros.sim.processes import default_config as c; print(c())\n"
SEARCH += "from geoexplorer_ros.cli.main import main; main(['search', '--budget', '30'])"


def copy_sources(target):
    clutter = shutil.ignore_patterns(
        ".*", "*.egg-info", "__pycache__", "build", "runs", "install", "log"
    )
    return shutil.copytree(ROOT, target, ignore=clutter)


def build_with_colcon(workspace, *options):
    pytest.importorskip("colcon_ros")
    copy_sources(workspace / "src/geoexplorer_ros")
    subprocess.run(
        [sys.executable, "-m", "colcon", "build", *options],
        cwd=workspace,
        check=True,
        capture_output=True,
    )
    return workspace / "install/setup.bash"


def test_colcon_installs_the_executables_the_launch_files_and_the_bundle(tmp_path):
    setup, prefix = build_with_colcon(tmp_path), tmp_path / "install/geoexplorer_ros"
    executables = {path.name for path in (prefix / "lib/geoexplorer_ros").iterdir()}
    assert executables == {"geoexplorer", "geoexplorer_agent", "geoexplorer_simulator"}
    assert (prefix / "share/geoexplorer_ros/launch/sim.launch.py").is_file()
    command = ["bash", "-c", f'. {setup} && "$0" -c "$1"', sys.executable, SEARCH]
    output = subprocess.check_output(command, cwd=tmp_path, text=True)
    assert output.startswith(f"{prefix}/share") and "success" in output


def test_colcon_builds_with_symlinks(tmp_path):
    setup = build_with_colcon(tmp_path, "--symlink-install")
    command = f". {setup} && install/geoexplorer_ros/lib/geoexplorer_ros/geoexplorer --version"
    assert subprocess.check_output(["bash", "-c", command], cwd=tmp_path, text=True) == "0.1.0\n"


def test_pip_installs_the_command_the_recipes_and_the_bundle(tmp_path):
    source, site = copy_sources(tmp_path / "source"), tmp_path / "site"
    pip = [
        sys.executable,
        "-m",
        "pip",
        "install",
        "--no-deps",
        "--no-build-isolation",
        "--no-index",
    ]
    subprocess.run([*pip, "--target", site, source], check=True, capture_output=True)
    assert (site / "bin/geoexplorer").is_file()
    assert (site / "geoexplorer_recipes/shipped.yaml").is_file()
    environment = os.environ | {"PYTHONPATH": str(site)}
    output = subprocess.check_output(
        [sys.executable, "-c", SEARCH], cwd=tmp_path, env=environment, text=True
    )
    assert output.startswith(f"{site}/share") and "success" in output
