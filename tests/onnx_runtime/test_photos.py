"""The image pipeline against Pillow, torchvision and OpenCV, and the spellings that fuse."""

import io
import json

import clarinet
import cv2
import numpy as np
import onnx
import pytest
from models import assert_agree, device, imported, model_of, ours, theirs
from onnx.helper import make_node as node
from PIL import Image
from torchvision.transforms import CenterCrop, Compose, Resize

RANDOM = np.random.default_rng(0)
SIZES = [(75, 41), (30, 100), (11, 14), (24, 20), (301, 300)]


def resized(photo, width, height, kind=Image.BILINEAR):
    """Along x first, as PyTorch does and Pillow did until it began to choose."""
    return photo.resize((width, photo.height), kind).resize((width, height), kind)


def letterboxed(photo):
    size = np.round(np.array(photo.size) * min(20 / photo.width, 24 / photo.height)).astype(int)
    canvas = Image.new("RGB", (20, 24), (114,) * 3)
    canvas.paste(resized(photo, *size), tuple((canvas.size - size) // 2))
    return canvas


FLAGS = {
    "": lambda photo: resized(photo, 20, 24),
    "--filter bicubic": lambda photo: resized(photo, 20, 24, Image.BICUBIC),
    "--no-antialias --bgr": lambda photo: cv2.resize(np.asarray(photo), (20, 24))[..., ::-1],
    "--no-antialias --filter bicubic": lambda photo: cv2.resize(
        np.asarray(photo), (20, 24), interpolation=cv2.INTER_CUBIC
    ),
    "--fit letterbox": letterboxed,
    "--size 21 --crop-fraction 0.875": Compose([Resize(24), CenterCrop(21)]),
}


@pytest.mark.parametrize("flags", FLAGS)
def test_a_folder_gets_the_peers_pixels(flags, tmp_path, run):
    shape = ["n", 3, "h", "w"] if "--size" in flags else [2, 3, 24, 20]
    onnx.save(
        model_of([node("Identity", ["x"], ["y"])], {"x": np.float32(0)}, shapes={"x": shape}),
        tmp_path / "net.onnx",
    )
    (tmp_path / "photos").mkdir()
    photos = [Image.fromarray(RANDOM.integers(0, 256, (*size, 3), np.uint8)) for size in SIZES]
    for number, photo in enumerate(photos):
        photo.save(tmp_path / f"photos/{number}.png")
    done = run(f"run_model net.onnx -i photos -o out {flags} && import_onnx net.onnx net.clnet {flags}")
    assert done.returncode == 0, done.stderr
    for number, photo in enumerate(photos):
        found = np.load(tmp_path / f"out/{number}.png/y.npy")[0].transpose(1, 2, 0) * 255
        apart = np.abs(found - np.asarray(FLAGS[flags](photo)))
        assert apart.max() < 1.01 and apart.mean() < (0.25 if "crop" in flags else 0.03)
    frames = (
        clarinet.Session(clarinet.for_frames(clarinet.load(tmp_path / "net.clnet")), device=device())
        if "--size" in flags
        else None
    )
    if frames:
        np.testing.assert_array_equal(
            frames.run({"frame": np.asarray(photos[0])})["y"], np.load(tmp_path / "out/0.png/y.npy")
        )


@pytest.mark.parametrize("options", [{}, {"progressive": True}, {"subsampling": 0}])
def test_a_jpeg_has_pillows_pixels_unless_it_is_cut_short(options, tmp_path):
    file = io.BytesIO()
    Image.fromarray(RANDOM.integers(0, 256, (45, 67, 3), np.uint8)).save(file, "JPEG", **options)
    whole = file.getvalue()
    for contents in (whole, whole.replace(b"\xff\xdb", b"\0\0\xff\xdb", 1), whole + b"trailer"):
        (tmp_path / "a.jpg").write_bytes(contents)
        np.testing.assert_array_equal(clarinet.load_image(tmp_path / "a.jpg"), Image.open(file))
    for cut in (whole[:-900], whole[:100], whole.replace(b"\xff\xdb", b"\0\0\xff\xdb", 1)[:-900]):
        (tmp_path / "a.jpg").write_bytes(cut)
        with pytest.raises(clarinet.Error, match="a.jpg: found "):
            clarinet.load_image(tmp_path / "a.jpg")


@pytest.mark.parametrize("options", [{}, {"progressive": True}, {"subsampling": 0}, {"subsampling": 1}])
def test_a_crop_of_a_jpeg_is_that_of_all_its_pixels(options, tmp_path):
    model = model_of([node("Identity", ["x"], ["y"])], {"x": np.zeros((1, 3, 20, 20), np.float32)})
    steps = clarinet.Preprocessing(crop_fraction=0.6, filter=clarinet.Filter.bicubic)
    predictor = clarinet.Predictor(imported(model, preprocessing=steps), device=device())
    for _ in range(30):
        Image.fromarray(RANDOM.integers(0, 256, (*RANDOM.integers(1, 200, 2), 3), np.uint8)).save(
            tmp_path / "a.jpg", **options
        )
        of_file, of_array = predictor.predict([tmp_path / "a.jpg", clarinet.load_image(tmp_path / "a.jpg")])
        np.testing.assert_array_equal(of_file.outputs["y"], of_array.outputs["y"])


def normal(*shape):
    return RANDOM.normal(size=shape).astype(np.float32)


NUMBERS = {
    name: np.float32(value) for name, value in {"zero": 0, "three": 3, "six": 6, "slope": 1.702}.items()
}
CONV = node("Conv", ["x", "w"], ["c"])
RAMP = [CONV, node("Add", ["c", "three"], ["a"]), node("Clip", ["a", "zero", "six"], ["r"])]
FUSED = {
    "hard-swish": (["Conv"], [*RAMP, node("Mul", ["c", "r"], ["p"]), node("Div", ["p", "six"], ["y"])]),
    "hard-swish, divided first": (
        ["Conv"],
        [*RAMP, node("Div", ["r", "six"], ["p"]), node("Mul", ["p", "c"], ["y"])],
    ),
    "QuickGELU": (
        ["Conv"],
        [
            CONV,
            node("Mul", ["slope", "c"], ["a"]),
            node("Sigmoid", ["a"], ["s"]),
            node("Mul", ["c", "s"], ["y"]),
        ],
    ),
    "YOLO's attention": (
        ["Attention"],
        [
            node("Mul", ["x", "slope"], ["q"]),
            node("Transpose", ["q"], ["t"], perm=[0, 1, 3, 2]),
            node("MatMul", ["t", "x"], ["s"]),
            node("Softmax", ["s"], ["p"]),
            node("Transpose", ["p"], ["u"], perm=[0, 1, 3, 2]),
            node("MatMul", ["x", "u"], ["y"]),
        ],
    ),
    "C2f": (
        ["Conv"] * 3,
        [
            CONV,
            node("Split", ["c"], ["a", "b"], axis=1, num_outputs=2),
            node("Conv", ["b", "x2"], ["d"]),
            node("Concat", ["a", "b", "d"], ["e"], axis=1),
            node("Conv", ["e", "x3"], ["y"]),
        ],
    ),
}


@pytest.mark.parametrize("name", FUSED)
def test_a_spelling_costs_no_launch_of_its_own(name, tmp_path, run):
    operators, nodes = FUSED[name]
    inputs = {"x": normal(1, 16, 8, 9)}
    model = model_of(
        nodes,
        inputs,
        NUMBERS
        | {"w": normal(32, 16, 1, 1), "x2": normal(16, 16, 3, 3)[..., :1, :1], "x3": normal(16, 48, 1, 1)},
    )
    assert_agree(ours(model, inputs), theirs(model, inputs))
    imported(model).save(tmp_path / "net.clnet")
    assert run("run_model net.clnet --shape x=1x16x8x9 --profile trace.json").returncode == 0
    trace = json.loads((tmp_path / "trace.json").read_text())
    kernels = [event["name"] for event in trace["traceEvents"] if event["ph"] == "X"]
    reorders = [each["op"] for each in json.loads(run("run_model net.clnet --describe").stdout)].count(
        "Reorder"
    )
    assert len(kernels) - reorders == len(operators), kernels
