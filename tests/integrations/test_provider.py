"""clarinet inside ONNX Runtime, against its CPU provider. SWEEP=1 adds every node test, and more exports."""

import os
import re
import warnings
from concurrent.futures import ThreadPoolExecutor

import clarinet.ort
import numpy as np
import onnxruntime
import pytest
from models import assert_agree, model_of, theirs
from onnx import TensorProto, helper
from write_node_tests import OPERATORS, collect_testcases, lacking_types, operators_of

SWEEP = os.environ.get("SWEEP", "0") != "0"
sweeps = pytest.mark.skipif(not SWEEP, reason="needs SWEEP=1")
node = helper.make_node


def session_of(model, alone=True, logs=False, **options):
    settings = clarinet.ort.add_provider(onnxruntime.SessionOptions(), **options)
    settings.log_severity_level = 1 if logs else 4
    settings.add_session_config_entry("session.disable_cpu_ep_fallback", str(int(alone)))
    given = model.SerializeToString() if hasattr(model, "graph") else model
    session = onnxruntime.InferenceSession(given, settings, enable_fallback=False)
    assert session.get_providers()[0] == clarinet.ort.get_ep_name()
    return session


def normal(*shape):
    return np.random.default_rng(shape).standard_normal(shape).astype(np.float32)


def test_node_tests_agree():
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        cases = [
            case
            for case in collect_testcases(None)
            if not re.search("expanded|training", case.name)
            and set(operators_of(case.model.graph)) <= OPERATORS
            and not any(lacking_types(case.model.graph))
        ]
    compared, faults = 0, []
    for case in cases[:: 1 if SWEEP else 25]:
        inputs = {
            each.name: np.asarray(value)
            for each, value in zip(case.model.graph.input, case.data_sets[0][0], strict=True)
        }
        try:
            expected = theirs(case.model, inputs)
            # Where the CPU provider departs from the standard, it is no judge.
            assert_agree(expected, [np.asarray(each) for each in case.data_sets[0][1]])
        except Exception:
            continue
        compared += 1
        try:
            assert_agree(session_of(case.model).run(None, inputs), expected)
        except Exception as error:
            faults.append(f"{case.name}: {str(error).strip()[:200]}")
    print(f"{compared} of {len(cases)} node tests compared; the rest were not drawn, or fail on the CPU")
    assert not faults and compared >= 15, "\n".join(faults)


def test_an_unsupported_node_in_the_middle_is_left(capfd):
    inputs = {"x": normal(5, 3, 3)}
    nodes = [
        node("Tanh", ["x"], ["first"]),
        node("Det", ["first"], ["middle"], "determinant"),
        node("ReduceSum", ["first", "axes"], ["sums"], keepdims=0),
        node("Mul", ["middle", "sums"], ["y"]),
    ]
    model = model_of(nodes, inputs, {"axes": np.int64([1, 2])})
    assert_agree(session_of(model, alone=False, logs=True).run(None, inputs), theirs(model, inputs))
    log = capfd.readouterr().err
    assert "'determinant' (Det) is left" in log and log.count(" runs on ") == 2


def test_doubles_at_the_border_are_left():
    inputs = {"x": normal(6).astype(np.float64)}
    nodes = [
        node("Neg", ["x"], ["a"]),
        node("Cast", ["a"], ["b"], to=TensorProto.FLOAT),
        node("Exp", ["b"], ["c"]),
        node("Cast", ["c"], ["y"], to=TensorProto.DOUBLE),
    ]
    model = model_of(nodes, inputs)
    assert_agree(session_of(model, alone=False).run(None, inputs), theirs(model, inputs))


@pytest.mark.parametrize("outer_read", ["x", "w"])
def test_free_sizes_and_control_flow_from_many_threads(outer_read):
    def branch(operator):
        return helper.make_graph(
            [node(operator, ["x", "w"], ["z"])],
            operator,
            [],
            [helper.make_tensor_value_info("z", TensorProto.FLOAT, None)],
        )

    runs = [{"x": normal(rows, 8), "flag": np.array(rows % 2 == 0)} for rows in range(1, 25)]
    nodes = [
        node("If", ["flag"], ["v"], then_branch=branch("Add"), else_branch=branch("Mul")),
        node("Max", ["v", outer_read], ["y"]),
    ]
    model = model_of(nodes, runs[0], {"w": normal(8)}, shapes={"x": ["rows", 8]})
    session = session_of(model, alone=outer_read == "x" or int(onnxruntime.__version__.split(".")[1]) >= 27)
    with ThreadPoolExecutor(6) as pool:
        for inputs, found in zip(
            runs * 4, pool.map(lambda inputs: session.run(None, inputs), runs * 4), strict=True
        ):
            assert_agree(found, theirs(model, inputs))


