"""ResNet-50 from a NumPy array to a NumPy array, through the Python package, with its transfers."""

from collections.abc import Callable
from typing import Any

import clarinet
import peer
import torch
from agreement import close
from classifiers import export, seeded_classifier
from results import Row, Settings
from runner import Runner
from seeding import scenes


def peer_times(net: torch.nn.Module, array: Any, precision: str, with_compiled: bool) -> dict[str, float]:
    on_device = torch.from_numpy(array).to(peer.DEVICE)
    fast = peer.compiled(net) if with_compiled else net
    latest = {}

    def compute() -> None:
        latest["y"] = fast(peer.on_device(on_device, precision)).float()

    replay = peer.graphed(compute) if peer.DEVICE == "cuda" else compute

    def time_from(source: Callable[[], torch.Tensor]) -> float:
        def run() -> Any:
            on_device.copy_(source(), non_blocking=True)
            replay()
            return latest["y"].cpu().numpy()

        return peer.median_ms(run)

    name = "compiled " * with_compiled + ("graph" if peer.DEVICE == "cuda" else "eager")
    times = {name: time_from(lambda: torch.from_numpy(array))}
    if peer.DEVICE == "cuda":
        pinned = torch.from_numpy(array).pin_memory()
        times[f"{name}, through pinned memory"] = time_from(lambda: pinned.copy_(torch.from_numpy(array)))
    return times


def measure_batch(
    net: torch.nn.Module, batch: int, precision: Any, settings: Settings, runner: Runner
) -> Row:
    images, model = scenes(batch, settings.size or [224, 224]), runner.folder / "classifier.onnx"
    export(net, images, "torchscript", model)
    # run_model's report also says which device its flags choose.
    report = runner.run(model, {"x": images}, precision).report
    session = clarinet.Session(
        model,
        device=runner.device,
        precision=precision,
        portable="--portable" in runner.flags,
        hopper="--no-hopper" not in runner.flags,
    )
    theirs, inputs = peer.deployed(net, precision), {"x": images.contiguous().numpy()}
    in_half = theirs(peer.on_device(images, precision)) if precision == "f16" else None
    check = close(torch.from_numpy(session.run(inputs)["y"]), net(images), in_half)
    row = Row(f"resnet50 from NumPy, batch {batch}", precision, *check, report)
    if settings.timed:
        row.add_times(
            peer.median_ms(lambda: session.run(inputs)),
            peer_times(theirs, inputs["x"], precision, settings.compiled),
        )
    return row


def measure_from_numpy(_: str, settings: Settings, runner: Runner) -> list[Row]:
    net = seeded_classifier("resnet50", settings.size or [224, 224])
    return [
        measure_batch(net, batch, precision, settings, runner)
        for batch in settings.batches
        for precision in settings.precisions
    ]
