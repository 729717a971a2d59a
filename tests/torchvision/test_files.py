"""Files as NumPy, Pillow, ONNX and PyTorch save them, and results as pycocotools reads them."""

import json
import subprocess

import numpy as np
import onnx
import pytest
import torch
import toy
from PIL import Image
from pycocotools import mask as run_lengths
from pycocotools.coco import COCO
from pycocotools.cocoeval import COCOeval
from stock import export_detector


@pytest.fixture
def run(programs, tmp_path):
    def run(*arguments):
        command = [programs / "run_model", *arguments]
        return subprocess.run(command, cwd=tmp_path, capture_output=True, text=True, check=False)

    return run


def identity(path, names=("x",), prefix="", line_end="\n"):
    shape = [{"name": "n"}, {"size": 3}, {"size": 8}, {"size": 16}]
    graph = {
        "inputs": [{"name": name, "shape": shape} for name in names],
        "outputs": [{"name": f"same {name}", "value": name} for name in names],
    }
    path.write_text(prefix + json.dumps({"graphs": [graph]}, indent=1), newline=line_end)
    return path


def test_arrays_give_the_same_input_however_they_are_saved(run, tmp_path):
    x = np.random.default_rng(0).random((1, 3, 8, 16), np.float32)
    model = identity(tmp_path / "mödel.JSON", prefix="\ufeff", line_end="\r\n")
    np.save(tmp_path / "no batch.npy", np.asfortranarray(x[0].astype(">f8")))
    np.savez(tmp_path / "only.npz", x)
    np.savez_compressed(tmp_path / "named.npz", other=x + 1, x=x)
    onnx.save_tensor(onnx.numpy_helper.from_array(x), tmp_path / "input_0.pb")
    for name in "no batch.npy", "only.npz", "named.npz", "input_0.pb":
        assert run(model, "-i", name, "-o", name + ".out").stderr == ""
        np.testing.assert_array_equal(np.load(tmp_path / f"{name}.out/same x.npy"), x)
    run(identity(tmp_path / "two.json", ["x", "other"]), "-i", "named.npz", "-o", "two")
    np.testing.assert_array_equal(np.load(tmp_path / "two/same other.npy"), x + 1)


def test_photos_give_the_same_input_however_they_are_saved(run, tmp_path):
    colour = Image.new("RGB", (16, 8), (200, 100, 50))
    colour.paste((20, 180, 90), (8, 0, 16, 8))
    grey = colour.convert("L")
    exact = {"quality": 100, "subsampling": 0}
    forms = {
        "progressive.JPG": (colour, colour, exact | {"progressive": True}),
        "cmyk.jpeg": (colour.convert("CMYK"), colour, exact),
        "grey é.jpg": (grey, grey, exact),
        "alpha.PNG": (colour.convert("RGBA"), colour, {}),
        "palette.png": (colour.quantize(), colour, {}),
        "16 bits.png": (Image.fromarray(np.asarray(grey).astype(np.uint16) * 257), grey, {}),
    }
    (tmp_path / "photos").mkdir()
    for name, (saved, _, options) in forms.items():
        saved.save(tmp_path / "photos" / name, **options)
    assert run(identity(tmp_path / "m.json"), "-i", "photos", "-o", "out").returncode == 0
    for name, (_, clean, _) in forms.items():
        found = np.load(tmp_path / "out" / name / "same x.npy")[0].transpose(1, 2, 0)
        np.testing.assert_allclose(255 * found, np.asarray(clean.convert("RGB")), atol=2.01, err_msg=name)


