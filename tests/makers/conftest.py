"""With FULL_SIZE=1 the models have their published sizes, and on a CUDA GPU they also run in f16."""

import random
import sys
from pathlib import Path

import pytest
import torch
from PIL import Image

sys.path.append(str(Path(__file__).resolve().parents[2] / "tools/bench"))

from yolo import SAMPLES  # noqa: E402


@pytest.fixture(autouse=True)
def seeded():
    torch.manual_seed(0)
    # timm draws its crops from this generator.
    random.seed(0)
    with torch.no_grad():
        yield


@pytest.fixture(scope="session")
def photos(tmp_path_factory):
    """Tall, wide, and small with odd sides."""
    folder = tmp_path_factory.mktemp("photos")
    bus, people = (Image.open(path) for path in SAMPLES)
    bus.save(folder / "0.jpg", quality=95)
    people.save(folder / "1.jpg", quality=95)
    bus.crop((50, 300, 760, 900)).resize((151, 127)).save(folder / "2.png")
    return sorted(folder.iterdir())
