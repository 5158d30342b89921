"""Is a graph fit for TensorRT? These checks need neither it nor a GPU."""

from collections.abc import Iterator

import numpy as np
import onnx
from onnx.numpy_helper import to_array

from geoexplorer_export.tensorrt_build.precision import Inputs, lowered_tensors, peaks, to_fp16

# Of those that onnx-tensorrt's table lists for TensorRT 10, the ones that give fixed shapes.
OPERATORS = frozenset(
    """Abs Add And ArgMax AveragePool BatchNormalization Cast Ceil Clip Concat Constant
    ConstantOfShape Conv ConvTranspose Cos CumSum DequantizeLinear Div Einsum Equal Erf Exp Expand
    Flatten Floor Gather GatherElements GatherND Gelu Gemm GlobalAveragePool Greater GreaterOrEqual
    Identity IsNaN LayerNormalization Less LessOrEqual Log LogSoftmax MatMul Max MaxPool Min Mod Mul
    Neg Not Or Pad Pow QuantizeLinear Range Reciprocal ReduceL2 ReduceLogSumExp ReduceMax ReduceMean
    ReduceMin ReduceSum Relu Reshape Resize ScatterND Shape Sigmoid Sin Slice Softmax Softplus Split
    Sqrt Squeeze Sub Tanh Tile Transpose Trilu Unsqueeze Where""".split()  # noqa: SIM905
)
OPSETS = range(17, 21)  # from the first with a fused LayerNorm to the last that TensorRT 10 reads
FP16_LIMIT = float(np.finfo(np.float16).max) / 2  # other imagery may reach further


def structure_faults(model: onnx.ModelProto) -> Iterator[str]:
    graph = model.graph
    if unknown := sorted({node.op_type for node in graph.node} - OPERATORS):
        yield f"TensorRT does not have {', '.join(unknown)}"
    if (opset := next(o.version for o in model.opset_import if not o.domain)) not in OPSETS:
        yield f"its opset is {opset}, not {OPSETS[0]} to {OPSETS[-1]}"
    for value in (*graph.input, *graph.output):
        tensor = value.type.tensor_type
        if tensor.elem_type != onnx.TensorProto.FLOAT or not all(
            d.dim_value for d in tensor.shape.dim
        ):
            yield f"{value.name} is not float32 of a fixed shape"
    yield from _decomposed_layer_norms(graph)
    yield from _quantisation_faults(graph)


def overflow_faults(model: onnx.ModelProto, samples: Inputs) -> Iterator[str]:
    """`model` is the float32 graph."""
    for name, peak in peaks(model, lowered_tensors(to_fp16(model)), samples).items():
        if not peak < FP16_LIMIT:
            yield f"{name} reaches {peak:.3g}, which FP16 cannot safely hold; use --precision fp32"


def _decomposed_layer_norms(graph: onnx.GraphProto) -> Iterator[str]:
    """A tensor less its own mean, then squared, averaged and rooted to divide that by."""
    makers = {node.output[0]: node for node in graph.node}
    for node in (node for node in graph.node if node.op_type == "Div"):
        chain: list[str] = []
        name = node.input[1]
        while name in makers and len(chain) < 6:
            chain.append(makers[name].op_type)
            name = makers[name].input[0] if makers[name].input else ""
            if name == node.input[0] and name in makers and makers[name].op_type == "Sub":
                if chain in (["Sqrt", "Add", "ReduceMean", square] for square in ("Pow", "Mul")):
                    yield f"the LayerNorm at {node.output[0]} is decomposed; export at opset 17+"
                break


def _quantisation_faults(graph: onnx.GraphProto) -> Iterator[str]:
    constants = {tensor.name: tensor for tensor in graph.initializer}
    for node in (node for node in graph.node if node.op_type.lower().endswith("quantizelinear")):
        rule = [to_array(constants[name]) for name in node.input[1:] if name in constants]
        if len(rule) != 2 or rule[1].dtype != np.int8 or rule[1].any() or not (rule[0] > 0).all():
            yield f"{node.output[0]} is not quantised to signed int8 about zero by constant scales"
        elif (
            node.op_type == "QuantizeLinear" and rule[0].size > 1 and node.input[0] not in constants
        ):
            yield f"{node.output[0]} has a scale for each channel, which only weights may"
