import os
import subprocess
import sys

import pytest


@pytest.mark.parametrize(
    "order",
    ["clarinet torch onnx onnxruntime", "onnxruntime onnx torch clarinet", "onnx clarinet onnxruntime torch"],
)
def test_it_shares_a_process_with_other_copies_of_protobuf(order, yolo):
    program = f"""
import {", ".join(order.split())}
assert onnx.load("{yolo}").graph.node and torch.ones(2).sum() == 2
assert onnxruntime.InferenceSession("{yolo}").get_inputs()[0].name == clarinet.load("{yolo}").inputs[0].name
"""
    subprocess.run([sys.executable, "-c", program], check=True)


def test_without_a_driver_the_error_says_what_to_install(tmp_path):
    environment = {name: value for name, value in os.environ.items() if not name.startswith("OCL_")}
    command = [sys.executable, "-c", "import clarinet; clarinet.Device.best()"]
    result = subprocess.run(
        command, env=environment | {"OCL_ICD_VENDORS": str(tmp_path)}, capture_output=True, text=True
    )
    assert "found no OpenCL device" in result.stderr and "pocl-opencl-icd" in result.stderr
