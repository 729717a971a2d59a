"""Checks that the parts of a detector which the conversion rebuilds are torchvision's own."""

import inspect
from collections.abc import Iterator
from typing import Any

import torch
from torchvision.models.detection.ssd import SSD


def rebuilt_parts(net: torch.nn.Module) -> Iterator[tuple[str, Any]]:
    """The other parts are traced, so they may be anything."""
    paths = ["transform", "box_coder"]
    if not isinstance(net, SSD):
        paths = [
            "transform",
            "rpn",
            "rpn.box_coder",
            "rpn.anchor_generator",
            "roi_heads",
            "roi_heads.box_coder",
        ]
        paths += ["roi_heads.box_roi_pool", "roi_heads.box_roi_pool.map_levels"]
        paths += ["roi_heads.mask_roi_pool", "roi_heads.mask_roi_pool.map_levels"]
    yield "the model", net
    for path in paths:
        part: Any = net
        for name in path.split("."):
            part = getattr(part, name, None)
        if part is not None:
            yield path, part


def is_stock(item: Any) -> bool:
    # A wrapper may borrow its original's names, but not its globals.
    module = getattr(item, "__globals__", {}).get("__name__", getattr(item, "__module__", ""))
    return str(module).startswith(("torch.", "torchvision."))


def changes(net: torch.nn.Module) -> Iterator[str]:
    """Each method that is overridden or replaced, and each hook."""
    for path, part in rebuilt_parts(net):
        bases = [base for base in type(part).__mro__ if base.__module__.startswith("torchvision.")]
        if not bases:
            yield f"{path} of the class {type(part).__name__}"
        if getattr(part, "_forward_hooks", None) or getattr(part, "_forward_pre_hooks", None):
            yield f"a hook on {path}"
        methods = {name for base in bases for name, item in vars(base).items() if inspect.isfunction(item)}
        for name in sorted(methods - {"__init__", "__repr__", "_load_from_state_dict"} - TRAINING_METHODS):
            if not is_stock(getattr(part, name)):
                yield f"its own {name} in {path}"


TRAINING_METHODS = {
    "add_gt_proposals",
    "assign_targets_to_anchors",
    "assign_targets_to_proposals",
    "check_targets",
    "compute_loss",
    "encode",
    "encode_single",
    "select_training_samples",
    "subsample",
}
