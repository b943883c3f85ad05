"""The GPU's clock, which the driver lowers whenever the load is light."""

import time
from collections.abc import Callable
from functools import cache

import numpy as np
import pynvml
from runtimes import KERNEL_RUNTIMES

_WAKING_SECONDS = 1.0


def read_clock() -> int:
    """The shader clock in MHz; 0 on other makers' GPUs."""
    gpu = _nvidia_gpu()
    return pynvml.nvmlDeviceGetClockInfo(gpu, pynvml.NVML_CLOCK_SM) if gpu else 0


def wake_gpu() -> None:
    """Multiply matrices until the clock is at its highest, so that no runtime pays for the idleness of the last."""
    gpu = _nvidia_gpu()
    highest = pynvml.nvmlDeviceGetMaxClockInfo(gpu, pynvml.NVML_CLOCK_SM) if gpu else np.inf
    launch, wait, _ = _product()
    end = time.perf_counter() + _WAKING_SECONDS
    while read_clock() < highest and time.perf_counter() < end:
        for _ in range(16):
            launch()
        wait()


@cache
def _product() -> tuple[Callable, ...]:
    matrix = np.ones((1024, 1024), np.float32)
    return KERNEL_RUNTIMES["gcrt"]("gemm", matrix, matrix)


@cache
def _nvidia_gpu() -> object:
    try:
        pynvml.nvmlInit()
    except pynvml.NVMLError:
        return None
    return pynvml.nvmlDeviceGetHandleByIndex(0)
