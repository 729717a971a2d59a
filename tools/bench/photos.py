"""From JPEG files to results, beside Ultralytics' predict and PyTorch's DataLoader."""

import json
import os
import subprocess
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

import clarinet
import numpy as np
import peer
import torch
import torchvision
from agreement import Check, Detections, close, same_set
from classifiers import export, seeded_classifier
from PIL import Image
from results import Row, Settings
from runner import Runner
from torchvision import transforms

DISTINCT = 32
MEAN, DEVIATION = [0.485, 0.456, 0.406], [0.229, 0.224, 0.225]


def photo_folder(folder: Path, count: int) -> Path:
    """1280x720 parts of the two sample photos, at quality 90, each under many names."""
    from yolo import SAMPLES

    (folder / "all").mkdir(parents=True, exist_ok=True)
    for number in range(count):
        path = folder / "all" / f"{number:06}.jpg"
        if path.exists():
            continue
        if number >= DISTINCT:
            os.link(folder / "all" / f"{number % DISTINCT:06}.jpg", path)
            continue
        photo = Image.open(SAMPLES[number % 2])
        width, top = photo.width - 4 * number, number * (photo.height - photo.width * 9 // 16) // DISTINCT
        photo.resize((1280, 720), box=(0, top, width, top + width * 9 // 16)).save(path, quality=90)
    return folder


def ms_for_each(count: int, work: Callable[[], object]) -> float:
    start = time.perf_counter()
    work()
    return (time.perf_counter() - start) * 1e3 / count


def command_ms(runner: Runner, count: int, *words: object) -> float:
    """For each image, of the whole process with its start, once its programs are in the cache."""
    command = [str(word) for word in (runner.command, *words, *runner.flags)]
    with open(runner.folder / "printed.txt", "w") as printed:
        return min(
            ms_for_each(count, lambda: subprocess.run(command, stdout=printed, check=True)) for _ in range(2)
        )


def of_result(result: Any) -> Detections:
    return {"boxes": result.boxes.xyxy, "labels": result.boxes.cls}


def measure_yolo(precision: Any, count: int, settings: Settings, runner: Runner) -> list[Row]:
    from yolo import seeded_yolo

    folder, results = photo_folder(runner.folder / "photos", count), runner.folder / "results.json"
    net = seeded_yolo("yolo11n", 640, runner.folder)
    model = Path(net.export(format="onnx", imgsz=640, device="cpu"))
    first = folder / "all" / "000000.jpg"
    report = runner.run(model, {"images": torch.rand(1, 3, 640, 640)}, precision).report
    expected = of_result(net.predict(first, rect=False, device="cpu")[0])
    fast = type(net)(net.ckpt_path)
    options = {"half": precision == "f16", "device": 0 if peer.DEVICE == "cuda" else "cpu"}
    in_half = of_result(fast.predict(first, rect=False, **options)[0]) if precision == "f16" else None

    def check(found: list[tuple[list[float], int]]) -> Check:
        boxes, labels = zip(*found, strict=True)
        return same_set({"boxes": torch.tensor(boxes), "labels": torch.tensor(labels)}, expected, in_half)

    ours = command_ms(runner, count, model, "-i", folder / "all", "--coco", results, "--precision", precision)
    rows = [row for row in json.loads(results.read_text()) if row["image_id"] == 0]
    corners = [([x, y, x + w, y + h], row["category_id"]) for row in rows for x, y, w, h in [row["bbox"]]]
    of_folder = Row(f"yolo11n, {count} JPEGs to COCO results", precision, *check(corners), report)
    predictor = clarinet.Predictor(model, device=runner.device, precision=precision, bgr=True)
    frame = np.ascontiguousarray(np.asarray(Image.open(first))[..., ::-1])
    of_array = Row(
        "yolo11n, one array",
        precision,
        *check([(each.box, each.label) for each in predictor.detect(frame)]),
        report,
    )
    if settings.timed:
        some = photo_folder(runner.folder / "some", min(count, 600)) / "all"
        peer_ms = ms_for_each(
            min(count, 600), lambda: sum(1 for _ in fast.predict(some, stream=True, **options))
        )
        of_folder.add_times(ours, {"predict": peer_ms})
        of_array.add_times(
            peer.median_ms(lambda: predictor.detect(frame)),
            {"predict": peer.median_ms(lambda: fast.predict(frame, **options))},
        )
    return [of_folder, of_array]


def measure_resnet(precision: Any, count: int, settings: Settings, runner: Runner) -> Row:
    folder, model = photo_folder(runner.folder / "photos", count), runner.folder / "resnet50.onnx"
    net = seeded_classifier("resnet50", [224, 224])
    export(net, torch.rand(1, 3, 224, 224), "torchscript", model)
    steps = [
        transforms.Resize(256),
        transforms.CenterCrop(224),
        transforms.ToTensor(),
        transforms.Normalize(MEAN, DEVIATION),
    ]
    data = torchvision.datasets.ImageFolder(folder, transforms.Compose(steps))
    images, theirs = torch.stack([data[i][0] for i in range(8)]), peer.deployed(net, precision)
    report = runner.run(model, {"x": images[:1]}, precision).report
    stated = clarinet.Preprocessing(224, 224, 0.875, MEAN, DEVIATION)
    described = clarinet.import_onnx(model, preprocessing=stated)
    paths = [path for path, _ in data.samples[:8]]
    # A level may round the other way, which a seeded net magnifies. So both sides get the same pixels.
    own = np.concatenate(
        [clarinet.preprocess(clarinet.load_image(path), described.inputs[0]) for path in paths]
    )
    is_fitted_alike = bool(np.abs(own - images.numpy()).max() < 1.01 / 255 / min(DEVIATION))
    images = torch.from_numpy(own)
    predictor = clarinet.Predictor(described, batch=8, device=runner.device, precision=precision)
    found = np.concatenate([each.outputs["y"] for each in predictor.predict(paths)])
    in_half = theirs(peer.on_device(images, precision)) if precision == "f16" else None
    row = Row(
        f"resnet50, {count} JPEGs", precision, *close(torch.from_numpy(found), net(images), in_half), report
    )
    row.agrees &= is_fitted_alike
    if settings.timed:
        (runner.folder / "names.txt").write_text("\n".join(f"class {i}" for i in range(1000)))
        flags = ["--size", 224, "--crop-fraction", 0.875, "--classes", runner.folder / "names.txt"]
        flags += ["--mean", ",".join(map(str, MEAN)), "--std", ",".join(map(str, DEVIATION))]
        ours = command_ms(runner, count, model, "-i", folder / "all", "--precision", precision, *flags)
        loader = torch.utils.data.DataLoader(
            data, 32, num_workers=len(os.sched_getaffinity(0)), pin_memory=True
        )
        theirs(peer.on_device(images.repeat(4, 1, 1, 1), precision))

        def classify() -> object:
            return torch.cat(
                [theirs(peer.on_device(batch, precision)).topk(5).indices for batch, _ in loader]
            ).cpu()

        row.add_times(ours, {"DataLoader": ms_for_each(count, classify)})
    return row


def measure_photos(_: str, settings: Settings, runner: Runner) -> list[Row]:
    count = 16_000 if settings.timed and peer.DEVICE == "cuda" else 8
    return [
        row
        for precision in settings.precisions
        for row in (
            *measure_yolo(precision, count, settings, runner),
            measure_resnet(precision, count, settings, runner),
        )
    ]
