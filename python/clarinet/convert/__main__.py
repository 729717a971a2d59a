"""Turns a torchvision Mask R-CNN, Faster R-CNN or SSD into a .clnet that takes an image of any size."""

import argparse
import pickle
import sys
from pathlib import Path

try:
    from . import architectures, detector_graph
except ModuleNotFoundError as missing:
    sys.exit(f"clarinet.convert: {missing}: install clarinet with its extra, as clarinet[torchvision]")


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(prog="python -m clarinet.convert", description=__doc__)
    add = parser.add_argument
    add(
        "model",
        help=f"{', '.join(architectures.BUILDERS)}; maskrcnn or fasterrcnn with --backbone; "
        "or FILE.py:FUNCTION, which returns any other such model",
    )
    add("out", type=Path, help="the .clnet file to write")
    add(
        "--weights",
        help="a state dict or checkpoint, which gives the class count; or DEFAULT, to download COCO's",
    )
    add("--backbone", help="a ResNet of torchvision's under a feature pyramid, such as resnet101")
    add("--classes", type=Path, metavar="FILE", help="one name a line, starting with the background's")
    add("--min-size", type=int, help="what an image's shorter side is scaled to, if not the model's default")
    add("--max-size", type=int, help="the limit on its longer side")
    add(
        "--norm-epsilon",
        type=float,
        help="of the backbone's norms: 0 if fine-tuned from COCO_V1 of a resnet50_fpn",
    )
    add("--paste-masks", action="store_true", help="give masks at the image's size, and not over their boxes")
    add("--half-weights", action="store_true", help="store large weights as f16, which halves the file")
    return parser.parse_args()


def convert(arguments: argparse.Namespace) -> None:
    for source in filter(None, [arguments.weights, arguments.classes, arguments.model.rsplit(":", 1)[0]]):
        detector_graph.expect(
            not (arguments.out.exists() and Path(source).exists() and arguments.out.samefile(source)),
            f"{source}: found it as the output and as an input, expected a file of its own for the output",
        )
    net, names = architectures.build(arguments.model, arguments.weights, arguments.backbone)
    if arguments.classes:
        names = [
            line.strip() for line in arguments.classes.read_text(encoding="utf-8-sig").strip().splitlines()
        ]
        count = architectures.class_count(net.state_dict())
        detector_graph.expect(
            len(names) == count,
            f"{arguments.classes}: found {len(names)} names, expected {count} with the background's",
        )
    net.transform.min_size = (arguments.min_size or net.transform.min_size[-1],)
    net.transform.max_size = arguments.max_size or net.transform.max_size
    for module in net.backbone.modules():
        if arguments.norm_epsilon is not None and hasattr(module, "running_var"):
            module.eps = arguments.norm_epsilon
    model = detector_graph.to_onnx(net, arguments.paste_masks)
    detector_graph.save(model, arguments.out, names, arguments.half_weights)


def main() -> int:
    try:
        convert(parse_arguments())
    except (ValueError, OSError, RuntimeError, pickle.UnpicklingError) as error:
        print(f"clarinet.convert: {error}", file=sys.stderr)
        return 1
    return 0


if __name__ == "__main__":
    sys.exit(main())
