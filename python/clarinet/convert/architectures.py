"""Makes the torchvision model that a user's weights belong to."""

import runpy
import sys
import textwrap
from pathlib import Path
from typing import Any

import torch
import torchvision
from torchvision.models.detection import FasterRCNN, MaskRCNN
from torchvision.models.detection.backbone_utils import resnet_fpn_backbone

from .detector_graph import UnsupportedError, expect

BUILDERS = [
    name
    for name in torchvision.models.list_models(torchvision.models.detection)
    if name.startswith(("maskrcnn", "fasterrcnn", "ssd"))
]
PYRAMID_MODELS = {"maskrcnn": MaskRCNN, "fasterrcnn": FasterRCNN}


def read_weights(path: Path) -> dict[str, torch.Tensor]:
    """A state dict, alone or inside a training checkpoint."""
    stored = torch.load(path, map_location="cpu", weights_only=True)
    for key in ("model", "state_dict", "model_state_dict"):
        stored = stored.get(key, stored) if isinstance(stored, dict) else stored
    expect(isinstance(stored, dict), f"{path}: found {type(stored).__name__}, expected a state dict")
    return {name.removeprefix("module."): value for name, value in stored.items()}


def class_count(weights: dict[str, torch.Tensor]) -> int:
    if (scores := weights.get("roi_heads.box_predictor.cls_score.bias")) is not None:
        return len(scores)

    def last_bias(head: str) -> int:
        biases = [value for name, value in weights.items() if head in name and name.endswith("bias")]
        expect(bool(biases), "found no box predictor in the weights, expected an R-CNN's or an SSD's")
        return len(biases[-1])

    return 4 * last_bias("head.classification_head") // last_bias("head.regression_head")


def load_into(net: torch.nn.Module, weights: dict[str, torch.Tensor], file: str) -> None:
    try:
        net.load_state_dict(weights)
    except RuntimeError as error:
        # PyTorch lists every tensor that differs, which may be hundreds.
        first = textwrap.shorten(str(error).splitlines()[1], 200)
        raise UnsupportedError(
            f"{file}: found the weights of another model, expected this one's: {first}"
        ) from error


def from_factory(name: str) -> Any:
    """Calls a function in the user's own file, given as FILE.py:FUNCTION."""
    file, function = name.rsplit(":", 1)
    sys.path.insert(0, str(Path(file).parent))
    defined = runpy.run_path(file)
    expect(
        function in defined, f"{file}: found no function '{function}', expected one that returns the model"
    )
    return defined[function]()


def build(name: str, weights_name: str | None, backbone: str | None) -> tuple[torch.nn.Module, list[str]]:
    """Gives the model, and its class names if they come with the weights."""
    is_factory = ".py:" in name
    expect(
        is_factory or name in BUILDERS or name in PYRAMID_MODELS,
        f"found the model '{name}', expected one that --help lists",
    )
    expect(
        (name in PYRAMID_MODELS) == bool(backbone),
        "expected --backbone with maskrcnn or fasterrcnn, and only then",
    )
    expect(is_factory or bool(weights_name), "found no weights, expected --weights FILE or --weights DEFAULT")
    if name in BUILDERS and weights_name in torchvision.models.get_model_weights(name).__members__:
        published = torchvision.models.get_model_weights(name)[weights_name]
        return torchvision.models.get_model(name, weights=published), list(published.meta["categories"])

    weights = read_weights(Path(weights_name)) if weights_name else {}
    if is_factory:
        net = from_factory(name)
    elif backbone:
        net = PYRAMID_MODELS[name](
            resnet_fpn_backbone(backbone_name=backbone, weights=None), class_count(weights)
        )
    else:
        net = torchvision.models.get_model(
            name, weights=None, weights_backbone=None, num_classes=class_count(weights)
        )
    if weights:
        load_into(net, weights, str(weights_name))
    return net, []
