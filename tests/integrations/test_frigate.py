"""A client of Frigate's protocol against the server. FRAMES=10000 makes one test a long one."""

import contextlib
import json
import os
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor

import clarinet
import numpy as np
import psutil
import zmq
from models import model_of
from onnx import helper

SIDE = 64
node = helper.make_node


class Camera:
    def __init__(self, folder, milliseconds=200):
        self.socket = zmq.Context.instance().socket(zmq.REQ)
        self.socket.linger = 0
        self.socket.connect(f"ipc://{folder}/socket")
        self.milliseconds = milliseconds

    def ask(self, header, *data, milliseconds=30_000):
        self.socket.send_multipart(
            [header if isinstance(header, bytes) else json.dumps(header).encode(), *data]
        )
        assert self.socket.poll(milliseconds), "no answer in time"
        header, *rest = self.socket.recv_multipart()
        return json.loads(header) | (
            {"rows": np.frombuffer(rest[0], np.float32).reshape(20, 6)} if rest else {}
        )

    def send_model(self, data, name="model.onnx"):
        return self.ask({"model_data": True, "model_name": name}, data)

    def frame(self, tensor, kind):
        header = {"shape": tensor.shape, "dtype": tensor.dtype.name, "model_type": kind}
        return self.ask(header, tensor.tobytes(), milliseconds=self.milliseconds)

    def first_rows(self, tensor, kind):
        """While programs are built, each frame gets zeros, in time."""
        deadline = time.monotonic() + 300
        while (answer := self.frame(tensor, kind)).get("late") and time.monotonic() < deadline:
            assert not answer["rows"].any()
        assert answer.keys() == {"shape", "dtype", "rows"}, answer
        return answer["rows"]


# The tests share their cores with others, so they allow more than Frigate does unless they run long.
MILLISECONDS = 200 if "FRAMES" in os.environ else 2000


@contextlib.contextmanager
def serving(folder, *arguments):
    command = [
        sys.executable,
        "-m",
        "clarinet.frigate",
        "--endpoint",
        f"ipc://{folder}/socket",
        "--models",
        folder / "models",
    ]
    with open(folder / "log", "a") as log:
        server = subprocess.Popen([*command, "--timeout-ms", str(MILLISECONDS), *arguments], stderr=log)
    try:
        camera = Camera(folder, MILLISECONDS)
        camera.ask({"model_request": True, "model_name": "is it up?"})
        yield camera, psutil.Process(server.pid)
    finally:
        server.terminate()
        assert server.wait(120) == 0


def small_detector(kind):
    """One convolution, with the outputs of a model of this type."""
    random = np.random.default_rng(1)
    inputs = {"images": np.zeros((1, 3, SIDE, SIDE), np.float32)}
    strides = (8, 16, 32) if kind == "yolox" else (16,)
    constants = {
        f"w{each}": random.standard_normal((9, 3, each, each), np.float32) / each for each in strides
    }
    constants |= {
        "rows": np.int64([1, 9, -1]),
        "parts": np.int64([4, 5]),
        "side": np.float32(SIDE),
        "last": np.int64([2]),
    }
    nodes = [node("Conv", ["images", f"w{each}"], [f"map{each}"], strides=[each] * 2) for each in strides]
    nodes += [node("Reshape", [f"map{each}", "rows"], [f"rows{each}"]) for each in strides]
    nodes += [
        node("Concat", [f"rows{each}" for each in strides], ["all"], axis=2),
        node("Transpose", ["all"], ["raw"], perm=[0, 2, 1]),
        node("Split", ["raw", "parts"], ["deltas", "labels" if kind == "rfdetr" else "logits"], axis=2),
        node("Sigmoid", ["deltas"], ["dets"]),
    ]
    outputs = {"rfdetr": ["dets", "labels"], "dfine": ["labels", "boxes", "scores"]}.get(kind, ["y"])
    if kind == "yolox":
        nodes += [node("Sigmoid", ["raw"], ["y"])]
    elif kind == "dfine":
        inputs["orig_target_sizes"] = np.int64([[SIDE, SIDE]])
        nodes += [
            node("Concat", ["orig_target_sizes"] * 2, ["sizes"], axis=1),
            node("CastLike", ["sizes", "side"], ["factors"]),
            node("CumSum", ["dets", "last"], ["corners"]),
            node("Mul", ["corners", "factors"], ["large"]),
            node("Div", ["large", "four"], ["boxes"]),
            node("ArgMax", ["logits"], ["labels"], axis=2, keepdims=0),
            node("ReduceMax", ["logits", "last"], ["best"], keepdims=0),
            node("Sigmoid", ["best"], ["scores"]),
        ]
        constants["four"] = np.float32(4)
    elif kind == "yologeneric":
        nodes += [node("Mul", ["dets", "side"], ["boxes"]), node("Sigmoid", ["logits"], ["scores"])]
        nodes += [
            node("Concat", ["boxes", "scores"], ["both"], axis=2),
            node("Transpose", ["both"], ["y"], perm=[0, 2, 1]),
        ]
    return model_of(nodes, inputs, constants, outputs).SerializeToString()


