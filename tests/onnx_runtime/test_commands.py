"""The commands lose no work and hide no mistake."""

import json
import shutil
from pathlib import Path

import clarinet
import numpy as np
import onnx
import pytest
from models import imported, model_of
from onnx.helper import make_node as node
from PIL import Image, ImageOps

SHAPES = Path(__file__).resolve().parents[2] / "examples/shapes"
COCO = "run_model shapes.clnet -i photos --coco out.json"


@pytest.fixture
def photos(tmp_path):
    shutil.copy(SHAPES / "shapes.clnet", tmp_path)
    (tmp_path / "photos").mkdir()
    shutil.copy(SHAPES / "scene.jpg", tmp_path / "photos/1.jpg")
    return tmp_path / "photos"


def save(path, nodes, x, constants=None, **options):
    onnx.save(model_of(nodes, {"x": x}, constants, **options), path)


def annotations(photos, category="circle", extra_width=0):
    width, height = Image.open(photos / "1.jpg").size
    image = {"id": 1, "file_name": "1.jpg", "width": width + extra_width, "height": height}
    (photos.parent / "a.json").write_text(
        json.dumps({"images": [image], "categories": [{"id": 7, "name": category}]})
    )


@pytest.mark.parametrize(
    "command",
    [
        "run_model shapes.clnet -i photos --coco ./a.json --annotations a.json",
        "run_model shapes.clnet -i photos --coco photos/1.jpg",
        "run_model shapes.clnet -i photos/1.jpg --report link",
        "run_model shapes.clnet -i photos/1.jpg --report r.json --profile r.json",
        "run_model m.onnx -i y.npy -o .",
        "run_model m.onnx -i y.npy --graphviz weights",
        "import_onnx m.onnx weights",
    ],
)
def test_no_output_replaces_an_input_or_another_output(run, photos, tmp_path, command):
    annotations(photos)
    (tmp_path / "link").symlink_to("shapes.clnet")
    x = np.ones(3, np.float32)
    np.save(tmp_path / "y.npy", x)
    model = model_of([node("Add", ["x", "w"], ["y"])], {"x": x}, {"w": x})
    onnx.save(model, tmp_path / "m.onnx", save_as_external_data=True, location="weights", size_threshold=0)

    def contents():
        return {path: path.read_bytes() for path in tmp_path.rglob("*") if path.is_file()}

    before, finished = contents(), run(command)
    assert (finished.returncode, contents()) == (1, before)
    assert "expected a file of its own" in finished.stderr


@pytest.mark.parametrize("option", ["--coco absent/out.json", "-o shapes.clnet/out"])
def test_an_output_that_cannot_be_written_is_found_before_the_run(run, photos, option):
    finished = run(f"run_model shapes.clnet -i photos --device none-of-them {option}")
    assert finished.returncode == 1 and "cannot" in finished.stderr


@pytest.mark.parametrize("signal", ["INT", "TERM"])
def test_a_stopped_folder_keeps_its_results(run, photos, tmp_path, signal):
    for number in range(2, 3000):
        (photos / f"{number}.jpg").symlink_to("1.jpg")
    until_started = "until [ -d each/10.jpg ] || ! kill -0 $!; do sleep 0.05; done"
    finished = run(f"{COCO} -o each & {until_started}; kill -{signal} $!; wait $!")
    assert (
        finished.returncode == 1
        and f"SIG{signal}" in finished.stderr
        and "out.partial.json" in finished.stderr
    )
    rows = json.loads((tmp_path / "out.partial.json").read_text())
    assert len(rows) == 4 * len(list((tmp_path / "each").iterdir())) > 0
    assert not (tmp_path / "out.json").exists()


def test_a_folder_whose_output_fails_keeps_its_results(run, photos, tmp_path):
    shutil.copy(photos / "1.jpg", photos / "2.jpg")
    (tmp_path / "each/2.jpg").mkdir(parents=True)
    (tmp_path / "each/2.jpg/boxes.npy").symlink_to("/dev/full")
    assert "out.partial.json" in run(f"{COCO} -o each").stderr
    assert 1 in {row["image_id"] for row in json.loads((tmp_path / "out.partial.json").read_text())}


def test_a_folder_reads_every_format_and_link_and_counts_the_rest(run, photos, tmp_path):
    (tmp_path / "elsewhere").mkdir()
    for name in ("a.jfif", "b.bmp", "c.webp", "d.tiff"):
        Image.open(photos / "1.jpg").save(tmp_path / "elsewhere" / name, quality=95 if name < "d" else None)
    (photos / "linked").symlink_to("../elsewhere")
    (photos / "circle").symlink_to(".")
    (photos / "notes.txt").write_text("")
    printed = run(COCO).stdout
    assert "2 skipped" in printed and "5 images" in printed
    assert len(json.loads((tmp_path / "out.json").read_text())) == 20


