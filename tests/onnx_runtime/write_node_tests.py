"""Has the onnx package write its node tests of the operators that clarinet imports, and lists those skipped.

Usage: write_node_tests.py FOLDER. A test that is in the folder already stays as it is.
"""

import re
import sys
import warnings
from pathlib import Path

import numpy as np
import onnx
from onnx import TensorProto, numpy_helper
from onnx.backend.test.case.node import collect_testcases

PAGE = Path(__file__).resolve().parents[2] / "docs/operators.md"
OPERATORS = set(re.search(r"onto those below: (.*)\.", PAGE.read_text())[1].split(", "))
TYPES = {"FLOAT", "FLOAT16", "INT64", "INT32", "INT8", "UINT8", "BOOL"}


def operators_of(graph):
    for node in graph.node:
        yield node.op_type
        for attribute in node.attribute:
            yield from operators_of(attribute.g)


def lacking_types(graph):
    for value in [*graph.input, *graph.output]:
        kind = value.type.WhichOneof("value")
        name = TensorProto.DataType.Name(value.type.tensor_type.elem_type) if kind == "tensor_type" else kind
        if name not in TYPES:
            yield name.lower().removesuffix("_type")


def write(case, folder):
    data = folder / "test_data_set_0"
    data.mkdir(parents=True)
    onnx.save(case.model, folder / "model.onnx")
    for kind, values in zip(["input", "output"], case.data_sets[0], strict=True):
        for index, value in enumerate(values):
            tensor = value if isinstance(value, TensorProto) else numpy_helper.from_array(np.asarray(value))
            onnx.save_tensor(tensor, data / f"{kind}_{index}.pb")


def main(root):
    warnings.simplefilter("ignore")
    skipped = {}
    for case in collect_testcases(None):
        is_wanted = "expanded" not in case.name and "training" not in case.name
        if (
            not is_wanted
            or (root / case.name).exists()
            or not set(operators_of(case.model.graph)) <= OPERATORS
        ):
            continue
        if lacking := next(lacking_types(case.model.graph), None):
            skipped.setdefault(lacking, []).append(case.name.removeprefix("test_"))
        else:
            write(case, root / case.name)
    for lacking, names in sorted(skipped.items()):
        print(f"SKIPPED, for want of {lacking}: {' '.join(names)}")


if __name__ == "__main__":
    main(Path(sys.argv[1]))
