"""`python -m geoexplorer_ros` is the geoexplorer command, for launchers such as torchrun."""

import sys

from geoexplorer_ros.cli.main import main

sys.exit(main())