@pytest.mark.parametrize("name", ["a.png", "a.webp", "a.tiff", "a.jpg"])
def test_each_format_is_turned_upright(tmp_path, name):
    pixels = np.kron(np.arange(6).reshape(2, 3, 1) * 40, np.ones((8, 8, 3))).astype(np.uint8)
    for orientation in range(1, 9):
        image = Image.fromarray(pixels).convert("RGB" if name == "a.jpg" else "RGBA")
        image.putalpha(99) if image.mode == "RGBA" else None
        image.getexif()[0x0112] = orientation
        image.save(tmp_path / name, exif=image.getexif(), lossless=True)
        if name == "a.jpg":
            file = (tmp_path / name).read_bytes()
            (tmp_path / name).write_bytes(file[:2] + b"\xff\xfe\x00\x07hello" + file[2:])
        np.testing.assert_allclose(
            clarinet.load_image(tmp_path / name), np.asarray(ImageOps.exif_transpose(image))[..., :3], atol=3
        )


def test_annotations_that_cannot_be_these_are_errors(run, photos):
    annotations(photos, category="cat")
    assert "a.json: found no category" in run(f"{COCO} --annotations a.json").stderr
    annotations(photos, extra_width=1)
    finished = run(f"{COCO} --annotations a.json")
    assert finished.returncode == 1 and "1.jpg: the upright image is" in finished.stderr
    assert (
        "found 3 category ids, expected one for each of the 4" in run(f"{COCO} --category-ids 1,2,3").stderr
    )


def test_a_failed_write_to_standard_output_is_an_error(run):
    finished = run("run_model --list-devices > /dev/full")
    assert finished.returncode == 1 and "standard output" in finished.stderr


def test_class_names_must_fit_a_detector_and_be_utf_8(run, tmp_path):
    inputs = {"boxes": np.zeros((1, 5, 1, 4), np.float32), "scores": np.zeros((1, 5, 3), np.float32)}
    outputs = ["b", "s", "labels"]
    model = model_of([node("BatchedNms", list(inputs), outputs, domain="clarinet")], inputs, outputs=outputs)
    onnx.helper.set_model_props(model, {"clarinet.role.labels": "labels"})
    onnx.save(model, tmp_path / "m.onnx")
    for text, message in [
        (b"cat\ndog\n", "found 2 class names, expected the 3"),
        (b"none\nK\xe4fer\ndog\n", "UTF-8"),
    ]:
        (tmp_path / "names.txt").write_bytes(text)
        errors = run("import_onnx m.onnx m.clnet --classes names.txt").stderr
        assert "names.txt" in errors and message in errors


@pytest.mark.parametrize(("last", "shown"), [("Sigmoid", "71.1%"), ("Identity", "66.8%")])
def test_only_logits_get_a_softmax(run, tmp_path, last, shown):
    x = np.float32([[0.9, 0.2]])
    save(
        tmp_path / "m.onnx",
        [node("MatMul", ["x", "w"], ["t"]), node(last, ["t"], ["y"])],
        x,
        {"w": np.eye(2, dtype=np.float32)},
    )
    np.save(tmp_path / "x.npy", x)
    (tmp_path / "names.txt").write_text("a\nb\n")
    assert (
        f"{shown}  a"
        in run("import_onnx m.onnx m.clnet --classes names.txt && run_model m.clnet -i x.npy").stdout
    )


def test_a_photo_is_one_grey_image_of_a_batch_and_bytes_take_no_mean():
    model = model_of(
        [node("Identity", ["x"], ["y"])], {"x": np.zeros((1, 28, 28), np.uint8)}, shapes={"x": ["N", 28, 28]}
    )
    grey = clarinet.preprocess(np.full((28, 28, 3), [255, 0, 0], np.uint8), imported(model).inputs[0])
    assert grey.shape == (1, 28, 28) and (grey == 76).all()
    with pytest.raises(clarinet.Error, match="which holds u8"):
        imported(model, preprocessing=clarinet.Preprocessing(mean=[0.5]))


def test_an_allocation_past_a_cap_on_memory_is_an_error(run, tmp_path):
    if clarinet.Device.best().is_gpu:
        pytest.skip("the cap does not bind a GPU's memory")
    nodes = [
        node("Expand", ["x", "shape"], ["wide"]),
        node("CumSum", ["wide", "axis"], ["sums"]),
        node("ReduceMax", ["sums"], ["y"]),
    ]
    save(tmp_path / "m.onnx", nodes, np.ones(1, np.float32), {"shape": [2**14, 2**14], "axis": np.int64(0)})
    finished = run("ulimit -v 2500000; POCL_MAX_PTHREAD_COUNT=2 run_model m.onnx --shape 1")
    assert finished.returncode == 1 and "out of memory" in finished.stderr
