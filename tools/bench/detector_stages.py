"""Compares a converted detector with torchvision stage by stage: each of torchvision's stages gets clarinet's
own result of the stage before, so that a difference shows where it arises."""

from collections.abc import Callable
from typing import Any

import peer
import torch
from agreement import Check, close, same_set
from torchvision.models.detection.image_list import ImageList
from torchvision.models.detection.roi_heads import maskrcnn_inference
from torchvision.models.detection.rpn import concat_box_prediction_layers

LEVELS = 5
BACKBONE = [f"backbone:output{index}" for index in range(3 * LEVELS)]
RCNN_VALUES = [
    *BACKBONE,
    "proposals:boxes",
    "proposals:count",
    "box_head:output0",
    "box_head:output1",
    "detections:boxes",
]
SSD_VALUES = [*BACKBONE[:2], "detections:boxes"]

Values = dict[str, torch.Tensor]


def dense_checks(
    names: list[str],
    ours: list[torch.Tensor],
    nets: list[Any],
    run: Callable[[Any, torch.dtype], list[torch.Tensor]],
) -> dict[str, Check]:
    """`nets` holds the model in f32 and, when checking f16, in that too."""
    results = [run(net, dtype) for net, dtype in zip(nets, (torch.float32, torch.float16), strict=False)]
    return {name: close(*tensors) for name, *tensors in zip(names, ours, *results, strict=True)}


def kept(ours: Values) -> Values:
    return {"boxes": ours["detections:boxes"][: len(ours["labels"])], "labels": ours["labels"]}


def rcnn_stages(nets: list[Any], image: torch.Tensor, ours: Values) -> dict[str, Check]:
    net = nets[0]
    batch: ImageList = net.transform([image])[0]
    dense = [ours[name] for name in BACKBONE]
    pyramid, logits, deltas = dense[:LEVELS], dense[LEVELS : 2 * LEVELS], dense[2 * LEVELS :]

    def backbone(model: Any, dtype: torch.dtype) -> list[torch.Tensor]:
        maps = list(model.backbone(batch.tensors.to(dtype)).values())
        return [*maps, *(torch.cat([level.flatten() for level in part]) for part in model.rpn.head(maps))]

    flat = [torch.cat([level.flatten() for level in part]) for part in (logits, deltas)]
    checks = dense_checks(
        [*(f"P{2 + i}" for i in range(LEVELS)), "objectness", "anchor deltas"],
        [*pyramid, *flat],
        nets,
        backbone,
    )

    scores, offsets = concat_box_prediction_layers(logits, deltas)
    boxes = net.rpn.box_coder.decode(offsets, net.rpn.anchor_generator(batch, pyramid)).view(1, -1, 4)
    [expected], _ = net.rpn.filter_proposals(
        boxes, scores, batch.image_sizes, [level[0].numel() for level in logits]
    )
    proposals = ours["proposals:boxes"][: int(ours["proposals:count"])]
    checks["proposals"] = same_set({"boxes": proposals}, {"boxes": expected})

    def pooled(pooler: Any, rows: torch.Tensor, dtype: torch.dtype) -> torch.Tensor:
        maps = {str(level): features.to(dtype) for level, features in enumerate(pyramid)}
        return pooler(maps, [rows.to(dtype)], batch.image_sizes)

    def box_head(model: Any, dtype: torch.dtype) -> list[torch.Tensor]:
        heads = model.roi_heads
        return list(heads.box_predictor(heads.box_head(pooled(heads.box_roi_pool, proposals, dtype))))

    predictions = [ours[f"box_head:output{index}"][: len(proposals)] for index in range(2)]
    checks |= dense_checks(["class logits", "box deltas"], predictions, nets, box_head)
    [boxes], _, [labels] = net.roi_heads.postprocess_detections(*predictions, [proposals], batch.image_sizes)
    checks["detections"] = same_set(kept(ours), {"boxes": boxes, "labels": labels})

    def mask_head(model: Any, dtype: torch.dtype) -> list[torch.Tensor]:
        heads = model.roi_heads
        masks = heads.mask_predictor(heads.mask_head(pooled(heads.mask_roi_pool, kept(ours)["boxes"], dtype)))
        return list(maskrcnn_inference(masks, [ours["labels"]]))

    return checks | (dense_checks(["masks"], [ours["masks"]], nets, mask_head) if "masks" in ours else {})


def ssd_stages(nets: list[Any], image: torch.Tensor, ours: Values) -> dict[str, Check]:
    net = nets[0]
    batch: ImageList = net.transform([image])[0]
    predictions = dict(
        zip(["cls_logits", "bbox_regression"], (ours[name] for name in BACKBONE), strict=False)
    )

    def dense(model: Any, dtype: torch.dtype) -> list[torch.Tensor]:
        heads = model.head(list(model.backbone(batch.tensors.to(dtype)).values()))
        return [heads[name] for name in predictions]

    checks = dense_checks(["class logits", "box deltas"], list(predictions.values()), nets, dense)
    priors = net.anchor_generator(batch, list(net.backbone(batch.tensors).values()))
    [expected] = net.postprocess_detections(predictions, priors, batch.image_sizes)
    passing = int((predictions["cls_logits"].softmax(-1)[..., 1:] > net.score_thresh).sum())
    return checks | {f"detections from {passing} scores": same_set(kept(ours), expected)}


def on_peer(values: Values) -> Values:
    return {name: tensor.to(peer.DEVICE) for name, tensor in values.items()}
