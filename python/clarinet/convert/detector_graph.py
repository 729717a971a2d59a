"""A torchvision detector as ONNX: PyTorch exports its dense layers, and clarinet's stages join them."""

import io
import tempfile
import warnings
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

import onnx
import torch
from torchvision.models.detection import FasterRCNN
from torchvision.models.detection.image_list import ImageList
from torchvision.models.detection.ssd import SSD

from .. import import_onnx
from .stock_parts import changes

OPSET = 17
DETECTIONS = ["boxes", "scores", "labels", "images", "count"]


class UnsupportedError(ValueError):
    """The model has a part that the conversion would get wrong."""


def expect(holds: bool, message: str) -> None:
    if not holds:
        raise UnsupportedError(message)


class Part(torch.nn.Module):
    """Some of a model's layers, as a module that can be exported."""

    def __init__(
        self, net: torch.nn.Module, forward: Callable[[torch.Tensor], Sequence[torch.Tensor]]
    ) -> None:
        super().__init__()
        self.net, self.run = net, forward

    def forward(self, x: torch.Tensor) -> tuple[torch.Tensor, ...]:
        return tuple(self.run(x))


class Graph:
    def __init__(self, net: torch.nn.Module) -> None:
        self.net = net
        self.nodes: list[onnx.NodeProto] = []
        self.initialisers: list[onnx.TensorProto] = []
        self.outputs: dict[str, str] = {}

    def add(
        self, op: str, name: str, inputs: list[str], outputs: Sequence[str] = ("",), **attributes: Any
    ) -> list[str]:
        """Adds a node of clarinet's domain, and gives its outputs' names."""
        names = [f"{name}:{output}" for output in outputs]
        self.nodes.append(onnx.helper.make_node(op, inputs, names, name, domain="clarinet", **attributes))
        return names

    def constant(self, name: str, value: torch.Tensor) -> str:
        self.initialisers.append(onnx.numpy_helper.from_array(value.numpy(), name))
        return name

    def dense(
        self,
        name: str,
        x: str,
        example: torch.Tensor,
        forward: Callable[[torch.Tensor], Sequence[torch.Tensor]],
    ) -> list[str]:
        """Adds the layers that `forward` runs, for any batch, height and width."""
        file = io.BytesIO()
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")
            torch.onnx.export(
                Part(self.net, forward).eval(),
                (example,),
                file,
                input_names=["x"],
                dynamic_axes={"x": {0: "batch", 2: "height", 3: "width"}},
                opset_version=OPSET,
                dynamo=False,
            )
        part = onnx.compose.add_prefix_graph(onnx.load_from_string(file.getvalue()).graph, f"{name}:")
        self.nodes += [onnx.helper.make_node("Identity", [x], [f"{name}:x"]), *part.node]
        self.initialisers += part.initializer
        names = [f"{name}:output{index}" for index in range(len(part.output))]
        for output, numbered in zip(part.output, names, strict=True):
            self.nodes.append(onnx.helper.make_node("Identity", [output.name], [numbered]))
        return names

    def model(self, count: str, also_return: Sequence[str]) -> onnx.ModelProto:
        helper = onnx.helper
        returns = [helper.make_node("Identity", [value], [role]) for role, value in self.outputs.items()]
        image = helper.make_tensor_value_info(
            "image", onnx.TensorProto.FLOAT, ["batch", 3, "height", "width"]
        )
        outputs = [helper.make_empty_tensor_value_info(name) for name in [*self.outputs, *also_return]]
        model = helper.make_model(
            helper.make_graph(self.nodes + returns, "detector", [image], outputs, self.initialisers),
            opset_imports=[helper.make_opsetid("", OPSET), helper.make_opsetid("clarinet", 1)],
        )
        roles = {f"clarinet.role.{role}": role for role in self.outputs}
        helper.set_model_props(model, roles | {f"clarinet.count.{role}": count for role in self.outputs})
        return model


