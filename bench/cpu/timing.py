"""Inputs to run on, and times that can be compared."""

import ctypes
import statistics
import time
from collections.abc import Callable, Sequence
from math import prod
from typing import Any

import numpy as np

Call = Callable[[], object]
Parameters = list[tuple[tuple[int, ...], np.dtype[Any]]]

ROUND_SECONDS = 6e-3
BATCH_SECONDS = 1e-4  # Hides the cost of the clock.
RANDOM_PERIOD = 65_521  # Inputs repeat this many values, which is faster to generate. A prime matches no stride.
ALIGNMENT = 64
M_TRIM_THRESHOLD, M_MMAP_MAX = -1, -4


def keep_freed_memory() -> None:
    """Otherwise each large result comes fresh from the kernel, and the page faults are what is timed."""
    libc = ctypes.CDLL(None)
    libc.mallopt(M_MMAP_MAX, 0)
    libc.mallopt(M_TRIM_THRESHOLD, -1)


def make_inputs(parameters: Parameters) -> list[Any]:
    generator, inputs = np.random.default_rng(0), []
    for dims, dtype in parameters:
        values = generator.random(RANDOM_PERIOD, np.float32)
        period = (values * 255 if dtype.kind in "iu" else values + 0.5).astype(dtype)  # Variances must be positive.
        size = prod(dims) * dtype.itemsize
        raw = np.empty(size + ALIGNMENT, np.uint8)
        array = raw[-raw.ctypes.data % ALIGNMENT :][:size].view(dtype)
        for start in range(0, array.size, RANDOM_PERIOD):
            array[start : start + RANDOM_PERIOD] = period[: array.size - start]
        inputs.append(array.reshape(dims))
    return inputs


def time_batch(call: Call, repeats: int) -> float:
    start = time.perf_counter()
    for _ in range(repeats):
        call()
    return (time.perf_counter() - start) / repeats


def time_round(call: Call) -> float:
    call()  # It wakes the threads, and warms the caches.
    deadline = time.perf_counter() + ROUND_SECONDS
    samples = [time_batch(call, 1)]
    repeats = max(1, int(BATCH_SECONDS / samples[0]))
    while time.perf_counter() < deadline:
        samples.append(time_batch(call, repeats))
    return statistics.median(samples)


def time_interleaved(calls: Sequence[Call], rounds: int = 4) -> list[float]:
    """Times `calls` round-robin, so that a transient load affects all. Returns the median of each one's best round."""
    round_times = [[time_round(call) for call in calls] for _ in range(rounds)]
    return [min(times) for times in zip(*round_times, strict=True)]
