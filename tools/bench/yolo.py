"""Ultralytics' models with seeded weights, and its two sample photos. It is only a peer."""

import os
import tempfile
from pathlib import Path
from typing import Any

# Otherwise it installs packages, sends usage figures and writes to the user's settings.
os.environ.update(
    YOLO_OFFLINE="true", YOLO_AUTOINSTALL="false", YOLO_VERBOSE="false", YOLO_CONFIG_DIR=tempfile.gettempdir()
)

import torch
import ultralytics
from PIL import Image
from torchvision.transforms.functional import to_tensor
from ultralytics.utils import ASSETS

SAMPLES = [ASSETS / "bus.jpg", ASSETS / "zidane.jpg"]


def sample_batch(side: int) -> torch.Tensor:
    images = torch.stack([to_tensor(Image.open(path).resize((side, side))) for path in SAMPLES])
    barred = images.clone()
    barred[0, :, :, : side // 8] = barred[1, :, : side // 5] = 114 / 255
    return torch.cat([barred, images.flip(3), images.flip(2)])


def give_statistics(layer: Any, mean: float, deviation: float) -> None:
    """When the layer next runs, it is scaled so that each channel of its output has these."""

    def adjust(_: object, __: object, output: torch.Tensor) -> torch.Tensor:
        hook.remove()
        channels = 1 if output.dim() == 4 else output.dim() - 1
        own = output.mean([axis for axis in range(output.dim()) if axis != channels], keepdim=True)
        scale = deviation / (output - own).std()
        layer.weight *= scale
        layer.bias.copy_((layer.bias - own.flatten()) * scale + mean)
        return (output - own) * scale + mean

    hook = layer.register_forward_hook(adjust)


def untrained_yolo(config: str) -> Any:
    maker = ultralytics.RTDETR if config.startswith("rtdetr") else ultralytics.YOLO
    return maker(f"{config}.yaml")


def seeded_yolo(config: str, side: int, folder: Path) -> Any:
    """Its norms and heads are set on the sample photos, so that some dozens of boxes are found."""
    torch.manual_seed(0)
    model = untrained_yolo(config)
    net, head = model.model, model.model.model[-1]
    for module in net.modules():
        if isinstance(module, torch.nn.BatchNorm2d):
            module.train().momentum = 1.0
            module.weight.data.fill_(0.4)
            module.bias.data.normal_(0.3, 0.2)
    class_mean = -4.6 - 0.3 * side / 160
    for name, statistics in {"cv2": (1.5, 0.5), "cv3": (class_mean, 1.0), "cv4": (0.0, 0.5)}.items():
        for level in [*(getattr(head, name, None) or []), *(getattr(head, f"one2one_{name}", None) or [])]:
            give_statistics(level[-1], *statistics)
    for layer in getattr(head, "dec_score_head", []):
        give_statistics(layer, -4.3, 1.0)
    if hasattr(head, "linear"):
        give_statistics(head.linear, 0.0, 1.0)
    with torch.no_grad():
        net.train()(sample_batch(side))
    net.eval()
    model.ckpt = {"train_args": {"task": model.task}}
    model.save(folder / f"{config}.pt")
    return type(model)(folder / f"{config}.pt")
