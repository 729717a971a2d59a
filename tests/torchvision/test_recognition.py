"""Small stock exports of detectors: each becomes the fused operators, and behaves as a converted one."""

import json
import subprocess

import numpy as np
import onnx
import pytest
import small_detectors
import torch
import toy
from onnx import numpy_helper
from onnx_peer import assert_same_rows, expected_of
from stock import export_detector
from torchvision.io import decode_image, write_png

KINDS = {
    "mask_rcnn": {"TopKPerLevel", "PyramidRoiAlign", "ProjectMasks", "PasteMasks"},
    "faster_rcnn": {"TopKPerLevel", "PyramidRoiAlign"},
    "keypoint_rcnn": {"TopKPerLevel", "PyramidRoiAlign", "Keypoints"},
    "retinanet": {"TopKPerLevel"},
    "fcos": {"TopKPerLevel"},
    "ssd": {"DecodeBoxes"},
}


def scene(height=192, width=256):
    return toy.scene(height, width, 6)[0]


def described(runner, model):
    return json.loads(
        subprocess.run([runner.command, model, "--describe"], capture_output=True, check=True).stdout
    )


@pytest.fixture
def stock(runner):
    """The trained Mask R-CNN."""
    export_detector(toy.trained(), scene(), 17, runner.folder / "stock.onnx")
    return runner.folder / "stock.onnx"


@pytest.mark.parametrize("opset", [11, 17])
@pytest.mark.parametrize("kind", KINDS)
def test_each_kind_runs_without_a_wait(runner, kind, opset):
    model = runner.folder / "stock.onnx"
    export_detector(small_detectors.seeded(kind), scene(), opset, model)
    assert {node["op"] for node in described(runner, model)} >= KINDS[kind] | {"BatchedNms"}
    for inputs in {"image": scene()}, {"image": scene(333, 201)}:
        result = runner.run(model, inputs, "f32")
        assert result.report["host_waits"] == 0
        assert_same_rows(result.outputs, expected_of(model, inputs))


def test_an_export_of_one_size_with_no_names_is_drawn(runner):
    model, photo, drawing = (runner.folder / name for name in ("stock.onnx", "photo.png", "drawn.png"))
    image = scene()
    torch.onnx.export(toy.trained(), (image[None],), model, dynamo=False, keep_initializers_as_inputs=True)
    write_png((255 * image).byte(), str(photo))
    subprocess.run([runner.command, model, "-i", photo, "--draw", drawing], check=True, capture_output=True)
    changed = (decode_image(str(drawing))[:3] != decode_image(str(photo))).any(0)
    masks = toy.trained()([image])[0]["masks"].amax((0, 1))
    assert changed[masks > 0.9].float().mean() > 0.95
    assert changed[masks == 0].float().mean() < 0.3


def test_thresholds_and_unpasted_masks(runner, stock):
    image, net = scene(), toy.trained()
    net.roi_heads.score_thresh, net.roi_heads.nms_thresh, net.roi_heads.detections_per_img = 0.01, 0.8, 33
    flags = ["--score-threshold=0.01", "--nms-iou=0.8", "--max-detections=33"]
    [expected] = net([image])
    assert len(expected["boxes"]) > len(toy.trained()([image])[0]["boxes"])
    assert_same_rows(runner.run(stock, {"image": image}, "f32", flags=flags).outputs, expected)
    net.transform.postprocess = lambda results, *_: results
    unpasted = runner.run(stock, {"image": image}, "f32", flags=[*flags, "--unpasted-masks"]).outputs
    assert_same_rows(unpasted, net([image])[0])


def test_an_image_is_not_normalised_twice(programs, runner, stock):
    command = [programs / "import_onnx", stock, runner.folder / "twice.clnet", "--mean", "0.5"]
    refusal = subprocess.run(command, capture_output=True, text=True, check=False)
    assert refusal.returncode == 1
    assert "normalises its image itself" in refusal.stderr


def test_half_weights_and_odd_names(runner, stock):
    model = onnx.load(stock)
    for tensor in model.graph.initializer:
        name, weights = tensor.name, numpy_helper.to_array(tensor)
        if weights.ndim == 4 and weights.size > 100:
            tensor.CopyFrom(numpy_helper.from_array(weights.astype(np.float16), f"权重/é:{name}"))
            model.graph.node.insert(
                0, onnx.helper.make_node("Cast", [tensor.name], [name], f"ü:{name}", to=1)
            )
    model.graph.output.reverse()
    onnx.save(model, stock)
    inputs = {"image": scene()}
    result = runner.run(stock, inputs, "f32")
    assert result.report["host_waits"] == 0
    assert_same_rows(result.outputs, expected_of(stock, inputs))


def test_a_batch_gives_the_single_runs(runner, stock):
    images = torch.stack([scene() for _ in range(3)])
    batched = runner.folder / "batch.onnx"
    names = [f"{name}{image}" for image in range(3) for name in ("boxes", "labels", "scores", "masks")]
    torch.onnx.export(
        toy.trained(), (images,), batched, dynamo=False, input_names=["images"], output_names=names
    )
    together = runner.run(batched, {"images": images}, "f32").outputs
    for index, image in enumerate(images):
        alone = runner.run(stock, {"image": image}, "f32").outputs
        assert_same_rows({name: together[f"{name}{index}"] for name in alone}, alone)


@pytest.mark.parametrize(
    ("op", "occurrence", "replacement", "fused"),
    [
        ("Exp", 0, "Softplus", "TopKPerLevel"),
        ("Floor", -2, "Ceil", None),
        ("Exp", -1, "Softplus", "ProjectMasks"),
        ("Sigmoid", -1, "Tanh", "ProjectMasks"),
    ],
)
def test_a_near_miss_takes_the_general_path(runner, stock, op, occurrence, replacement, fused):
    inputs = {"image": scene()}
    before = expected_of(stock, inputs)
    model = onnx.load(stock)
    [node for node in model.graph.node if node.op_type == op][occurrence].op_type = replacement
    onnx.save(model, stock)
    expected = expected_of(stock, inputs)
    assert any(not torch.equal(expected[name], before[name]) for name in before)
    nodes = described(runner, stock)
    assert any(node["host_waits"] for node in nodes)
    assert fused not in {node["op"] for node in nodes}
    assert_same_rows(runner.run(stock, inputs, "f32").outputs, expected)


def test_thresholds_never_reach_the_proposals(runner, stock):
    model = onnx.load(stock)
    [node for node in model.graph.node if node.op_type == "Exp"][-1].op_type = "Softplus"
    onnx.save(model, stock)
    command = [runner.command, stock, "--describe", "--nms-iou=0.1"]
    assert "recognised" in subprocess.run(command, capture_output=True, text=True, check=False).stderr
