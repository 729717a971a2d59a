"""torchvision's classifiers and a segmenter, exported to ONNX with no edits."""

import itertools
import warnings
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import onnxruntime
import peer
import torch
import torchvision
from agreement import close
from results import Row, Settings
from runner import Runner
from seeding import calibrate_norms, scenes

#: Each with the side of its usual input.
CLASSIFIERS = {
    "resnet18": 224,
    "resnet50": 224,
    "resnext50_32x4d": 224,
    "mobilenet_v2": 224,
    "mobilenet_v3_large": 224,
    "mobilenet_v3_small": 224,
    "efficientnet_b0": 224,
    "inception_v3": 299,
    "convnext_tiny": 224,
    "swin_t": 224,
    "vit_b_16": 224,
    "deeplabv3_resnet50": 520,
}
OPTIONS: dict[str, dict[str, Any]] = {
    "inception_v3": {"init_weights": False, "aux_logits": False},
    "deeplabv3_resnet50": {"weights_backbone": None},
}


def seeded_classifier(name: str, size: list[int]) -> torch.nn.Module:
    """Random weights whose activations keep their scale. The usual ones can give constant outputs."""
    torch.manual_seed(0)
    net: torch.nn.Module = torchvision.models.get_model(name, **OPTIONS.get(name, {}))
    for module in net.modules():
        if isinstance(module, torch.nn.Linear):
            torch.nn.init.kaiming_normal_(module.weight)
    if name.startswith(("convnext", "vit")):
        for parameter in net.parameters():
            if parameter.abs().max() < 1e-4:
                parameter.normal_(0, 0.1)
    if name.startswith("deeplab"):
        net.register_forward_hook(lambda _, __, outputs: outputs["out"])
    calibrate_norms(net, scenes(8, size))
    return net


def export(
    net: torch.nn.Module, example: torch.Tensor, exporter: str, path: Path, free_axes: Sequence[int] = ()
) -> None:
    # Without gradients PyTorch would take a fused attention that the older exporter cannot write.
    with warnings.catch_warnings(), torch.enable_grad():
        warnings.simplefilter("ignore")
        torch.onnx.export(
            net,
            (example,),
            path,
            input_names=["x"],
            output_names=["y"],
            dynamo=exporter == "dynamo",
            dynamic_axes={"x": {axis: f"size{axis}" for axis in free_axes}} if free_axes else None,
            verbose=False,
        )


def onnx_runtime_ms(model: Path, images: torch.Tensor) -> float:
    """Its threads spin while the session lives, so the session ends here."""
    session = onnxruntime.InferenceSession(model)
    return peer.median_ms(lambda: session.run(None, {"x": images.numpy()}))


def measure_classifier(name: str, settings: Settings, runner: Runner) -> list[Row]:
    size = settings.size or [CLASSIFIERS.get(name, 224)] * 2
    net = seeded_classifier(name, size)
    model = runner.folder / "classifier.onnx"
    rows = []
    for batch, exporter in itertools.product(settings.batches, settings.exporters):
        images = scenes(batch, size)
        export(net, images, exporter, model)
        expected = net(images)
        for precision in settings.precisions:
            theirs, their_images = peer.deployed(net, precision), peer.on_device(images, precision)
            result = runner.run(model, {"x": images}, precision, settings.timed)
            check = close(result.outputs["y"], expected, theirs(their_images) if precision == "f16" else None)
            row = Row(f"{name} {batch}x{size[0]}x{size[1]} {exporter}", precision, *check, result.report)
            if settings.timed:
                times = {"ONNX Runtime": onnx_runtime_ms(model, images)} if peer.DEVICE == "cpu" else {}
                row.add_times(
                    result.median_ms, times | peer.times_of(theirs, their_images, settings.compiled)
                )
            rows.append(row)
    return rows
