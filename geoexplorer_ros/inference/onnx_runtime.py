"""Runs a bundle's graphs in ONNX Runtime, on the CPU."""

import ctypes
from pathlib import Path

import onnxruntime

from geoexplorer_ros.errors import BundleError
from geoexplorer_ros.inference.bundle import MANIFEST, REMEDY, Bundle
from geoexplorer_ros.inference.networks import GRAPHS
from geoexplorer_ros.search.evidence import Floats


class OnnxRuntime:
    name = "ONNX Runtime (CPU)"

    def __init__(self, bundle: Bundle) -> None:
        self._sessions = {graph: open_session(bundle.read(graph)) for graph in GRAPHS}
        inputs = {graph: session.get_inputs() for graph, session in self._sessions.items()}
        self._names = {graph: [i.name for i in inputs[graph]] for graph in GRAPHS}
        sizes = inputs["encoder"][0].shape[1], tuple(inputs["policy"][-1].shape)
        if sizes != (bundle.tile_px, bundle.cache_shape):
            raise BundleError(f"{bundle.folder / MANIFEST} does not describe its graphs; {REMEDY}")

    def run(self, graph: str, *inputs: Floats) -> list[Floats]:
        return self._sessions[graph].run(None, dict(zip(self._names[graph], inputs, strict=True)))


def open_session(
    graph: bytes | Path, remedy: str = REMEDY, large: bool = False
) -> onnxruntime.InferenceSession:
    """Only a `large` graph gains from more than one thread."""
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = 0 if large else 1
    options.add_session_config_entry("session.force_spinning_stop", "1")  # between runs
    try:
        source = graph if isinstance(graph, bytes) else str(graph)
        return onnxruntime.InferenceSession(source, options, ["CPUExecutionProvider"])
    except Exception as error:  # ONNX Runtime's errors share no narrower base
        cause = " ".join(str(error).split())
        raise BundleError(
            f"ONNX Runtime {onnxruntime.__version__} cannot load a graph ({cause}); "
            f"upgrade it, or {remedy}"
        ) from None


def release_memory() -> None:
    """glibc keeps the heap of a closed session unless it is asked to give it back."""
    if trim := getattr(ctypes.pythonapi, "malloc_trim", None):
        trim(0)
