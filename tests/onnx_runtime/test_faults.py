"""ONNX files that once gave a wrong result or were refused, each with its right answer."""

import clarinet
import numpy as np
import onnx
import pytest
import torch
from models import assert_agree, device, imported, model_of, ours, theirs
from onnx import TensorProto, numpy_helper
from onnx.helper import make_graph, make_opsetid
from onnx.helper import make_node as node

f32 = np.float32


def ramp(*shape):
    return np.arange(np.prod(shape), dtype=f32).reshape(shape)


def result(nodes, x, constants=None, **options):
    return ours(model_of(nodes, {"x": x}, constants, **options), {"x": x})[0].tolist()


def resize(**attributes):
    return [node("Resize", ["x", "", "s"], ["y"], **attributes)]


def test_resize_gives_what_pytorch_and_onnx_runtime_do():
    nearest = resize(coordinate_transformation_mode="asymmetric", nearest_mode="floor")
    assert result(nearest, ramp(12), {"s": f32([1 / 3])}) == [0, 3, 6, 9]
    corners = resize(mode="linear", coordinate_transformation_mode="align_corners")
    assert result(corners, ramp(9), {"s": f32([0.5])}) == pytest.approx([0, 8 / 3, 16 / 3, 8])
    assert result([node("Resize", ["x", "s"], ["y"])], ramp(5), {"s": f32([0.6])}, opset=10) == [0, 2, 4]
    assert result(resize(mode="linear"), np.uint8([0, 3, 100]), {"s": f32([2])}) == [0, 1, 2, 27, 76, 100]


@pytest.mark.parametrize(
    ("mode", "attributes"),
    [
        ("nearest", {"coordinate_transformation_mode": "asymmetric", "nearest_mode": "floor"}),
        ("nearest-exact", {"nearest_mode": "round_prefer_ceil"}),
        ("bilinear", {"mode": "linear"}),
        ("bilinear", {"mode": "linear", "antialias": 1, "exclude_outside": 1}),
        ("bilinear", {"mode": "linear", "coordinate_transformation_mode": "align_corners"}),
        ("bicubic", {"mode": "cubic"}),
        ("bicubic", {"mode": "cubic", "coordinate_transformation_mode": "align_corners"}),
    ],
)
@pytest.mark.parametrize("by_sizes", [False, True])
def test_resize_over_scales_and_sizes_follows_both_peers_where_they_agree(mode, attributes, by_sizes):
    feeds = {"x": ramp(1, 1, 2, 2), "s": np.ones(4, np.int64 if by_sizes else f32)}
    resizing = node("Resize", ["x", "", *[""] * by_sizes, "s"], ["y"], **attributes)
    model = model_of([resizing], feeds, shapes={"x": [1, 1, "height", "width"]})
    session = clarinet.Session(imported(model), device=device())
    options = {"align_corners": True} if "align_corners" in attributes.values() else {}
    agreed = 0
    for width in (10, 12, 15, 21, 33):
        for scale in (0.2, 0.25, 1 / 3, 0.4, 0.6, 0.7, 0.8, 1.1, 1.2, 1.6, 2, 2.7):
            x, size = (
                torch.randn(1, 1, 10, width, generator=torch.manual_seed(width)),
                (7, int(width * scale)),
            )
            given = {"size": size} if by_sizes else {"scale_factor": scale}
            pytorch = torch.nn.functional.interpolate(
                x, mode=mode, antialias="antialias" in attributes, **given, **options
            ).numpy()
            feeds = {"x": x.numpy(), "s": np.array([1, 1, *size]) if by_sizes else f32([1, 1, scale, scale])}
            [found], [expected] = session.run(feeds).values(), theirs(model, feeds)
            both = pytorch.shape == expected.shape and np.allclose(pytorch, expected, atol=1e-4)
            agreed += both
            follows = [
                each.shape == found.shape and np.allclose(found, each, atol=1e-4)
                for each in (expected, pytorch)
            ]
            assert all(follows) if both else any(follows), (width, scale)
    assert agreed >= 40


THROUGH_FLOATS = {
    "a double": (
        [
            node("Cast", ["x"], ["d"], to=TensorProto.DOUBLE),
            node("Div", ["d", "c"], ["q"]),
            node("Cast", ["q"], ["y"], to=7),
        ],
        np.float64(1000),
        123456,
        123,
        1700000123456,
    ),
    "a product of doubles": (
        [
            node("Cast", ["x"], ["d"], to=TensorProto.DOUBLE),
            node("Mul", ["d", "c"], ["q"]),
            node("Cast", ["q"], ["y"], to=7),
        ],
        np.float64(4097),
        100,
        409700,
        4097,
    ),
    "a root": ([node("Pow", ["x", "c"], ["y"])], f32(0.5), 50, 7, 1700000123456),
    "a norm": ([node("ReduceL2", ["x", "c"], ["y"])], np.array([0]), 16777215, 16777215, 1700000123456),
}


