"""PyTorch's side, set up as a careful deployment would be."""

import copy
import itertools
import statistics
import time
from collections.abc import Callable
from typing import Any

import torch
import torch._inductor.config

DEVICE = "cuda" if torch.cuda.is_available() else "cpu"
DTYPES = {"f16": torch.float16, "f32": torch.float32}

torch.backends.cudnn.benchmark = True
# f32 means f32 on both sides.
torch.backends.cudnn.allow_tf32 = False
torch._inductor.config.freezing = True


def deployed(net: torch.nn.Module, precision: str) -> Any:
    """A copy with each norm folded into the convolution before it, channels last, on the device."""
    net = copy.deepcopy(net)
    for module in list(net.modules()):
        for (_, conv), (name, norm) in itertools.pairwise(list(module.named_children())):
            if (
                isinstance(conv, torch.nn.Conv2d)
                and type(norm).__name__.endswith("BatchNorm2d")
                and len(norm.running_var) == conv.out_channels
            ):
                conv.weight, conv.bias = torch.nn.utils.fusion.fuse_conv_bn_weights(
                    conv.weight,
                    conv.bias,
                    norm.running_mean,
                    norm.running_var,
                    getattr(norm, "eps", 1e-5),
                    norm.weight,
                    norm.bias,
                )
                setattr(module, name, torch.nn.Identity())
    return net.to(DEVICE, DTYPES[precision]).to(memory_format=torch.channels_last)


def on_device(images: torch.Tensor, precision: str) -> torch.Tensor:
    return images.to(DEVICE, DTYPES[precision], memory_format=torch.channels_last)


def median_ms(work: Callable[[], object]) -> float:
    """Wall time from the first launch to the last kernel's end, as run_model --bench measures it."""
    wait = torch.cuda.synchronize if DEVICE == "cuda" else lambda: None
    for _ in range(5):
        work()
    times: list[float] = []
    while len(times) < 10 or sum(times) < 0.5:
        wait()
        start = time.perf_counter()
        work()
        wait()
        times.append(time.perf_counter() - start)
    return statistics.median(times) * 1e3


def graphed(work: Callable[[], object]) -> Callable[[], None]:
    for _ in range(3):
        work()
    graph = torch.cuda.CUDAGraph()
    with torch.cuda.graph(graph):
        work()
    return lambda: graph.replay()


def compiled(net: torch.nn.Module) -> Any:
    # Each shape is compiled afresh, and torch falls back to eager after a few unless it is reset.
    torch.compiler.reset()
    return torch.compile(net, dynamic=False)


def replayed_ms(work: Callable[[], object]) -> float:
    """As a CUDA graph or, if the work waits for the host, the sum of its kernels' times."""
    for _ in range(3):
        work()
    try:
        torch.cuda.set_sync_debug_mode("error")
        work()
    except RuntimeError:
        torch.cuda.set_sync_debug_mode("default")
        with torch.profiler.profile(activities=[torch.profiler.ProfilerActivity.CUDA]) as profile:
            work()
            torch.cuda.synchronize()
        return float(sum(event.device_time_total for event in profile.key_averages())) / 1e3
    torch.cuda.set_sync_debug_mode("default")
    return median_ms(graphed(work))


def times_of(net: torch.nn.Module, images: torch.Tensor, with_compiled: bool) -> dict[str, float]:
    times = {"eager": median_ms(lambda: net(images))}
    if DEVICE == "cuda":
        times["graph"] = replayed_ms(lambda: net(images))
        if images.dtype == torch.float32:
            planar, planes = copy.deepcopy(net).to(memory_format=torch.contiguous_format), images.contiguous()
            times["graph in NCHW"] = replayed_ms(lambda: planar(planes))
        if with_compiled:
            fast = compiled(net)
            times["compiled graph"] = replayed_ms(lambda: fast(images))
    return times
