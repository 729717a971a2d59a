"""Whole detectors, and the head example, against torchvision."""

import subprocess
import sys

import numpy as np
import pytest
import torch
import toy
from agreement import same_set
from clarinet.convert import detector_graph
from detectors import measure_detector, seed_weights
from export import export
from results import Settings
from torchvision.io import decode_image
from torchvision.models.detection import FasterRCNN
from torchvision.models.detection.backbone_utils import resnet_fpn_backbone
from torchvision.ops import box_iou

#: Height, width, and the most shapes in each image of the batch.
BATCHES = [(192, 256, [6]), (375, 500, [8]), (333, 201, [5, 0, 7]), (90, 400, [3, 9]), (240, 240, [0])]


@pytest.fixture
def stored(root):
    return root / "examples/shapes/shapes.clnet"


def scenes(height, width, counts):
    return [toy.scene(height, width, count)[0] for count in counts]


def unpasted(net):
    """Makes torchvision leave the masks at 28x28."""
    finish = net.transform.postprocess

    def postprocess(results, *sizes):
        masks = [result.pop("masks") for result in results]
        return [result | {"masks": mask} for result, mask in zip(finish(results, *sizes), masks, strict=True)]

    net.transform.postprocess = postprocess
    return net


def joined(results):
    images = torch.cat([torch.full((len(result["boxes"]),), image) for image, result in enumerate(results)])
    return {name: torch.cat([result[name] for result in results]) for name in results[0]} | {"images": images}


def pairs(ours, expected):
    """For each expected detection, ours that overlaps it most. Scores near 1 may come in any order."""
    assert len(ours["boxes"]) == len(expected["boxes"])
    same = expected["labels"][:, None] == ours["labels"]
    if "images" in ours:
        same &= expected["images"][:, None] == ours["images"]
    overlaps = box_iou(expected["boxes"], ours["boxes"]) * same
    return overlaps.max(1) if len(overlaps) else (torch.zeros(0), torch.zeros(0, dtype=torch.long))


def assert_same(ours, expected):
    _, order = pairs(ours, expected)
    for name, tolerance in {"boxes": 0.01, "labels": 0, "scores": 1e-4, "masks": 2e-3}.items():
        if name in expected:
            torch.testing.assert_close(ours[name][order], expected[name], rtol=0, atol=tolerance)


@pytest.mark.parametrize(("height", "width", "counts"), BATCHES)
def test_stored_model_gives_torchvisions_detections(runner, stored, height, width, counts):
    images = scenes(height, width, counts)
    results = unpasted(toy.trained())(images)
    assert [len(result["boxes"]) > 0 for result in results] == [count > 0 for count in counts]
    expected, inputs = joined(results), {"image": torch.stack(images)}

    exact = runner.run(stored, inputs, "f32")
    assert_same(exact.outputs, expected)
    assert exact.report["host_waits"] == 0
    overlaps, _ = pairs(runner.run(stored, inputs, "f16").outputs, expected)
    assert (overlaps > 0.9).all()


def test_pasted_masks_and_changed_thresholds(runner, programs):
    net, images = toy.trained(), scenes(300, 410, [7, 4])
    model = runner.folder / "pasting.clnet"
    detector_graph.save(detector_graph.to_onnx(net, paste_masks=True), model)
    assert_same(runner.run(model, {"image": torch.stack(images)}, "f32").outputs, joined(net(images)))

    vars(net.roi_heads).update(score_thresh=0.002, nms_thresh=0.95, detections_per_img=12)
    expected = joined(net(images))
    assert len(expected["boxes"]) > 12 + 4, "the thresholds must let more through than the scenes hold"
    flags = ["--score-threshold", "0.002", "--nms-iou", "0.95", "--max-detections", "12"]
    assert_same(runner.run(model, {"image": torch.stack(images)}, "f32", flags=flags).outputs, expected)


def test_drawing_changes_only_the_detections_surroundings(programs, stored, tmp_path):
    scene, drawn = stored.with_name("scene.jpg"), tmp_path / "out.png"
    printed = subprocess.check_output(
        [programs / "run_model", stored, "-i", scene, "--draw", drawn], text=True
    )
    assert "4 detections" in printed and "triangle (3)" in printed
    changed = (decode_image(drawn).int() - decode_image(scene).int()).abs().amax(0) > 8
    assert changed[330, 190] and not changed[:70].any() and not changed[400:].any()


def test_head_example_matches_roi_heads(runner, programs):
    net, images, folder = toy.trained(), scenes(200, 260, [6, 4]), runner.folder / "head"
    vars(net.roi_heads).update(score_thresh=0.05, nms_thresh=0.5, detections_per_img=100)
    net.transform.postprocess = lambda results, *_: results
    expected = joined(net(images))
    assert len(expected["boxes"]) >= 4
    export(net, images, folder)

    def arrays(*names):
        return {name: torch.from_numpy(np.load(folder / f"{name}.npy")) for name in names}

    subprocess.run([programs / "mask_rcnn_head", folder], check=True)
    assert_same(arrays("boxes", "labels", "scores", "masks"), expected)
    inputs = arrays("p2", "p3", "p4", "p5", "proposals", "images", "image_size")
    assert_same(runner.run(folder / "head.clnet", inputs, "f32").outputs, expected)


def test_command_converts_a_checkpoint_with_its_own_classes_and_backbone(runner):
    [image] = scenes(120, 170, [5])
    net = FasterRCNN(
        resnet_fpn_backbone(backbone_name="resnet18", weights=None), 7, min_size=128, max_size=160
    )
    seed_weights(net, image)
    checkpoint, model = runner.folder / "epoch 3.pth", runner.folder / "own.clnet"
    torch.save(
        {"epoch": 3, "model": {f"module.{name}": value for name, value in net.state_dict().items()}},
        checkpoint,
    )
    command = [sys.executable, "-m", "clarinet.convert", "fasterrcnn", model, "--weights", checkpoint]
    command += ["--min-size", "128", "--max-size", "160", "--backbone"]

    wrong = subprocess.run([*command, "resnet50"], capture_output=True, text=True)
    assert wrong.returncode == 1 and "epoch 3.pth" in wrong.stderr and not model.exists()
    assert wrong.stderr.count("\n") == 1
    subprocess.run([*command, "resnet18"], check=True)
    check = same_set(runner.run(model, {"image": image[None]}, "f32").outputs, net([image])[0])
    assert check.agrees, check.figures


def test_a_changed_coder_is_converted_and_a_changed_method_refused(runner):
    net, [image] = toy.trained(), scenes(192, 256, [6])
    net.rpn.box_coder.weights, net.roi_heads.box_coder.bbox_xform_clip = (2.0, 1.5, 3.0, 2.0), 0.05
    detector_graph.save(detector_graph.to_onnx(net, paste_masks=True), runner.folder / "own.clnet")
    assert_same(
        runner.run(runner.folder / "own.clnet", {"image": image[None]}, "f32").outputs, joined(net([image]))
    )

    class OwnHeads(type(net.roi_heads)):
        def postprocess_detections(self, *arguments):
            return super().postprocess_detections(*arguments)

    net.roi_heads.__class__ = OwnHeads
    with pytest.raises(ValueError, match="its own postprocess_detections in roi_heads"):
        detector_graph.to_onnx(net)


def test_ssd300_agrees_stage_by_stage(runner):
    rows = measure_detector("ssd300_vgg16", Settings([1], [240, 350], ["f32"], [], False, False), runner)
    assert len(rows) == 4 and [row.check for row in rows if not row.agrees] == []
    assert rows[-1].report["host_waits"] == 0
