import os
import subprocess
from pathlib import Path

import pytest


@pytest.fixture
def run(tmp_path):
    """Runs a shell command in the test's folder, with the project's programs on the path."""
    programs = Path(os.environ.get("CLARINET_BIN", Path(__file__).parents[1] / "build/bin")).resolve()
    environment = os.environ | {"PATH": f"{programs}:{os.environ['PATH']}"}
    return lambda command: subprocess.run(
        command, shell=True, cwd=tmp_path, env=environment, capture_output=True, text=True
    )
