"""torchvision's detectors, converted by clarinet.convert. Masks stay at 28x28 on both sides."""

from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

import peer
import torch
import torchvision
from agreement import same_set
from clarinet.convert import detector_graph
from detector_stages import RCNN_VALUES, SSD_VALUES, on_peer, rcnn_stages, ssd_stages
from results import Row, Settings
from runner import Runner
from seeding import background_shift, calibrate_norms, scenes, standardise

#: Each with the size of its image.
DETECTORS = {
    "maskrcnn_resnet50_fpn": [800, 1333],
    "fasterrcnn_resnet50_fpn": [800, 1333],
    "ssd300_vgg16": [300, 300],
}


def is_ssd(net: Any) -> bool:
    return not hasattr(net, "rpn")


def seed_weights(net: Any, image: torch.Tensor) -> None:
    """Random weights that pass as many boxes to NMS as trained ones: 600 for an R-CNN, 3,000 for SSD."""
    net.eval()
    images = net.transform([image])[0].tensors
    calibrate_norms(net.backbone, images)
    layers = {
        layer: 1.0
        for layer in net.modules()
        if hasattr(layer, "weight") and getattr(layer, "bias", None) is not None and layer.weight.dim() > 1
    }
    if is_ssd(net):
        scorers = list(net.head.classification_head.module_list)
        layers |= dict.fromkeys(scorers, 2.0)
        standardise(layers, scorers, lambda: net.head(list(net.backbone(images).values())))
        logits = net.head(list(net.backbone(images).values()))["cls_logits"]
    else:
        scorers = [net.roi_heads.box_predictor.cls_score]
        standardise(
            layers | {scorers[0]: 2.0, net.rpn.head.bbox_pred: 0.3},
            [*scorers, net.rpn.head.bbox_pred],
            lambda: net([image]),
        )
        seen: list[torch.Tensor] = []
        with scorers[0].register_forward_hook(lambda _, __, output: seen.append(output)):
            net([image])
        logits = seen[0]
    shift = background_shift(
        logits, *((net.score_thresh, 3000) if is_ssd(net) else (net.roi_heads.score_thresh, 600))
    )
    for scorer in scorers:
        scorer.bias[:: logits.shape[-1]] += shift


class Replayed(torch.nn.Module):
    """A backbone as one CUDA graph."""

    def __init__(self, backbone: Callable[[torch.Tensor], Any], example: torch.Tensor) -> None:
        super().__init__()
        self.x = example.clone()
        self.replay = peer.graphed(lambda: setattr(self, "y", backbone(self.x)))

    def forward(self, x: torch.Tensor) -> Any:
        self.x.copy_(x)
        self.replay()
        return self.y


class DenseLayers(torch.nn.Module):
    """Every convolution and matrix product of a detector, and none of the steps between them."""

    def __init__(self, net: Any) -> None:
        super().__init__()
        self.net = net

    def forward(self, images: torch.Tensor, box_features: torch.Tensor, mask_features: torch.Tensor) -> Any:
        maps = list(self.net.backbone(images).values())
        if is_ssd(self.net):
            return self.net.head(maps)
        heads = self.net.roi_heads
        masks = heads.mask_predictor(heads.mask_head(mask_features)) if heads.has_mask() else None
        return self.net.rpn.head(maps), heads.box_predictor(heads.box_head(box_features)), masks


def pytorch_times(net: Any, image: torch.Tensor, precision: str, with_compiled: bool) -> dict[str, float]:
    image = image.to(peer.DTYPES[precision])
    net.transform.postprocess = lambda result, *_: result
    times = {"whole, eager": peer.median_ms(lambda: net([image]))}
    if peer.DEVICE != "cuda":
        return times
    images = peer.on_device(net.transform([image])[0].tensors, precision)
    features = (
        torch.rand(1000, 256, 7, 7).to(image),
        peer.on_device(torch.rand(100, 256, 14, 14), precision),
    )
    backbone = net.backbone
    ways: dict[str, Callable[[Any], Any]] = {"graph": lambda module: module}
    for label, prepare in (ways | {"compiled graph": peer.compiled} if with_compiled else ways).items():
        dense = prepare(DenseLayers(net))
        times[f"dense layers, {label}"] = peer.median_ms(peer.graphed(partial(dense, images, *features)))
        # SSD's time is all in its loop over the classes, which no faster backbone changes.
        if not is_ssd(net) or label == "graph":
            net.backbone = Replayed(prepare(backbone), images)
            times[f"whole, backbone as {label}"] = peer.median_ms(lambda: net([image]))
            net.backbone = backbone
    return times


def convert(net: Any, path: Path, **options: Any) -> None:
    detector_graph.save(detector_graph.to_onnx(net, **options), path)


def measure_detector(name: str, settings: Settings, runner: Runner) -> list[Row]:
    torch.manual_seed(0)
    size = settings.size or DETECTORS[name]
    inputs = {"image": (0.5 + 0.2 * scenes(1, size)).clamp(0, 1)}
    image = inputs["image"][0].to(peer.DEVICE)
    net = torchvision.models.get_model(name, weights=None, weights_backbone=None).to(peer.DEVICE)
    seed_weights(net, image)
    net.cpu()
    model, opened = runner.folder / "detector.clnet", runner.folder / "stages.clnet"
    for path, values in ((model, []), (opened, SSD_VALUES if is_ssd(net) else RCNN_VALUES)):
        convert(net, path, also_return=values)

    exact = peer.deployed(net, "f32")
    [expected] = exact([image])
    rows = []
    for precision in settings.precisions:
        work = f"{name} {size[0]}x{size[1]}"
        theirs = peer.deployed(net, precision)
        staged = runner.run(opened, inputs, precision)
        stages = (ssd_stages if is_ssd(net) else rcnn_stages)(
            [exact] + [theirs] * (precision == "f16"), image, on_peer(staged.outputs)
        )
        rows += [Row(f"  {stage}", precision, *check, staged.report) for stage, check in stages.items()]

        result = runner.run(model, inputs, precision, settings.timed)
        in_half = theirs([image.half()])[0] if precision == "f16" else None
        whole = Row(work, precision, *same_set(result.outputs, expected, in_half), result.report)
        rows.append(whole)
        if settings.timed:
            whole.add_times(result.median_ms, pytorch_times(theirs, image, precision, settings.compiled))
            # The best detections are the same whatever else passes, as long as there are enough of them.
            crowded = runner.run(model, inputs, precision, True, ["--score-threshold=-1"])
            rows.append(
                Row(
                    f"{work}, every score passes",
                    precision,
                    *same_set(crowded.outputs, expected, in_half),
                    crowded.report,
                )
            )
            rows[-1].add_times(crowded.median_ms, {})
    return rows
