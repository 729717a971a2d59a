"""clarinet as an execution provider of ONNX Runtime, which this package does not depend on."""

from pathlib import Path
from typing import Any

from .errors import Error


def get_library_path() -> str:
    path = Path(__file__).parent / "lib" / "libclarinet_ort.so"
    if not path.exists():
        raise Error(f"found no {path}, expected clarinet to be built with ONNX Runtime's headers", "file")
    return str(path)


def get_ep_name() -> str:
    return "ClarinetExecutionProvider"


def add_provider(session_options: Any, **options: object) -> Any:
    """Puts clarinet in an `onnxruntime.SessionOptions`, and returns that. It registers the library once."""
    import onnxruntime

    def devices() -> list[Any]:
        return [device for device in onnxruntime.get_ep_devices() if device.ep_name == get_ep_name()]

    if not devices():
        onnxruntime.register_execution_provider_library(get_ep_name(), get_library_path())
    texts = {key: str(int(value) if isinstance(value, bool) else value) for key, value in options.items()}
    session_options.add_provider_for_devices(devices(), texts)
    return session_options