@pytest.mark.parametrize("way", THROUGH_FLOATS)
def test_an_integer_through_floats_is_exact_or_an_error(way):
    nodes, constant, small, answer, large = THROUGH_FLOATS[way]
    assert result(nodes, np.array([small]), {"c": constant}) == [answer]
    with pytest.raises(clarinet.Error, match="node .* an integer that f32 cannot hold"):
        result(nodes, np.array([large]), {"c": constant})


def test_a_whole_power_of_an_integer_is_exact():
    x = np.array([1700000123456, 3])
    assert ours(
        model_of([node("Pow", ["x", "c"], ["y"])], {"x": x, "c": f32([1, 39])}), {"x": x, "c": f32([1, 39])}
    )[0].tolist() == [1700000123456, 3**39]


def test_old_and_odd_attributes():
    assert result(
        [node("PRelu", ["x", "s"], ["y"])], -np.ones((1, 2, 2), f32), {"s": f32([1, 10])}, opset=6
    ) == [[[-1, -1], [-10, -10]]]
    assert result(
        [node("Gemm", ["x", "b", "c"], ["y"], beta=0.0)], f32([[2]]), {"b": f32([[3]]), "c": f32([np.nan])}
    ) == [[6]]
    assert result([node("Pad", ["x", "p"], ["y"], mode="wrap")], ramp(5), {"p": [-2, 2]}, opset=19) == [
        2,
        3,
        4,
        2,
        3,
    ]


def test_the_last_of_two_opsets_counts_and_an_unknown_one_is_refused():
    x = ramp(2, 2, 2)
    model = model_of([node("Softmax", ["x"], ["y"], axis=1)], {"x": x}, opset=13)
    model.opset_import.append(make_opsetid("ai.onnx", 11))
    assert ours(model, {"x": x})[0][0].sum() == pytest.approx(1)
    model.opset_import.append(make_opsetid("", 99))
    with pytest.raises(clarinet.Error, match="found opset 99, expected at most"):
        imported(model)


@pytest.mark.parametrize("shapes", [None, {"x": ["n"]}])
@pytest.mark.parametrize("sizes", [[2, 2], [2, 9], [4]])
def test_split_sizes_must_add_up(shapes, sizes):
    with pytest.raises(clarinet.Error, match=f"expected {sum(sizes)} on axis 0"):
        result([node("Split", ["x", "s"], ["y", "z"][: len(sizes)])], ramp(5), {"s": sizes}, shapes=shapes)


def test_nodes_may_come_in_any_order():
    def branch(operator):
        return make_graph(
            [node("Neg", ["b"], ["c"]), node(operator, ["a"], ["b"])],
            "b",
            [],
            [onnx.ValueInfoProto(name="c")],
        )

    nodes = [
        node("If", ["small"], ["y"], then_branch=branch("Abs"), else_branch=branch("Exp")),
        node("Less", ["x", "limit"], ["small"]),
        node("Add", ["x", "x"], ["a"]),
    ]
    assert result(nodes, f32([3]), {"limit": f32(9)}) == [-6]
    with pytest.raises(clarinet.Error, match="no cycle"):
        result([node("Abs", ["a"], ["y"]), node("Abs", ["y"], ["a"])], f32([3]))


def function(name, nodes, inputs=("a",), **fields):
    return onnx.helper.make_function(
        "own", name, inputs, ["b"], nodes, [make_opsetid("", 18), make_opsetid("own", 1)], **fields
    )


def test_functions_take_attributes_defaults_overloads_and_absent_inputs():
    leaky = node("LeakyRelu", ["a"], ["t"])
    leaky.attribute.append(
        onnx.AttributeProto(name="alpha", ref_attr_name="slope", type=onnx.AttributeProto.FLOAT)
    )
    functions = [
        function(
            "Inner",
            [leaky, node("Clip", ["t", "low"], ["b"])],
            ["a", "low"],
            attribute_protos=[onnx.helper.make_attribute("slope", 0.5)],
        ),
        function(
            "Outer",
            [
                node("Inner", ["a"], ["t"], domain="own", slope=0.25),
                node("Inner", ["t"], ["b"], domain="own"),
            ],
        ),
        function("Outer", [node("Neg", ["a"], ["b"])], overload="other"),
    ]
    nodes = [
        node("Outer", ["x"], ["t"], domain="own"),
        node("Outer", ["t"], ["y"], domain="own", overload="other"),
    ]
    assert result(nodes, f32([-8, 3]), functions=functions) == [1, -3]