def floats(values: Sequence[float]) -> list[float]:
    return [float(value) for value in values]


def coding(coder: Any) -> dict[str, Any]:
    return {"weights": floats(coder.weights), "max_log_size": float(coder.bbox_xform_clip)}


def add_image(graph: Graph) -> list[str]:
    transform = graph.net.transform
    return graph.add(
        "ImageStage",
        "image",
        ["image"],
        ["padded", "size", "original_size"],
        mean=floats(transform.image_mean),
        deviation=floats(transform.image_std),
        min_size=transform.min_size[-1],
        max_size=transform.max_size,
        # torchvision gives the width first.
        fixed_size=transform.fixed_size and list(reversed(transform.fixed_size)),
        multiple=transform.size_divisible,
    )


def add_proposals(graph: Graph, padded: str, size: str, maps: list[str]) -> list[str]:
    rpn = graph.net.rpn
    sizes, ratios = rpn.anchor_generator.sizes, rpn.anchor_generator.aspect_ratios
    expect(len(set(map(tuple, ratios))) == 1, f"found the ratios {ratios}, expected the same on every level")
    expect(2 * len(sizes) == len(maps), f"found anchors for {len(sizes)} levels, expected {len(maps) // 2}")
    cells = map(rpn.anchor_generator.generate_anchors, sizes, ratios)
    # They keep the device and the type of the net's last run.
    held = zip(cells, rpn.anchor_generator.cell_anchors, strict=True)
    expect(
        all(torch.equal(made.to(kept), kept) for made, kept in held),
        "found cell_anchors that were changed, expected those of the generator's sizes and ratios",
    )
    return graph.add(
        "ProposalStage",
        "proposals",
        [padded, size, *maps],
        DETECTIONS,
        sizes=floats([size for level in sizes for size in level]),
        ratios=floats(ratios[0]),
        per_level=rpn.pre_nms_top_n(),
        most=rpn.post_nms_top_n(),
        iou_threshold=float(rpn.nms_thresh),
        least_score=float(rpn.score_thresh),
        min_size=float(rpn.min_size),
        **coding(rpn.box_coder),
    )


