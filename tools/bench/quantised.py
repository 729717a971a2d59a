"""A stock export through ONNX Runtime's quantiser, and what ONNX Runtime makes of the result."""

from pathlib import Path
from typing import Any

import onnx
import onnxruntime
import torch
from agreement import Check
from onnxruntime import quantization
from onnxruntime.tools.onnx_model_utils import make_dim_param_fixed

LAYERS = ["Conv", "MatMul", "Gemm"]
#: As ModelOpt's files are: only the layers with weights, and only their inputs.
ON_INPUTS = {"QuantizeBias": False, "OpTypesToExcludeOutputQuantization": LAYERS}
FP8 = quantization.QuantType.QFLOAT8E4M3FN
QUANTISERS: dict[str, dict[str, Any]] = {
    "int8": {"per_channel": True},
    "int8-inputs": {
        "per_channel": True,
        "op_types_to_quantize": LAYERS,
        "extra_options": ON_INPUTS | {"ActivationSymmetric": True},
    },
    "fp8": {
        "activation_type": FP8,
        "weight_type": FP8,
        "calibrate_method": quantization.CalibrationMethod.Distribution,
        "op_types_to_quantize": LAYERS,
        "extra_options": ON_INPUTS,
    },
}


def quantise(model: Path, precision: str, images: torch.Tensor) -> tuple[Path, list[torch.Tensor]]:
    """Gives a file for the whole batch, and ONNX Runtime's outputs for the first image. `model` takes any."""
    first = {"x": images[:1].cpu().numpy()}
    feeds = iter([first])

    class Reader(quantization.CalibrationDataReader):
        def get_next(self) -> dict[str, Any] | None:
            return next(feeds, None)

    path = model.with_stem(precision)
    graph = onnx.load(model).graph
    # A detector's boxes and scores cannot share 256 levels, and attention stays whole.
    last = max(i for i, node in enumerate(graph.node) if node.op_type in LAYERS and "dfl" not in node.name)
    weights = {each.name for each in graph.initializer}
    left_out = [
        node.name
        for i, node in enumerate(graph.node)
        if i > last or (precision != "int8" and node.op_type == "MatMul" and node.input[1] not in weights)
    ]
    quantization.quantize_static(model, path, Reader(), nodes_to_exclude=left_out, **QUANTISERS[precision])
    options = onnxruntime.SessionOptions()
    options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
    outputs = onnxruntime.InferenceSession(path, options).run(None, first)
    result = onnx.load(path)
    make_dim_param_fixed(result.graph, "batch", len(images))
    onnx.save(result, path)
    return path, [torch.from_numpy(output) for output in outputs]


def as_near(actual: torch.Tensor, theirs: torch.Tensor, exact: torch.Tensor) -> Check:
    """One level that rounds the other way moves many after it, so both are held against the float model."""
    exact = exact[:1].cpu()
    ours, allowed = (float((each - exact).abs().mean() / exact.std()) for each in (actual[:1], theirs))
    return Check(ours <= 1.25 * allowed, f"mean error {ours:.1e}, ONNX Runtime's {allowed:.1e}")
