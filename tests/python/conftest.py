import os
from pathlib import Path

import clarinet
import pytest

ROOT = Path(__file__).resolve().parents[2]


@pytest.fixture(scope="session")
def root():
    return ROOT


@pytest.fixture(scope="session")
def programs():
    return Path(os.environ.get("CLARINET_BIN", ROOT / "build/bin")).resolve()


@pytest.fixture(scope="session")
def detector():
    return ROOT / "examples/shapes/shapes.clnet"


@pytest.fixture(scope="session")
def scene():
    return ROOT / "examples/shapes/scene.jpg"


@pytest.fixture(scope="session")
def image(detector, scene):
    return clarinet.preprocess(clarinet.load_image(scene), clarinet.load(detector).inputs[0])
