import os
from pathlib import Path

import pytest
from hypothesis import settings

from geoexplorer_ros import Agent
from geoexplorer_ros.sim.areas import Scene, synthetic_area

settings.register_profile("seeded", derandomize=True, deadline=None, database=None)
settings.load_profile("seeded")


@pytest.fixture(scope="session")
def agent():
    return Agent.load()


@pytest.fixture(scope="session")
def scene():
    return Scene.of(synthetic_area(7), (5, 5))


@pytest.fixture(scope="session")
def data():
    if not os.environ.get("GEOEXPLORER_DATA"):
        pytest.skip("needs real imagery: set GEOEXPLORER_DATA")
    return Path(os.environ["GEOEXPLORER_DATA"]).resolve()


@pytest.fixture
def cli(capsys):
    """Runs the command in this process, and returns its status, output and errors."""
    from geoexplorer_ros.cli.main import main

    def run(*words):
        try:
            status = main([str(word) for word in words])
        except SystemExit as exit_:
            status = exit_.code
        return status, *capsys.readouterr()

    return run
