"""Quantises a detector with ONNX Runtime's quantiser, and compares its detections with the float model's."""

import argparse
import sys
from pathlib import Path
from typing import Any

import clarinet
import numpy as np
import onnx
from f16_report import report
from onnxruntime import quantization

MOST_PHOTOS = 100


class Photos(quantization.CalibrationDataReader):
    def __init__(self, model: clarinet.Model, paths: list[Path]) -> None:
        self.image = model.inputs[0]
        self.paths = iter(paths)

    def get_next(self) -> dict[str, Any] | None:
        path = next(self.paths, None)
        if path is None:
            return None
        return {
            self.image.name: np.ascontiguousarray(clarinet.preprocess(clarinet.load_image(path), self.image))
        }


def decoding_nodes(graph: Any) -> list[str]:
    """The last layers, and all that follows them. A layer without a bias, as DFL's is, counts as decoding."""
    feeds_layer: set[str] = set()
    names = []
    for node in reversed(graph.node):
        leads_on = not feeds_layer.isdisjoint(node.output)
        if leads_on or (node.op_type in ("Conv", "Gemm") and len(node.input) > 2):
            feeds_layer.update(node.input)
        if not leads_on:
            names.append(node.name)
    return names


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("model", type=Path, help="an ONNX file")
    parser.add_argument("folder", type=Path, help=f"typical photos; {MOST_PHOTOS} of them set the ranges")
    parser.add_argument("out", type=Path, help="the ONNX file to write")
    arguments = parser.parse_args()
    try:
        if arguments.out.exists():
            raise clarinet.Error(f"{arguments.out}: found a file, expected a new name", "file")
        model = clarinet.load(arguments.model)
        paths = [arguments.folder / name for name in clarinet.images_in(arguments.folder)]
        quantization.quantize_static(
            arguments.model,
            arguments.out,
            Photos(model, paths[:: -(-len(paths) // MOST_PHOTOS)]),
            per_channel=True,
            nodes_to_exclude=decoding_nodes(onnx.load(arguments.model).graph),
        )
        return report(clarinet.Predictor(model), clarinet.Predictor(arguments.out), paths, iou=0.7)
    except clarinet.Error as error:
        print(error, file=sys.stderr)
        return 1


if __name__ == "__main__":
    sys.exit(main())
