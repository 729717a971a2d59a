"""Single nodes of the ONNX domain `clarinet` against torchvision's and PyTorch's own operators."""

import onnx
import pytest
import torch
import torch.nn.functional as F
from torchvision import ops
from torchvision.models.detection._utils import BoxCoder
from torchvision.models.detection.anchor_utils import AnchorGenerator, DefaultBoxGenerator
from torchvision.models.detection.image_list import ImageList
from torchvision.models.detection.roi_heads import paste_masks_in_image
from torchvision.models.detection.ssd import SSD


@pytest.fixture
def node(runner):
    def run(op, *operands, outputs=1, **attributes):
        """A list is a constant, and None leaves an input out."""
        helper = onnx.helper
        names = ["" if operand is None else f"x{index}" for index, operand in enumerate(operands)]
        given = dict(zip(names, operands, strict=True))
        fed = {name: value for name, value in given.items() if torch.is_tensor(value)}
        results = [f"y{index}" for index in range(outputs)]
        graph = helper.make_graph(
            [helper.make_node(op, names, results, domain="clarinet", **attributes)],
            "test",
            [
                helper.make_tensor_value_info(
                    name, helper.np_dtype_to_tensor_dtype(value.numpy().dtype), value.shape
                )
                for name, value in fed.items()
            ],
            [helper.make_empty_tensor_value_info(name) for name in results],
            [
                helper.make_tensor(name, onnx.TensorProto.INT64, [len(value)], value)
                for name, value in given.items()
                if isinstance(value, list)
            ],
        )
        onnx.save(helper.make_model(graph), runner.folder / "node.onnx")
        found = runner.run(runner.folder / "node.onnx", fed, "f32").outputs
        return found["y0"] if outputs == 1 else [found[name] for name in results]

    return run


def assert_close(actual, expected):
    assert expected.std() > 0
    torch.testing.assert_close(actual, expected, rtol=0, atol=2e-4 * float(expected.std()))


def random_boxes(count, extent):
    centres, sides = (
        torch.rand(count, 2) * extent,
        extent * 2 ** (-5 * torch.rand(count, 1) + torch.rand(count, 2)),
    )
    return torch.cat([centres - sides / 2, centres + sides / 2], 1)


def test_torchvision_preset(node):
    maps = {str(level): torch.randn(2, 5, 512 >> level, 640 >> level) for level in range(2, 6)}
    exact = torch.tensor([[3, 5, 3 + side, 5 + side] for side in (112.0, 224.0, 448.0)])
    boxes = [random_boxes(60, 600), torch.cat([random_boxes(37, 600), exact])]
    images = torch.tensor([0] * 60 + [1] * 40)
    expected = ops.MultiScaleRoIAlign(list(maps), 7, 2)(maps, boxes, [(512, 640)] * 2)
    assert_close(
        node("PyramidRoiAlign", torch.cat(boxes), images, None, *maps.values(), preset="torchvision"),
        expected,
    )


def test_detectron2_preset(node):
    features, boxes = torch.randn(1, 5, 40, 50), random_boxes(50, 200)
    expected = ops.roi_align(features, [boxes], (3, 5), 0.25, 0, aligned=True)
    assert_close(
        node("PyramidRoiAlign", boxes, None, None, features, preset="detectron2", pooled_h=3, pooled_w=5),
        expected,
    )


def test_matterport_preset(node):
    features, corners = torch.randn(1, 5, 40, 50), torch.rand(20, 2, 2).sort(1).values
    ys, xs = (
        torch.lerp(corners[:, :1, axis], corners[:, 1:, axis], torch.linspace(0, 1, 7)) for axis in range(2)
    )
    grid = torch.stack(torch.broadcast_tensors(xs[:, None, :], ys[:, :, None]), -1)
    expected = F.grid_sample(features.expand(20, -1, -1, -1), 2 * grid - 1, align_corners=True)
    assert_close(
        node("PyramidRoiAlign", corners.flatten(1), None, None, features, preset="matterport"), expected
    )


