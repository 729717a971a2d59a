import os
import sys
from pathlib import Path

import pytest
import torch

ROOT = Path(__file__).resolve().parents[2]
for folder in ("tools/bench", "examples/shapes", "examples/mask_rcnn_head"):
    sys.path.append(str(ROOT / folder))

from runner import Runner  # noqa: E402


@pytest.fixture(autouse=True)
def seeded():
    torch.manual_seed(1234)
    with torch.no_grad():
        yield


@pytest.fixture
def root():
    return ROOT


@pytest.fixture
def programs():
    return Path(os.environ.get("CLARINET_BIN", ROOT / "build/bin")).resolve()


@pytest.fixture
def runner(programs, tmp_path):
    return Runner(programs / "run_model", tmp_path, [])