def add_rcnn(graph: Graph, padded: str, size: str) -> list[str]:
    net, heads = graph.net, graph.net.roi_heads
    expect(not heads.has_keypoint(), "found a keypoint head, expected boxes and masks only")
    example = torch.zeros(1, 3, 256, 256)

    def pyramid_of(x: torch.Tensor) -> dict[str, torch.Tensor]:
        maps = net.backbone(x)
        return dict(maps) if isinstance(maps, dict) else {"0": maps}

    def backbone(x: torch.Tensor) -> list[torch.Tensor]:
        maps = list(pyramid_of(x).values())
        logits, deltas = net.rpn.head(maps)
        return [*maps, *logits, *deltas]

    pyramid = pyramid_of(example)
    dense = graph.dense("backbone", padded, example, backbone)

    def pooled(name: str, pooler: Any, boxes: str, images: str) -> tuple[str, torch.Tensor]:
        """The node's output, and an example of it."""
        maps = {
            value: pyramid[key]
            for key, value in zip(pyramid, dense, strict=False)
            if key in pooler.featmap_names
        }
        strides = [example.shape[2] // level.shape[2] for level in maps.values()]
        levels = [stride.bit_length() - 1 for stride in strides]
        expect(
            levels == list(range(levels[0], levels[0] + len(levels))),
            f"found maps with the strides {strides}, expected each to be twice the one before",
        )
        [output] = graph.add(
            "PyramidRoiAlign",
            name,
            [boxes, images, "", *maps],
            preset="torchvision",
            pooled_h=pooler.output_size[0],
            pooled_w=pooler.output_size[1],
            min_level=levels[0],
            canonical_size=float(pooler.canonical_scale),
            canonical_level=pooler.canonical_level,
            sampling_ratio=pooler.sampling_ratio,
        )
        return output, torch.zeros(2, next(iter(maps.values())).shape[1], *pooler.output_size)

    proposals, _, _, proposal_images, proposal_count = add_proposals(
        graph, padded, size, dense[len(pyramid) :]
    )
    logits, deltas = graph.dense(
        "box_head",
        *pooled("box_features", heads.box_roi_pool, proposals, proposal_images),
        lambda x: heads.box_predictor(heads.box_head(x)),
    )
    found = graph.add(
        "RefinedBoxesStage",
        "detections",
        [logits, deltas, proposals, proposal_images, proposal_count, padded, size],
        DETECTIONS,
        **coding(heads.box_coder),
        iou_threshold=float(heads.nms_thresh),
        score_threshold=float(heads.score_thresh),
        max_detections=heads.detections_per_img,
    )
    if heads.has_mask():
        boxes, _, labels, images, _ = found
        masks = graph.dense(
            "mask_head",
            *pooled("mask_features", heads.mask_roi_pool, boxes, images),
            lambda x: [heads.mask_predictor(heads.mask_head(x))],
        )
        chosen = graph.add("SelectMasks", "masks/select", [*masks, labels])
        [graph.outputs["masks"]] = graph.add("Elementwise", "masks/sigmoid", chosen, function="sigmoid")
    return found


def add_ssd(graph: Graph, padded: str, size: str) -> list[str]:
    net = graph.net
    width, height = net.transform.fixed_size
    example = torch.zeros(1, 3, height, width)

    def dense(x: torch.Tensor) -> list[torch.Tensor]:
        heads = net.head(list(net.backbone(x).values()))
        return [heads["cls_logits"], heads["bbox_regression"]]

    [priors] = net.anchor_generator(
        ImageList(example, [(height, width)]), list(net.backbone(example).values())
    )
    return graph.add(
        "PriorBoxesStage",
        "detections",
        [*graph.dense("backbone", padded, example, dense), graph.constant("priors", priors), size],
        DETECTIONS,
        **coding(net.box_coder),
        iou_threshold=float(net.nms_thresh),
        score_threshold=float(net.score_thresh),
        min_size=0.0,
        top_k=net.topk_candidates,
        max_detections=net.detections_per_img,
        ties="by_group",
    )


@torch.no_grad()
def to_onnx(
    net: torch.nn.Module, paste_masks: bool = False, also_return: Sequence[str] = ()
) -> onnx.ModelProto:
    """`also_return` names values between the stages, such as "proposals:boxes", to compare them."""
    expect(
        isinstance(net, FasterRCNN | SSD),
        f"found {type(net).__name__}, expected Mask R-CNN, Faster R-CNN or SSD",
    )
    for change in changes(net):
        raise UnsupportedError(
            f"found {change}, expected torchvision's own: export this model with torch.onnx.export"
        )
    graph = Graph(net.eval())
    padded, size, original_size = add_image(graph)
    boxes, scores, labels, images, count = (add_ssd if isinstance(net, SSD) else add_rcnn)(
        graph, padded, size
    )
    [boxes] = graph.add("RescaledBoxesStage", "rescale", [boxes, size, original_size])
    if paste_masks:
        expect("masks" in graph.outputs, "found no mask head, expected one to paste masks")
        [graph.outputs["masks"]] = graph.add(
            "PasteMasks", "masks/paste", [graph.outputs["masks"], boxes, original_size]
        )
    graph.outputs = {"boxes": boxes, "labels": labels, "scores": scores, "images": images} | graph.outputs
    return graph.model(count, also_return)


def save(
    model: onnx.ModelProto, path: Path, class_names: Sequence[str] = (), half_weights: bool = False
) -> None:
    with tempfile.TemporaryDirectory() as folder:
        source = Path(folder, "detector.onnx")
        onnx.save(model, source)
        import_onnx(source, class_names=class_names, half_weights=half_weights).save(path)
