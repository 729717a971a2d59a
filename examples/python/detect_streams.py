"""Counts what a detector finds in videos or camera streams, several at once. It needs PyAV."""

import argparse
import sys
import time
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from threading import Event

import av
import clarinet


def watch(source: str, predictor: clarinet.Predictor, stopped: Event) -> int:
    """Prints each change in what is seen, and gives the number of frames."""
    seen: Counter[str] | None = None
    frames = 0
    with av.open(source) as container:
        for frame in container.decode(video=0):
            if stopped.is_set():
                break
            found = predictor.detect(frame.to_ndarray(format="rgb24"))
            counts = Counter(clarinet.class_name(predictor.model, each.label) for each in found)
            if counts != seen:
                things = ", ".join(f"{count} {name}" for name, count in sorted(counts.items()))
                print(f"{source}, frame {frames}: {things or 'nothing'}\n", end="", flush=True)
            seen, frames = counts, frames + 1
    return frames


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("model")
    parser.add_argument("sources", nargs="+", help="files, or addresses such as rtsp://camera/stream")
    parser.add_argument("--precision", choices=["model", "f32", "f16"], default="model")
    arguments = parser.parse_args()
    try:
        predictor = clarinet.Predictor(arguments.model, precision=arguments.precision)
    except clarinet.Error as error:
        print(error, file=sys.stderr)
        return 1
    stopped, start, frames, status = Event(), time.perf_counter(), 0, 0
    # Decoding and detecting both release the GIL.
    with ThreadPoolExecutor(len(arguments.sources)) as threads:
        try:
            jobs = [threads.submit(watch, source, predictor, stopped) for source in arguments.sources]
            for source, job in zip(arguments.sources, jobs, strict=True):
                try:
                    frames += job.result()
                except (av.FFmpegError, clarinet.Error, IndexError) as error:
                    print(f"{source}: {error}", file=sys.stderr)
                    status = 1
        finally:
            stopped.set()
    print(f"{frames} frames, {frames / (time.perf_counter() - start):.0f} a second")
    return status


if __name__ == "__main__":
    sys.exit(main())
