"""Reports how a detector's f16 results differ from its f32 results on a folder of images."""

import argparse
import sys
from collections import Counter
from collections.abc import Sequence
from pathlib import Path

import clarinet


def overlap(first: Sequence[float], second: Sequence[float]) -> float:
    """The intersection of two boxes over their union."""

    def area(x1: float, y1: float, x2: float, y2: float) -> float:
        return max(x2 - x1, 0) * max(y2 - y1, 0)

    shared = area(*map(max, first[:2], second[:2]), *map(min, first[2:], second[2:]))
    union = area(*first) + area(*second) - shared
    return shared / union if union > 0 else float(first == second)


def compare(
    exact: Sequence[clarinet.Detection], half: Sequence[clarinet.Detection], least_overlap: float
) -> Counter[tuple[int, str]]:
    """Counts by label and outcome. The best f32 detection goes first, and takes the closest of its class."""
    counts: Counter[tuple[int, str]] = Counter()
    left = list(half)
    for wanted in sorted(exact, key=lambda found: -found.score):
        overlaps = [overlap(wanted.box, found.box) if found.label == wanted.label else -1 for found in left]
        is_matched = max(overlaps, default=-1) >= least_overlap
        if is_matched:
            del left[overlaps.index(max(overlaps))]
        counts[wanted.label, "matched" if is_matched else "lost"] += 1
    counts.update((found.label, "gained") for found in left)
    return counts


def report(first: clarinet.Predictor, second: clarinet.Predictor, paths: list[Path], iou: float = 0.9) -> int:
    """Prints what the second detector makes of the first's detections. Gives the exit status."""
    counts: Counter[tuple[int, str]] = Counter()
    failed = 0
    for path in paths:
        try:
            counts += compare(first.detect(path), second.detect(path), iou)
        except clarinet.Error as error:
            if error.kind == "model":
                raise
            print(error if str(path) in str(error) else f"{path}: {error}", file=sys.stderr)
            failed += 1

    outcomes = ("matched", "lost", "gained")
    rows = [
        (clarinet.class_name(first.model, label), [counts[label, outcome] for outcome in outcomes])
        for label in sorted({label for label, _ in counts})
    ]
    totals = [sum(row[column] for _, row in rows) for column in range(len(outcomes))]
    print(f"{len(paths) - failed} images, matched in class at IoU {iou}")
    for title, cells in [("class", outcomes), *rows, ("all", totals)]:
        print(f"{title:24}", *(f"{cell:>8}" for cell in cells))
    return 1 if failed else 0


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("model", type=Path)
    parser.add_argument("folder", type=Path)
    parser.add_argument(
        "--iou", type=float, default=0.9, help="the least overlap of a match (default: %(default)s)"
    )
    parser.add_argument("--device", help="an index or part of a name")
    arguments = parser.parse_args()
    try:
        paths = [arguments.folder / name for name in clarinet.images_in(arguments.folder)]
        model = clarinet.load(arguments.model)
        device = clarinet.Device.find(arguments.device) if arguments.device else clarinet.Device.best()
        print(f"device: {device.name}")
        exact = clarinet.Predictor(model, device=device, precision="f32")
        return report(exact, clarinet.Predictor(model, device=device, precision="f16"), paths, arguments.iou)
    except clarinet.Error as error:
        print(error, file=sys.stderr)
        return 1


if __name__ == "__main__":
    sys.exit(main())
