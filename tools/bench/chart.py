"""Draws the speed-ups in tools/bench's JSON reports, each over the fastest of its peers in any report."""

import argparse
import json
from pathlib import Path

from matplotlib import pyplot


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("reports", type=Path, nargs="+", metavar="REPORT.json")
    parser.add_argument("chart", type=Path, metavar="CHART.png")
    arguments = parser.parse_args()
    ours: dict[str, float] = {}
    theirs: dict[str, float] = {}
    for report in arguments.reports:
        for row in json.loads(report.read_text())["rows"]:
            if row["pytorch_ms"]:
                work = f"{row['work'].removesuffix(' torchscript')}, {row['precision']}"
                ours.setdefault(work, row["clarinet_ms"])
                theirs[work] = min(theirs.get(work, float("inf")), *row["pytorch_ms"].values())
    speedups = {work: theirs[work] / time for work, time in ours.items()}
    figure, axes = pyplot.subplots(figsize=(9, 1 + 0.25 * len(speedups)), layout="constrained")
    colours = ["tab:blue" if speedup >= 1 else "tab:red" for speedup in speedups.values()]
    axes.bar_label(axes.barh(list(speedups), list(speedups.values()), color=colours), fmt=" %.2fx")
    axes.axvline(1, color="black", linewidth=0.8)
    axes.margins(x=0.18, y=0.01)
    axes.invert_yaxis()
    axes.set_xlabel("PyTorch's time over clarinet's")
    figure.savefig(arguments.chart)


if __name__ == "__main__":
    main()
