"""Checks clarinet's outputs against PyTorch's on the same weights, then times both in the same run."""

import argparse
import json
import sys
import tempfile
from dataclasses import asdict
from pathlib import Path

import torch
import torchvision
from classifiers import CLASSIFIERS, measure_classifier
from detectors import DETECTORS, measure_detector
from from_numpy import measure_from_numpy
from layers import measure_copies, measure_layers
from photos import measure_photos
from provider import measure_provider
from quantised import QUANTISERS
from results import Row, Settings, table
from roi_align import measure_roi_align
from runner import Runner
from stock import STOCK_DETECTORS, measure_stock_export
from zoo import OPEN_SOURCES, TRANSFORMERS, measure_zoo_model

MEASURES = (
    dict.fromkeys(CLASSIFIERS, measure_classifier)
    | dict.fromkeys(DETECTORS, measure_detector)
    | {f"{name}.onnx": measure_stock_export for name in STOCK_DETECTORS}
    | {f"hf:{name}": measure_zoo_model for name in TRANSFORMERS}
    | {"pyramid_roi_align": measure_roi_align, "layers": measure_layers, "copies": measure_copies}
    | {"numpy": measure_from_numpy, "photos": measure_photos, "provider": measure_provider}
)
OTHER_CLASSIFIERS = torchvision.models.list_models(torchvision.models)


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(prog="tools/bench", description=__doc__)
    add = parser.add_argument
    add(
        "models",
        nargs="*",
        default=["resnet50"],
        metavar="MODEL",
        help=f"all, or any of {', '.join(MEASURES)}, another of torchvision's classifiers, "
        "yolo:NAME or timm:NAME",
    )
    add(
        "--batches",
        type=int,
        nargs="+",
        default=[1, 32],
        metavar="N",
        help="but for the detectors of torchvision",
    )
    add("--size", type=int, nargs=2, metavar=("HEIGHT", "WIDTH"), help="default: each model's usual size")
    add(
        "--precisions",
        nargs="+",
        choices=["f16", "f32", *QUANTISERS],
        help="default: f16 on a CUDA GPU, else f32. The quantised ones are for yolo:, timm: and hf:",
    )
    add("--exporters", nargs="+", choices=["torchscript", "dynamo"], default=["torchscript"])
    add("--portable", action="store_true", help="allow clarinet no vendor's kernel")
    add("--no-hopper", action="store_true", help="give clarinet the kernels of other NVIDIA GPUs")
    add("--seed", type=int, default=0, help="draws another set of layers")
    add("--compiled", action="store_true", help="time torch.compile too, which takes minutes")
    add("--check-only", action="store_true", help="compare the outputs and time nothing")
    add("--device", help="clarinet's device, as for run_model")
    add("--run-model", type=Path, default=Path(__file__).resolve().parents[2] / "build/bin/run_model")
    add("--json", type=Path, metavar="FILE", help="write the JSON here, and not after the table")
    arguments = parser.parse_args()
    if arguments.models == ["all"]:
        arguments.models = list(MEASURES)
    known = [*MEASURES, *OTHER_CLASSIFIERS]
    if unknown := [
        name for name in arguments.models if name not in known and not name.startswith(OPEN_SOURCES)
    ]:
        parser.error(f"found {', '.join(unknown)}, expected any of {', '.join(MEASURES)}")
    if QUANTISERS.keys() & (arguments.precisions or ()) and not all(":" in name for name in arguments.models):
        parser.error("found a quantised precision, expected only yolo:, timm: or hf: models with it")
    if not arguments.run_model.is_file():
        parser.error(f"{arguments.run_model} does not exist: build it with scripts/build")
    return arguments


def main() -> int:
    arguments = parse_arguments()
    has_gpu = torch.cuda.is_available()
    settings = Settings(
        batches=arguments.batches,
        size=arguments.size,
        precisions=arguments.precisions or ["f16" if has_gpu else "f32"],
        exporters=arguments.exporters,
        timed=not arguments.check_only,
        compiled=arguments.compiled,
        seed=arguments.seed,
    )
    flags = ["--portable"] * arguments.portable + ["--no-hopper"] * arguments.no_hopper
    flags += ["--device", arguments.device] if arguments.device else []
    rows: list[Row] = []
    with tempfile.TemporaryDirectory() as folder, torch.no_grad():
        runner = Runner(arguments.run_model, Path(folder), flags)
        for name in arguments.models:
            rows += MEASURES.get(
                name, measure_zoo_model if name.startswith(OPEN_SOURCES) else measure_classifier
            )(name, settings, runner)
    devices = {"clarinet": runner.device, "pytorch": torch.cuda.get_device_name() if has_gpu else "CPU"}
    print(
        f"clarinet on {devices['clarinet']}; PyTorch {torch.__version__} on {devices['pytorch']}",
        table(rows),
        sep="\n",
    )
    report = {"devices": devices, "pytorch": torch.__version__, "rows": [asdict(row) for row in rows]}
    if arguments.json:
        arguments.json.write_text(json.dumps(report, indent=2) + "\n")
    else:
        print(json.dumps(report))
    return 0 if all(row.agrees for row in rows) else 1


if __name__ == "__main__":
    sys.exit(main())
