"""Unedited ONNX exports against ONNX Runtime. The full-size ones are slow, and need FULL_SIZE=1."""

import os

import onnxruntime
import pytest
import torch
import torchvision
import toy
from agreement import close, same_set
from classifiers import export
from detectors import seed_weights
from seeding import calibrate_norms, scenes, standardise
from torchvision.ops import box_iou

full_size = pytest.mark.skipif(not os.environ.get("FULL_SIZE"), reason="needs FULL_SIZE=1")


def export_detector(net, image, opset, path):
    names = ["boxes", "labels", "scores"] if hasattr(net, "rpn") else ["boxes", "scores", "labels"]
    axes = {"image": {1: "height", 2: "width"}}
    torch.onnx.export(
        net,
        ([image],),
        path,
        dynamo=False,
        opset_version=opset,
        input_names=["image"],
        output_names=names,
        dynamic_axes=axes,
    )


def both_results(runner, model, inputs):
    session = onnxruntime.InferenceSession(model)
    results = session.run(None, {name: tensor.numpy() for name, tensor in inputs.items()})
    expected = {
        output.name: torch.from_numpy(result)
        for output, result in zip(session.get_outputs(), results, strict=True)
    }
    return runner.run(model, inputs, "f32").outputs, expected


def seed_dense_detector(net, image):
    """Scores spread about the threshold, and no activation fades to nothing."""
    calibrate_norms(
        net.backbone, net.transform([image, *scenes(3, list(image.shape[1:])).sigmoid()])[0].tensors
    )
    layers = [
        layer for layer in net.modules() if isinstance(layer, torch.nn.Conv2d) and layer.bias is not None
    ]
    for layer in layers:
        layer.bias.zero_()
    standardise(dict.fromkeys(layers, 1.0), [], lambda: net([image]))
    if hasattr(net, "center_sampling_radius"):
        # FCOS clamps its distances at 0, and boxes with no area cannot be matched by their overlap.
        net.head.regression_head.bbox_reg.bias += 4


@pytest.mark.parametrize("opset", [11, 17])
def test_the_trained_mask_rcnn(runner, opset):
    model = runner.folder / "stock.onnx"
    export_detector(toy.trained(), toy.scene(192, 256, 6)[0], opset, model)
    for height, width in (192, 256), (333, 201):
        ours, expected = both_results(runner, model, {"image": toy.scene(height, width, 6)[0]})
        assert len(ours["boxes"]) == len(expected["boxes"]) > 0
        order = box_iou(expected["boxes"], ours["boxes"]).argmax(1)
        for name in expected:
            torch.testing.assert_close(ours[name][order], expected[name], rtol=0, atol=0.01)


@full_size
@pytest.mark.parametrize(
    "name",
    [
        "maskrcnn_resnet50_fpn",
        "fasterrcnn_resnet50_fpn",
        "keypointrcnn_resnet50_fpn",
        "retinanet_resnet50_fpn",
        "fcos_resnet50_fpn",
        "ssd300_vgg16",
        "ssdlite320_mobilenet_v3_large",
    ],
)
def test_detectors(runner, name):
    net = torchvision.models.get_model(name, weights_backbone=None).eval()
    images = [scenes(1, size)[0].sigmoid() for size in ([480, 640], [500, 375])]
    (seed_weights if hasattr(net, "rpn") or name == "ssd300_vgg16" else seed_dense_detector)(net, images[0])
    model = runner.folder / "stock.onnx"
    export_detector(net, images[0], 17, model)
    for image in images:
        check = same_set(*both_results(runner, model, {"image": image}))
        assert check.agrees, check.figures


@full_size
@pytest.mark.parametrize("exporter", ["torchscript", "dynamo"])
@pytest.mark.parametrize("name", ["convnext_tiny", "swin_t", "vit_b_16", "deeplabv3_resnet50"])
def test_dense_models(runner, name, exporter):
    net = torchvision.models.get_model(name, **({"weights_backbone": None} if "deeplab" in name else {}))
    for parameter in net.parameters():
        if parameter.abs().max() < 1e-4:
            parameter.normal_(0, 0.1)
    calibrate_norms(net, scenes(4, [224, 224]))
    model, images = runner.folder / "stock.onnx", scenes(2, [224, 224])
    # Without gradients PyTorch would take a fused attention that the older exporter cannot write.
    with torch.enable_grad():
        export(net, images, exporter, model)
    ours, expected = both_results(runner, model, {"x": images})
    check = close(ours["y"], expected["y"])
    assert check.agrees, check.figures
