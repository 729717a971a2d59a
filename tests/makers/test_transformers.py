"""Exports of Hugging Face's models, against their own processors."""

import copy
import json
import os

import clarinet
import numpy as np
import pytest
import torch
import transformers as t
from agreement import close
from comparing import FULL_SIZE, PRECISIONS, check_detections, operators_of, predictor_of
from PIL import Image
from yolo import give_statistics

SQUARE = {"height": 640, "width": 640} if FULL_SIZE else {"height": 128, "width": 128}
EDGES = (
    {"shortest_edge": 800, "longest_edge": 1333} if FULL_SIZE else {"shortest_edge": 96, "longest_edge": 150}
)
NAMES = {"id2label": {i: f"class {i}" for i in range(80 if FULL_SIZE else 10)}}


def small(**sizes):
    return {} if FULL_SIZE else sizes


RESNET = small(embedding_size=16, hidden_sizes=[16, 32, 32, 32], depths=[1] * 4, layer_type="basic")
VIT = small(hidden_size=32, num_hidden_layers=2, num_attention_heads=2, intermediate_size=64)
REAL_TIME = small(
    encoder_in_channels=[32] * 3,
    encoder_hidden_dim=32,
    encoder_ffn_dim=64,
    d_model=32,
    decoder_in_channels=[32] * 3,
    decoder_ffn_dim=64,
    decoder_layers=2,
    num_queries=100,
    encoder_attention_heads=2,
    decoder_attention_heads=2,
)
BACKBONE = small(backbone_config=t.RTDetrResNetConfig(out_indices=[2, 3, 4], **RESNET))
DETECTORS = {
    "detr": lambda: (
        t.DetrForObjectDetection(
            t.DetrConfig(
                backbone_config=t.ResNetConfig(out_features=["stage4"], **RESNET),
                **NAMES,
                **small(
                    d_model=32,
                    encoder_layers=1,
                    decoder_layers=1,
                    encoder_ffn_dim=64,
                    decoder_ffn_dim=64,
                    encoder_attention_heads=2,
                    decoder_attention_heads=2,
                ),
            )
        ),
        t.DetrImageProcessor(size=EDGES),
    ),
    "yolos": lambda: (
        t.YolosForObjectDetection(
            t.YolosConfig(
                **NAMES, **VIT or {"hidden_size": 192, "num_attention_heads": 3, "intermediate_size": 768}
            )
        ),
        t.YolosImageProcessor(size=EDGES),
    ),
    "rt_detr": lambda: (
        t.RTDetrForObjectDetection(t.RTDetrConfig(**NAMES, **REAL_TIME, **BACKBONE)),
        t.RTDetrImageProcessor(size=SQUARE),
    ),
    "rt_detr_v2": lambda: (
        t.RTDetrV2ForObjectDetection(t.RTDetrV2Config(**NAMES, **REAL_TIME, **BACKBONE)),
        t.RTDetrImageProcessor(size=SQUARE),
    ),
    "d_fine": lambda: (
        t.DFineForObjectDetection(t.DFineConfig(**NAMES, **REAL_TIME, **BACKBONE)),
        t.RTDetrImageProcessor(size=SQUARE),
    ),
}


class Outputs(torch.nn.Module):
    def __init__(self, net, names):
        super().__init__()
        self.net, self.names = net, names

    def forward(self, *inputs):
        found = self.net(*inputs)
        return tuple(found[name] for name in self.names)


def inputs_for(processor, photo):
    return processor(Image.open(photo).convert("RGB"), return_tensors="pt")["pixel_values"]


def redraw(net, images):
    """As initialised, these give all but constant outputs."""
    for name, module in net.eval().named_modules():
        if isinstance(module, torch.nn.Linear | torch.nn.Conv2d):
            # Weak branches keep the queries apart, and a deep net from being chaotic.
            gain = (
                0.3
                if name.endswith(("o_proj", "out_proj", "output_proj", "fc2", "dense"))
                or "bbox_embed" in name
                else 1
            )
            torch.nn.init.normal_(module.weight, 0, gain * module.weight[0].numel() ** -0.5)
        if isinstance(module, torch.nn.BatchNorm2d):
            module.train().momentum = 1.0
            module.weight.fill_(0.4)
            module.bias.normal_(0.3, 0.2)
    for name, value in net.named_parameters():
        if "query_position_embeddings" in name or "detection_tokens" in name:
            value.normal_(0, 3)
        if name.endswith("lambda1"):
            value.fill_(0.3)
    net(images)
    return net.eval()


