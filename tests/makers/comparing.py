import json
import os

import clarinet
import numpy as np
import torch
from agreement import same_set
from torchvision.ops import box_iou

FULL_SIZE = os.environ.get("FULL_SIZE") == "1"
PRECISIONS = ["f32", "f16"] if FULL_SIZE and torch.cuda.is_available() else ["f32"]


def predictor_of(model, precision="f32", **options):
    if device := os.environ.get("CLARINET_TEST_DEVICE"):
        options["device"] = device
    return clarinet.Predictor(model, precision=precision, **options)


def as_tensors(detections):
    return {
        "boxes": torch.tensor([each.box for each in detections]).reshape(-1, 4),
        "labels": torch.tensor([each.label for each in detections], dtype=torch.int64),
    }


def joined(results):
    """Several photos' detections as one set, in which the label tells the photos apart."""
    boxes = torch.cat([each["boxes"].cpu().float() for each in results])
    labels = torch.cat([each["labels"].cpu().long() + 10_000 * i for i, each in enumerate(results)])
    # A box that lay in a letterbox's bar is cut to no area, and so overlaps nothing.
    boxes[:, 2:] = torch.maximum(boxes[:, 2:], boxes[:, :2] + 1)
    return {"boxes": boxes, "labels": labels}


def pairs(detections, expected):
    """Each detection with the index of the maker's that it matches."""
    ours = as_tensors(detections)
    same_class = ours["labels"][:, None] == expected["labels"].cpu()
    overlaps = box_iou(ours["boxes"], expected["boxes"].cpu().float()).nan_to_num() * same_class
    scores = torch.tensor([each.score for each in detections])[:, None] - expected["scores"].cpu()
    closest = (overlaps - scores.abs()).argmax(1) if overlaps.numel() else []
    return [(detections[i], int(j)) for i, j in enumerate(closest) if overlaps[i, j] >= 0.95]


def check_detections(model, photos, predict, name, least_mask_share=0.95, **options):
    """`predict` takes a photo and a precision, and gives the maker's boxes, labels, scores and the rest."""
    expected = [predict(photo, "f32") for photo in photos]
    for precision in PRECISIONS:
        found = predictor_of(model, precision, **options).predict(photos)
        in_half = joined([predict(photo, "f16") for photo in photos]) if precision == "f16" else None
        check = same_set(joined([as_tensors(each.detections) for each in found]), joined(expected), in_half)
        errors = {"scores": [], "keypoints": [], "angles": []}
        common = either = 0
        for ours, theirs in zip(found, expected, strict=True):
            for detection, row in pairs(ours.detections, theirs):
                errors["scores"].append(abs(detection.score - float(theirs["scores"][row])))
                if "keypoints" in theirs:
                    apart = np.abs(np.array(detection.keypoints) - theirs["keypoints"][row].cpu().numpy())
                    errors["keypoints"].append((apart / [ours.width, ours.height, 10]).max())
                if "angles" in theirs:
                    errors["angles"].append(abs(detection.angle - float(theirs["angles"][row])))
                if "masks" in theirs:
                    mask, wanted = detection.paste_mask(ours.height, ours.width), theirs["masks"](row)
                    common, either = common + (mask & wanted).sum(), either + (mask | wanted).sum()
        usual = {kind: float(np.quantile(each, 0.9)) for kind, each in errors.items() if each}
        masks = f", masks' IoU {common / either:.3f}" if either else ""
        print(f"{name} {precision}: {check.figures}{masks}", *(f"{k} {v:.0e}" for k, v in usual.items()))
        assert check.agrees, check.figures
        assert max(usual.values()) < (0.02 if precision == "f32" else 0.1), usual
        assert "masks" not in expected[0] or common >= least_mask_share * either > 0


def operators_of(run, model):
    """The compiled graph's nodes that launch kernels, and whether the host ever waits."""

    done = run(f"run_model '{model}' --describe")
    assert done.returncode == 0, done.stderr
    nodes = json.loads(done.stdout)
    return [node["op"] for node in nodes if node["kernel"] not in ("view", "host", "fused")], any(
        node["host_waits"] for node in nodes
    )
