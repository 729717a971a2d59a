"""torchvision's detectors, exported to ONNX with no edits, beside eager PyTorch and the converted model."""

import warnings
from functools import partial
from pathlib import Path
from typing import Any

import peer
import torch
import torchvision
from agreement import same_set
from detectors import DETECTORS, convert, seed_weights
from results import Row, Settings
from runner import Runner
from seeding import calibrate_norms, scenes, standardise

#: Each with the size of its image.
STOCK_DETECTORS = DETECTORS | {
    "keypointrcnn_resnet50_fpn": [800, 1333],
    "retinanet_resnet50_fpn": [800, 1333],
    "fcos_resnet50_fpn": [800, 1333],
    "ssdlite320_mobilenet_v3_large": [320, 320],
}


def export_detector(net: Any, image: torch.Tensor, opset: int, path: Path, **options: Any) -> None:
    """Names the outputs as torchvision does, and lets the image's size change."""
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        defaults = {
            "input_names": ["image"],
            "output_names": list(net([image])[0]),
            "dynamic_axes": {"image": {1: "height", 2: "width"}},
        }
        torch.onnx.export(net, ([image],), path, dynamo=False, opset_version=opset, **defaults | options)


def seed_dense_detector(net: Any, image: torch.Tensor) -> None:
    """Scores spread about the threshold, and no activation fades to nothing."""
    others = scenes(3, list(image.shape[1:])).sigmoid().to(image)
    calibrate_norms(net.backbone, net.transform([image, *others])[0].tensors)
    biases = {
        layer: layer.bias
        for layer in net.modules()
        if isinstance(layer, torch.nn.Conv2d) and layer.bias is not None
    }
    for bias in biases.values():
        bias.zero_()
    # Boxes with no area cannot be matched by their overlap: large deltas push RetinaNet's out of the image,
    # and FCOS clamps its distances at 0.
    regression = getattr(net.head.regression_head, "bbox_reg", None)
    standardise({layer: 0.2 if layer is regression else 1.0 for layer in biases}, [], lambda: net([image]))
    if hasattr(net, "center_sampling_radius"):
        net.head.regression_head.bbox_reg.bias += 4


def seeded_detector(name: str, image: torch.Tensor) -> Any:
    net = torchvision.models.get_model(name, weights_backbone=None).eval().to(peer.DEVICE)
    (seed_weights if hasattr(net, "rpn") or name in DETECTORS else seed_dense_detector)(
        net, image.to(peer.DEVICE)
    )
    return net.cpu()


def measure_stock_export(work: str, settings: Settings, runner: Runner) -> list[Row]:
    torch.manual_seed(0)
    name = work.removesuffix(".onnx")
    size = settings.size or STOCK_DETECTORS[name]
    image = (0.5 + 0.2 * scenes(1, size)[0]).clamp(0, 1)
    net = seeded_detector(name, image)
    stock = runner.folder / "stock.onnx"
    export_detector(net, image, 17, stock)
    has_masks = name.startswith("mask")
    converted = {pastes: runner.folder / f"converted_{pastes}.clnet" for pastes in {has_masks, False}}
    for pastes, path in converted.items() if name in DETECTORS else ():
        convert(net, path, paste_masks=pastes)

    [expected] = peer.deployed(net, "f32")([image.to(peer.DEVICE)])
    rows = []
    for precision in settings.precisions:
        theirs, their_images = peer.deployed(net, precision), [image.to(peer.DEVICE, peer.DTYPES[precision])]
        in_half = theirs(their_images)[0] if precision == "f16" else None
        for pastes, path in converted.items():
            unpastes = has_masks and not pastes
            result = runner.run(
                stock, {"image": image}, precision, settings.timed, ["--unpasted-masks"] * unpastes
            )
            label = f"{work} {size[0]}x{size[1]}" + ", unpasted" * unpastes
            rows.append(Row(label, precision, *same_set(result.outputs, expected, in_half), result.report))
            if not settings.timed:
                continue
            times = {} if unpastes else {"whole, eager": peer.median_ms(partial(theirs, their_images))}
            if name in DETECTORS:
                times["clarinet, converted"] = runner.run(
                    path, {"image": image[None]}, precision, True
                ).median_ms
            rows[-1].add_times(result.median_ms, times)
    return rows
