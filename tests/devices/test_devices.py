"""The commands on CPUs' drivers that pose as other devices. scripts/test_devices runs this."""

import json
import os
import shlex
from pathlib import Path

import numpy as np
import pytest
from onnx import TensorProto, helper, numpy_helper, save

ROOT = Path(__file__).resolve().parents[2]
STAND_INS = Path(__file__).with_name("stand_ins.clh")
POCL = {"OCL_ICD_VENDORS": "/etc/OpenCL/vendors/pocl.icd"}
node = helper.make_node
sweeps = pytest.mark.skipif(os.environ.get("SWEEP", "0") == "0", reason="needs SWEEP=1")


@pytest.fixture
def posing(run):
    def run_posing(command, environment=None, **pose):
        variables = {
            f"POSE_{name.upper()}": value for name, value in ({"gpu": "0x13b5"} | pose).items() if value
        }
        variables |= {"LD_PRELOAD": ROOT / "build/tests/libposing_device.so"} | (environment or {})
        return run(
            " ".join(f"{name}={shlex.quote(str(value))}" for name, value in variables.items()) + " " + command
        )

    return run_posing


def write_model(folder, nodes, shape, constants):
    declared = helper.make_tensor_value_info("x", TensorProto.FLOAT, shape)
    stored = [numpy_helper.from_array(values.astype(np.float32), name) for name, values in constants.items()]
    graph = helper.make_graph(nodes, "test", [declared], [helper.make_empty_tensor_value_info("y")], stored)
    save(helper.make_model(graph, opset_imports=[helper.make_opsetid("", 18)]), folder / "m.onnx")


@pytest.fixture
def layer(tmp_path):
    nodes = [node("Relu", ["x"], ["map"]), node("Conv", ["map", "w"], ["y"], "conv")]
    write_model(
        tmp_path, nodes, [1, 32, 20, 20], {"w": np.random.default_rng(0).standard_normal((32, 32, 1, 1))}
    )
    return "run_model m.onnx --shape x=1x32x20x20 --cache-dir cache"


def variant_of(result):
    assert result.returncode == 0, result.stderr
    nodes = json.JSONDecoder().raw_decode(result.stdout)[0]
    conv = [each for each in nodes if each["op"] == "Conv"][0]
    return "/".join([conv["kernel"], *conv.get("variants", [])])


def answers(folder):
    return {path.name: path.read_text() for path in (folder / "cache").glob("*.answer")}


def test_the_first_answers_stay_and_need_no_writable_cache(posing, layer, tmp_path):
    untuned = variant_of(posing(f"{layer} --describe --tune 0"))
    checks = answers(tmp_path)
    assert checks and all(text.startswith("\n") for text in checks.values())

    tuned = variant_of(posing(f"{layer} --describe --compare"))
    stored = answers(tmp_path)
    [timed] = [name for name, text in stored.items() if not text.startswith("\n")]
    assert tuned == "tiled/" + stored[timed].split()[0]
    assert (
        variant_of(posing(f"{layer} --describe --tune 0"))
        == variant_of(posing(f"{layer} --describe"))
        == tuned
    )
    assert answers(tmp_path) == stored

    (tmp_path / "cache" / timed).write_text("direct\n")
    assert variant_of(posing(f"{layer} --describe --tune 0")) == untuned
    assert variant_of(posing(f"{layer.replace('-dir cache', '-dir /proc/none')} --describe")) == untuned


@pytest.mark.parametrize(
    "old, new, expected, reason",
    [
        ("KERNEL registers(", "KERNEL registers(oops, ", "tiled/", "did not build"),
        (
            "TO_VECTOR(sums)",
            "TO_VECTOR(sums) * 1.01f",
            "direct",
            "expected",
        ),
    ],
)
def test_a_variant_that_fails_gives_way(posing, layer, old, new, expected, reason):
    for _ in range(2):
        result = posing(f"{layer} --describe --compare", old=old, new=new)
        assert variant_of(result).startswith(expected) and "registers" not in variant_of(result)
        assert "tiled/registers_64x16 gives way" in result.stderr and reason in result.stderr
        assert "every node agrees" in result.stdout


def test_a_strict_device_runs_a_detector(posing, run):
    command = (
        f"run_model {ROOT}/examples/shapes/shapes.clnet -i {ROOT}/examples/shapes/scene.jpg --tune 0 --coco"
    )
    strict = posing(f"{command} strict.json --report report.json", strict=1, buffer_bytes=4 << 20)
    assert strict.returncode == 0, strict.stderr
    found, report = (json.loads(run(f"cat {name}.json").stdout) for name in ("strict", "report"))
    assert report["activation_bytes"] > 4 << 20
    assert sorted(each["category_id"] for each in found) == [1, 1, 2, 3]