def test_options_apply_and_faults_are_statuses(tmp_path):
    inputs = {"x": normal(4, 64), "index": np.int64([1])}
    nodes = [node("MatMul", ["x", "w"], ["rows"]), node("Gather", ["rows", "index"], ["y"], "pick")]
    model = model_of(nodes, inputs, {"w": normal(64, 32)})
    session = session_of(model, precision="f16", cache_dir=tmp_path, device=0)
    [found], [expected] = session.run(None, inputs), theirs(model, inputs)
    assert 1e-5 < np.abs(found - expected).max() / expected.std() < 1e-2 and list(tmp_path.glob("*.program"))
    with pytest.raises(Exception, match="'pick'.*index outside"):
        session.run(None, inputs | {"index": np.int64([9])})
    np.testing.assert_array_equal(session.run(None, inputs)[0], found)
    for options, message in [
        ({"precision": "f8"}, "'f8', expected"),
        ({"colour": 1}, "option 'colour'"),
        ({"device": "none such"}, "no device"),
    ]:
        with pytest.raises(Exception, match=message):
            session_of(model, **options)


def check_taken_whole(path, inputs, capfd, agree=assert_agree):
    found = session_of(path, logs=True).run(None, inputs)
    [(nodes, waits)] = re.findall(r"as (\d+) nodes, and waits for the host at (\d+)", capfd.readouterr().err)
    agree(found, onnxruntime.InferenceSession(path).run(None, inputs))
    return int(nodes), int(waits)


def test_a_yolo_is_taken_whole(yolo, capfd):
    nodes, waits = check_taken_whole(yolo, {"images": np.abs(normal(1, 3, 128, 128)) / 3}, capfd)
    assert nodes < 150 and waits == 0


def test_a_mask_r_cnn_is_still_recognised(shapes, tmp_path, capfd):
    import toy
    from stock import export_detector

    image = toy.scene(96, 128, 3)[0]
    export_detector(toy.trained(), image, 17, tmp_path / "m.onnx")

    def same_detections(found, expected):
        assert len(expected[0]) > 0
        assert_agree(found[:3], expected[:3])
        assert (np.abs(found[3] - expected[3]) < 1e-2).mean() > 0.99

    nodes, waits = check_taken_whole(tmp_path / "m.onnx", {"image": image.numpy()}, capfd, same_detections)
    assert nodes < 200 and waits == 0


@sweeps
@pytest.mark.parametrize(
    "name",
    [
        "resnet18",
        "mobilenet_v2",
        "mobilenet_v3_small",
        "efficientnet_b0",
        "shufflenet_v2_x1_0",
        "convnext_tiny",
        "swin_t",
        "vit_b_32",
    ],
)
def test_a_classifier_is_taken_whole(name, tmp_path, capfd):
    import torch
    from classifiers import export, seeded_classifier

    x = torch.from_numpy(normal(2, 3, 224, 224))
    with torch.no_grad():
        export(seeded_classifier(name, [224, 224]), x, "torchscript", tmp_path / "m.onnx")
    check_taken_whole(tmp_path / "m.onnx", {"x": x.numpy()}, capfd)


@sweeps
def test_rapidocr_reads_the_same_text(monkeypatch):
    from PIL import Image, ImageDraw

    rapidocr = pytest.importorskip("rapidocr_onnxruntime")
    page = Image.new("RGB", (520, 160), "white")
    ImageDraw.Draw(page).text(
        (20, 20), "Fast boxes on any GPU\nInvoice 2027-0042", "black", font_size=40, spacing=24
    )
    expected, _ = rapidocr.RapidOCR()(np.array(page))
    monkeypatch.setattr(
        "rapidocr_onnxruntime.utils.infer_engine.InferenceSession", lambda path, **_: session_of(path)
    )
    found, _ = rapidocr.RapidOCR()(np.array(page))
    assert "2027-0042" in " ".join(line[1] for line in expected)
    assert [line[:2] for line in found] == [line[:2] for line in expected]
