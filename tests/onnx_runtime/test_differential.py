"""Single operators with random attributes and sizes, against ONNX Runtime.

CASES sets how many, and FIRST_CASE where they start. Case N is the same in every run.
"""

import os

import layer_cases  # noqa: F401
import numpy as np
import onnxruntime
import pytest
import tensor_cases  # noqa: F401
from draws import GENERATORS, Constant, Draw
from models import assert_agree, model_of, ours, theirs
from onnx import helper
from onnx.reference import ReferenceEvaluator
from onnxruntime.capi.onnxruntime_pybind11_state import NotImplemented as LacksKernel
from packaging.version import Version

FIRST = int(os.environ.get("FIRST_CASE", 0))
NUMBERS = range(FIRST, FIRST + int(os.environ.get("CASES", len(GENERATORS))))


def drawn(number):
    draw = Draw(number)
    operator, generate = GENERATORS[number % len(GENERATORS)]
    case = generate(draw, operator)
    names, fed, constants = [], {}, {}
    for index, given in enumerate(case.inputs):
        names.append("" if given is None else f"x{index}")
        if isinstance(given, list | Constant):
            constants[names[-1]] = np.array(given, np.int64) if isinstance(given, list) else given.array
        elif given is not None:
            fed[names[-1]] = np.asarray(given)
    while not names[-1]:
        names.pop()
    outputs = [f"y{index}" for index in range(case.outputs)]
    domain, _, name = operator.rpartition(".")
    node = helper.make_node(name, names, outputs, domain=domain, **case.attributes)
    # Free sizes take other paths through the importer and the passes.
    free = {"x0": [f"size{axis}" for axis in range(fed["x0"].ndim)]} if draw.random() < 0.25 else None
    return model_of([node], fed, constants, outputs, case.opset, free), fed, case.steps


def misleads_onnx_runtime(node, inputs):
    """Where it has been seen to leave the specification, and ONNX's reference does not."""
    attributes = {each.name: helper.get_attribute_value(each) for each in node.attribute}
    return {
        # Before 1.32 it leaves a wrap that is longer than its axis unwritten.
        "Pad": attributes.get("mode") == b"wrap",
        "Col2Im": len(attributes.get("strides", [])) == 3,
        # It drops the causal mask of a single query.
        "Attention": attributes.get("is_causal") and 1 in inputs["x0"].shape[1:3],
        # It rounds a ratio of sizes to f32, and with antialiasing ignores a scale that keeps an axis's size.
        "Resize": attributes.get("antialias")
        or (attributes.get("mode") == b"nearest" and len(node.input) == 4),
    }.get(node.op_type)


@pytest.mark.parametrize(
    "number", NUMBERS, ids=lambda number: f"{GENERATORS[number % len(GENERATORS)][0]}-{number}"
)
def test_a_random_node_agrees(number):
    model, inputs, steps = drawn(number)
    print(helper.printable_node(model.graph.node[0]), {name: x.shape for name, x in inputs.items()})
    try:
        expected = theirs(model, inputs)
    except LacksKernel:
        pytest.skip("ONNX Runtime has no kernel for these types")
    found = ours(model, inputs)
    try:
        assert_agree(found, expected, steps)
    except AssertionError:
        if not misleads_onnx_runtime(model.graph.node[0], inputs):
            raise
        if model.graph.node[0].op_type == "Pad" and Version(onnxruntime.__version__) < Version("1.32"):
            pytest.skip("this ONNX Runtime leaves a long wrap unwritten")

        assert_agree(found, ReferenceEvaluator(model).run(None, inputs), steps)