def test_a_strict_device_divides_exactly_and_takes_long_epilogues(posing, tmp_path):
    shape = [2, 1, 2, 1, 2, 1, 2, 64]
    x = np.arange(1, 1025, dtype=np.float32).reshape(shape)
    nodes = [node("Div", ["x", "x"], ["ratio"]), node("Floor", ["ratio"], ["sum0"])]
    nodes += [node("Add", [f"sum{i}", f"c{i}"], [f"sum{i + 1}" if i < 11 else "y"]) for i in range(12)]
    write_model(tmp_path, nodes, shape, {f"c{i}": x + i for i in range(12)})
    np.save(tmp_path / "x.npy", x)
    result = posing("run_model m.onnx -i x.npy -o out", strict=1)
    assert result.returncode == 0, result.stderr
    np.testing.assert_array_equal(np.load(tmp_path / "out/y.npy"), 1 + 12 * x + 66)


def test_an_old_device_is_refused(posing, layer):
    result = posing(layer, language="OpenCL C 1.1 ")
    assert result.returncode == 1 and "found OpenCL C 1.1 , expected 1.2" in result.stderr


def test_a_discrete_gpu_wins_and_devices_are_found_by_address(posing, layer):
    two = POCL | {"POCL_DEVICES": "basic pthread"}
    pose = {"gpu": "0x8086", "extensions": "cl_khr_pci_bus_info cl_khr_device_uuid"}
    assert "at 0000:65:02.0" in posing("run_model --list-devices", two, **pose).stdout
    for device, name in [
        ("", "pthread"),
        ("--device 00:02.0", "basic"),
        ("--device GPU-AB010000-0000-0000-0000-000000000000", "pthread"),
    ]:
        assert f"device: {name}" in posing(f"{layer} --tune 0 {device}", two, **pose).stdout


UNITS = {
    "dpas8": {
        "gpu": "0x8086",
        "extensions": "cl_intel_subgroup_matrix_multiply_accumulate",
        "least_subgroup": 8,
    },
    "dpas16": {
        "gpu": "0x8086",
        "extensions": "cl_intel_subgroup_matrix_multiply_accumulate",
        "least_subgroup": 16,
    },
    "wmma_rdna3": {"gpu": "0x1002", "platform": "AMD", "name": "gfx1100"},
    "wmma_rdna4": {"gpu": "0x1002", "platform": "AMD", "name": "gfx1201"},
    "mfma": {"gpu": "0x1002", "platform": "AMD", "name": "gfx942:sramecc+:xnack-"},
}


@pytest.mark.parametrize(
    "unit", [pytest.param(unit, marks=[] if unit in ("dpas16", "wmma_rdna3") else sweeps) for unit in UNITS]
)
def test_each_lane_layout_is_right_on_a_stand_in(posing, unit):
    result = posing("clarinet_tests '-tc=variants: the matrix unit'", prelude=STAND_INS, **UNITS[unit])
    assert result.returncode == 0 and "SKIPPED" not in result.stdout and "1 passed" in result.stdout, (
        result.stdout
    )


def test_a_matrix_unit_is_used_only_once_it_has_matched(posing, layer, tmp_path):
    command = f"{layer} --precision f16 --describe --compare --tune 0"
    missing = posing(command, **UNITS["wmma_rdna3"])
    assert "wmma" not in variant_of(missing) and "wmma_rdna3" in missing.stderr
    assert "wmma" in variant_of(posing(command, prelude=STAND_INS, driver="next", **UNITS["wmma_rdna3"]))


@sweeps
def test_the_check_of_a_gpu_covers_every_kind_of_variant(posing, tmp_path):
    result = posing("run_model --check-device", gpu="0x8086")
    assert result.returncode == 0, result.stdout
    report = json.loads((tmp_path / "clarinet-device.json").read_text())
    for kind in "tiled/half_subgroup", "tiled/registers", "tiled/winograd4", "depthwise/", "subgroups":
        assert any(each["kernel"].startswith(kind) for each in report["checks"])


@sweeps
def test_the_check_reports_a_kernel_that_differs(posing, tmp_path):
    command = "run_model --check-device --cache-dir cache --report r.json"
    result = posing(command, gpu=None, old="acc[pixel] = 0", new="acc[pixel] = 1")
    report = json.loads((tmp_path / "r.json").read_text())
    assert result.returncode == 1 and "Intel" in report["device"]["platform"]
    assert {each["kernel"].split("/")[0] for each in report["checks"] if each["fault"]} == {"depthwise"}
    assert {each["type"] for each in report["times"] if each["microseconds"] > 0} == {"f32", "f16", "i8"}