def export(net, processor, inputs, outputs, folder, free=False):
    net.config.save_pretrained(folder)
    processor.save_pretrained(folder)
    (folder / "onnx").mkdir()
    names = ["pixel_values", "pixel_mask"][: len(inputs)]
    axes = {
        name: {0: "batch", x.dim() - 2: "height", x.dim() - 1: "width"}
        for name, x in zip(names, inputs, strict=True)
    }
    torch.onnx.export(
        Outputs(net, outputs).eval(),
        inputs,
        folder / "onnx/model.onnx",
        dynamo=False,
        opset_version=17,
        input_names=names,
        output_names=outputs,
        dynamic_axes=axes if free else None,
    )
    return folder / "onnx/model.onnx"


def runner_of(net, processor):
    nets = {"f32": net} | ({"f16": copy.deepcopy(net).cuda().half()} if "f16" in PRECISIONS else {})

    def run(photo, precision):
        images = inputs_for(processor, photo)
        return nets[precision](images.cuda().half() if precision == "f16" else images), [
            Image.open(photo).size[::-1]
        ]

    return run


def detector_of(net, processor):
    run = runner_of(net, processor)

    def predict(photo, precision):
        outputs, sizes = run(photo, precision)
        outputs.logits, outputs.pred_boxes = outputs.logits.float(), outputs.pred_boxes.float()
        return processor.post_process_object_detection(outputs, target_sizes=sizes)[0]

    return predict


def seeded_detector(name, photos):
    net, processor = DETECTORS[name]()
    images = inputs_for(processor, photos[0])
    redraw(net, torch.cat([images, images.flip(2), images.flip(3)]))
    if hasattr(net, "class_labels_classifier"):
        last = [
            module for module in net.class_labels_classifier.modules() if isinstance(module, torch.nn.Linear)
        ][-1]
        give_statistics(last, 0, 3)
        give_statistics(net.bbox_predictor.layers[-1], -0.5, 0.2)
    else:
        give_statistics(net.model.decoder.class_embed[-1], -3.5 if FULL_SIZE else -2, 1.3)
    net(images)
    return net, processor, images


@pytest.mark.parametrize("name", [name for name in DETECTORS if FULL_SIZE or name != "rt_detr_v2"])
def test_detections_are_the_processors(name, photos, tmp_path, run):
    net, processor, images = seeded_detector(name, photos)
    inputs = (images, torch.ones_like(images[:, 0]).long()) if name == "detr" else (images,)
    model = export(net, processor, inputs, ["logits", "pred_boxes"], tmp_path, free=name in ("detr", "yolos"))
    check_detections(model, photos, detector_of(net, processor), name)
    assert clarinet.load(model).class_names[3] == "class 3"
    if name not in ("detr", "yolos"):
        operators, waits = operators_of(run, model)
        assert not waits and "GridSample" not in operators
        assert operators.count("DeformableAttention") == net.config.decoder_layers
        # Its anchors hold the largest f32, which the retry of an overflow would hide.
        done = run(f"run_model {model} -i {photos[0]} --precision f16")
        assert done.returncode == 0 and "overflows" not in done.stderr, done.stderr


