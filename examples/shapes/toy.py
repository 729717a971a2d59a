"""A toy Mask R-CNN and the generated scenes that it knows: circles, squares and triangles."""

import math
from collections import OrderedDict
from pathlib import Path

import torch
from torch import nn
from torchvision.models.detection import MaskRCNN
from torchvision.models.detection.anchor_utils import AnchorGenerator
from torchvision.models.detection.backbone_utils import BackboneWithFPN
from torchvision.models.detection.faster_rcnn import FastRCNNPredictor, TwoMLPHead
from torchvision.models.detection.mask_rcnn import MaskRCNNHeads, MaskRCNNPredictor
from torchvision.ops import Conv2dNormActivation, masks_to_boxes

CLASSES = Path(__file__).with_name("classes.txt").read_text().split()
WEIGHTS = Path(__file__).with_name("shapes.pt")
WIDTHS = [16, 24, 32, 48, 64]
PYRAMID_WIDTH = 32


def untrained(with_norms: bool) -> nn.Module:
    """The norms help training, and are folded into the convolutions before the weights are stored."""
    norm = nn.BatchNorm2d if with_norms else None
    stages: OrderedDict[str, nn.Module] = OrderedDict()
    for index, (before, width) in enumerate(zip([3, *WIDTHS], WIDTHS, strict=False)):
        stages[f"stage{index}"] = nn.Sequential(
            Conv2dNormActivation(before, width, stride=2, norm_layer=norm),
            Conv2dNormActivation(width, width, norm_layer=norm),
        )
    levels = {f"stage{level + 1}": str(level) for level in range(4)}
    net: nn.Module = MaskRCNN(
        BackboneWithFPN(nn.Sequential(stages), levels, WIDTHS[1:], PYRAMID_WIDTH),
        min_size=192,
        max_size=320,
        rpn_anchor_generator=AnchorGenerator(((16,), (32,), (64,), (128,), (256,)), ((0.5, 1.0, 2.0),) * 5),
        rpn_pre_nms_top_n_train=200,
        rpn_post_nms_top_n_train=200,
        rpn_pre_nms_top_n_test=200,
        rpn_post_nms_top_n_test=100,
        box_head=TwoMLPHead(PYRAMID_WIDTH * 7 * 7, 128),
        box_predictor=FastRCNNPredictor(128, len(CLASSES)),
        box_batch_size_per_image=64,
        box_score_thresh=0.5,
        box_nms_thresh=0.3,
        box_detections_per_img=20,
        mask_head=MaskRCNNHeads(PYRAMID_WIDTH, (32, 32), 1),
        mask_predictor=MaskRCNNPredictor(32, 32, len(CLASSES)),
    )
    return net


def trained() -> nn.Module:
    net = untrained(with_norms=False)
    net.load_state_dict(torch.load(WEIGHTS))
    return net.eval()


def uniform(low: float, high: float) -> float:
    return low + (high - low) * float(torch.rand(()))


def shape_mask(label: int, height: int, width: int) -> torch.Tensor:
    radius = uniform(0.08, 0.25) * min(height, width)
    y = torch.arange(height)[:, None] - uniform(radius, height - radius)
    x = torch.arange(width)[None, :] - uniform(radius, width - radius)
    if CLASSES[label] == "circle":
        return x * x + y * y < radius * radius
    sides = 4 if CLASSES[label] == "square" else 3
    angles = uniform(0, 2 * math.pi) + 2 * math.pi * torch.arange(sides)[:, None, None] / sides
    return (x * angles.cos() + y * angles.sin() < radius * math.cos(math.pi / sides)).all(0)


def scene(height: int, width: int, shapes: int) -> tuple[torch.Tensor, dict[str, torch.Tensor]]:
    """An image with up to this many shapes, and what is in it. It draws from torch's random numbers."""
    base = torch.rand(3, 1, 1)
    image = (
        base
        + 0.15 * nn.functional.interpolate(torch.rand(1, 3, 3, 3) - 0.5, (height, width), mode="bilinear")[0]
    )
    masks = torch.zeros(0, height, width, dtype=torch.bool)
    labels = []
    for label in torch.randint(1, len(CLASSES), (shapes,)).tolist():
        mask = shape_mask(label, height, width)
        if ((masks & mask).sum((1, 2)) > 0.1 * masks.sum((1, 2)).clamp(max=int(mask.sum()))).any():
            continue
        image = torch.where(mask, (base + 0.25 + 0.5 * torch.rand(3, 1, 1)) % 1, image)
        masks = torch.cat([masks & ~mask, mask[None]])
        labels.append(label)
    boxes = masks_to_boxes(masks) + torch.tensor([0, 0, 1, 1])
    target = {
        "boxes": boxes,
        "labels": torch.tensor(labels, dtype=torch.int64),
        "masks": masks.to(torch.uint8),
    }
    return (image + uniform(0, 0.03) * torch.randn(3, height, width)).clamp(0, 1), target