def test_a_wrong_file_is_named_for_what_it_is(run, tmp_path):
    model = identity(tmp_path / "m.json")
    (tmp_path / "pointer.onnx").write_text(
        "version https://git-lfs.github.com/spec/v1\noid sha256:0\nsize 9\n"
    )
    (tmp_path / "page.clnet").write_text("<!DOCTYPE html><html></html>")
    torch.save({"w": torch.ones(2)}, tmp_path / "new.pt")
    torch.save({"w": torch.ones(2)}, tmp_path / "old.pth", _use_new_zipfile_serialization=False)
    np.save(tmp_path / "last.npy", np.ones((8, 16, 3), np.float32))
    np.savez(tmp_path / "two.npz", a=1, b=2)
    np.savez(tmp_path / "flipped.npz", np.zeros((1, 3, 8, 16), np.float32))
    whole = (tmp_path / "flipped.npz").read_bytes()
    (tmp_path / "flipped.npz").write_bytes(whole[:900] + b"\1" + whole[901:])
    (tmp_path / "cut.npy").write_bytes((tmp_path / "last.npy").read_bytes()[:-1])
    for arguments, words in [
        (["pointer.onnx"], "pointer.onnx: found a Git LFS pointer"),
        (["page.clnet"], "page.clnet: found a web page"),
        (["new.pt"], "new.pt: found a PyTorch checkpoint"),
        ([model, "-i", "old.pth"], "old.pth: found a PyTorch checkpoint"),
        ([model, "-i", "last.npy"], "its channels are last"),
        ([model, "-i", "two.npz"], "two.npz: found the arrays [a, b], expected 'x'"),
        ([model, "-i", "flipped.npz"], "flipped.npz: found a damaged array"),
        ([model, "-i", "cut.npy"], "it is cut short"),
    ]:
        finished = run(*arguments)
        assert (finished.returncode, finished.stderr.count("\n")) == (1, 1)
        assert words in finished.stderr


@pytest.mark.parametrize("kind", ["converted", "pasting export of one size"])
def test_a_folder_gives_coco_results(run, root, tmp_path, kind):
    model, flags = root / "examples/shapes/shapes.clnet", []
    if kind != "converted":
        model, flags = tmp_path / "stock.onnx", ["--category-ids", "0,10,20,30"]
        export_detector(toy.trained(), toy.scene(192, 256, 6)[0], 17, model, dynamic_axes={})
    (tmp_path / "photos/more").mkdir(parents=True)
    images, annotations = [], []
    for number, name in enumerate(["a.png", 'more/"b".PNG', "c.png"], 7):
        pixels, truth = toy.scene(288, 384, 4)
        # The export of one size takes the middle of each image, and scales it down.
        pixels, masks = (torch.nn.functional.pad(each, (40, 40)) for each in (pixels, truth["masks"]))
        if kind == "converted":
            pixels, masks = pixels[..., 40:-40], masks[..., 40:-40]
        Image.fromarray((255 * pixels).byte().permute(1, 2, 0).numpy()).save(tmp_path / "photos" / name)
        images.append({"id": number, "file_name": name, "height": 288, "width": pixels.shape[2]})
        for label, mask in zip(truth["labels"].tolist(), masks, strict=True):
            runs = run_lengths.encode(np.asfortranarray(mask.byte().numpy()))
            annotations.append(
                {
                    "id": len(annotations) + 1,
                    "image_id": number,
                    "category_id": 10 * label,
                    "iscrowd": 0,
                    "area": int(mask.sum()),
                    "bbox": run_lengths.toBbox(runs).tolist(),
                    "segmentation": runs | {"counts": runs["counts"].decode()},
                }
            )
    categories = [{"id": 10 * label, "name": name} for label, name in enumerate(toy.CLASSES)][1:]
    truths = {"info": {}, "images": images, "categories": categories, "annotations": annotations}
    (tmp_path / "truth.json").write_text(json.dumps(truths))
    (tmp_path / "photos/broken.jpg").write_text("no photo")
    (tmp_path / "photos/._a.png").write_text("a resource fork")

    finished = run(model, "-i", "photos", "--coco", "found.json", "--annotations", "truth.json", *flags)
    assert finished.returncode == 1
    assert "broken.jpg" in finished.stderr and "1 of 4 images failed" in finished.stderr
    truth = COCO(tmp_path / "truth.json")
    for measure in "bbox", "segm":
        evaluation = COCOeval(truth, truth.loadRes(str(tmp_path / "found.json")), measure)
        evaluation.evaluate()
        evaluation.accumulate()
        evaluation.summarize()
        assert evaluation.stats[2] > 0.8, f"{measure}: the average precision at an overlap of 0.75"


def test_a_profile_is_printed_and_traced(run, root, tmp_path):
    example = root / "examples/shapes"
    printed = run(example / "shapes.clnet", "-i", example / "scene.jpg", "--profile", "trace.json").stdout
    events = json.loads((tmp_path / "trace.json").read_text())["traceEvents"]
    assert f"{len(events)} launches take" in printed
    assert max(events, key=lambda event: event["dur"])["name"] in printed
    assert any(event["args"]["operations"] > 0 for event in events)
