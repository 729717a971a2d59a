"""Scores a folder of images with a detector on Ray Data, and writes COCO results.

Every machine must see the model, the folder and the program cache under the same paths.
"""

import argparse
import os
import sys
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import clarinet

# A Ray that this starts listens on this machine alone, and sends no usage figures. Ray reads both at import.
if "RAY_ADDRESS" not in os.environ:
    os.environ.setdefault("RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER", "0")
    os.environ.setdefault("RAY_USAGE_STATS_ENABLED", "0")

# NVIDIA's driver then numbers its GPUs as Ray does.
os.environ.setdefault("CUDA_DEVICE_ORDER", "PCI_BUS_ID")

import ray

Row = dict[str, Any]


def assigned_device(gpu_ids: list[Any]) -> clarinet.Device:
    """The GPU that Ray gave this worker, or a CPU if it gave none."""
    devices = [device for device in clarinet.Device.all() if device.is_gpu == bool(gpu_ids)]
    if gpu_ids and not str(gpu_ids[0]).isdigit():
        return clarinet.Device.find(str(gpu_ids[0]))
    # Ray counts one vendor's cards, in the order of the PCI bus. OpenCL also lists integrated GPUs,
    # and a card once for each driver.
    cards = [device for device in devices if device.is_discrete] or devices
    cards = sorted(
        (card for card in cards if card.platform == cards[0].platform), key=lambda card: card.pci_address
    )
    # NVIDIA's driver shows a worker only its own GPU. Other drivers show all.
    index = int(gpu_ids[0]) if gpu_ids and len(cards) > 1 else 0
    if index >= len(cards):
        wanted = f"GPU {gpu_ids[0]}, which Ray assigned" if gpu_ids else "a CPU, as Ray assigned no GPU"
        raise clarinet.Error(f"found {len(cards)} such OpenCL devices, expected {wanted}", "device")
    return cards[index]


def gpu_share(gpus: int, workers: int) -> float:
    """Ray packs each GPU by itself, so a whole number of shares must fit in one."""
    return 10_000 // -(-workers // gpus) / 10_000 if gpus else 0


class Detector:
    """One actor: one session on one device."""

    def __init__(self, arguments: argparse.Namespace) -> None:
        self.folder = arguments.folder
        model = clarinet.load(arguments.model)
        self.results = clarinet.CocoResults(model, arguments.annotations, arguments.category_ids)
        cache: dict[str, Any] = {"cache_dir": arguments.cache_dir} if arguments.cache_dir else {}
        self.predictor = clarinet.Predictor(
            model, device=assigned_device(ray.get_gpu_ids()), precision=arguments.precision, **cache
        )

    def __call__(self, row: Row) -> Row:
        """It changes nothing outside itself, so Ray may repeat it after a worker's death."""
        name = Path(os.fsdecode(row["name"]))
        entry = fault = ""
        try:
            entry = self.results.entry(name, self.predictor.predict(self.folder / name))
        except clarinet.Error as error:
            if error.kind == "model":
                raise
            fault = str(error) if str(self.folder / name) in str(error) else f"{self.folder / name}: {error}"
        return row | {"entry": entry, "fault": fault, "built": self.predictor.compiled.programs_built}


def scored(names: list[Path], arguments: argparse.Namespace) -> Iterator[Row]:
    gpus = int(ray.cluster_resources().get("GPU", 0))
    workers = arguments.workers or gpus or len(ray.nodes())
    rows = [{"name": os.fsencode(name)} for name in names]
    # Small blocks keep all the workers busy, and little is repeated when one dies.
    images = ray.data.from_items(rows, override_num_blocks=-(-len(rows) // 8))
    yield from images.map(
        Detector,
        fn_constructor_args=[arguments],
        compute=ray.data.ActorPoolStrategy(size=workers),
        num_gpus=gpu_share(gpus, workers),
    ).iter_rows()


def score(arguments: argparse.Namespace) -> int:
    names = clarinet.images_in(arguments.folder)
    results = clarinet.CocoResults(
        clarinet.load(arguments.model), arguments.annotations, arguments.category_ids
    )
    if not os.access(arguments.out.parent, os.W_OK):
        raise clarinet.Error(f"{arguments.out}: cannot write to its folder", "file")
    sources = [arguments.model, arguments.annotations, *(arguments.folder / name for name in names)]
    if arguments.out.resolve() in (path.resolve() for path in sources if path):
        raise clarinet.Error(f"{arguments.out}: found it as an input, expected a file of its own", "file")
    ray.init(os.environ.get("RAY_ADDRESS", "local"), include_dashboard=False)
    rows = {}
    for row in scored(names, arguments):
        rows[Path(os.fsdecode(row["name"]))] = row
        if len(rows) % max(1, len(names) // 20) == 0:
            print(f"{len(rows)} of {len(names)} images", flush=True)

    failed = 0
    for name in names:
        try:
            if rows[name]["fault"]:
                raise clarinet.Error(rows[name]["fault"])
            results.add(rows[name]["entry"])
        except clarinet.Error as error:
            print(error, file=sys.stderr)
            failed += 1
    results.save(arguments.out)
    for title, count in results.left_out.items():
        print(f"{arguments.annotations} has no category '{title}', so {count} detected are left out")
    built = max(row["built"] for row in rows.values())
    print(f"{len(names) - failed} done, {failed} failed; a worker built at most {built} programs")
    return 1 if failed else 0


def main() -> int:
    def absolute(text: str) -> Path:
        return Path(text).absolute()

    parser = argparse.ArgumentParser(description=__doc__)
    add = parser.add_argument
    add("model", type=absolute)
    add("folder", type=absolute)
    add("out", type=absolute, help="the COCO results file to write")
    add("--annotations", type=absolute, help="COCO annotations that give the images' and categories' ids")
    add("--category-ids", type=int, nargs="+", default=[], help="the category id of each label, from label 0")
    add("--precision", choices=["model", "f32", "f16"], default="model")
    add("--cache-dir", type=absolute, help="a program cache that the workers share; it may be read-only")
    add("--workers", type=int, help="default: one for each GPU or, with none, for each machine")
    try:
        return score(parser.parse_args())
    except clarinet.Error as error:
        print(error, file=sys.stderr)
        return 1


if __name__ == "__main__":
    sys.exit(main())
