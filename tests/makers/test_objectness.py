"""The heads of YOLOv5 and YOLOX, against their published steps written out with OpenCV and torchvision."""

import copy

import clarinet
import cv2
import numpy as np
import pytest
import torch
from comparing import FULL_SIZE, check_detections
from torchvision.ops import batched_nms
from yolo import give_statistics

SIDE = 640 if FULL_SIZE else 128
STRIDES = (8, 16, 32)


def cells_and_strides():
    cells = [torch.cartesian_prod(*[torch.arange(SIDE // stride)] * 2).flip(1) for stride in STRIDES]
    return torch.cat(cells).float(), torch.cat(
        [torch.full((len(each), 1), stride) for each, stride in zip(cells, STRIDES, strict=True)]
    ).float()


def decoded(rows):
    cells, strides = cells_and_strides()
    return torch.cat([(rows[..., :2] + cells) * strides, rows[..., 2:4].exp() * strides, rows[..., 4:]], -1)


class Net(torch.nn.Module):
    def __init__(self, decodes):
        super().__init__()
        self.decodes = decodes
        self.levels = torch.nn.ModuleList(torch.nn.Conv2d(3, 15, stride, stride) for stride in STRIDES)

    def forward(self, x):
        rows = torch.cat([level(x).flatten(2) for level in self.levels], 2).transpose(1, 2)
        rows = torch.cat(
            [rows[..., :4] * 0.2 + 0.7, (rows[..., 4:] - (1.5 if FULL_SIZE else 0.5)).sigmoid()], -1
        )
        return decoded(rows) if self.decodes else rows


@pytest.mark.parametrize("head", ["yolov5", "yolox"])
def test_detections_are_those_of_the_published_steps(head, photos, tmp_path):
    is_v5 = head == "yolov5"
    net = Net(is_v5)

    def fitted(photo):
        image = cv2.imread(str(photo))
        own = np.array(image.shape[1::-1])
        size = (np.round if is_v5 else np.floor)(own * (SIDE / own.max())).astype(int)
        left, top = (SIDE - size) // 2 if is_v5 else (0, 0)
        canvas = np.full((SIDE, SIDE, 3), 114, np.float32)
        canvas[top : top + size[1], left : left + size[0]] = cv2.resize(image, size)
        x = torch.from_numpy(canvas).permute(2, 0, 1)[None]
        return (
            x.flip(1) / 255 if is_v5 else x,
            torch.tensor([left, top] * 2),
            torch.tensor([*own / size] * 2),
            torch.tensor([*own] * 2),
        )

    def predict(photo, precision):
        x, origin, scale, limits = fitted(photo)
        rows = net(x) if precision == "f32" else copy.deepcopy(net).half()(x.half()).float()
        rows = (rows if is_v5 else decoded(rows))[0]
        scores, labels = (rows[:, 5:] * rows[:, 4:5]).max(1)
        boxes = torch.cat([rows[:, :2] - rows[:, 2:4] / 2, rows[:, :2] + rows[:, 2:4] / 2], 1)
        boxes, labels, scores = (each[scores > (0.25 if is_v5 else 0.3)] for each in (boxes, labels, scores))
        kept = batched_nms(boxes, scores, labels, 0.45)[:300]
        return {
            "boxes": ((boxes[kept] - origin) * scale).clamp(0 * limits, limits),
            "labels": labels[kept],
            "scores": scores[kept],
        }

    for level in net.levels:
        give_statistics(level, 0, 1)
    net(fitted(photos[0])[0])
    torch.onnx.export(net, (fitted(photos[0])[0],), tmp_path / "net.onnx", dynamo=False)
    check_detections(clarinet.import_onnx(tmp_path / "net.onnx", head=head), photos, predict, head)
