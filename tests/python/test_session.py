import gc
import json
import pickle
import re
import shutil
import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor

import clarinet
import numpy as np
import pytest

TYPES = {"F32": "f4", "F16": "f2", "I64": "i8", "I32": "i4", "I8": "i1", "U8": "u1", "Bool": "?"}


@pytest.fixture
def transposer(tmp_path):
    def write(dtype="F32", rank=3):
        shape = [{"name": f"axis{axis}"} for axis in range(rank)]
        graph = {
            "inputs": [{"name": "x", "dtype": dtype, "shape": shape}],
            "nodes": [{"name": "turn", "op_type": "Transpose", "op": {}, "inputs": ["x"], "outputs": ["y"]}],
            "outputs": [{"name": "y"}],
        }
        path = tmp_path / "a mödel.json"
        path.write_text(json.dumps({"graphs": [graph]}))
        return path

    return write


def numbers(*shape):
    return np.arange(np.prod(shape), dtype=np.float32).reshape(shape)


@pytest.mark.parametrize("precision", ["f32", "f16"])
def test_python_and_run_model_give_the_same_bits(programs, detector, scene, image, tmp_path, precision):
    flags = ["--precision", precision, "--score-threshold", "0.3"]
    # A photo's steps make it another model, for which a GPU's tuning may choose other kernels.
    np.save(tmp_path / "image.npy", image)
    given = tmp_path / "image.npy" if clarinet.Device.best().is_gpu else scene
    subprocess.run([programs / "run_model", detector, "-i", given, "-o", tmp_path, *flags], check=True)
    outputs = clarinet.Session(detector, precision=precision, score_threshold=0.3).run({"image": image})
    assert list(outputs) == ["boxes", "labels", "scores", "images", "masks"] and len(outputs["boxes"]) == 5
    for name, array in outputs.items():
        expected = np.load(tmp_path / f"{name}.npy")
        assert (array.dtype, array.shape, array.tobytes()) == (
            expected.dtype,
            expected.shape,
            expected.tobytes(),
        )


@pytest.mark.parametrize("dtype", TYPES)
def test_every_type_passes(transposer, dtype):
    x = (numbers(2, 3, 4) % 5).astype(TYPES[dtype])
    np.testing.assert_array_equal(clarinet.Session(transposer(dtype)).run({"x": x})["y"], x.T, strict=True)


def test_strided_read_only_and_empty_arrays_and_dlpack(transposer):
    class OnlyDlpack:
        def __dlpack__(self, **options):
            return x.__dlpack__(**options)

        def __dlpack_device__(self):
            return x.__dlpack_device__()

    session = clarinet.Session(transposer())
    x = numbers(4, 5, 6)
    unaligned = np.frombuffer(b"." + x.tobytes(), np.float32, offset=1).reshape(x.shape)
    for view in [
        x[::-1, 1::2, ::-2],
        np.asfortranarray(x),
        np.broadcast_to(x[0, 0], (2, 3, 6)),
        x[:0],
        unaligned,
    ]:
        np.testing.assert_array_equal(session.run({"x": view})["y"], view.T, strict=True)
    np.testing.assert_array_equal(session.run({"x": OnlyDlpack()})["y"], x.T)
    assert clarinet.Session(transposer(rank=0)).run({"x": np.array(7, np.float32)})["y"] == 7


def test_outputs_outlive_the_next_run_and_the_session(transposer):
    session = clarinet.Session(transposer(rank=4), formats={"y": "byxf"}, sleeps=True)
    x = numbers(2, 3, 4, 5)
    first = session.run({"x": x})["y"]
    session.start({"x": -x})
    second = session.download()["y"]
    del session
    gc.collect()
    np.testing.assert_array_equal(first, x.T)
    np.testing.assert_array_equal(second, -x.T)
    assert first.flags.writeable and first.transpose(0, 2, 3, 1).flags.c_contiguous


def test_wrong_inputs_raise_and_the_next_run_works(transposer):
    session = clarinet.Session(transposer())
    x = numbers(2, 3, 4)
    for inputs, exception, message in [
        ({"x": x.astype("i4")}, clarinet.Error, "input 'x' holds i32, expected f32"),
        ({"x": x[0]}, clarinet.Error, "input 'x' has the shape [3,4]"),
        ({"x": x.reshape([1] * 8 + [-1])}, clarinet.Error, "rank 9"),
        ({"z": x}, clarinet.Error, "found an input called 'z', expected 'x'"),
        ({}, clarinet.Error, "input 'x' is missing"),
        ({"x": x.astype("f8")}, TypeError, "'x': found ndarray of float64, expected float32"),
        ({"x": x.astype(">f4")}, TypeError, "byte order"),
        ({"x": x.astype(object)}, TypeError, "of object"),
        ({"x": x.tolist()}, TypeError, "'x': found list"),
        ({"x": None}, TypeError, "'x': found NoneType"),
        ({0: x}, TypeError, "a name: found int"),
        (None, TypeError, "incompatible"),
    ]:
        with pytest.raises(exception, match=re.escape(message)):
            session.run(inputs)
    with pytest.raises((TypeError, AttributeError)):
        session.run(x)
    np.testing.assert_array_equal(session.run({"x": x})["y"], x.T)


