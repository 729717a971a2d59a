"""Whole models through ONNX Runtime's quantiser. TRAINED=1 adds trained classifiers, which it downloads."""

import json
import os
import sys
from pathlib import Path

import clarinet
import numpy as np
import onnxruntime
import pytest
import torch
from onnxruntime import quantization
from PIL import Image
from test_ultralytics import exported
from yolo import SAMPLES

RECIPE = Path(__file__).resolve().parents[2] / "examples/python/quantise.py"


def test_the_recipe_keeps_a_yolos_head_and_decoding(photos, tmp_path, run):
    _, path = exported(tmp_path, "yolo11n")
    result = run(f"{sys.executable} {RECIPE} {path} {photos[0].parent} int8.onnx")
    assert result.returncode == 0, result.stderr
    # Random weights amplify every rounding, so many detections are lost.
    matched, _, _ = map(int, result.stdout.splitlines()[-1].split()[1:])
    assert matched >= 10, result.stdout

    nodes = json.loads(run("run_model int8.onnx --describe").stdout)
    assert sum(node.get("multiplies") == "i8" for node in nodes) >= 75 and len(nodes) < 250
    assert [node["outputs"][0]["dtype"] for node in nodes if node["op"] == "DecodeDistances"] == ["f32"]


@pytest.mark.skipif(not os.environ.get("TRAINED"), reason="needs TRAINED=1")
@pytest.mark.parametrize("name", ["resnet18.a1_in1k", "resnet50.a1_in1k"])
def test_a_trained_classifier_gives_onnx_runtimes_top_class(name, tmp_path):
    import timm

    torch.manual_seed(0)
    net = timm.create_model(name, pretrained=True).eval()
    transform = timm.data.create_transform(
        **timm.data.resolve_model_data_config(net), is_training=True, color_jitter=0, scale=(0.15, 1)
    )
    crops = [{"x": transform(Image.open(SAMPLES[i % 2])).numpy()[None]} for i in range(220)]
    torch.onnx.export(
        net, (torch.from_numpy(crops[0]["x"]),), tmp_path / "f32.onnx", dynamo=False, input_names=["x"]
    )

    class Reader(quantization.CalibrationDataReader):
        def get_next(self):
            return crops.pop() if len(crops) > 200 else None

    quantization.quantize_static(tmp_path / "f32.onnx", tmp_path / "int8.onnx", Reader(), per_channel=True)
    # By default, x86 runs the layers around each residual in floats, and so rounds in other places.
    in_integers = onnxruntime.SessionOptions()
    in_integers.add_session_config_entry("session.qdqisint8allowed", "1")
    sessions = [onnxruntime.InferenceSession(tmp_path / "int8.onnx", each) for each in (in_integers, None)]
    theirs, mixed = (np.concatenate([each.run(None, crop)[0] for crop in crops]) for each in sessions)
    session = clarinet.Session(tmp_path / "int8.onnx")
    ours = np.concatenate([next(iter(session.run(crop).values())) for crop in crops])
    same = [int((each.argmax(1) == ours.argmax(1)).sum()) for each in (theirs, mixed)]
    equal = int((ours == theirs).all(1).sum())
    print(f"{name}: of {len(crops)} crops, {equal} equal, {same[0]} with its top class, {same[1]} by default")
    assert same[0] >= 0.98 * len(crops) and len(set(theirs.argmax(1))) > 3
    assert equal >= 0.9 * len(crops)
