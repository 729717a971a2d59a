"""What it means for outputs to agree."""

from typing import NamedTuple

import torch
from torchvision.ops import box_iou

Detections = dict[str, torch.Tensor]


class Check(NamedTuple):
    agrees: bool
    figures: str


def largest_error(actual: torch.Tensor, expected: torch.Tensor) -> float:
    """In units of the expected output's standard deviation."""
    return float((actual.cpu().float() - expected.cpu()).abs().max() / expected.cpu().std())


def close(actual: torch.Tensor, expected: torch.Tensor, in_half: torch.Tensor | None = None) -> Check:
    """Within 1e-3 of the deviation or, given PyTorch's own result in f16, within twice its error."""
    allowed = 1e-3 if in_half is None else 2 * largest_error(in_half, expected)
    error = largest_error(actual, expected)
    return Check(error <= allowed, f"error {error:.1e}, allowed {allowed:.1e}")


def matched_share(actual: Detections, expected: Detections) -> float:
    """Of the longer list, the share that the other has too, in class and at an IoU of 0.95."""
    overlaps = box_iou(expected["boxes"].cpu().float(), actual["boxes"].cpu().float())
    same = overlaps >= 0.95
    if "labels" in expected:
        same &= expected["labels"].cpu()[:, None] == actual["labels"].cpu()
    return min(int(same.any(0).sum()), int(same.any(1).sum())) / int(max(1, *same.shape))


def same_set(actual: Detections, expected: Detections, in_half: Detections | None = None) -> Check:
    """At least 20 detections, of which 5% may be unmatched or, in f16, twice as many as of PyTorch's own."""
    needed = 0.95 if in_half is None else min(0.95, 2 * matched_share(in_half, expected) - 1)
    share, count = matched_share(actual, expected), len(expected["boxes"])
    figures = f"{share:.1%} of {count} matched"
    return Check(
        count >= 20 and share >= needed,
        figures + (f", PyTorch's f16 {matched_share(in_half, expected):.1%}" if in_half else ""),
    )
