"""From the tensor that Frigate has prepared to the rows that it wants."""

from pathlib import Path
from typing import Any, TypeAlias

import clarinet
import numpy as np

HEADS = {"yologeneric": "yolo", "yolox": "yolox", "dfine": "rtdetr", "rfdetr": "rfdetr"}
ROWS = (20, 6)
SIZES_INPUT = "orig_target_sizes"
TYPES = {"f32": np.float32, "f16": np.float16, "u8": np.uint8, "i64": np.int64, "i32": np.int32}

Array: TypeAlias = np.ndarray[Any, Any]


def _with_head(path: Path, model_type: str) -> clarinet.Model:
    """Ultralytics' own description tells its several heads apart."""
    if model_type == "yologeneric":
        model = clarinet.import_onnx(path)
        if model.class_names:
            return clarinet.with_head(model)
    return clarinet.with_head(clarinet.import_onnx(path, head=HEADS[model_type]))


class Detector:
    """One model with its head. Threads may share it."""

    def __init__(self, path: Path, model_type: str, options: dict[str, Any]) -> None:
        self._model = _with_head(path, model_type)
        self._compiled = clarinet.compile(self._model, **options)
        self._idle: list[clarinet.Session] = []
        self._image = next(each for each in self._model.inputs if len(each.shape) == 4)
        # Frigate's lists of labels start at what RF-DETR numbers 1.
        self._first_label = int(model_type == "rfdetr")
        # A driver may finish its programs only in their first run.
        batch, channels, *sides = (size if isinstance(size, int) else 0 for size in self._image.shape)
        shape = (batch or 1, channels or 3, *(side or 320 for side in sides))
        self.detect(np.zeros(shape, TYPES[self._image.dtype]))

    def _inputs(self, tensor: Array) -> dict[str, Array]:
        wanted = np.dtype(TYPES[self._image.dtype])
        if tensor.dtype.kind != wanted.kind:
            raise ValueError(
                f"found a tensor of {tensor.dtype}, expected {wanted}: see Frigate's input_dtype"
            )
        image = np.moveaxis(tensor, 3, 1) if tensor.shape[1] != 3 and tensor.shape[3] == 3 else tensor
        inputs = {self._image.name: image.astype(wanted, copy=False)}
        for each in self._model.inputs:
            if each.name == SIZES_INPUT:
                inputs[each.name] = np.array([image.shape[:1:-1]], TYPES[each.dtype])
        return inputs

    def detect(self, tensor: Array) -> Array:
        """Class, score, y1, x1, y2 and x2 from 0 to 1, best first and padded with zeros."""
        inputs = self._inputs(tensor)
        try:
            session = self._idle.pop()
        except IndexError:
            session = clarinet.Session(self._compiled)
        found = clarinet.detections_of(self._model, session.run(inputs))
        self._idle.append(session)
        height, width = inputs[self._image.name].shape[2:]
        rows = np.zeros(ROWS, np.float32)
        for row, each in zip(rows, (one for one in found if one.label >= self._first_label), strict=False):
            x1, y1, x2, y2 = each.box
            box = np.clip([y1 / height, x1 / width, y2 / height, x2 / width], 0, 1)
            row[:] = each.label - self._first_label, each.score, *box
        return rows
