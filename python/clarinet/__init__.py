"""A small inference runtime on OpenCL: `clarinet.Session("model.onnx").run({"image": array})`."""

from ._core import (
    CocoResults,
    CompiledModel,
    Detection,
    Device,
    LaunchTime,
    Model,
    Pixels,
    Preprocessing,
    RunStatistics,
    TensorInfo,
    class_name,
    detections_of,
    for_frames,
    images_in,
    import_onnx,
    load,
    load_image,
    preprocess,
)
from .errors import Error
from .session import Session, compile

__all__ = [
    "CocoResults",
    "CompiledModel",
    "Detection",
    "Device",
    "Error",
    "LaunchTime",
    "Model",
    "Pixels",
    "Preprocessing",
    "RunStatistics",
    "Session",
    "TensorInfo",
    "class_name",
    "compile",
    "detections_of",
    "for_frames",
    "images_in",
    "import_onnx",
    "load",
    "load_image",
    "preprocess",
]
