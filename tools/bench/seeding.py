"""Random weights and images that exercise a model as trained ones would.

As initialised, some models' outputs are all but constant, and comparing those proves nothing.
"""

from collections.abc import Callable
from typing import Any

import torch


def scenes(batch: int, size: list[int]) -> torch.Tensor:
    """Noise at several scales, so that images and their parts differ even after pooling."""
    layers = [
        torch.nn.functional.interpolate(torch.randn(batch, 3, side, side), size, mode="bilinear")
        for side in (5, 23)
    ]
    return layers[0] + 0.5 * layers[1] + 0.5 * torch.randn(batch, 3, *size)


def calibrate_norms(net: torch.nn.Module, images: torch.Tensor) -> None:
    """Gives each batch norm random parameters, and the statistics of these images."""
    for module in net.modules():
        if isinstance(module, torch.nn.BatchNorm2d):
            module.momentum = 1.0
            torch.nn.init.uniform_(module.weight, 0.3, 0.7)
            torch.nn.init.normal_(module.bias, 0.2, 0.2)
    net.train()(images)
    net.eval()


def standardise(layers: dict[Any, float], centred: list[Any], run: Callable[[], object]) -> None:
    """Scales each layer so that its output, when `run` first reaches it, has the given deviation.

    The channels of a centred layer also get the mean 0, so that no class always wins.
    """

    def adjust(layer: Any, _: object, output: torch.Tensor) -> torch.Tensor:
        hooks[layer].remove()
        mean = output.mean([axis for axis in range(output.dim()) if axis != 1], keepdim=True)
        mean = mean if layer in centred and output.numel() > 8 * mean.numel() else 0 * mean
        scale = layers[layer] / (output - mean).std()
        layer.weight *= scale
        layer.bias.copy_((layer.bias - mean.flatten()) * scale)
        return (output - mean) * scale

    hooks = {layer: layer.register_forward_hook(adjust) for layer in layers}
    run()


def background_shift(logits: torch.Tensor, threshold: float, candidates: int) -> float:
    """What to add to the background's logit so that at most this many scores pass."""
    shifted = logits.clone()
    while (shifted.softmax(-1)[..., 1:] > threshold).sum() > candidates:
        shifted[..., 0] += 0.05
    return float((shifted - logits).max())
