"""Runs a bundle's graphs in ONNX Runtime, on the CPU."""

import onnxruntime

from geoexplorer_ros.errors import BundleError
from geoexplorer_ros.inference.bundle import MANIFEST, REMEDY, Bundle
from geoexplorer_ros.inference.networks import GRAPHS
from geoexplorer_ros.search.evidence import Floats


class OnnxRuntime:
    name = "ONNX Runtime (CPU)"

    def __init__(self, bundle: Bundle) -> None:
        self._sessions = {graph: _open(bundle, graph) for graph in GRAPHS}
        inputs = {graph: session.get_inputs() for graph, session in self._sessions.items()}
        self._names = {graph: [i.name for i in inputs[graph]] for graph in GRAPHS}
        sizes = inputs["encoder"][0].shape[1], tuple(inputs["policy"][-1].shape)
        if sizes != (bundle.tile_px, bundle.cache_shape):
            raise BundleError(f"{bundle.folder / MANIFEST} does not describe its graphs; {REMEDY}")

    def run(self, graph: str, *inputs: Floats) -> list[Floats]:
        return self._sessions[graph].run(None, dict(zip(self._names[graph], inputs, strict=True)))


def _open(bundle: Bundle, graph: str) -> onnxruntime.InferenceSession:
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = 1  # the graphs are too small to gain from more
    content = bundle.read(graph)
    try:
        return onnxruntime.InferenceSession(content, options, ["CPUExecutionProvider"])
    except Exception as error:  # ONNX Runtime's errors share no narrower base
        cause = " ".join(str(error).split())
        raise BundleError(
            f"ONNX Runtime {onnxruntime.__version__} cannot load the graph {graph} ({cause}); "
            f"upgrade it, or {REMEDY}"
        ) from None