def test_functions_that_call_themselves_or_explode_are_refused():
    def calls(name):
        return [node(name, ["a"], ["t"], domain="own"), node(name, ["t"], ["b"], domain="own")]

    start = [node("F0", ["x"], ["y"], domain="own")]
    with pytest.raises(clarinet.Error, match="nest"):
        result(start, ramp(2), functions=[function("F0", calls("F0"))])
    doubling = [function(f"F{i}", calls(f"F{i + 1}")) for i in range(30)]
    with pytest.raises(clarinet.Error, match="more than 500000 nodes"):
        result(start, ramp(2), functions=[*doubling, function("F30", [node("Neg", ["a"], ["b"])])])


@pytest.mark.parametrize("indices", [[1, 5], [[0, 1], [1, 2]]])
def test_sparse_initialisers(indices):
    x = np.ones((2, 3), f32)
    model = model_of([node("Add", ["x", "w"], ["y"])], {"x": x})
    parts = numpy_helper.from_array(f32([4, 7]), "w"), numpy_helper.from_array(np.array(indices))
    model.graph.sparse_initializer.append(onnx.helper.make_sparse_tensor(*parts, [2, 3]))
    assert ours(model, {"x": x})[0].tolist() == [[1, 5, 1], [1, 1, 8]]


def test_an_input_overrides_its_initialiser(tmp_path, run):
    x, bias = f32([1, 2]), f32([100, 200])
    onnx.save(
        model_of([node("Add", ["x", "b"], ["y"])], {"x": x, "b": bias}, {"b": f32([10, 20])}),
        tmp_path / "m.onnx",
    )
    session = clarinet.Session(tmp_path / "m.onnx")
    assert session.run({"x": x, "b": bias})["y"].tolist() == [101, 202]
    assert session.run({"x": x})["y"].tolist() == [11, 22]
    with pytest.raises(clarinet.Error, match="found an input called 'c'"):
        session.run({"x": x, "c": bias})
    np.savez(tmp_path / "both.npz", x=x, b=bias)
    assert "min 101, max 202" in run("run_model m.onnx -i both.npz").stdout
    assert (
        "min 101, max 202"
        in run("import_onnx m.onnx m.clnet --input b && run_model m.clnet -i both.npz").stdout
    )


def test_bfloats_round_and_load():
    nodes = [
        node("Cast", ["x"], ["h"], to=TensorProto.BFLOAT16),
        node("Add", ["h", "w"], ["s"]),
        node("Cast", ["s"], ["y"], to=1),
    ]
    x = f32([1 + 2**-8, 1 + 3 * 2**-8, 3.4e38, 257.5])
    model = model_of(nodes, {"x": x})
    model.graph.initializer.append(onnx.helper.make_tensor("w", TensorProto.BFLOAT16, [4], [0, 0, 0, -256]))
    assert ours(model, {"x": x})[0].tolist() == [1, 1 + 2**-6, np.inf, 2]


def test_squeeze_with_no_axes_keeps_a_free_one():
    assert result([node("Squeeze", ["x"], ["y"])], ramp(2, 1, 2), shapes={"x": ["n", 1, 2]}) == [
        [0, 1],
        [2, 3],
    ]


@pytest.mark.parametrize(
    ("queries", "keys", "bias"), [(1, 4, (3, 4)), (3, 1, (3, 1)), (3, 4, (2, 1, 1, 1, 3, 4))]
)
def test_attention_whose_bias_enlarges_the_scores_runs_node_by_node(queries, keys, bias):
    shapes = {"q": (2, queries, 8), "k": (2, 8, keys), "v": (2, keys, 8), "b": bias}
    inputs = {name: np.sin(ramp(*shape) * 1.7) for name, shape in shapes.items()}
    nodes = [
        node("MatMul", ["q", "k"], ["s"]),
        node("Add", ["s", "b"], ["t"]),
        node("Softmax", ["t"], ["p"]),
        node("MatMul", ["p", "v"], ["y"]),
    ]
    assert_agree(ours(model_of(nodes, inputs), inputs), theirs(model_of(nodes, inputs), inputs))


def test_the_length_of_a_sequence():
    nodes = [node("SplitToSequence", ["x"], ["parts"]), node("SequenceLength", ["parts"], ["y"])]
    assert result(nodes, ramp(3, 2)) == result(nodes, ramp(3, 2), shapes={"x": ["n", 2]}) == 3


def test_a_message_shows_no_internal_expression():
    nodes = [node("NonZero", ["x"], ["places"]), node("Squeeze", ["places", "far"], ["y"])]
    with pytest.raises(clarinet.Error, match=r"is i64 \[2,\?\], expected size 1"):
        result(nodes, ramp(2, 2), {"far": [0]})
