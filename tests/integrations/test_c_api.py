"""The C API through ctypes."""

import ctypes as c
import queue
from pathlib import Path

import clarinet
import numpy as np
import pytest
from models import model_of
from onnx import helper

OK, FILE, MODEL, INPUT, DEVICE, CAPACITY = range(6)
TYPES = [np.float32, np.float16, np.int64, np.int32, np.int8, np.uint8, np.bool_]
Callback = c.CFUNCTYPE(None, c.c_int, c.c_char_p, c.c_void_p)
size = c.c_size_t

lib = c.CDLL(str(next((Path(clarinet.__file__).parent / "lib").glob("libclarinet_c.so*"))))
lib.clarinet_last_error.restype = lib.clarinet_model_class_name.restype = c.c_char_p


class Tensor(c.Structure):
    _fields_ = [
        ("name", c.c_char_p),
        ("dtype", c.c_int32),
        ("rank", c.c_int32),
        ("shape", c.c_int64 * 8),
        ("data", c.c_void_p),
        ("bytes", size),
    ]


class Detection(c.Structure):
    _fields_ = [("box", c.c_float * 4), ("score", c.c_float), ("angle", c.c_float), ("label", c.c_int64)]


def tensors(**arrays):
    return (Tensor * len(arrays))(
        *(
            Tensor(name.encode(), TYPES.index(x.dtype), x.ndim, x.shape, x.ctypes.data, x.nbytes)
            for name, x in arrays.items()
        )
    )


def options(**pairs):
    texts = [str(each).encode() for pair in pairs.items() for each in pair]
    return (c.c_char_p * (len(texts) + 1))(*texts, None)


def made(function, *arguments, **pairs):
    handle = c.c_void_p()
    assert function(*arguments, options(**pairs), c.byref(handle)) == OK, lib.clarinet_last_error()
    return handle


def assert_fails(status, expected, text):
    assert status == expected and text in lib.clarinet_last_error().decode()


@pytest.fixture
def session():
    """Gives x[indices], and outlives its model."""
    inputs = {"x": np.zeros(4, np.float32), "indices": np.zeros(1, np.int64)}
    data = model_of(
        [helper.make_node("Gather", list(inputs), ["y"], "pick")], inputs, shapes={"indices": ["n"]}
    ).SerializeToString()
    model = made(lib.clarinet_model_from_bytes, data, size(len(data)))
    described = Tensor()
    assert lib.clarinet_model_input(model, size(1), c.byref(described)) == OK
    assert (described.name, described.dtype, described.shape[0], described.bytes) == (b"indices", 2, -1, 0)
    assert_fails(lib.clarinet_model_output(model, size(1), c.byref(described)), INPUT, "index 1")
    compiled = made(lib.clarinet_compile, model, precision="f32")
    handle = made(lib.clarinet_session_create, compiled, queues=1)
    lib.clarinet_model_release(model)
    lib.clarinet_compiled_release(compiled)
    yield handle
    lib.clarinet_session_release(handle)


X = np.float32([10, 11, 12, 13])


def test_outputs_go_into_the_callers_memory(session):
    indices, y = np.int64([3, 0, 1]), np.zeros(4, np.float32)
    outputs = tensors(y=y[:2])
    assert_fails(
        lib.clarinet_session_run(session, tensors(x=X, indices=indices), size(2), outputs, size(1)),
        CAPACITY,
        "'y'",
    )
    assert outputs[0].bytes == 12 and not y.any()
    assert lib.clarinet_session_run(session, tensors(x=X, indices=indices), size(2), outputs, size(1)) == OK
    assert outputs[0].shape[: outputs[0].rank] == [3] and y.tolist() == [13, 10, 11, 0]


def test_a_callback_gets_each_runs_status_and_may_start_the_next(session):
    y, events = np.zeros(1, np.float32), queue.Queue()
    outputs, pending = tensors(y=y), [np.int64([9]), np.int64([2])]

    def start(indices):
        assert (
            lib.clarinet_session_start(
                session, tensors(x=X, indices=indices), size(2), outputs, size(1), done, c.c_void_p(7)
            )
            == OK
        )

    @Callback
    def done(status, message, user):
        result = status, message.decode(), user, float(y[0])
        if pending:
            start(pending.pop(0))
        events.put(result)

    start(np.int64([1]))
    first, faulty, last = (events.get(timeout=60) for _ in range(3))
    assert (first, last) == ((OK, "", 7, 11), (OK, "", 7, 12))
    assert faulty[0] == INPUT and "'pick'" in faulty[1]


def test_every_mistake_is_a_status(session, shapes):
    handle = c.c_void_p(1)
    assert_fails(lib.clarinet_model_open(b"missing.onnx", None, c.byref(handle)), FILE, "missing.onnx")
    assert not handle
    assert_fails(
        lib.clarinet_model_from_bytes(b"not a model", size(11), None, c.byref(handle)), MODEL, "11 bytes"
    )
    assert_fails(lib.clarinet_compile(None, None, c.byref(handle)), INPUT, "null for the model")
    model = made(lib.clarinet_model_open, bytes(shapes / "shapes.clnet"))
    for pairs, status, text in [
        ({"precison": "f16"}, INPUT, "expected one of device, precision"),
        ({"cache_bytes": "1GB"}, INPUT, "a whole number"),
        ({"device": "none such"}, DEVICE, "none such"),
    ]:
        assert_fails(lib.clarinet_compile(model, options(**pairs), c.byref(handle)), status, text)
    lib.clarinet_model_release(model)
    indices = np.int64([0])
    for field, value, text in [
        ("bytes", 15, "15 bytes"),
        ("rank", 9, "rank 9"),
        ("data", None, "0 bytes"),
        ("name", b"z", "'z'"),
        ("dtype", 3, "i32"),
    ]:
        inputs = tensors(x=X, indices=indices)
        setattr(inputs[0], field, value)
        assert_fails(lib.clarinet_session_run(session, inputs, size(2), None, size(0)), INPUT, text)


def test_a_detector_gives_what_the_predictor_gives(shapes):
    model = made(lib.clarinet_model_open, bytes(shapes / "shapes.clnet"))
    detector = made(lib.clarinet_detector_create, model, score_threshold=0.5)
    expected = clarinet.Predictor(shapes / "shapes.clnet", score_threshold=0.5).detect(shapes / "scene.jpg")
    found, count = (Detection * 9)(), size()
    assert (
        lib.clarinet_detect_file(detector, bytes(shapes / "scene.jpg"), found, size(9), c.byref(count)) == OK
    )
    assert [(each.label, list(each.box)) for each in found[: count.value]] == [
        (each.label, list(each.box)) for each in expected
    ]
    assert lib.clarinet_model_class_name(model, c.c_int64(1)) == b"circle" and count.value == 4

    image = clarinet.load_image(shapes / "scene.jpg")
    padded = np.pad(image, [(0, 0), (0, 5), (0, 0)])
    frame = c.c_void_p(padded.ctypes.data), *map(c.c_int64, [*image.shape[:2], padded.strides[0]])
    assert lib.clarinet_detect_pixels(detector, *frame, found, size(2), c.byref(count)) == OK
    assert count.value == 2 and list(found[1].box) == list(expected[1].box)
    lib.clarinet_detector_release(detector)
    lib.clarinet_model_release(model)
