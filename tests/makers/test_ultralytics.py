"""Ultralytics' own exports, against its own predictor on the weights that they came from."""

import json
from pathlib import Path

import clarinet
import numpy as np
import onnx
import pytest
import torch
from comparing import FULL_SIZE, as_tensors, check_detections, operators_of, pairs, predictor_of
from ultralytics.utils import ops
from yolo import seeded_yolo

SIDE = 640 if FULL_SIZE else 128
QUICK = {
    "raw": ("yolo11n", {}),
    "masks, a batch of 2": ("yolo11n-seg", {"batch": 2}),
    "keypoints, own NMS, a batch of 2": ("yolo11n-pose", {"nms": True, "batch": 2}),
    "rotated": ("yolo11n-obb", {}),
    "end to end": ("yolo26n", {"nms": False}),
    "own NMS, free sizes": ("yolo11n", {"nms": True, "dynamic": True, "batch": 2}),
}
SLOW = {
    "own NMS": ("yolo11n", {"nms": True}),
    "free sizes": ("yolo11n", {"dynamic": True}),
    "half": ("yolo11n", {"half": True}),
    "keypoints": ("yolo11n-pose", {}),
    "masks, own NMS": ("yolo11n-seg", {"nms": True}),
    "masks, end to end": ("yolo26n-seg", {"nms": False}),
    "rotated, own NMS": ("yolo11n-obb", {"nms": True}),
    "v8": ("yolov8n", {}),
    "v12": ("yolo12n", {}),
    "RT-DETR": ("rtdetr-l", {}),
}


def exported(folder, config, **arguments):
    net = seeded_yolo(config, SIDE, folder)
    return net, Path(type(net)(net.ckpt_path).export(format="onnx", imgsz=SIDE, device="cpu", **arguments))


def maker_of(net, **options):
    nets = {"f32": net, "f16": type(net)(net.ckpt_path)}

    def predict(photo, precision):
        device = {"half": True, "device": 0} if precision == "f16" else {"device": "cpu"}
        result = nets[precision].predict(photo, imgsz=SIDE, **{"rect": False} | device | options)[0]
        if result.obb is not None:
            turned = result.obb.xywhr
            return {
                "boxes": ops.xywh2xyxy(turned[:, :4]),
                "labels": result.obb.cls,
                "scores": result.obb.conf,
                "angles": turned[:, 4],
            }
        found = {"boxes": result.boxes.xyxy, "labels": result.boxes.cls, "scores": result.boxes.conf}
        if result.keypoints is not None:
            found["keypoints"] = result.keypoints.data
        if net.task == "segment":
            found["masks"] = lambda row: (
                ops.scale_masks(result.masks.data[None, row : row + 1].float(), result.orig_shape)[0, 0] > 0.5
            ).numpy()
        return found

    return predict


@pytest.mark.parametrize("name", [*QUICK, *(SLOW if FULL_SIZE else [])])
def test_detections_are_the_makers(name, photos, tmp_path):
    config, arguments = (QUICK | SLOW)[name]
    net, model = exported(tmp_path, config, **arguments)
    options = {"rect": arguments.get("dynamic", False)} | (
        {"nms": False} if arguments.get("nms") is False else {}
    )
    # The maker cuts its masks to whole pixels of the input, which are several of the photo's.
    check_detections(model, photos, maker_of(net, **options), name, least_mask_share=0.85)
    assert [len(each) for each in predictor_of(model).detect([photos[0]] * 3)] == [
        len(predictor_of(model).detect(photos[0]))
    ] * 3


@pytest.mark.parametrize("arguments", [{}, {"nms": True}])
def test_thresholds_may_be_looser_than_the_exports(arguments, photos, tmp_path, run):
    net, model = exported(tmp_path, "yolo11n", **arguments)
    maker = maker_of(net, conf=0.15, iou=0.85, max_det=90)
    check_detections(
        model, photos, maker, "looser", score_threshold=0.15, iou_threshold=0.85, max_detections=90
    )
    operators, waits = operators_of(run, model)
    assert not waits and (arguments or operators.count("Elementwise") == 1)
    assert (operators.count("Attention"), operators.count("DecodeDistances"), operators.count("Softmax")) == (
        1,
        1,
        0,
    )


