"""Tunes each workload for a short while, and tabulates the default against the tuned kernel.

The workloads are files of HLO text, or a Python file whose `workloads(size)` gives a dict of them by name. Each of
those has `inputs`, a list of (dtype, shape), and either `hlo` text or `xla`, a function of jax and the inputs.

The tuner's own gain is checked by a second measurement, through ordinary calls of executables from `shapejit.compile`.
Records go to a scratch cache.
"""

import argparse
import os
import re
import runpy
import statistics
import tempfile
import time
from collections.abc import Iterator
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

import shapejit

ROUND_COUNT = 15
BATCH_SECONDS = 2e-3
NOTABLE_SPEEDUP = 1.25


def generate_hlo(workload: Any) -> str:
    if workload.hlo:
        return str(workload.hlo)
    os.environ["JAX_PLATFORMS"] = "cpu"
    import jax

    inputs = [jax.ShapeDtypeStruct(shape, jax.numpy.dtype(dtype)) for dtype, shape in workload.inputs]
    text = jax.jit(partial(workload.xla, jax)).lower(*inputs).as_text("hlo")
    return re.sub(r"\]\{[\d,]*\}", "]", text)  # JAX returns row-major results, whatever layouts it prints.


def load_workloads(paths: list[Path], pattern: str) -> Iterator[tuple[str, str]]:
    for path in paths:
        if path.suffix == ".py":
            workloads = runpy.run_path(str(path))["workloads"](lambda size: size)
            yield from ((name, generate_hlo(each)) for name, each in workloads.items() if re.search(pattern, name))
        elif re.search(pattern, path.stem):
            yield path.stem, path.read_text()


def copy_aligned(array: NDArray[Any]) -> NDArray[Any]:
    """A copy that starts a cache line, as the tuner's inputs do."""
    raw = np.empty(array.nbytes + 64, np.uint8)
    copy = raw[-raw.ctypes.data % 64 :][: array.nbytes].view(array.dtype).reshape(array.shape)
    copy[...] = array
    return copy


def measure_speedup(default: shapejit.Executable, tuned: shapejit.Executable) -> float:
    values = np.random.default_rng(0).uniform(0.5, 100, 65521)
    inputs = [copy_aligned(np.resize(values.astype(dtype), shape)) for shape, dtype in default.parameters]
    out = default(*inputs)

    def time_calls(executable: shapejit.Executable, repeats: int) -> float:
        executable(*inputs, out=out)
        start = time.perf_counter()
        for _ in range(repeats):
            executable(*inputs, out=out)
        return time.perf_counter() - start

    repeats = 1 + int(BATCH_SECONDS / time_calls(default, 1))
    return statistics.median(time_calls(default, repeats) / time_calls(tuned, repeats) for _ in range(ROUND_COUNT))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("workloads", nargs="+", type=Path, help="files of HLO text, or a Python file")
    parser.add_argument("--match", default="", help="only the workloads whose name matches this pattern")
    parser.add_argument("--budget", type=float, default=2, help="seconds for each workload (default: 2)")
    parser.add_argument("--target", default="cpu", choices=["cpu", "avx512", "avx2"])
    parser.add_argument("--threads", type=int)
    parser.add_argument("--keep", type=Path, help="a directory for each workload's HLO, results and report")
    args = parser.parse_args()
    if missing := [str(path) for path in args.workloads if not path.is_file()]:
        parser.error(f"no such file: {', '.join(missing)}")

    gains = {}
    print(f"{'workload':34}{'default us':>11}{'tuned us':>10}{'gain':>6}{'calls':>6}{'floor':>6}{'evals':>6}  winner")
    with tempfile.TemporaryDirectory() as scratch:
        os.environ["SHAPEJIT_CACHE_DIR"] = scratch
        for name, hlo in load_workloads(args.workloads, args.match):
            default = shapejit.compile(hlo, args.target, args.threads, cache=False)
            result = shapejit.tune(hlo, args.target, args.threads, budget=args.budget)
            gains[name] = measure_speedup(default, shapejit.compile(hlo, args.target, args.threads))
            print(
                f"{name:34}{result.default_seconds * 1e6:11.2f}{result.best_seconds * 1e6:10.2f}{result.speedup:6.2f}"
                f"{gains[name]:6.2f}{result.best_seconds / result.floor_seconds:6.2f}{result.evaluations:6}"
                f"  {result.schedule or '-'}",
                flush=True,
            )
            if args.keep:
                args.keep.mkdir(parents=True, exist_ok=True)
                stem = args.keep / name.replace("/", "-")
                Path(f"{stem}.hlo").write_text(hlo)
                result.save(f"{stem}.json")
                result.save_report(f"{stem}.html")
    if not gains:
        parser.error("no workload matches")
    print("gain: by the tuner. calls: by the second measurement. floor: the tuned time over the memory floor.")
    print(f"by calls: geometric mean {statistics.geometric_mean(gains.values()):.3f}, least {min(gains.values()):.2f}")
    print(f"over {NOTABLE_SPEEDUP}:", *[name for name, gain in gains.items() if gain > NOTABLE_SPEEDUP] or "-")


if __name__ == "__main__":
    main()
