"""Frigate's protocol. Each of its detectors is a REQ socket, and every message gets one answer, in time."""

import asyncio
import collections
import contextlib
import json
import logging
import math
import time
from concurrent.futures import ThreadPoolExecutor
from typing import Any

import clarinet
import numpy as np
import zmq
import zmq.asyncio

from .detector import HEADS, ROWS, Array, Detector
from .store import ModelStore

# Frigate waits 30 s for the answer to a model.
MODEL_SECONDS = 25
# One frame's transfers overlap another's kernels.
FRAMES_AT_ONCE = 2
MOST_HEADER_BYTES = 1 << 16

log = logging.getLogger("clarinet.frigate")
Header = dict[str, Any]
Part = bytes | memoryview


def _rows(rows: Array | None = None, **notes: object) -> list[bytes]:
    header = json.dumps({"shape": ROWS, "dtype": "float32", **notes})
    return [header.encode(), (np.zeros(ROWS, np.float32) if rows is None else rows).tobytes()]


def _tensor(header: Header, data: Part) -> Array:
    shape, dtype = header.get("shape"), header.get("dtype")
    if dtype not in ("float32", "float16", "uint8"):
        raise ValueError(f"found the dtype {dtype!r}, expected float32, float16 or uint8")
    is_map = (
        isinstance(shape, list) and len(shape) == 4 and all(type(size) is int and size > 0 for size in shape)
    )
    if not isinstance(shape, list) or not is_map or shape[0] != 1:
        raise ValueError(f"found the shape {shape!r}, expected four sizes, of one image")
    if len(data) != (wanted := math.prod(shape) * np.dtype(dtype).itemsize):
        raise ValueError(f"found {len(data)} bytes, expected {wanted} for {dtype} {shape}")
    return np.frombuffer(data, dtype).reshape(shape)


