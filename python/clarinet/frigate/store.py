"""The models that Frigate has sent, and which of them is in use, kept across restarts."""

import hashlib
import json
import tempfile
from collections.abc import Callable
from pathlib import Path


class ModelStore:
    def __init__(self, folder: Path) -> None:
        folder.mkdir(parents=True, exist_ok=True)
        self._folder = folder
        self._state = folder / "current.json"
        self.name: str | None = None
        self.model_type: str | None = None
        try:
            self.name, self.model_type = json.loads(self._state.read_text())
        except (FileNotFoundError, ValueError, TypeError):
            return

    def path(self, name: str) -> Path:
        """A name is a client's text, so only its digest reaches the file system."""
        return self._folder / f"{hashlib.sha256(name.encode(errors='surrogatepass')).hexdigest()}.onnx"

    def _write(self, path: Path, data: bytes | memoryview, check: Callable[[Path], object]) -> None:
        with tempfile.TemporaryDirectory(dir=self._folder) as folder:
            pending = Path(folder, "model.onnx")
            pending.write_bytes(data)
            check(pending)
            pending.replace(path)

    def save(self, name: str, data: memoryview, check: Callable[[Path], object]) -> None:
        """If `check` raises, an earlier model of that name stays."""
        self._write(self.path(name), data, check)

    def use(self, name: str, model_type: str | None) -> None:
        if (name, model_type) != (self.name, self.model_type):
            self._write(self._state, json.dumps([name, model_type]).encode(), Path.exists)
            self.name, self.model_type = name, model_type
