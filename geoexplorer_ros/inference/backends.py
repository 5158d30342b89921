"""Choosing the back end. One that is asked for by name is never replaced by another."""

import logging

from geoexplorer_ros.errors import InputError, SetupError
from geoexplorer_ros.inference.bundle import Bundle
from geoexplorer_ros.inference.engines import any_engines
from geoexplorer_ros.inference.networks import Backend
from geoexplorer_ros.inference.onnx_runtime import OnnxRuntime

FALLBACK = ", since "


def open_backend(bundle: Bundle, name: str) -> Backend:
    """`auto` is TensorRT where engines have been built for this bundle and device, else the CPU."""
    if name not in ("auto", "cpu", "cuda", "tensorrt"):
        raise InputError(f"the back end is {name!r}; give auto, cpu, cuda or tensorrt")
    if name in ("cpu", "cuda") or (name == "auto" and not any_engines(bundle)):
        return OnnxRuntime(bundle, cuda=name == "cuda")
    from geoexplorer_ros.inference.tensorrt_runtime import TensorRt

    try:
        return TensorRt.of(bundle)
    except SetupError as error:
        if name == "tensorrt":
            raise
        fallback = OnnxRuntime(bundle, cuda=False)
        fallback.name += f"{FALLBACK}{error}"  # which goes to the log and the diagnostics
        logging.getLogger(__name__).warning("running on %s", fallback.name)
        return fallback
