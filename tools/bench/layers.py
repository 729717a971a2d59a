"""Single layers of random shapes beside cuDNN, and the operators that only move data beside a plain copy."""

import random
from collections.abc import Callable
from functools import partial

import peer
import torch
from agreement import close
from classifiers import export
from results import Row, Settings
from runner import Runner
from torch import nn

LAYER_COUNT = 30


class ChannelsLast(nn.Module):
    """Takes and gives [N,H,W,C], so that neither side spends time on a reorder."""

    def __init__(self, layer: Callable[[torch.Tensor], torch.Tensor]) -> None:
        super().__init__()
        self.layer = layer

    def forward(self, x: torch.Tensor) -> torch.Tensor:
        return self.layer(x.permute(0, 3, 1, 2)).permute(0, 2, 3, 1)


def random_layer(draw: random.Random) -> tuple[str, nn.Module, list[int]]:
    """A description, the layer, and its input's shape."""
    while True:
        kind = draw.choice(["plain", "plain", "plain", "grouped", "depthwise", "dilated", "transposed"])
        counts = [3, 17, 24, 40, 64, 75, 96, 128, 200, 256, 384, 510, 1024]
        groups = draw.choice([2, 4, 8, 32]) if kind == "grouped" else 1
        channels, filters = (-(-draw.choice(counts) // groups) * groups for _ in range(2))
        if kind == "depthwise":
            groups = filters = channels
        taps = draw.choice({"transposed": [2, 3, 4], "plain": [1, 1, 3, 3, 5, 7]}.get(kind, [3, 3, 5]))
        stride = 2 if kind == "transposed" else draw.choice([1, 1, 2])
        dilation = draw.choice([2, 3, 6]) if kind == "dilated" else 1
        batch, side = draw.choice([1, 1, 2, 5, 16, 128]), draw.choice([64, 100, 224, 333, 512, 1000, 2048])
        side = max(side // draw.choice([1, 2, 4, 8, 16]), 4)
        pixels = batch * side * side * (4 if kind == "transposed" else 1)
        if (
            pixels * max(channels, filters) < 4e7
            and 1e7 < pixels * channels * filters * taps**2 / groups < 6e10
        ):
            break
    layer = (nn.ConvTranspose2d if kind == "transposed" else nn.Conv2d)(
        channels,
        filters,
        taps,
        stride,
        dilation * (taps - 1) // 2,
        dilation=dilation,
        groups=groups,
        bias=False,
    )
    text = f"{kind} {batch}x{side}x{side}, {channels} to {filters}, {taps}x{taps}/{stride}"
    return (
        text + f" g{groups}" * (kind == "grouped") + f" d{dilation}" * (dilation > 1),
        layer,
        [batch, side, side, channels],
    )


def measured(work: str, net: nn.Module, shape: list[int], settings: Settings, runner: Runner) -> Row:
    """In f16 where the peer has a GPU, with the input and the output in that type too."""
    precision = settings.precisions[0]
    dtype, model = peer.DTYPES[precision], runner.folder / "layer.onnx"
    x = torch.randn(shape, device=peer.DEVICE).to(dtype)
    net = net.to(dtype).float()
    expected = peer.deployed(net, "f32")(x.float())
    theirs = peer.deployed(net, precision)
    export(theirs, x, "torchscript", model)
    result = runner.run(model, {"x": x}, precision, settings.timed)
    check = close(result.outputs["y"], expected, theirs(x) if precision == "f16" else None)
    row = Row(work, precision, *check, result.report)
    if settings.timed:
        # A crop reads only what it writes.
        moved = torch.zeros((min(x.numel(), expected.numel()) + expected.numel()) // 2).to(x)
        label, peer_work = (
            ("cuDNN", partial(theirs, x)) if list(net.parameters()) else ("a copy", moved.clone)
        )
        timed = peer.graphed(peer_work) if peer.DEVICE == "cuda" else peer_work
        row.add_times(result.median_ms, {label: peer.median_ms(timed)})
    return row


def measure_layers(_: str, settings: Settings, runner: Runner) -> list[Row]:
    draw = random.Random(settings.seed)
    torch.manual_seed(settings.seed)
    layers = [random_layer(draw) for _ in range(LAYER_COUNT)]
    return [measured(text, ChannelsLast(layer), shape, settings, runner) for text, layer, shape in layers]


def measure_copies(_: str, settings: Settings, runner: Runner) -> list[Row]:
    """The peer copies as many bytes as the operator must read and write."""
    resize = partial(nn.functional.interpolate, scale_factor=2.0)
    large, small = [8, 256, 256, 128], [8, 128, 128, 128]
    works: dict[str, tuple[Callable[[torch.Tensor], torch.Tensor], list[int]]] = {
        "crop": (lambda x: x[:, 8:, 3:-5, 7:-9], large),
        "resize, nearest": (resize, small),
        "resize, linear": (partial(resize, mode="bilinear"), small),
        "reorder to channels first": (lambda x: x.permute(0, 3, 1, 2), large),
        "reorder to channels last": (lambda x: x.permute(0, 2, 3, 1), large),
        "elementwise": (lambda x: (x * 1.5 + 2).relu(), large),
    }
    return [
        measured(work, ChannelsLast(move), shape, settings, runner) for work, (move, shape) in works.items()
    ]
