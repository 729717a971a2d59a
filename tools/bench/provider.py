"""What ONNX Runtime adds to a run, when clarinet is its execution provider."""

from pathlib import Path
from typing import Any

import clarinet
import clarinet.ort
import numpy as np
import onnxruntime
import peer
import torch
from classifiers import export, seeded_classifier
from results import Row, Settings
from runner import Runner
from seeding import scenes


def measure_model(name: str, model: Path, side: int, precision: Any, timed: bool, runner: Runner) -> Row:
    input_name = onnxruntime.InferenceSession(model).get_inputs()[0].name
    images = scenes(1, [side, side]).contiguous()
    report = runner.run(model, {input_name: images}, precision).report
    session = clarinet.Session(model, device=runner.device, precision=precision)
    options = clarinet.ort.add_provider(
        onnxruntime.SessionOptions(), device=runner.device, precision=precision
    )
    options.add_session_config_entry("session.disable_cpu_ep_fallback", "1")
    provided = onnxruntime.InferenceSession(model, options)
    inputs = {input_name: images.numpy()}
    (expected,) = session.run(inputs).values()
    error = float(np.abs(provided.run(None, inputs)[0] - expected).max() / expected.std())
    # ONNX Runtime's own rewrites may change where a half is rounded.
    allowed = 5e-2 if precision == "f16" else 1e-3
    row = Row(f"{name} as a provider", precision, error <= allowed, f"{error:.1e} from a Session's", report)
    if timed:
        turns = torch.tensor(
            [
                [
                    peer.median_ms(lambda: provided.run(None, inputs)),
                    peer.median_ms(lambda: session.run(inputs)),
                ]
                for _ in range(3)
            ]
        )
        through_provider, direct = turns.amin(0).tolist()
        row.add_times(through_provider, {"clarinet.Session": direct})
    return row


def measure_provider(_: str, settings: Settings, runner: Runner) -> list[Row]:
    from yolo import seeded_yolo

    resnet = runner.folder / "resnet50.onnx"
    export(seeded_classifier("resnet50", [224, 224]), scenes(1, [224, 224]), "torchscript", resnet)
    yolo = Path(seeded_yolo("yolo11n", 640, runner.folder).export(format="onnx", imgsz=640, device="cpu"))
    return [
        measure_model(name, model, side, precision, settings.timed, runner)
        for name, model, side in [("resnet50", resnet, 224), ("yolo11n", yolo, 640)]
        for precision in settings.precisions
    ]
