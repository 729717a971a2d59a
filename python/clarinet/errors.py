"""The exception that stands for the C++ library's."""

from typing import Literal


class Error(RuntimeError):
    """Its message says what was found and what was expected. `node` is the one at fault, or ""."""

    def __init__(
        self, message: str, kind: Literal["file", "model", "input", "device"] = "input", node: str = ""
    ) -> None:
        super().__init__(message)
        self.kind = kind
        self.node = node
