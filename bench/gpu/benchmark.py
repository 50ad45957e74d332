"""Benchmarks shapejit on a GPU against XLA, PyTorch, torch.compile and a plain device copy.

Compiling takes far longer than running, so several worker processes compile at once. Then they use the GPU one at a
time. All runners get the same device arrays, through DLPack, and allocate their results. shapejit's time counts only
if its results match XLA's.
"""

import argparse
import functools
import math
import multiprocessing
import os
import re
import statistics
import sys
import time
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

os.environ["XLA_PYTHON_CLIENT_PREALLOCATE"] = "false"  # The workers and PyTorch share the GPU's memory.
os.environ["TORCHINDUCTOR_COMPILE_THREADS"] = "1"

import jax
import torch
from comparison import find_mismatch
from workloads import Workload, make_workloads

import shapejit

BASELINES = ("xla", "torch", "inductor")
BATCH_COUNT = 5
CALLS_PER_BATCH = 10
GPU_BYTES_PER_WORKER = 10 << 30
SIMULATOR_SIZE_DIVISOR = 4096
COMPILE_FRACTION = 0.65  # Of the budget. The rest is left for measuring.
Runner = Callable[..., Any]


@dataclass
class Row:
    name: str
    seconds: dict[str, float] = field(default_factory=dict)
    notes: list[str] = field(default_factory=list)

    def compute_fraction_of_copy(self) -> float:
        return self.seconds["copy"] / self.seconds["shapejit"]

    def compute_speedup(self) -> float:
        return (
            min(self.seconds[baseline] for baseline in BASELINES if baseline in self.seconds) / self.seconds["shapejit"]
        )


def summarize_error(error: BaseException) -> str:
    return f"{type(error).__name__}: {str(error).strip()}".splitlines()[0][:120]


class Worker:
    """Runs in its own process, and keeps the functions that it has compiled."""

    def __init__(self, simulate: bool) -> None:
        self.on_gpu = not simulate
        self.device = "cuda" if self.on_gpu else "cpu"
        self.workloads = make_workloads(SIMULATOR_SIZE_DIVISOR if simulate else 1)
        self.runners: dict[str, dict[str, Runner]] = {}
        self.rows: dict[str, Row] = {}
        torch.backends.cudnn.benchmark = True
        # Workloads share their functions' code, and past these limits torch.compile would silently run them eagerly.
        config: Any = torch._dynamo.config
        config.recompile_limit = config.accumulated_recompile_limit = 1000

    def generate_inputs(self, workload: Workload) -> list[Any]:
        torch.manual_seed(0)
        scale = 255 if workload.dtype == "uint8" else 1
        return [
            (torch.rand(shape, device=self.device) * scale).to(getattr(torch, workload.dtype))
            for shape in workload.shapes
        ]

    def convert_arguments(self, runner: str, inputs: list[Any]) -> list[Any]:
        return [jax.dlpack.from_dlpack(x) for x in inputs] if runner == "xla" else inputs

    def compile_runner(self, name: str, runner: str, deadline: float) -> None:
        workload, row = self.workloads[name], self.rows.setdefault(name, Row(name))
        backend = "inductor" if self.on_gpu else "aot_eager"  # Inductor is slow to compile for a CPU.
        factories: dict[str, Callable[[], Runner]] = {
            "shapejit": lambda: shapejit.compile(workload.generate_hlo(), target="cuda"),
            "xla": lambda: jax.jit(workload.jax_function),
            "torch": lambda: functools.partial(workload.torch_function, torch),
            "inductor": lambda: torch.compile(
                functools.partial(workload.torch_function, torch), dynamic=False, backend=backend
            ),
        }
        if time.time() > deadline:
            row.notes.append(f"{runner}: not compiled before the deadline")
            return
        try:
            function = factories[runner]()
            self.wait_for_results(function(*self.convert_arguments(runner, self.generate_inputs(workload))))
            self.runners.setdefault(name, {})[runner] = function
        except Exception as error:  # A baseline that cannot run a workload is omitted from its row.
            row.notes.append(f"{runner}: {summarize_error(error)}")
        torch.cuda.empty_cache()

    def wait_for_results(self, results: Any) -> None:
        jax.block_until_ready(results)
        if self.on_gpu:
            torch.cuda.synchronize()

    def time_batch(self, call: Callable[[], Any]) -> float:
        def run_batch() -> None:
            for _ in range(CALLS_PER_BATCH - 1):
                call()
            # XLA has a stream of its own, so the host waits for it before the last event is recorded.
            jax.block_until_ready(call())

        if not self.on_gpu:
            start_time = time.perf_counter()
            call()
            return time.perf_counter() - start_time
        start, end = torch.cuda.Event(enable_timing=True), torch.cuda.Event(enable_timing=True)
        start.record()
        run_batch()
        end.record()
        end.synchronize()
        return float(start.elapsed_time(end)) / 1e3 / CALLS_PER_BATCH

    def measure_workload(self, name: str) -> Row:
        row, runners, inputs = self.rows[name], self.runners.get(name, {}), self.generate_inputs(self.workloads[name])
        if "shapejit" not in runners or "xla" not in runners:
            return row
        self.wait_for_results(inputs)
        calls = {runner: functools.partial(f, *self.convert_arguments(runner, inputs)) for runner, f in runners.items()}
        results = jax.tree.leaves(calls["shapejit"]())
        expected = [torch.from_dlpack(x) for x in jax.tree.leaves(jax.block_until_ready(calls["xla"]()))]
        for index, pair in enumerate(zip(results, expected, strict=True)):
            if mismatch := find_mismatch(pair[0], pair[1], self.workloads[name].has_cancellation):
                row.notes.append(f"shapejit: result {index} differs from XLA's: {mismatch}")
                return row
        # A copy reads and writes each of its bytes, so half of the workload's bytes make the same traffic.
        source = torch.empty(sum(x.nbytes for x in inputs + results) // 32 * 16, dtype=torch.uint8, device=self.device)
        calls["copy"] = functools.partial(torch.empty_like(source).copy_, source)
        del results, expected, pair
        times: dict[str, list[float]] = {runner: [] for runner in calls}
        for _ in range(1 + BATCH_COUNT):
            for runner, call in calls.items():
                times[runner].append(self.time_batch(call))
        row.seconds = {runner: statistics.median(seconds[1:]) for runner, seconds in times.items()}
        return row


@functools.cache
def get_worker(simulate: bool) -> Worker:
    return Worker(simulate)


def compile_runners(simulate: bool, names: list[str], deadline: float) -> None:
    for runner in ("shapejit", *BASELINES):  # The slowest to compile goes last.
        for name in names:
            get_worker(simulate).compile_runner(name, runner, deadline)


def measure_workload(simulate: bool, name: str) -> Row:
    row = get_worker(simulate).measure_workload(name)
    torch.cuda.empty_cache()
    return row


def run_benchmark(names: list[str], simulate: bool, budget: float) -> list[Row]:
    start = time.time()
    max_worker_count = 2 if simulate else torch.cuda.get_device_properties(0).total_memory // GPU_BYTES_PER_WORKER
    worker_count = max(1, min(max_worker_count, len(os.sched_getaffinity(0)), len(names)))
    pools = [ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) for _ in range(worker_count)]
    deadline = start + COMPILE_FRACTION * budget
    for future in [
        pool.submit(compile_runners, simulate, names[i::worker_count], deadline) for i, pool in enumerate(pools)
    ]:
        future.exception()  # A crashed worker is reported in its rows.
    rows = []
    for i, name in enumerate(names):
        try:
            if time.time() > start + budget:
                raise TimeoutError("not measured before the deadline")
            rows.append(pools[i % worker_count].submit(measure_workload, simulate, name).result())
        except Exception as error:
            rows.append(Row(name, notes=[summarize_error(error)]))
    for pool in pools:
        pool.shutdown()
    return rows