def test_wrong_options_and_files_raise(transposer, tmp_path):
    path = transposer()
    for options, exception, message in [
        ({"precision": "half"}, ValueError, "expected one of model, f32, f16"),
        ({"precission": "f16"}, TypeError, "'precission'"),
        ({"queues": "two"}, TypeError, "queues='two'"),
        ({"queues": 0}, clarinet.Error, "0 queues"),
        ({"device": "no such chip"}, clarinet.Error, "no such chip"),
        ({"progress": lambda done, total: 1 / 0}, ZeroDivisionError, "zero"),
    ]:
        with pytest.raises(exception, match=message):
            clarinet.Session(path, **options)
    with pytest.raises(TypeError, match="compile"):
        clarinet.Session(clarinet.compile(path), precision="f16")
    with pytest.raises(clarinet.Error, match="gone.onnx") as raised:
        clarinet.Session(tmp_path / "gone.onnx")
    assert pickle.loads(pickle.dumps(raised.value)).kind == "file"
    path.write_bytes(path.read_bytes().replace(b'"turn"', b'"t\xffrn"').replace(b"{}", b'{"order": [0]}'))
    with pytest.raises(clarinet.Error) as raised:
        clarinet.load(path)
    assert (raised.value.kind, raised.value.node) == ("model", "t\ufffdrn")


def test_a_second_thread_in_a_session_raises(detector, image):
    """It could only get in while the first has let go of the GIL."""
    session = clarinet.Session(detector)
    expected = session.run({"image": image})["boxes"]
    refused = threading.Event()

    def work():
        for _ in range(200):
            try:
                np.testing.assert_array_equal(session.run({"image": image})["boxes"], expected)
            except clarinet.Error as error:
                assert "second thread" in str(error)
                refused.set()
            if refused.is_set():
                return

    with ThreadPoolExecutor(2) as pool:
        for done in [pool.submit(work), pool.submit(work)]:
            done.result()
    assert refused.is_set()
    np.testing.assert_array_equal(session.run({"image": image})["boxes"], expected)


def test_threads_share_a_compiled_model(detector, image):
    steps = []
    compiled = clarinet.compile(detector, progress=lambda done, total: steps.append(total - done))
    assert steps[-1] == 0

    def boxes(_):
        return clarinet.Session(compiled).run({"image": image})["boxes"].tolist()

    with ThreadPoolExecutor(3) as pool:
        assert list(pool.map(boxes, range(3))) == [boxes(0)] * 3


def test_frames_detections_and_profiles(detector, scene, image):
    model = clarinet.load(detector)
    session = clarinet.Session(clarinet.for_frames(model, clarinet.Pixels.bgr), profile=True)
    found = clarinet.detections_of(model, session.run({"frame": clarinet.load_image(scene)[..., ::-1]}))
    expected = clarinet.Session(model).run({"image": image})
    np.testing.assert_allclose([each.box for each in found], expected["boxes"], atol=1e-3)
    np.testing.assert_allclose(found[1].mask, expected["masks"][1].squeeze(), atol=1e-4)
    assert len(session.launch_times()) == session.statistics().launches > 0


def test_importing_needs_only_numpy():
    script = "import sys; before = set(sys.modules); import clarinet; print(*set(sys.modules) - before)"
    loaded = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True, check=True).stdout
    assert {name.split(".")[0] for name in loaded.split()} - sys.stdlib_module_names <= {"clarinet", "numpy"}


def test_the_manuals_code_runs(root, detector, scene, tmp_path):
    shutil.copy(detector, tmp_path / "maskrcnn.clnet")
    shutil.copy(scene, tmp_path / "photo.jpg")
    code = "".join(re.findall(r"```python\n(.*?)```", (root / "docs/python.md").read_text(), re.DOTALL))
    printed = subprocess.run([sys.executable, "-c", code], cwd=tmp_path, capture_output=True, text=True)
    assert "triangle" in printed.stdout, printed.stderr
    [text] = re.findall(r"```json\n(.*?)```", (root / "docs/model-format.md").read_text(), re.DOTALL)
    (tmp_path / "scale.json").write_text(text)
    assert clarinet.Session(tmp_path / "scale.json").run({"x": numbers(1, 2)})["y"].tolist() == [[0, 10]]


FORKING = """
import os, sys, numpy, clarinet
session = clarinet.Session(sys.argv[1])
if os.fork() == 0:
    image = {"image": numpy.zeros((1, 3, 64, 64), numpy.float32)}
    for work in (clarinet.Device.best, lambda: session.run(image), lambda: clarinet.Session(session.model)):
        try:
            work()
        except clarinet.Error as error:
            print(error)
    sys.exit()
sys.exit(os.waitstatus_to_exitcode(os.wait()[1]))
"""


def test_a_forked_child_is_told_to_spawn_and_can_exit(detector):
    printed = subprocess.check_output([sys.executable, "-c", FORKING, detector], text=True, timeout=600)
    assert printed.count("'spawn'") == 3
