"""torchvision's classifiers, exported to ONNX with no edits."""

import itertools
import warnings
from pathlib import Path
from typing import Any

import peer
import torch
import torchvision
from results import Row, Settings
from runner import Runner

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
}


def scenes(batch: int, size: list[int]) -> torch.Tensor:
    """Noise at two scales, so that images differ even after global pooling."""
    coarse = torch.nn.functional.interpolate(torch.randn(batch, 3, 5, 5), size, mode="bilinear")
    return coarse + 0.5 * torch.randn(batch, 3, *size)


def seeded_classifier(name: str, size: list[int]) -> torch.nn.Module:
    """Random weights whose activations keep their scale. As initialised, some models' outputs are all but constant."""
    torch.manual_seed(0)
    options: dict[str, Any] = {"init_weights": False, "aux_logits": False} if name == "inception_v3" else {}
    net: torch.nn.Module = torchvision.models.get_model(name, **options)
    for module in net.modules():
        if isinstance(module, torch.nn.BatchNorm2d):
            module.momentum = 1.0
            torch.nn.init.uniform_(module.weight, 0.3, 0.7)
            torch.nn.init.normal_(module.bias, 0.2, 0.2)
        elif isinstance(module, torch.nn.Linear):
            torch.nn.init.kaiming_normal_(module.weight)
    net.train()(scenes(8, size))
    return net.eval()


def export(net: torch.nn.Module, example: torch.Tensor, exporter: str, path: Path) -> None:
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        torch.onnx.export(
            net,
            (example,),
            path,
            input_names=["x"],
            output_names=["y"],
            dynamo=exporter == "dynamo",
            verbose=False,
        )


def largest_error(actual: torch.Tensor, expected: torch.Tensor) -> float:
    """In units of the expected output's standard deviation."""
    return float((actual.cpu().float() - expected.cpu()).abs().max() / expected.cpu().std())


def measure_classifier(name: str, settings: Settings, runner: Runner) -> list[Row]:
    size = settings.size or [CLASSIFIERS[name]] * 2
    net = seeded_classifier(name, size)
    model = runner.folder / "classifier.onnx"
    rows = []
    for batch, exporter in itertools.product(settings.batches, settings.exporters):
        images = scenes(batch, size)
        export(net, images, exporter, model)
        expected = net(images)
        for precision in settings.precisions:
            theirs, their_images = peer.deployed(net, precision), peer.on_device(images, precision)
            allowed = 1e-3 if precision == "f32" else 2 * largest_error(theirs(their_images), expected)
            result = runner.run(model, {"x": images}, precision, settings.timed)
            error = largest_error(result.outputs["y"], expected)
            row = Row(
                work=f"{name} {batch}x{size[0]}x{size[1]} {exporter}",
                precision=precision,
                agrees=error <= allowed,
                check=f"error {error:.1e}, allowed {allowed:.1e}",
                launches=result.report["launches"],
                activation_bytes=result.report["activation_bytes"],
            )
            if settings.timed:
                row.add_times(
                    result.report["latency_ms"]["median"],
                    peer.times_of(theirs, their_images, settings.compiled),
                )
            rows.append(row)
    return rows
