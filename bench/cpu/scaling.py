"""Shows how time, memory and code grow with the window and with the data."""

import multiprocessing
import os
import re
import tempfile
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from dataclasses import asdict, dataclass
from functools import partial
from math import prod
from pathlib import Path
from typing import Any

import problems
from hlo import Array, Window
from problems import Pooling, Problem
from timing import keep_freed_memory, make_inputs, time_interleaved

import shapejit

WINDOWS = [32, 64, 128, 256, 512, 1024, 2048, 4096]
ROLLING_SHAPES = {"major": ((32768, 256), 0), "minor": ((256, 32768), 1)}
# At a scale of 1, each has about 1 MB in its main array. From 100 up, none fits the caches.
SCALED: dict[str, Callable[[int], Problem]] = {
    "max pool": lambda n: problems.make_pool("max", Pooling(Array("f32", (n, 64, 64, 64)), True, 3, 2, 1)),
    "max pool gradient": lambda n: problems.make_max_pool_grad(Pooling(Array("f32", (n, 64, 64, 64)), False, 3, 2, 1)),
    "rolling sum": lambda n: problems.make_window(
        "add", Array("f32", (n << 18,)), Window.along(1, [0], 500, 1, (0, 0), 1)
    ),
    "cumulative sum": lambda n: problems.make_scan("add", Array("f32", (n << 18,)), 0, reverse=False),
    "column sums": lambda n: problems.make_reduce("add", Array("f32", (n * 256, 1024)), (0,)),
    "transpose": lambda n: problems.make_transpose(Array("f32", (n * 256, 1024)), (1, 0)),
    "batch norm": lambda n: problems.make_batch_norm("training", Array("f32", (n, 64, 64, 64)), 1),
    "softmax": lambda n: problems.make_norm("softmax", Array("f32", (n * 256, 1024)), 1),
}
RUN_SCALES = [100, 1000]
COMPILE_SCALES = [10, 100, 1000, 10_000, 100_000]


@dataclass
class Growth:
    seconds: float
    data_bytes: int
    peak_bytes: int  # Beyond what the process had before it made the inputs.


def time_windows(combiner: str, dims: tuple[int, ...], axis: int, target: str) -> list[float]:
    """The time for each output, with each of WINDOWS."""
    windows = [Window.along(len(dims), [axis], size, 1, (0, 0), 1) for size in WINDOWS]
    texts = [problems.make_window(combiner, Array("f32", dims), window).hlo for window in windows]
    executables = [shapejit.compile(text, target, cache=False) for text in texts]
    inputs = make_inputs(executables[0].parameters)
    times = time_interleaved([partial(executable, *inputs) for executable in executables])
    return [seconds * 1e9 / prod(window.result(dims)) for seconds, window in zip(times, windows, strict=True)]


def read_resident_bytes(field: str) -> int:
    return int(re.findall(rf"{field}:\s*(\d+) kB", Path("/proc/self/status").read_text())[0]) * 1024


def measure_run(name: str, scale: int, target: str) -> Growth:
    executable = shapejit.compile(SCALED[name](scale).hlo, target, cache=False)
    before = read_resident_bytes("VmRSS")
    call = partial(executable, *make_inputs(executable.parameters))
    call()
    peak = read_resident_bytes("VmHWM") - before
    data = sum(prod(dims) * dtype.itemsize for dims, dtype in executable.parameters + executable.results)
    return Growth(time_interleaved([call], rounds=3)[0], data, peak)


def measure_compile_costs(name: str, target: str) -> list[tuple[float, int]]:
    """The seconds, and the bytes that the code and its key take in the cache, at each of COMPILE_SCALES."""
    costs, stored = [], 0
    with tempfile.TemporaryDirectory() as directory:
        os.environ["SHAPEJIT_CACHE_DIR"] = directory
        for scale in COMPILE_SCALES:
            text = SCALED[name](scale).hlo
            seconds = time_interleaved([partial(shapejit.compile, text, target, cache=False)])[0]
            shapejit.compile(text, target)
            before, stored = stored, sum(path.stat().st_size for path in Path(directory).rglob("*.kernel"))
            costs.append((seconds, stored - before))
    return costs


def run_in_new_process(function: Callable[..., Any], *arguments: object) -> Any:
    """A process has one peak of memory and one cache directory."""
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn"), keep_freed_memory) as process:
        return process.submit(function, *arguments).result()


def print_row(name: str, cells: list[str]) -> None:
    print(f"{name:<34}" + "".join(f"{cell:>12}" for cell in cells), flush=True)


def measure_windows(target: str) -> dict[str, list[float]]:
    print_row("ns per output, with a window of", [*map(str, WINDOWS), "max / min"])
    rows = {}
    for combiner in ("add", "maximum"):
        for axis_name, (dims, axis) in ROLLING_SHAPES.items():
            name = f"{combiner}, {axis_name} axis"
            times = rows[name] = time_windows(combiner, dims, axis, target)
            print_row(name, [f"{value:.2f}" for value in [*times, max(times) / min(times)]])
    return rows


def measure_growth(target: str) -> dict[str, list[dict[str, float]]]:
    print_row("Ten times the data", ["MB", "ms", "peak MB", "MB", "ms", "peak MB", "time grew", "peak grew"])
    rows = {}
    for name in SCALED:
        small, large = pair = [run_in_new_process(measure_run, name, scale, target) for scale in RUN_SCALES]
        figures = [
            value for each in pair for value in (each.data_bytes / 1e6, each.seconds * 1e3, each.peak_bytes / 1e6)
        ]
        figures += [large.seconds / small.seconds, large.peak_bytes / small.peak_bytes]
        print_row(name, [f"{value:.1f}" for value in figures])
        rows[name] = [asdict(each) for each in pair]
    return rows


def measure_compiles(target: str) -> dict[str, list[tuple[float, int]]]:
    print_row("Compile ms / cached kB, for MB:", [f"{scale:,}" for scale in COMPILE_SCALES])
    rows = {}
    for name in SCALED:
        rows[name] = run_in_new_process(measure_compile_costs, name, target)
        print_row(name, [f"{seconds * 1e3:.2f}/{size / 1e3:.1f}" for seconds, size in rows[name]])
    return rows


def measure(target: str) -> dict[str, object]:
    figures: dict[str, object] = {}
    for name, table in [("windows", measure_windows), ("growth", measure_growth), ("compiles", measure_compiles)]:
        figures[name] = table(target)
        print()
    return figures