def print_report(rows: list[Row]) -> None:
    columns = ("shapejit", *BASELINES, "copy")
    print(f"{'workload (microseconds)':34}" + "".join(f"{title:>10}" for title in (*columns, "of copy", "speed-up")))
    for row in rows:
        cells = [f"{row.seconds[runner] * 1e6:.1f}" if runner in row.seconds else "-" for runner in columns]
        cells += (
            [f"{row.compute_fraction_of_copy():.0%}", f"{row.compute_speedup():.2f}x"]
            if row.seconds
            else ["FAILED", "-"]
        )
        print(f"{row.name:34}" + "".join(f"{cell:>10}" for cell in cells), "; ".join(row.notes))

    def compute_mean(values: list[float]) -> float:
        return statistics.geometric_mean(values) if values else math.nan

    timed = [row for row in rows if row.seconds]
    large = [row.compute_fraction_of_copy() for row in timed if not row.name.startswith("small/")]
    print(f"Geometric means over {len(timed)} of {len(rows)} workloads:", end=" ")
    print(f"{compute_mean(large):.0%} of copy bandwidth on large inputs,", end=" ")
    print(f"{compute_mean([row.compute_speedup() for row in timed]):.2f}x the best baseline")


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--match", default="", help="only the workloads whose name matches this pattern")
    parser.add_argument("--budget", type=float, default=420, help="seconds; runners not compiled in time are omitted")
    parser.add_argument(
        "--rehearse", dest="simulate", action="store_true", help="tiny arrays on the CPU, and the simulated GPU"
    )
    options = parser.parse_args()
    names = [name for name in make_workloads() if re.search(options.match, name)]
    if not names:
        parser.error(f"no workload matches '{options.match}'")
    if options.simulate:
        # By its path, because PyTorch has loaded the real NVRTC under the same name.
        directories = [
            Path(directory).absolute() for directory in os.environ.get("LD_LIBRARY_PATH", "").split(os.pathsep)
        ]
        simulators = [directory for directory in directories if (directory / "libcuda.so.1").exists()]
        if not simulators:
            parser.exit(1, "--rehearse needs the simulator on LD_LIBRARY_PATH.\n")
        os.environ["SHAPEJIT_NVRTC"] = str(simulators[0] / "libnvrtc.so.13")
        print("Running on the simulator: these times are not meaningful.")
    elif not torch.cuda.is_available() or jax.default_backend() != "gpu":
        parser.exit(1, "The benchmark needs a GPU that both PyTorch and JAX can use. Without one, try --rehearse.\n")
    else:
        print(f"{torch.cuda.get_device_name()}, JAX {jax.__version__}, PyTorch {torch.__version__}")
    rows = run_benchmark(names, options.simulate, options.budget)
    print_report(rows)
    return 0 if all(row.seconds for row in rows) else 1


if __name__ == "__main__":
    sys.exit(main())