@pytest.mark.parametrize("scale", [2, 3])
def test_upsampling(node, scale):
    x = torch.randn(2, 3, 4, 5)
    assert_close(
        node("Upsampling", x, scale=scale, sample_type="nearest"), F.interpolate(x, scale_factor=scale)
    )
    size = 2 * scale - scale % 2
    ramp = 1 - (torch.arange(size) - (size - 1) / 2).abs() / scale
    caffe = F.conv_transpose2d(x, ramp.outer(ramp).expand(3, 1, -1, -1), None, scale, scale // 2, groups=3)
    ours = node(
        "Upsampling",
        x,
        scale=scale,
        sample_type="bilinear",
        num_filter=3,
        with_activation=1,
        negative_slope=0.1,
    )
    assert_close(ours, F.leaky_relu(caffe, 0.1))


def test_anchors(node):
    image, maps = torch.zeros(1, 3, 100, 90), [torch.zeros(1, 1, 13, 12), torch.zeros(1, 1, 7, 6)]
    [expected] = AnchorGenerator(((32, 41), (64, 75)), ((0.5, 1, 3),) * 2)(
        ImageList(image, [(100, 90)]), maps
    )
    assert torch.equal(
        node("Anchors", image, None, *maps, sizes=[32.0, 41, 64, 75], ratios=[0.5, 1, 3]), expected
    )


def test_prior_box(node):
    image, features = torch.zeros(1, 3, 300, 300), torch.zeros(1, 1, 10, 10)
    [expected] = DefaultBoxGenerator([[2, 3]], scales=[0.33, 0.51], steps=[32])(
        ImageList(image, [(300, 300)]), [features]
    )
    priors = node(
        "PriorBox",
        features,
        image,
        min_sizes=99.0,
        max_sizes=153.0,
        aspect_ratios=[2, 3],
        step_w=32,
        step_h=32,
    )
    assert_close(300 * priors[0, 0].view(-1, 4), expected)


def test_decode_boxes(node):
    boxes, deltas = random_boxes(50, 200), 12 * torch.randn(50, 3, 4)
    expected = ops.clip_boxes_to_image(
        BoxCoder((10, 10, 5, 5)).decode(deltas.flatten(1), [boxes]), (150, 200)
    )
    assert_close(node("DecodeBoxes", boxes[:, None], deltas, [150, 200], weights=[10, 10, 5, 5]), expected)


def test_top_k_per_level(node):
    scores, deltas = torch.randn(2, 3, 60, 70), torch.randn(2, 12, 60, 70)
    best, _, numbers = node("TopKPerLevel", scores, deltas, outputs=3, k=300)
    expected = scores.permute(0, 2, 3, 1).flatten(1).topk(300)
    assert torch.equal(best[..., 0], expected.values)
    assert torch.equal(numbers[..., 0].long(), expected.indices)


def test_batched_nms(node):
    boxes, scores = random_boxes(9000, 300), torch.randperm(9000) / 9000
    kept = ops.batched_nms(boxes, scores, torch.arange(9000) % 3, 0.4)
    found, _, labels, _, count = node(
        "BatchedNms",
        boxes.view(1, -1, 3, 4),
        scores.view(1, -1, 3),
        outputs=5,
        iou_threshold=0.4,
        max_detections=9000,
    )
    assert torch.equal(found[: int(count)], boxes[kept])
    assert torch.equal(labels[: int(count)], kept % 3)


def test_detection_output(node):
    ssd = SSD.__new__(SSD)
    vars(ssd).update(
        box_coder=BoxCoder((10, 10, 5, 5)),
        score_thresh=0.2,
        topk_candidates=60,
        nms_thresh=0.45,
        detections_per_img=80,
    )
    priors, logits, deltas = random_boxes(500, 1), torch.randn(1, 500, 5), torch.randn(1, 500, 4)
    [expected] = ssd.postprocess_detections(
        {"cls_logits": logits, "bbox_regression": deltas}, [priors], [(1, 1)]
    )
    variances = torch.tensor([0.1, 0.1, 0.2, 0.2]).repeat(500)
    rows = node(
        "DetectionOutput",
        deltas.view(1, -1, 1, 1),
        logits.softmax(-1).view(1, -1, 1, 1),
        torch.stack([priors.flatten(), variances]).view(1, 2, -1, 1),
        num_classes=5,
        keep_top_k=80,
        top_k=60,
        nms_threshold=0.45,
        confidence_threshold=0.2,
        code_type="center_size",
        clip=1,
        order="by_score",
    )[0, 0]
    assert torch.equal(rows[:, 1].long(), expected["labels"])
    assert_close(rows[:, 3:], expected["boxes"])


def test_paste_masks(node):
    masks, boxes = torch.rand(20, 1, 28, 28), ops.clip_boxes_to_image(random_boxes(20, 150), (120, 150))
    assert_close(node("PasteMasks", masks, boxes, [120, 150]), paste_masks_in_image(masks, boxes, (120, 150)))
