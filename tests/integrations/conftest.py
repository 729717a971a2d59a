import sys
from pathlib import Path

import pytest

ROOT = Path(__file__).resolve().parents[2]
for folder in ("tools/bench", "examples/shapes", "tests/onnx_runtime"):
    sys.path.append(str(ROOT / folder))


@pytest.fixture(scope="session")
def shapes():
    return ROOT / "examples/shapes"


@pytest.fixture(scope="session")
def yolo(tmp_path_factory):
    """A seeded YOLO11n for 128x128, from Ultralytics' exporter."""
    import torch
    from yolo import seeded_yolo

    torch.manual_seed(0)
    with torch.no_grad():
        net = seeded_yolo("yolo11n", 128, tmp_path_factory.mktemp("yolo"))
    return Path(type(net)(net.ckpt_path).export(format="onnx", imgsz=128, device="cpu"))
