"""ONNX Runtime as the oracle for a model."""

import onnxruntime
import torch


def expected_of(model, inputs):
    options = onnxruntime.SessionOptions()
    options.log_severity_level = 4
    session = onnxruntime.InferenceSession(model, options)
    results = session.run(None, {name: tensor.numpy() for name, tensor in inputs.items()})
    return {
        output.name: torch.from_numpy(result)
        for output, result in zip(session.get_outputs(), results, strict=True)
    }


def in_order_of(expected, ours):
    """Detections whose scores all but tie may come in either order."""
    other_class = expected["labels"][:, None] != ours["labels"]
    apart = (expected["boxes"][:, None] - ours["boxes"]).abs().sum(2) + 1e6 * other_class
    order = (apart + (expected["scores"][:, None] - ours["scores"]).abs()).argmin(1)
    return {name: ours[name][order] for name in expected}


def assert_same_rows(ours, expected):
    assert len(ours["boxes"]) == len(expected["boxes"]) > 0
    torch.testing.assert_close(in_order_of(expected, ours), expected, rtol=0, atol=0.01)
