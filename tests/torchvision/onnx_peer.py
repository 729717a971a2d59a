"""ONNX Runtime as the oracle for a model."""

import onnxruntime
import torch
from torchvision.ops import box_iou


def expected_of(model, inputs):
    options = onnxruntime.SessionOptions()
    options.log_severity_level = 4
    session = onnxruntime.InferenceSession(model, options)
    results = session.run(None, {name: tensor.numpy() for name, tensor in inputs.items()})
    return {
        output.name: torch.from_numpy(result)
        for output, result in zip(session.get_outputs(), results, strict=True)
    }


def assert_same_rows(ours, expected):
    """Detections whose scores all but tie may come in either order."""
    assert len(ours["boxes"]) == len(expected["boxes"]) > 0
    same_class = expected["labels"][:, None] == ours["labels"]
    order = (box_iou(expected["boxes"], ours["boxes"]) * same_class).argmax(1)
    for name in expected:
        torch.testing.assert_close(ours[name][order], expected[name], rtol=0, atol=0.01)