class Decoded(torch.nn.Module):
    """An export as the authors of RT-DETR and D-FINE make them."""

    def __init__(self, net):
        super().__init__()
        self.net = net

    def forward(self, images, sizes):
        found = self.net(images)
        centres, sides = found.pred_boxes.split(2, -1)
        boxes = torch.cat([centres - sides / 2, centres + sides / 2], -1) * sizes.repeat(1, 2)[:, None]
        _, queries, classes = found.logits.shape
        scores, places = found.logits.sigmoid().flatten(1).topk(queries)
        return places % classes, boxes.gather(1, (places // classes)[..., None].repeat(1, 1, 4)), scores


def test_the_authors_own_export_gets_its_sizes(photos, tmp_path):
    net, processor, images = seeded_detector("rt_detr", photos)
    torch.onnx.export(
        Decoded(net).eval(),
        (images, torch.tensor([[640, 480]])),
        tmp_path / "own.onnx",
        dynamo=False,
        opset_version=17,
        input_names=["images", "orig_target_sizes"],
        output_names=["labels", "boxes", "scores"],
    )
    check_detections(tmp_path / "own.onnx", photos, detector_of(net, processor), "the authors' RT-DETR")


@pytest.mark.skipif("TRAINED" not in os.environ, reason="TRAINED=1 downloads facebook/detr-resnet-50")
def test_trained_detr_finds_what_its_processor_finds(photos, tmp_path):
    net = t.AutoModelForObjectDetection.from_pretrained("facebook/detr-resnet-50").eval()
    processor = t.AutoImageProcessor.from_pretrained("facebook/detr-resnet-50")
    model = export(
        net, processor, (inputs_for(processor, photos[0]),), ["logits", "pred_boxes"], tmp_path, free=True
    )
    check_detections(model, photos, detector_of(net, processor), "trained DETR")


@pytest.mark.parametrize("kind", ["resnet", "vit", "deit"])
def test_a_classifier_gets_its_processors_pixels(kind, photos, tmp_path):
    side = 224 if FULL_SIZE else 64
    square = {"height": side, "width": side}
    net, processor = {
        "resnet": lambda: (
            t.ResNetForImageClassification(t.ResNetConfig(**NAMES, **RESNET)),
            t.ConvNextImageProcessor(size={"shortest_edge": side}, crop_pct=0.875),
        ),
        "vit": lambda: (
            t.ViTForImageClassification(t.ViTConfig(image_size=side, **NAMES, **VIT)),
            t.ViTImageProcessor(size=square),
        ),
        "deit": lambda: (
            t.DeiTForImageClassification(t.DeiTConfig(image_size=side, **NAMES, **VIT)),
            t.DeiTImageProcessor(size={"height": side * 8 // 7, "width": side * 8 // 7}, crop_size=square),
        ),
    }[kind]()
    images = torch.cat([inputs_for(processor, photo) for photo in photos])
    model = clarinet.load(export(redraw(net, images), processor, (images[:1],), ["logits"], tmp_path))
    ours = np.concatenate(
        [clarinet.preprocess(clarinet.load_image(photo), model.inputs[0]) for photo in photos]
    )
    level = 1 / 255 / min(processor.image_std)
    assert (
        np.abs(ours - images.numpy()).max() < 2.1 * level
        and np.abs(ours - images.numpy()).mean() < 0.02 * level
    )
    found = np.concatenate([each.outputs["logits"] for each in predictor_of(model, batch=2).predict(photos)])
    assert np.abs(found - net(images).logits.numpy()).max() < 0.02 * found.std()


def test_segformer_gives_a_class_for_each_pixel(photos, tmp_path, run):
    net = t.SegformerForSemanticSegmentation(
        t.SegformerConfig(
            **NAMES, **small(depths=[1] * 4, hidden_sizes=[8, 16, 40, 32], decoder_hidden_size=32)
        )
    )
    processor = t.SegformerImageProcessor(size={"height": 512, "width": 512} if FULL_SIZE else SQUARE)
    images = torch.cat([inputs_for(processor, photo) for photo in photos])
    give_statistics(redraw(net, images).decode_head.classifier, 0, 1)
    net(images)
    model, maker = export(net, processor, (images[:2],), ["logits"], tmp_path), runner_of(net, processor)
    for precision in PRECISIONS:
        for photo, found in zip(photos, predictor_of(model, precision).predict(photos), strict=True):
            expected = processor.post_process_semantic_segmentation(*maker(photo, "f32"))[0].numpy()
            share = (found.outputs["class_map"] == expected).mean()
            print(f"segformer {precision}: {share:.2%} of the pixels")
            assert len(np.unique(expected)) > 4 and share > (0.995 if precision == "f32" else 0.98)
    assert "% of the pixels  class " in run(f"run_model {model} -i {photos[2]} --draw out.png").stdout


def test_depth_anything_gives_a_depth_for_each_pixel(photos, tmp_path):
    backbone = t.Dinov2Config(
        out_indices=[1, 2, 3, 4], reshape_hidden_states=False, image_size=70, **VIT | {"num_hidden_layers": 4}
    )
    net = t.DepthAnythingForDepthEstimation(
        t.DepthAnythingConfig(
            **small(
                backbone_config=backbone,
                reassemble_hidden_size=32,
                neck_hidden_sizes=[8, 8, 16, 16],
                fusion_hidden_size=16,
                head_hidden_size=8,
            )
        )
    )
    side = 518 if FULL_SIZE else 70
    processor = t.DPTImageProcessor(
        size={"height": side, "width": side}, keep_aspect_ratio=True, ensure_multiple_of=14
    )
    images = inputs_for(processor, photos[0])
    give_statistics(redraw(net, images).head.conv3, 3, 1)
    net(images)
    maker = runner_of(net, processor)
    for photo in photos[:2]:
        # The trace keeps the output's size, though the input's is free.
        inputs = (inputs_for(processor, photo),)
        model = export(net, processor, inputs, ["predicted_depth"], tmp_path / photo.stem, free=True)
        for precision in PRECISIONS:
            found = predictor_of(model, precision).predict(photo)
            expected = processor.post_process_depth_estimation(*maker(photo, "f32"))[0][
                "predicted_depth"
            ].numpy()
            error = np.abs(found.outputs["depth_map"] - expected).max() / expected.std()
            print(f"depth_anything {precision}: error {error:.1e} of the deviation")
            assert error < (0.03 if precision == "f32" else 0.1)


@pytest.mark.parametrize("dynamo", [False, True])
def test_sams_position_bias_stays_inside_attention(dynamo, tmp_path, run):
    side = 1024 if FULL_SIZE else 96
    sizes = small(hidden_size=32, num_attention_heads=2, mlp_dim=64, output_channels=16, window_size=5)
    net = t.SamVisionModel(
        t.SamVisionConfig(image_size=side, num_hidden_layers=2, global_attn_indexes=[1], **sizes)
    )
    images = torch.randn(1, 3, side, side)
    for name, value in redraw(net, images).named_parameters():
        if "rel_pos" in name:
            value.normal_(0, 0.3)
    torch.onnx.export(
        Outputs(net, ["last_hidden_state"]).eval(),
        (images,),
        tmp_path / "sam.onnx",
        dynamo=dynamo,
        input_names=["x"],
        output_names=["y"],
    )
    nodes = json.loads(run("run_model sam.onnx --describe").stdout)
    assert [node["attributes"]["key_columns"] for node in nodes if node["op"] == "Attention"] == [
        net.config.window_size,
        side // 16,
    ]
    for precision in PRECISIONS:
        found = clarinet.Session(tmp_path / "sam.onnx", precision=precision).run({"x": images.numpy()})["y"]
        in_half = copy.deepcopy(net).cuda().half()(images.cuda().half())[0] if precision == "f16" else None
        check = close(torch.from_numpy(found), net(images)[0], in_half)
        print(f"sam {precision}: {check.figures}")
        assert check.agrees


def test_an_unknown_type_is_refused_for_photos_alone(photos, tmp_path, run):
    net, processor, images = seeded_detector("yolos", photos)
    model = export(net, processor, (images,), ["logits", "pred_boxes"], tmp_path)
    config = tmp_path / "config.json"
    config.write_bytes(
        b"\xef\xbb\xbf" + config.read_text().replace('"yolos"', '"other"').replace("\n", "\r\n").encode()
    )
    refusal = run(f"run_model {model} -i {photos[0]}").stderr
    assert "'other'" in refusal and "yolo, yolov5, yolox, detr, rtdetr, rfdetr" in refusal
    assert "detections" in run(f"run_model {model} -i {photos[0]} --head detr").stdout
    np.save(tmp_path / "x.npy", images.numpy())
    assert "pred_boxes: f32" in run(f"run_model {model} -i x.npy").stdout
