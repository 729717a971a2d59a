"""Files from ONNX Runtime's own quantisers, against its results for them."""

import json

import clarinet
import numpy as np
import onnx
import onnxruntime
import pytest
from models import assert_agree, model_of, ours, theirs
from onnx import TensorProto, helper, numpy_helper
from onnxruntime import quantization
from onnxruntime.quantization import QuantFormat, QuantType

node = helper.make_node


def normal(*shape, scale=1.0):
    return (np.random.default_rng(shape).standard_normal(shape) * scale).astype(np.float32)


def network():
    """A stem, a residual block, SiLU, a depthwise layer, a concatenation and a classifier."""
    same = {"pads": [1, 1, 1, 1]}
    nodes = [
        node("Conv", ["x", "w0", "b0"], ["stem"], strides=[2, 2], **same),
        node("Relu", ["stem"], ["active"]),
        node("MaxPool", ["active"], ["pooled"], kernel_shape=[2, 2], strides=[2, 2]),
        node("Conv", ["pooled", "w1", "b0"], ["branch"], **same),
        node("Add", ["branch", "pooled"], ["sum"]),
        node("Conv", ["sum", "w2"], ["linear"]),
        node("Sigmoid", ["linear"], ["gate"]),
        node("Mul", ["linear", "gate"], ["silu"]),
        node("Conv", ["silu", "w3", "b0"], ["each"], group=16, **same),
        node("Concat", ["each", "silu"], ["map"], axis=1),
        node("GlobalAveragePool", ["map"], ["mean"]),
        node("Flatten", ["mean"], ["flat"]),
        node("Gemm", ["flat", "w4", "b4"], ["y"], transB=1),
    ]
    shapes = {
        "w0": (16, 3, 3, 3),
        "w1": (16, 16, 3, 3),
        "w2": (16, 16, 1, 1),
        "w3": (16, 1, 3, 3),
        "w4": (24, 32),
    }
    weights = {name: normal(*shape, scale=np.prod(shape[1:]) ** -0.5) for name, shape in shapes.items()}
    inputs = {"x": normal(2, 3, 24, 28)}
    model = model_of(nodes, inputs, weights | {"b0": normal(16), "b4": normal(24)}, ("y", "map"))
    return onnx.shape_inference.infer_shapes(model), inputs


class Calibration(quantization.CalibrationDataReader):
    def __init__(self, inputs):
        self.left = [inputs]

    def get_next(self):
        return self.left.pop() if self.left else None


STATIC = {
    "pairs": {},
    "pairs by channel, u8": {"per_channel": True, "activation_type": QuantType.QUInt8},
    "pairs, u8 weights": {"activation_type": QuantType.QUInt8, "weight_type": QuantType.QUInt8},
    "pairs, float weights": {
        "per_channel": True,
        "extra_options": {"AddQDQPairToWeight": True, "QuantizeBias": False, "ActivationSymmetric": True},
    },
    "operators": {
        "quant_format": QuantFormat.QOperator,
        "activation_type": QuantType.QUInt8,
        "per_channel": True,
        # Without VNNI, ONNX Runtime's products of u8 and whole s8 weights saturate.
        "reduce_range": True,
    },
}


def quantised(folder, kind):
    model, inputs = network()
    onnx.save(model, folder / "float.onnx")
    if kind in STATIC:
        quantization.quantize_static(
            folder / "float.onnx", folder / "q.onnx", Calibration(inputs), **STATIC[kind]
        )
    else:
        quantization.quantize_dynamic(folder / "float.onnx", folder / "q.onnx", weight_type=QuantType[kind])
    return onnx.load(folder / "q.onnx"), inputs


@pytest.mark.parametrize("kind", [*STATIC, "QUInt8"])
def test_a_quantised_network_agrees(kind, tmp_path):
    model, inputs = quantised(tmp_path, kind)
    for found, expected in zip(ours(model, inputs), theirs(model, inputs), strict=True):
        # A level that rounds the other way moves those after it.
        step = np.ptp(expected) / 255
        assert np.abs(found - expected).max() <= 3 * step
        assert (np.abs(found - expected) < step / 2).mean() >= 0.95


