"""Sizes that data decides, against ONNX Runtime. The host waits only where padding would not be safe."""

import clarinet
import numpy as np
import pytest
from models import assert_agree, device, imported, model_of, theirs
from onnx.helper import make_node as node

CONSTANTS = {
    "least": np.float32(0.5), "zero": [0], "one": [1], "two": [2], "last": [-1], "five": [5], "many": [50],
    "iou": np.float32([0.3]), "all": [2**62], "zeros": [0, 0, 0], "fill": np.float32(-7),
}  # fmt: skip
PICKED = [
    node("Greater", ["scores", "least"], ["passes"]),
    node("NonZero", ["passes"], ["places"]),
    node("Transpose", ["places"], ["rows"]),
    node("GatherND", ["boxes", "rows"], ["picked"]),
    node("GatherND", ["scores", "rows"], ["best"]),
]
SUPPRESSED = [
    node("Unsqueeze", ["picked", "zero"], ["batch"]),
    node("Unsqueeze", ["best", "zero"], ["listed"]),
    node("Unsqueeze", ["listed", "zero"], ["by_class"]),
    node("NonMaxSuppression", ["batch", "by_class", "all", "iou"], ["found"]),
    node("Slice", ["found", "two", "many", "one"], ["column"]),
    node("Squeeze", ["column", "one"], ["kept"]),
]
FILLED = [
    node("Shape", ["picked"], ["count"], end=1),
    node("Sub", ["many", "count"], ["rest"]),
    node("Concat", ["zero", "zero", "rest", "zero"], ["pads"], axis=0),
    node("Pad", ["picked", "pads", "fill"], ["y"]),
]
CASES = {
    "rows": (False, [node("Mul", ["picked", "least"], ["y"])]),
    "the first rows": (False, [node("Slice", ["picked", "zero", "five"], ["y"])]),
    "each row's largest": (False, [node("ReduceMax", ["picked", "one"], ["y"])]),
    "filled up": (False, FILLED),
    "suppressed": (False, [*SUPPRESSED, node("Gather", ["picked", "kept"], ["y"])]),
    "the last row": (False, [node("Gather", ["picked", "last"], ["y"])]),
    "a mean over the rows": (True, [node("ReduceMean", ["picked", "zero"], ["y"])]),
    "a softmax over the rows": (True, [node("Softmax", ["picked"], ["y"], axis=0)]),
    "the last rows": (True, [node("Slice", ["picked", "last", "many"], ["y"])]),
    "twice the rows": (True, [node("Concat", ["picked", "picked"], ["y"], axis=0)]),
    "columns": (True, [node("Transpose", ["picked"], ["t"]), node("Reshape", ["t", "last"], ["y"])]),
    "their count as a number": (
        True,
        [node("Shape", ["best"], ["n"]), node("Cast", ["n"], ["f"], to=1), node("Div", ["best", "f"], ["y"])],
    ),
}


@pytest.mark.parametrize("name", CASES)
def test_results_and_waits(name):
    waits, nodes = CASES[name]
    random = np.random.default_rng(0)
    corners = random.uniform(0, 20, (40, 2))
    inputs = {
        "boxes": np.float32(np.hstack([corners, corners + 9])),
        "scores": np.float32(random.uniform(size=40)),
    }
    model = model_of([*PICKED, *nodes], inputs, CONSTANTS)
    session = clarinet.Session(imported(model), device=device())
    for shift in (0, 1, -0.3, *[-1] * (name not in ("the last row", "a mean over the rows"))):
        given = inputs | {"scores": inputs["scores"] + np.float32(shift)}
        assert_agree(session.run(given).values(), theirs(model, given))
        assert (session.statistics().host_waits > 0) == waits


def test_an_index_past_the_count_is_still_an_error():
    inputs = {"boxes": np.ones((40, 4), np.float32), "scores": np.float32(np.arange(40) < 3)}
    session = clarinet.Session(
        imported(model_of([*PICKED, node("Gather", ["picked", "five"], ["y"])], inputs, CONSTANTS)),
        device=device(),
    )
    with pytest.raises(clarinet.Error, match="index"):
        session.run(inputs)
