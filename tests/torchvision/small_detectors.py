"""Each kind of detector over a tiny backbone, with other thresholds and class counts than the usual ones."""

import torch
import toy
from detectors import seed_weights
from stock import seed_dense_detector
from torch import nn
from torchvision.models.detection import FCOS, FasterRCNN, KeypointRCNN, RetinaNet
from torchvision.models.detection.anchor_utils import AnchorGenerator, DefaultBoxGenerator
from torchvision.models.detection.faster_rcnn import FastRCNNPredictor, TwoMLPHead
from torchvision.models.detection.keypoint_rcnn import KeypointRCNNHeads, KeypointRCNNPredictor
from torchvision.models.detection.ssd import SSD
from torchvision.ops import MultiScaleRoIAlign

SIZES = {"min_size": 96, "max_size": 160}


class Levels(nn.Module):
    """Maps at the strides 8, 16 and so on."""

    def __init__(self, count, channels=32):
        super().__init__()
        self.out_channels = channels
        self.stem = nn.Conv2d(3, channels, 4, 4)
        self.steps = nn.ModuleList(nn.Conv2d(channels, channels, 3, 2, 1) for _ in range(count))

    def forward(self, x):
        maps = [self.stem(x)]
        for step in self.steps:
            maps.append(step(maps[-1].relu()))
        return {str(level): each for level, each in enumerate(maps[1:])}


def second_stage(levels, classes):
    return {
        "rpn_anchor_generator": AnchorGenerator(
            [(20 << i, 30 << i) for i in range(levels)], [(0.7, 1.5)] * levels
        ),
        "rpn_pre_nms_top_n_test": 150,
        "rpn_post_nms_top_n_test": 60,
        "rpn_score_thresh": 0.1,
        "box_roi_pool": MultiScaleRoIAlign([str(i) for i in range(levels)], 3, 2, canonical_scale=40),
        "box_head": TwoMLPHead(32 * 3 * 3, 32),
        "box_predictor": FastRCNNPredictor(32, classes),
        "box_nms_thresh": 0.4,
        "box_detections_per_img": 25,
    }


def faster_rcnn():
    return FasterRCNN(Levels(1), **second_stage(1, 7), **SIZES)


def keypoint_rcnn():
    return KeypointRCNN(
        Levels(2),
        keypoint_roi_pool=MultiScaleRoIAlign(["0", "1"], 5, 2, canonical_scale=40),
        keypoint_head=KeypointRCNNHeads(32, [32]),
        keypoint_predictor=KeypointRCNNPredictor(32, 5),
        **second_stage(2, 2),
        **SIZES,
    )


def retinanet():
    anchors = AnchorGenerator([(16, 24), (32, 48), (64, 96)], [(0.5, 1.0)] * 3)
    return RetinaNet(
        Levels(3), 5, anchor_generator=anchors, topk_candidates=70, detections_per_img=40, **SIZES
    )


def fcos():
    anchors = AnchorGenerator([(8,), (16,)], [(1.0,)] * 2)
    return FCOS(Levels(2), 3, anchor_generator=anchors, topk_candidates=50, score_thresh=0.3, **SIZES)


def ssd():
    backbone = Levels(3)
    backbone.out_channels = [32] * 3
    priors = DefaultBoxGenerator([[2], [2, 3], [2]])
    return SSD(backbone, priors, (96, 64), 6, score_thresh=0.1, topk_candidates=30, detections_per_img=50)


def seeded(kind):
    if kind == "mask_rcnn":
        return toy.trained()
    net = globals()[kind]().eval()
    (seed_weights if hasattr(net, "rpn") else seed_dense_detector)(net, toy.scene(96, 128, 6)[0])
    return net


class Yolo(nn.Module):
    """As Ultralytics writes one: split blocks, a distribution for each edge, a grid made from the shapes."""

    BINS, CLASSES = 4, 3

    def __init__(self):
        super().__init__()
        self.backbone = Levels(2, 16)
        self.mix = nn.Conv2d(8, 8, 3, padding=1)
        self.heads = nn.ModuleList(nn.Conv2d(width, 4 * self.BINS + self.CLASSES, 1) for width in (48, 32))
        self.expectation = nn.Conv2d(self.BINS, 1, 1, bias=False)
        self.expectation.weight.data = torch.arange(float(self.BINS)).view(1, -1, 1, 1)

    def forward(self, x):
        fine, coarse = (nn.functional.silu(4 * each) for each in self.backbone(x).values())
        kept, mixed = coarse.chunk(2, 1)
        coarse = torch.cat([kept, mixed + self.mix(mixed), nn.functional.max_pool2d(coarse, 5, 1, 2)], 1)
        fine = torch.cat([nn.functional.interpolate(coarse, scale_factor=2.0), fine], 1)
        outputs, centres, strides = [], [], []
        for head, level, stride in zip(self.heads, (fine, coarse), (8.0, 16.0), strict=True):
            outputs.append(8 * head(level).flatten(2))
            rows, columns = torch.meshgrid(*(torch.arange(n) + 0.5 for n in level.shape[2:]), indexing="ij")
            centres.append(torch.stack([columns, rows]).flatten(1))
            strides.append(torch.full_like(centres[-1][:1], stride))
        edges, logits = torch.cat(outputs, 2).split([4 * self.BINS, self.CLASSES], 1)
        edges = edges.view(x.shape[0], 4, self.BINS, -1).transpose(1, 2).softmax(1)
        near, far = self.expectation(edges).squeeze(1).chunk(2, 1)
        centre = torch.cat(centres, 1)
        return torch.cat([centre - near, centre + far], 1) * torch.cat(strides, 1), logits.sigmoid()


class YoloWithNms(Yolo):
    def forward(self, x):
        boxes, scores = (each[0].T for each in super().forward(x))
        scores, labels = scores.max(1)
        passes = scores > 0.6
        boxes, scores, labels = boxes[passes], scores[passes], labels[passes]
        kept = torch.ops.torchvision.nms(boxes + 1000 * labels[:, None], scores, 0.45)[:30]
        return boxes[kept], scores[kept], labels[kept]
