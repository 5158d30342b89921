"""Builds TensorRT engines on the device. It runs from a checkout, installed or not."""

import sys
from pathlib import Path

if __name__ == "__main__":
    sys.path.insert(1, str(Path(__file__).resolve().parents[1]))
    from geoexplorer_export.tensorrt_build.command import main

    sys.exit(main())