def test_a_classifier_crops_as_its_maker_does(photos, tmp_path):
    net, model = exported(tmp_path, "yolo11n-cls")
    for photo, found in zip(photos, predictor_of(model).predict(photos), strict=True):
        expected = net.predict(photo, imgsz=SIDE, device="cpu")[0].probs.data.numpy()
        assert np.abs(found.outputs["output0"][0] - expected).max() < 0.05 * expected.std()


def test_the_command_takes_photos_folders_and_tensors(photos, tmp_path, run):
    net, model = exported(tmp_path, "yolo11n")
    expected = predictor_of(model).detect(photos)
    done = run(f"run_model {model} -i {photos[1]} --draw out.png -o out --coco one.json")
    assert len(json.loads((tmp_path / "one.json").read_text())) == len(expected[1])
    assert f"{len(expected[1])} detections" in done.stdout, done.stderr
    assert clarinet.load_image(tmp_path / "out.png").shape == (720, 1280, 3)
    assert {path.stem for path in (tmp_path / "out").iterdir()} == {
        "output0",
        "boxes",
        "labels",
        "scores",
        "images",
    }

    np.save(tmp_path / "x.npy", np.zeros((1, 3, SIDE, SIDE), np.float32))
    run(f"run_model {model} -i x.npy -o own")
    assert [path.stem for path in (tmp_path / "own").iterdir()] == ["output0"]

    bare = onnx.load(model)
    del bare.metadata_props[:]
    onnx.save(bare, tmp_path / "bare.onnx")
    assert run("import_onnx bare.onnx told.clnet --head yolo").returncode == 0
    for source in (model, "told.clnet --batch 2"):
        assert run(f"run_model {source} -i {photos[0].parent} --coco found.json").returncode == 0
        rows = json.loads((tmp_path / "found.json").read_text())
        for number, detections in enumerate(expected):
            own = [row for row in rows if row["image_id"] == number]
            boxes = torch.tensor([row["bbox"] for row in own]).reshape(-1, 4)
            written = {
                "boxes": torch.cat([boxes[:, :2], boxes[:, :2] + boxes[:, 2:]], 1),
                "labels": torch.tensor([row["category_id"] for row in own]),
                "scores": torch.tensor([row["score"] for row in own]),
            }
            visible = (as_tensors(detections)["boxes"].view(-1, 2, 2).diff(dim=1) > 1).all(2).sum()
            assert len(own) == len(detections) and len(pairs(detections, written)) >= visible

    heads = "yolo, yolov5, yolox, detr, rtdetr, rfdetr"
    assert heads in run(f"run_model bare.onnx -i {photos[0]} --draw out.png").stderr
    assert heads in run(f"run_model bare.onnx -i {photos[0]} --head detr").stderr
    wrong = onnx.load(model)
    next(entry for entry in wrong.metadata_props if entry.key == "task").value = "pose"
    onnx.save(wrong, tmp_path / "wrong.onnx")
    assert heads in run(f"run_model wrong.onnx -i {photos[0]}").stderr
    assert run("run_model wrong.onnx -i x.npy").returncode == 0


def test_names_keep_their_quotes_and_letters(tmp_path):
    _, model = exported(tmp_path, "yolo11n")
    names = ["it's", 'a "b"', "both ' and \"", "猫", "back\\slash", "1: 2", "\xa0"] + [
        str(i) for i in range(73)
    ]
    changed = onnx.load(model)
    next(entry for entry in changed.metadata_props if entry.key == "names").value = str(
        dict(enumerate(names))
    )
    onnx.save(changed, model)
    assert clarinet.load(model).class_names == names
