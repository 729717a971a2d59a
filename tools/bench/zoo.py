"""Stock exports from Ultralytics, transformers and timm: yolo:yolo11n, hf:detr or timm:regnety_008."""

import re
import warnings
from collections.abc import Callable
from pathlib import Path
from typing import Any

import peer
import torch
from agreement import close
from quantised import QUANTISERS, as_near, quantise
from results import Row, Settings
from runner import Runner
from seeding import calibrate_norms, scenes

#: Any model of these libraries can be named.
OPEN_SOURCES = ("yolo:", "timm:")
BOXES = ["logits", "pred_boxes"]
RESNET18 = {
    "depths": [2] * 4,
    "hidden_sizes": [64, 128, 256, 512],
    "layer_type": "basic",
    "out_indices": [2, 3, 4],
}
#: Each is made from the module `transformers`, and has its input's side and the outputs that are read.
TRANSFORMERS: dict[str, tuple[Callable[[Any], Any], int, list[str]]] = {
    "rtdetr_r18": (
        lambda t: t.RTDetrV2ForObjectDetection(
            t.RTDetrV2Config(
                backbone_config=t.RTDetrResNetConfig(**RESNET18),
                encoder_in_channels=[128, 256, 512],
                hidden_expansion=0.5,
                decoder_layers=3,
                num_labels=80,
            )
        ),
        640,
        BOXES,
    ),
    "rtdetr_r50": (lambda t: t.RTDetrForObjectDetection(t.RTDetrConfig(num_labels=80)), 640, BOXES),
    "dfine": (lambda t: t.DFineForObjectDetection(t.DFineConfig(num_labels=80)), 640, BOXES),
    "detr": (
        lambda t: t.DetrForObjectDetection(
            t.DetrConfig(backbone_config=t.ResNetConfig(out_features=["stage4"]), num_labels=91)
        ),
        800,
        BOXES,
    ),
    "segformer_b0": (
        lambda t: t.SegformerForSemanticSegmentation(t.SegformerConfig(num_labels=150)),
        512,
        ["logits"],
    ),
    "depth_anything": (
        lambda t: t.DepthAnythingForDepthEstimation(t.DepthAnythingConfig()),
        518,
        ["predicted_depth"],
    ),
    "sam_encoder": (
        lambda t: t.SamVisionModel(t.SamVisionConfig(initializer_range=0.02)),
        1024,
        ["last_hidden_state"],
    ),
}


class Outputs(torch.nn.Module):
    """Gives a tuple of tensors, whatever the model gives."""

    def __init__(self, net: Any, names: list[str]) -> None:
        super().__init__()
        self.net, self.names = net, names

    def forward(self, images: torch.Tensor) -> tuple[torch.Tensor, ...]:
        result = self.net(images)
        if self.names:
            return tuple(result[name] for name in self.names)
        return tuple(result) if isinstance(result, tuple | list) else (result,)


def as_exported(yolo: Any) -> Any:
    """As Ultralytics' exporter leaves it."""
    yolo = yolo.fuse(verbose=False)
    for module in yolo.modules():
        if hasattr(module, "export"):
            module.export, module.format, module.shape = True, "onnx", None
        if hasattr(module, "forward_split"):
            module.forward = module.forward_split
    return yolo


def seeded_model(work: str, given_size: list[int] | None) -> tuple[Outputs, list[int]]:
    source, name = work.split(":")
    torch.manual_seed(0)
    side = 224
    names: list[str] = []
    if source == "yolo":
        from yolo import untrained_yolo

        net, side = untrained_yolo(name).model, 640
    elif source == "hf":
        import transformers

        make, side, names = TRANSFORMERS[name]
        net = make(transformers)
    else:
        import timm

        net = timm.create_model(name)
    # As initialised, many of these give all but constant outputs.
    for module in net.modules():
        if isinstance(module, torch.nn.Linear | torch.nn.Conv2d) and module.weight.requires_grad:
            module.weight.normal_(0, module.weight[0].numel() ** -0.5)
    for key, value in net.named_parameters():
        if key.endswith(("gamma", "layer_scale")):
            value.fill_(0.3)
        # Otherwise a ReLU may leave nearly all depths at zero.
        if key.endswith("head.conv3.weight"):
            value.abs_()
        # A decoder samples its maps where the layer before put the boxes. Jumps of their full size make that
        # chaotic, so that PyTorch's own f32 misses the tolerance against f64.
        if re.search(r"decoder\.bbox_embed\.\d+\.layers\.2\.weight", key):
            value.mul_(0.1)
    size = given_size or [side, side]
    calibrate_norms(net.to(peer.DEVICE), scenes(4, size).to(peer.DEVICE))
    return Outputs(as_exported(net) if source == "yolo" else net, names).eval(), size


def in_order(output: torch.Tensor, work: str) -> torch.Tensor:
    """Sorted values, since a top-k inside a model permutes its rows."""
    values = output.cpu().float().flatten().sort()[0]
    # In half, either side swaps up to 4 of the 300 queries, and those may hold the extreme values.
    ends = len(values) // 75 if work.startswith(("hf:rtdetr", "hf:dfine")) else 0
    return values[ends : len(values) - ends]


def export(net: Outputs, images: torch.Tensor, names: list[str], path: Path, **options: Any) -> None:
    with warnings.catch_warnings(), torch.enable_grad():
        warnings.simplefilter("ignore")
        torch.onnx.export(
            net, (images,), path, dynamo=False, input_names=["x"], output_names=names, **options
        )


def measure_zoo_model(work: str, settings: Settings, runner: Runner) -> list[Row]:
    net, size = seeded_model(work, settings.size)
    model = runner.folder / "zoo.onnx"
    rows = []
    for batch in settings.batches:
        images = scenes(batch, size).to(peer.DEVICE)
        expected = net(images)
        names = [f"y{i}" for i in range(len(expected))]
        if set(settings.precisions) - QUANTISERS.keys():
            export(net, images, names, model, opset_version=17)
        for precision in settings.precisions:
            floats = "f16" if precision in QUANTISERS else precision
            theirs, their_images = peer.deployed(net, floats), peer.on_device(images, floats)
            for module in theirs.modules():
                if hasattr(module, "anchors"):
                    module.shape = None
            in_half = theirs(their_images) if floats == "f16" else [None] * len(names)
            if precision in QUANTISERS:
                any_batch = model.with_stem("any_batch")
                export(net, images[:1], names, any_batch, opset_version=19, dynamic_axes={"x": {0: "batch"}})
                path, quantised = quantise(any_batch, precision, images)
                result = runner.run(path, {"x": images}, floats, settings.timed)
                check = min(map(as_near, (result.outputs[name] for name in names), quantised, expected))
            else:
                result = runner.run(model, {"x": images}, floats, settings.timed)
                check = min(
                    close(
                        in_order(result.outputs[name], work),
                        in_order(want, work),
                        None if half is None else in_order(half, work),
                    )
                    for name, want, half in zip(names, expected, in_half, strict=True)
                )
            row = Row(f"{work} {batch}x{size[0]}x{size[1]}", precision, *check, result.report)
            if settings.timed:
                row.add_times(result.median_ms, peer.times_of(theirs, their_images, settings.compiled))
            rows.append(row)
    return rows
