import json
import os
import runpy
import shutil
import subprocess
import sys
from types import SimpleNamespace

import pytest


@pytest.fixture
def folder(scene, tmp_path):
    def fill(count):
        images = tmp_path / "my images"
        images.mkdir()
        for number in range(count):
            shutil.copy(scene, images / f"{number}.JPG")
        (images / "cut.jpg").write_bytes(scene.read_bytes()[:900])
        return images

    return fill


def test_the_f16_report_matches_each_detection_once_and_in_its_class(root):
    compare = runpy.run_path(str(root / "examples/python/f16_report.py"))["compare"]

    def found(label, right, score=0.5):
        return SimpleNamespace(label=label, box=[0, 0, right, 10], score=score)

    exact = [found(1, 10), found(1, 10.2, 0.9), found(2, 30), found(3, 50), found(4, 0)]
    half = [found(1, 10.1), found(2, 20), found(5, 50), found(4, 0)]
    assert compare(exact, half, 0.9) == {
        (1, "matched"): 1,
        (1, "lost"): 1,
        (2, "lost"): 1,
        (2, "gained"): 1,
        (3, "lost"): 1,
        (4, "matched"): 1,
        (5, "gained"): 1,
    }


def test_the_f16_report_counts_a_folder_and_names_a_bad_image(root, detector, folder):
    command = [sys.executable, root / "examples/python/f16_report.py", detector, folder(2)]
    run = subprocess.run(command, capture_output=True, text=True)
    assert run.returncode == 1 and run.stderr.count("cut.jpg") == 1
    assert run.stdout.splitlines()[-1].split() == ["all", "8", "0", "0"] and "triangle" in run.stdout


@pytest.mark.parametrize("kills", [False, True])
def test_two_ray_workers_give_one_processs_results(root, programs, detector, folder, tmp_path, kills):
    pytest.importorskip("ray.data")
    psutil = pytest.importorskip("psutil")
    images, cache, count = folder(96), tmp_path / "cache", 96
    alone = [
        programs / "run_model",
        detector,
        "-i",
        images,
        "--coco",
        tmp_path / "alone.json",
        "--cache-dir",
        cache,
    ]
    assert subprocess.run(alone, capture_output=True).returncode == 1
    # Without this file, Ray asks cloud providers' metadata services where it is.
    (tmp_path / "ray_bootstrap_config.yaml").write_text("{}")
    environment = {name: value for name, value in os.environ.items() if name != "RAY_ADDRESS"} | {
        "HOME": str(tmp_path)
    }
    command = [
        sys.executable,
        root / "examples/python/score_folder.py",
        detector,
        images,
        tmp_path / "ray.json",
    ]
    command += ["--workers", "2", "--cache-dir", cache]

    def busy_workers():
        children = psutil.Process(run.pid).children(recursive=True)
        return [
            child
            for child in children
            if "Detector" in " ".join(child.cmdline()) and "submit" in " ".join(child.cmdline())
        ]

    killed, output = False, ""
    with subprocess.Popen(
        command, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True, env=environment
    ) as run:
        for line in run.stdout:
            output += line
            if kills and not killed and f"of {count + 1} images" in line and (workers := busy_workers()):
                workers[0].kill()
                killed = True
    assert killed == kills, output
    assert run.returncode == 1 and f"{count} done, 1 failed; a worker built at most 0 programs" in output, (
        output
    )
    assert (tmp_path / "ray.json").read_bytes() == (tmp_path / "alone.json").read_bytes()
    assert sorted(row["image_id"] for row in json.loads((tmp_path / "ray.json").read_text())) == sorted(
        [*range(count)] * 4
    )