@pytest.mark.parametrize("kind", ["pairs by channel, u8", "pairs, float weights", "operators"])
def test_layers_and_what_lies_between_them_stay_in_8_bits(kind, tmp_path, run):
    quantised(tmp_path, kind)
    nodes = json.loads(run("run_model q.onnx --describe").stdout)
    layers = [each for each in nodes if "multiplies" in each]
    assert [each["multiplies"] for each in layers] == ["i8"] * 5
    assert [each["outputs"][0]["dtype"] for each in layers[:3]] == ["i8"] * 3
    assert run("import_onnx q.onnx q.json").returncode == 0
    constants = json.loads((tmp_path / "q.json").read_text())["graphs"][0]["constants"]
    assert {each.get("dtype") for each in constants if np.prod(each.get("shape", [])) > 100} == {"I8"}


@pytest.mark.parametrize(("other_scale", "multiplies"), [(0.03, "i8"), (0.05, "f32")])
def test_levels_are_followed_through_operators_that_pick_values(other_scale, multiplies, tmp_path, run):
    """As NNCF's files are. Parts of two scales have no levels in common."""
    nodes = [
        node("QuantizeLinear", ["x", "scale", "zero"], ["q"]),
        node("DequantizeLinear", ["q", "scale", "zero"], ["real"]),
        node("Split", ["real"], ["left", "right"], axis=1, num_outputs=2),
        node("MaxPool", ["left"], ["pooled"], kernel_shape=[3, 3], pads=[1, 1, 1, 1]),
        node("QuantizeLinear", ["small", "other", "zero"], ["small_q"]),
        node("DequantizeLinear", ["small_q", "other", "zero"], ["small_real"]),
        node("Resize", ["small_real", "", "twice"], ["large"]),
        node("Concat", ["pooled", "right", "large"], ["map"], axis=1),
        node("DequantizeLinear", ["w", "scale"], ["filters"]),
        node("Conv", ["map", "filters"], ["y"], pads=[1, 1, 1, 1]),
    ]
    weights = {
        "scale": np.array(0.03, np.float32),
        "other": np.array(other_scale, np.float32),
        "zero": np.array(90, np.uint8),
        "twice": np.float32([1, 1, 2, 2]),
        "w": levels(np.int8, 8, 48, 3, 3),
    }
    inputs = {"x": normal(1, 32, 6, 8), "small": normal(1, 16, 3, 4)}
    model = model_of(nodes, inputs, weights, ("y",))
    assert_agree(ours(model, inputs), theirs(model, inputs))
    onnx.save(model, tmp_path / "q.onnx")
    described = json.loads(run("run_model q.onnx --describe").stdout)
    assert [each["multiplies"] for each in described if "multiplies" in each] == [multiplies]


def test_residual_blocks_give_the_levels_of_onnx_runtimes_integer_kernels(tmp_path):
    nodes, weights = [], {}
    for i in range(4):
        weights |= {f"w{i}": normal(32, 32, 3, 3, scale=0.06 - i / 100), f"b{i}": normal(32) + i}
        nodes += [
            node("Conv", [f"x{i}", f"w{i}", f"b{i}"], [f"branch{i}"], pads=[1, 1, 1, 1]),
            node("Add", [f"branch{i}", f"x{i}"], [f"x{i + 1}"]),
        ]
    inputs = {"x0": normal(2, 32, 64, 64)}
    model = model_of(nodes, inputs, weights, ("x4",))
    onnx.save(model, tmp_path / "float.onnx")
    path = tmp_path / "q.onnx"
    quantization.quantize_static(tmp_path / "float.onnx", path, Calibration(inputs), per_channel=True)
    options = onnxruntime.SessionOptions()
    options.add_session_config_entry("session.qdqisint8allowed", "1")
    (expected,) = onnxruntime.InferenceSession(path, options).run(None, inputs)
    assert len(np.unique(expected)) > 100
    np.testing.assert_array_equal(ours(onnx.load(path), inputs)[0], expected)


def levels(dtype, *shape):
    limits = np.iinfo(dtype)
    return np.random.default_rng(shape).integers(limits.min, limits.max, shape, dtype, endpoint=True)


@pytest.mark.parametrize("fed", [False, True])
@pytest.mark.parametrize(
    "operator, x, w, attributes",
    [
        (
            "ConvInteger",
            (2, 6, 7, 8),
            (4, 3, 3, 3),
            {"group": 2, "auto_pad": "SAME_UPPER", "strides": [2, 1]},
        ),
        ("MatMulInteger", (2, 5, 1300), (1300, 7), {}),
    ],
)
def test_integer_sums_are_exact(operator, x, w, attributes, fed):
    others = {"w": levels(np.uint8, *w), "x_zero": np.array(3, np.uint8), "w_zero": np.array(9, np.uint8)}
    inputs = {"x": levels(np.uint8, *x)} | (others if fed else {})
    model = model_of([node(operator, ["x", *others], ["y"], **attributes)], inputs, {} if fed else others)
    assert_agree(ours(model, inputs), theirs(model, inputs))


