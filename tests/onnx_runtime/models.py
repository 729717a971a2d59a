"""Small ONNX models, and both runtimes' results for them."""

import functools
import tempfile
from pathlib import Path

import clarinet
import numpy as np
import onnxruntime
from onnx import helper, numpy_helper

device = functools.cache(clarinet.Device.best)


def model_of(nodes, inputs, constants=None, outputs=("y",), opset=18, shapes=None, **fields):
    declared = [
        helper.make_tensor_value_info(
            name, helper.np_dtype_to_tensor_dtype(array.dtype), (shapes or {}).get(name, array.shape)
        )
        for name, array in inputs.items()
    ]
    stored = [numpy_helper.from_array(np.asarray(array), name) for name, array in (constants or {}).items()]
    graph = helper.make_graph(
        nodes, "test", declared, map(helper.make_empty_tensor_value_info, outputs), stored
    )
    opsets = [
        helper.make_opsetid("", opset),
        helper.make_opsetid("com.microsoft", 1),
        helper.make_opsetid("own", 1),
    ]
    return helper.make_model(graph, opset_imports=opsets, ir_version=10, **fields)


def imported(model, **options):
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "model.onnx")
        path.write_bytes(model.SerializeToString())
        return clarinet.import_onnx(path, **options)


def ours(model, inputs):
    return list(clarinet.Session(imported(model), device=device()).run(inputs).values())


def theirs(model, inputs):
    options = onnxruntime.SessionOptions()
    options.log_severity_level = 4
    options.intra_op_num_threads = 1
    options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
    return onnxruntime.InferenceSession(model.SerializeToString(), options).run(None, inputs)


def assert_agree(found, expected, steps=0):
    """Floats within 1e-3 of their deviation and one step of their type, and integers within `steps`."""
    for value, wanted in zip(found, expected, strict=True):
        assert (value.dtype, value.shape) == (wanted.dtype, wanted.shape)
        if wanted.dtype.kind == "f":
            finite = wanted[np.isfinite(wanted)].astype(np.float64)
            np.testing.assert_allclose(
                value,
                wanted,
                rtol=max(1e-4, float(np.finfo(wanted.dtype).eps)),
                atol=1e-6 + (1e-3 * finite.std() if finite.size else 0),
            )
        elif steps:
            np.testing.assert_allclose(value, wanted, rtol=0, atol=steps)
        else:
            np.testing.assert_array_equal(value, wanted)