class Server:
    def __init__(
        self, store: ModelStore, options: dict[str, Any], frame_seconds: float, most_bytes: int
    ) -> None:
        self._store, self._options = store, options
        self._frame_seconds, self._most_bytes = frame_seconds, most_bytes
        self._builder = ThreadPoolExecutor(1)
        self._workers = ThreadPoolExecutor(FRAMES_AT_ONCE)
        self._free_workers = asyncio.Semaphore(FRAMES_AT_ONCE)
        self._detector: asyncio.Future[Detector] | None = None
        self._last_logged: dict[str, float] = {}
        self.counts: collections.Counter[str] = collections.Counter()

    async def serve(self, endpoint: str) -> None:
        # To a client, ROUTER is REP. It can also answer one camera while another's frame is in hand.
        with zmq.asyncio.Context() as context, context.socket(zmq.ROUTER) as socket:
            socket.linger = 0
            socket.maxmsgsize = 2 * self._most_bytes
            socket.bind(endpoint)
            log.info("listening on %s", socket.last_endpoint.decode())
            if self._store.name is not None:
                self._select(self._store.name, self._store.model_type, anew=True)
            async with asyncio.TaskGroup() as tasks:
                while True:
                    message = await socket.recv_multipart(copy=False)
                    tasks.create_task(self._reply(socket, [part.buffer for part in message]))
                    await asyncio.sleep(0)

    async def _reply(self, socket: zmq.asyncio.Socket, message: list[memoryview]) -> None:
        start = next((i + 1 for i, part in enumerate(message) if len(part) == 0), 1)
        try:
            answer = await self._answer(message[start:])
        except TimeoutError:
            self._count("late", "a frame would be late, and gets no detections")
            answer = _rows(late=True)
        except Exception as error:
            self._count("refused", str(error))
            answer = _rows(error=str(error))
        await socket.send_multipart([*message[:start], *answer])

    def _count(self, kind: str, message: str) -> None:
        self.counts[kind] += 1
        if time.monotonic() - self._last_logged.get(kind, -math.inf) >= 1:
            self._last_logged[kind] = time.monotonic()
            log.warning("%.500s (%d %s so far)", message, self.counts[kind], kind)

    async def _answer(self, parts: list[memoryview]) -> list[bytes]:
        if (size := sum(map(len, parts))) > self._most_bytes:
            raise ValueError(f"found a message of {size} bytes, expected at most {self._most_bytes}")
        if len(parts) not in (1, 2) or len(parts[0]) > MOST_HEADER_BYTES:
            raise ValueError(
                f"found {len(parts)} parts, expected a header of at most 64 KiB and perhaps its data"
            )
        header = None
        with contextlib.suppress(ValueError, RecursionError):
            header = json.loads(bytes(parts[0]))
        if not isinstance(header, dict):
            raise ValueError(f"found the header {bytes(parts[0][:40])!r}, expected a JSON object")
        data = parts[1] if len(parts) == 2 else memoryview(b"")
        if header.get("model_request") or header.get("model_data"):
            return [json.dumps(await self._about_model(header, data)).encode()]
        async with asyncio.timeout(self._frame_seconds):
            rows = await self._detect(header, data)
        self.counts["answered"] += 1
        return _rows(rows)

    async def _about_model(self, header: Header, data: memoryview) -> Header:
        name = header.get("model_name")
        held = "model_saved" if header.get("model_data") else "model_available"
        try:
            if not isinstance(name, str):
                raise ValueError(f"found the model name {name!r}, expected text")
            if header.get("model_data"):
                await self._receive(name, data)
            elif not self._store.path(name).exists():
                return {held: False, "model_loaded": False}
            elif name != self._store.name:
                self._select(name, None)
        except (ValueError, OSError, clarinet.Error) as error:
            self._count("refused", f"model {name!r}: {error}")
            return {held: False, "model_loaded": False, "error": str(error)}
        return {held: True, "model_loaded": True}

    async def _receive(self, name: str, data: memoryview) -> None:
        deadline = asyncio.get_running_loop().time() + MODEL_SECONDS
        await asyncio.to_thread(self._store.save, name, data, clarinet.import_onnx)
        self._select(name, self._store.model_type if name == self._store.name else None, anew=True)
        # Frigate names the type only with its first frame, but most programs are the same for any head.
        options = {key: value for key, value in self._options.items() if not key.endswith("_threshold")}
        warm = self._detector or asyncio.wrap_future(
            self._builder.submit(lambda: clarinet.compile(self._store.path(name), **options))
        )
        with contextlib.suppress(TimeoutError, clarinet.Error):
            async with asyncio.timeout_at(deadline):
                await asyncio.shield(warm)

    def _select(self, name: str, model_type: str | None, anew: bool = False) -> None:
        if not anew and (name, model_type) == (self._store.name, self._store.model_type):
            return
        self._store.use(name, model_type)
        if self._detector is not None:
            self._detector.cancel()
        self._detector = None
        if model_type in HEADS:
            log.info("loading %r as %s", name, model_type)
            building = self._builder.submit(Detector, self._store.path(name), model_type, self._options)
            self._detector = asyncio.wrap_future(building)

    async def _detect(self, header: Header, data: memoryview) -> Array:
        model_type = header.get("model_type")
        if not isinstance(model_type, str) or model_type not in HEADS:
            raise ValueError(f"found the model type {model_type!r}, expected one of {', '.join(HEADS)}")
        tensor = _tensor(header, data)
        if self._store.name is None:
            raise ValueError("found a frame before any model, expected model_data first")
        self._select(self._store.name, model_type)
        assert self._detector is not None
        # Unlike an await of the future, this neither cancels it nor is cancelled with it.
        [done], _ = await asyncio.wait([self._detector])
        if done.cancelled():
            raise TimeoutError
        detect = done.result().detect
        # Frames wait here, where a late one is dropped, and not in the workers' queue.
        await self._free_workers.acquire()
        running = asyncio.wrap_future(self._workers.submit(detect, tensor))
        running.add_done_callback(lambda _: self._free_workers.release())
        return await asyncio.shield(running)