def test_weights_of_4_bits_in_blocks():
    inputs = {"x": normal(3, 40)}
    steps = {"scale": np.abs(normal(3, 6))}
    nodes = [
        node("DequantizeLinear", ["w", "scale"], ["real"], axis=0, block_size=16),
        node("MatMul", ["x", "real"], ["y"]),
    ]
    model = model_of(nodes, inputs, steps, opset=21)
    model.graph.initializer.append(
        helper.make_tensor("w", TensorProto.INT4, (40, 6), levels(np.uint8, 120).tobytes(), raw=True)
    )
    assert_agree(ours(model, inputs), theirs(model, inputs))

    packed = {"w": levels(np.uint8, 6, 3, 8), "scale": np.abs(normal(18)), "zero": levels(np.uint8, 12)}
    product = node(
        "MatMulNBits", ["x", *packed], ["y"], domain="com.microsoft", K=40, N=6, bits=4, block_size=16
    )
    model = model_of([product], inputs, packed)
    assert_agree(ours(model, inputs), theirs(model, inputs))


def test_e4m3_rounds_and_saturates():
    inputs = {"x": normal(4000) * np.exp(3 * normal(4000)[::-1])}
    nodes = [
        node("QuantizeLinear", ["x", "scale", "zero"], ["levels"]),
        node("DequantizeLinear", ["levels", "scale", "zero"], ["rounded"]),
        node("DequantizeLinear", ["w", "scale", "zero"], ["y"]),
    ]
    model = model_of(nodes, inputs, {"scale": np.float32(0.5)}, ("rounded", "y"), opset=19)
    for name, shape, data in ("zero", (), b"\0"), ("w", (256,), bytes(range(256))):
        model.graph.initializer.append(
            helper.make_tensor(name, TensorProto.FLOAT8E4M3FN, shape, data, raw=True)
        )
    for found, expected in zip(ours(model, inputs), theirs(model, inputs), strict=True):
        np.testing.assert_array_equal(found, expected)


@pytest.mark.parametrize("weights_as_floats", [False, True])
def test_e4m3_layers_run_in_8_bits(weights_as_floats, tmp_path, run):
    model, inputs = network()
    onnx.save(onnx.version_converter.convert_version(model, 19), tmp_path / "float.onnx")
    layers = ["Conv", "Gemm"]
    quantization.quantize_static(
        tmp_path / "float.onnx",
        tmp_path / "q.onnx",
        Calibration(inputs),
        activation_type=QuantType.QFLOAT8E4M3FN,
        weight_type=QuantType.QFLOAT8E4M3FN,
        calibrate_method=quantization.CalibrationMethod.Distribution,
        op_types_to_quantize=layers,
        extra_options={
            "AddQDQPairToWeight": weights_as_floats,
            "QuantizeBias": False,
            "OpTypesToExcludeOutputQuantization": layers,
        },
    )
    model = onnx.load(tmp_path / "q.onnx")
    for found, expected in zip(ours(model, inputs), theirs(model, inputs), strict=True):
        assert (np.abs(found - expected) < 1e-3 * expected.std()).mean() >= 0.95
    nodes = json.loads(run("run_model q.onnx --describe").stdout)
    assert [each["multiplies"] for each in nodes if "multiplies" in each] == ["f8"] * 5
    assert run("import_onnx q.onnx q.json").returncode == 0
    constants = json.loads((tmp_path / "q.json").read_text())["graphs"][0]["constants"]
    assert {each.get("dtype") for each in constants if np.prod(each.get("shape", [])) > 100} == {"F8"}


def test_16_bit_levels_are_refused_by_name():
    model = model_of(
        [node("QuantizeLinear", ["x", "scale", "zero"], ["y"])],
        {"x": normal(4)},
        {"scale": np.float32(1)},
        opset=21,
    )
    model.graph.initializer.append(numpy_helper.from_array(np.array(0, np.int16), "zero"))
    with pytest.raises(clarinet.Error, match="'zero'.*INT16"):
        ours(model, {"x": normal(4)})