def photo_and_rows(path, head, first_label=0, side=SIDE):
    """A tensor as Frigate prepares it, and the rows for what the predictor finds in its photo."""
    from yolo import SAMPLES

    photo = clarinet.load_image(SAMPLES[0])[300 : 300 + 4 * side : 4, 100 : 100 + 4 * side : 4]
    model = clarinet.import_onnx(path, head=head, preprocessing=clarinet.Preprocessing(side, side))
    found = [each for each in clarinet.Predictor(model).detect(photo) if each.label >= first_label][:20]
    assert len(found) >= 3
    rows = np.zeros((20, 6), np.float32)
    for row, each in zip(rows, found, strict=False):
        row[:] = (
            each.label - first_label,
            each.score,
            *np.clip(np.float32(each.box)[[1, 0, 3, 2]] / side, 0, 1),
        )
    return np.ascontiguousarray(clarinet.preprocess(photo, model.inputs[0])), rows


def test_each_type_gets_the_predictors_boxes(tmp_path, yolo):
    with serving(tmp_path) as (camera, _):
        for kind, head in {"yolox": "yolox", "dfine": "rtdetr", "rfdetr": "rfdetr"}.items():
            (tmp_path / "m.onnx").write_bytes(small_detector(kind))
            tensor, rows = photo_and_rows(tmp_path / "m.onnx", head, int(kind == "rfdetr"))
            assert camera.send_model(small_detector(kind), kind) == {
                "model_saved": True,
                "model_loaded": True,
            }
            np.testing.assert_allclose(camera.first_rows(tensor, kind), rows, atol=1e-3, err_msg=kind)
        tensor, rows = photo_and_rows(yolo, None, side=128)
        camera.send_model(yolo.read_bytes())
        np.testing.assert_allclose(
            camera.first_rows(np.moveaxis(tensor, 1, 3), "yologeneric"), rows, atol=1e-3
        )


def test_bad_messages_get_answers_and_names_stay_text(tmp_path):
    tensor, data = np.zeros((1, 3, SIDE, SIDE), np.float32), small_detector("yologeneric")
    frame = {"shape": tensor.shape, "dtype": "float32", "model_type": "yologeneric"}
    with serving(tmp_path, "--max-megabytes", "1") as (camera, _):
        assert "before any model" in camera.frame(tensor, "yologeneric")["error"]
        name = "../../outside\0\ud800.onnx"
        assert camera.ask({"model_request": True, "model_name": name}) == {
            "model_available": False,
            "model_loaded": False,
        }
        assert camera.send_model(data, name)["model_saved"]
        assert "ONNX model" in camera.send_model(data[:999], name)["error"]
        assert camera.ask({"model_request": True, "model_name": name}) == {
            "model_available": True,
            "model_loaded": True,
        }
        camera.first_rows(tensor, "yologeneric")
        for message, text in [
            ([b"\xff{"], "JSON object"),
            ([b"[" * 60_000], "JSON object"),
            ([frame, b"", b""], "3 parts"),
            ([frame, b"short"], "5 bytes"),
            ([frame, bytes(3 << 19)], "at most 1048576"),
            ([frame | {"model_type": "ssd"}, tensor.tobytes()], "yologeneric, yolox, dfine, rfdetr"),
            ([frame | {"dtype": "object"}, tensor.tobytes()], "dtype"),
            ([frame | {"shape": [1, 3, -64, -64]}, tensor.tobytes()], "shape"),
            ([frame | {"shape": [1, 3, 32, 128]}, tensor.tobytes()], "expected [1,3,64,64]"),
            ([frame | {"dtype": "uint8"}, bytes(tensor.size)], "input_dtype"),
            ([{"model_request": True, "model_name": 5}], "expected text"),
        ]:
            assert text in camera.ask(*message)["error"]
        camera.first_rows(tensor, "yologeneric")
    assert sorted(path.suffix for path in (tmp_path / "models").iterdir()) == [".json", ".onnx"]
    assert "13 messages refused" in (tmp_path / "log").read_text()


def test_eight_cameras_through_bad_messages_and_a_restart(tmp_path):
    (tmp_path / "m.onnx").write_bytes(small_detector("yologeneric"))
    tensor, rows = photo_and_rows(tmp_path / "m.onnx", "yolo")
    cameras = [Camera(tmp_path, MILLISECONDS) for _ in range(8)]

    def watch(camera):
        for number in range(int(os.environ.get("FRAMES", 800)) // 32 + 1):
            np.testing.assert_allclose(camera.frame(tensor, "yologeneric")["rows"], rows, atol=1e-3)
            assert number % 10 or "error" in camera.ask(b"noise")

    for is_first in True, False:
        with serving(tmp_path) as (camera, process), ThreadPoolExecutor(8) as pool:
            assert not is_first or camera.send_model(small_detector("yologeneric"))["model_loaded"]
            camera.first_rows(tensor, "yologeneric")
            list(pool.map(watch, cameras))
            before = process.memory_info().rss
            list(pool.map(watch, cameras))
            assert process.memory_info().rss - before < 4 << 20


def test_a_late_frame_is_answered_logged_and_counted(tmp_path):
    kind = "yologeneric"
    with serving(tmp_path, "--timeout-ms", "0.001") as (camera, _):
        camera.send_model(small_detector(kind))
        answer = camera.frame(np.ones((1, 3, SIDE, SIDE), np.float32), kind)
        assert answer["late"] and not answer["rows"].any()
    log = (tmp_path / "log").read_text()
    assert "(1 late so far)" in log and "0 frames answered, 1 late" in log
