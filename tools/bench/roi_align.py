"""pyramid_roi_align alone: 1000 boxes, 256x7x7. Each side has the layout that suits it."""

import json

import peer
import torch
import torchvision
from agreement import close
from results import Row, Settings
from runner import Runner

IMAGE = (800, 1344)


def model_text(inputs: dict[str, torch.Tensor]) -> str:
    declared = [
        {
            "name": name,
            "dtype": "F16" if tensor.dtype == torch.float16 else "F32",
            "shape": [{"size": size} for size in tensor.shape],
            "format": "Byxf" if tensor.dim() == 4 else "Bfyx",
        }
        for name, tensor in inputs.items()
    ]
    boxes, *maps = inputs
    node = {"op_type": "PyramidRoiAlign", "op": {}, "inputs": [boxes, "", "", *maps], "outputs": ["y"]}
    return json.dumps(
        {"graphs": [{"inputs": declared, "nodes": [node], "outputs": [{"name": "y", "format": "Byxf"}]}]}
    )


def measure_roi_align(name: str, settings: Settings, runner: Runner) -> list[Row]:
    torch.manual_seed(0)
    corners, sides = torch.rand(1000, 2) * 500, 2 ** (4 + 4.2 * torch.rand(1000, 2))
    # Values that half holds, so that torchvision's f16 kernel gets the same boxes.
    boxes = torch.cat([corners, corners + sides], 1).half().float()
    maps = {
        f"p{level}": torch.randn(1, 256, IMAGE[0] >> level, IMAGE[1] >> level).half() for level in range(2, 6)
    }
    pooler = torchvision.ops.MultiScaleRoIAlign(list(maps), 7, 2)

    def on_peer(dtype: torch.dtype) -> tuple[dict[str, torch.Tensor], list[torch.Tensor]]:
        return {key: level.to(peer.DEVICE, dtype) for key, level in maps.items()}, [
            boxes.to(peer.DEVICE, dtype)
        ]

    rows = []
    for precision in settings.precisions:
        inputs = {"boxes": boxes} | {key: level.to(peer.DTYPES[precision]) for key, level in maps.items()}
        model = runner.folder / "roi_align.json"
        model.write_text(model_text(inputs))
        result = runner.run(model, inputs, precision, settings.timed)
        their_maps, their_boxes = on_peer(peer.DTYPES[precision])
        in_half = pooler(their_maps, their_boxes, [IMAGE]) if precision == "f16" else None
        check = close(result.outputs["y"], pooler(*on_peer(torch.float32), [IMAGE]), in_half)
        rows.append(Row(f"{name} 1000x256x7x7", precision, *check, result.report))
        if settings.timed:
            rows[-1].add_times(
                result.median_ms, {"one level's kernel": one_level_ms(their_maps["p3"], their_boxes[0])}
            )
    return rows


def one_level_ms(level: torch.Tensor, boxes: torch.Tensor) -> float:
    rois = torch.cat([0 * boxes[:, :1], boxes], 1)

    def work() -> object:
        return torchvision.ops.roi_align(level, rois, 7, 0.125, 2)

    return peer.median_ms(peer.graphed(work) if peer.DEVICE == "cuda" else work)
