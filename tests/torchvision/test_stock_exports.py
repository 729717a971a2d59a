"""Unedited ONNX exports against ONNX Runtime. The full-size ones are slow, and need FULL_SIZE=1."""

import os

import pytest
import small_detectors
import torch
import toy
from agreement import close, same_set
from classifiers import export, seeded_classifier
from onnx_peer import assert_same_rows, expected_of, in_order_of
from seeding import scenes
from stock import STOCK_DETECTORS, export_detector, seeded_detector

full_size = pytest.mark.skipif(not os.environ.get("FULL_SIZE"), reason="needs FULL_SIZE=1")


@pytest.mark.parametrize("with_nms", [False, True])
def test_a_yolo(runner, with_nms):
    model = runner.folder / "yolo.onnx"
    torch.onnx.export(
        (small_detectors.YoloWithNms if with_nms else small_detectors.Yolo)().eval(),
        (toy.scene(64, 64, 3)[0][None],),
        model,
        dynamo=False,
        input_names=["x"],
        output_names=["boxes", "scores", "labels"][: 2 + with_nms],
        dynamic_axes={"x": {0: "batch", 2: "height", 3: "width"}},
    )
    for batch, size in (1, [96, 128]), (1 if with_nms else 3, [160, 64]):
        inputs = {"x": scenes(batch, size)}
        ours, expected = runner.run(model, inputs, "f32").outputs, expected_of(model, inputs)
        if with_nms:
            assert_same_rows(ours, expected)
        else:
            assert all(close(ours[name], expected[name]).agrees for name in expected)


@full_size
@pytest.mark.parametrize("name", STOCK_DETECTORS)
def test_detectors(runner, name):
    images = [scenes(1, size)[0].sigmoid() for size in ([480, 640], [500, 375])]
    model = runner.folder / "stock.onnx"
    export_detector(seeded_detector(name, images[0]), images[0], 17, model)
    for image in images:
        result, expected = runner.run(model, {"image": image}, "f32"), expected_of(model, {"image": image})
        check = same_set(result.outputs, expected)
        assert check.agrees, check.figures
        assert result.report["host_waits"] == 0
        for output, values in in_order_of(expected, result.outputs).items():
            errors = (values - expected[output]).abs().reshape(len(values), -1).amax(1)
            # A pasted mask or a keypoint jumps by a pixel where its box rounds the other way.
            allowed = 1e-3 * expected["boxes"].std() if output in {"boxes", "keypoints"} else 0.05
            assert (errors <= allowed).float().mean() >= 0.9, output


@full_size
@pytest.mark.parametrize("exporter", ["torchscript", "dynamo"])
@pytest.mark.parametrize("name", ["convnext_tiny", "swin_t", "vit_b_16", "deeplabv3_resnet50"])
def test_dense_models(runner, name, exporter):
    net, model = seeded_classifier(name, [224, 224]), runner.folder / "stock.onnx"
    # Swin's windows and ViT's positions are written out for one image size.
    has_one_size = name in {"swin_t", "vit_b_16"}
    export(net, scenes(2, [224, 224]), exporter, model, free_axes=[0] if has_one_size else [0, 2, 3])
    for images in scenes(2, [224, 224]), scenes(3, [224, 224] if has_one_size else [160, 288]):
        check = close(
            runner.run(model, {"x": images}, "f32").outputs["y"], expected_of(model, {"x": images})["y"]
        )
        assert check.agrees, check.figures
