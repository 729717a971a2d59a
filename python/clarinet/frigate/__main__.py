"""Serves Frigate's detectors of the type `zmq`."""

import argparse
import asyncio
import contextlib
import logging
import os
import signal
import sys
from pathlib import Path
from typing import Any

import clarinet
import zmq

from .server import Server, log
from .store import ModelStore


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser("python -m clarinet.frigate", description=__doc__)
    add = parser.add_argument
    cache = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache")
    add("--endpoint", default="ipc:///tmp/cache/zmq_detector", help="default: %(default)s, as Frigate's")
    add(
        "--models",
        type=Path,
        default=cache / "clarinet-frigate",
        help="where the models that arrive are kept",
    )
    add("--timeout-ms", type=float, default=200, help="Frigate's request_timeout_ms; default: %(default)s")
    add("--max-megabytes", type=float, default=512, help="the largest message; default: %(default)s")
    add("--device", help="an index or part of a name")
    add("--precision", choices=["model", "f32", "f16"])
    add("--cache-dir", type=Path, help="where built programs are kept")
    add("--score-threshold", type=float, help="default: that of the model's maker")
    add("--nms-iou", type=float, dest="iou_threshold")
    return parser.parse_args()


async def serve(arguments: argparse.Namespace) -> None:
    names = ["precision", "cache_dir", "score_threshold", "iou_threshold"]
    options: dict[str, Any] = {
        name: value for name in names if (value := getattr(arguments, name)) is not None
    }
    options["device"] = clarinet.Device.find(arguments.device) if arguments.device else clarinet.Device.best()
    log.info("running on %s", options["device"].name)
    if arguments.endpoint.startswith("ipc:///"):
        Path(arguments.endpoint.removeprefix("ipc://")).parent.mkdir(parents=True, exist_ok=True)
    # The rest of Frigate's time is for the message's way here and back.
    frame_seconds = 0.8 * arguments.timeout_ms / 1000
    server = Server(
        ModelStore(arguments.models), options, frame_seconds, int(arguments.max_megabytes * 2**20)
    )
    serving = asyncio.create_task(server.serve(arguments.endpoint))
    for number in (signal.SIGINT, signal.SIGTERM):
        asyncio.get_running_loop().add_signal_handler(number, serving.cancel)
    with contextlib.suppress(asyncio.CancelledError):
        await serving
    log.info(
        "%d frames answered, %d late, %d messages refused",
        *(server.counts[kind] for kind in ("answered", "late", "refused")),
    )


def main() -> int:
    logging.basicConfig(level=logging.INFO, format="%(asctime)s %(message)s")
    try:
        asyncio.run(serve(parse_arguments()))
    except (clarinet.Error, OSError, zmq.ZMQError) as error:
        print(f"clarinet.frigate: {error}", file=sys.stderr)
        return 1
    return 0


if __name__ == "__main__":
    sys.exit(main())
