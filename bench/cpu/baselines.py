"""Times NumPy, PyTorch and XLA, each in a process of its own so that their thread pools do not interfere."""

import importlib.util
import multiprocessing
import os
import time
from concurrent.futures import ProcessPoolExecutor
from functools import partial
from typing import Any

import numpy as np
from generators import ProblemKey
from problems import Problem
from timing import Call, keep_freed_memory, make_inputs, time_batch, time_interleaved

import shapejit

PACKAGES = {"numpy": "numpy", "torch": "torch", "xla": "jax"}
SLOW_SECONDS = 0.2  # One run of this length is not repeated.
IDLE_SECONDS = 0.03  # Idle workers spin for a while before they sleep.


def make_xla_call(hlo: str, inputs: list[Any]) -> Call:
    import jax
    from jax.extend.backend import get_backend, get_compile_options

    # JAX has no public way to read HLO text.
    from jaxlib._hlo import hlo_module_from_text  # type: ignore[import-not-found]
    from jaxlib._jax import mlir  # type: ignore[import-not-found]

    jax.config.update("jax_enable_x64", True)
    backend = get_backend("cpu")
    devices = backend.devices()[:1]
    module = mlir.hlo_to_stablehlo(hlo_module_from_text(hlo).as_serialized_hlo_module_proto())
    executable = backend.compile_and_load(module, devices, get_compile_options(1, 1))
    arrays = jax.device_put(inputs, devices[0])
    return lambda: executable.execute(arrays)[0].block_until_ready()


def make_torch_call(problem: Problem, inputs: list[Any]) -> Call:
    import torch

    # PyTorch takes no bfloat16 array from NumPy.
    tensors = [torch.from_numpy(x.view(np.uint8)).view(getattr(torch, x.dtype.name)) for x in inputs]
    return partial(problem.baselines["torch"], torch, *tensors)


def make_baseline_call(baseline: str, problem: Problem, inputs: list[Any]) -> Call | None:
    """A call that returns the problem's first result, or None if the baseline lacks the op."""
    if baseline == "xla":
        return make_xla_call(problem.hlo, inputs)
    if baseline not in problem.baselines:
        return None
    return (
        make_torch_call(problem, inputs) if baseline == "torch" else partial(problem.baselines[baseline], np, *inputs)
    )


def time_baseline(baseline: str, key: ProblemKey) -> float | None:
    np.seterr(over="ignore")  # Long sums of f16 overflow.
    problem = key.generate()
    call = make_baseline_call(baseline, problem, make_inputs(shapejit.compile(problem.hlo, "reference").parameters))
    if call is None:
        return None
    try:
        call()
    except NotImplementedError:  # PyTorch lacks some ops for some types.
        return None
    seconds = time_batch(call, 1)
    return seconds if seconds > SLOW_SECONDS else time_interleaved([call])[0]


class BaselineRunner:
    """Times each baseline that is installed."""

    def __init__(self) -> None:
        os.environ["JAX_PLATFORMS"] = "cpu"
        self._processes = {
            baseline: ProcessPoolExecutor(1, multiprocessing.get_context("spawn"), keep_freed_memory)
            for baseline, package in PACKAGES.items()
            if importlib.util.find_spec(package)
        }
        print(
            "Baselines:",
            ", ".join(baseline + " (not installed)" * (baseline not in self._processes) for baseline in PACKAGES),
        )

    def measure(self, key: ProblemKey) -> dict[str, float]:
        times = {}
        for baseline, process in self._processes.items():
            if seconds := process.submit(time_baseline, baseline, key).result():
                times[baseline] = seconds
                time.sleep(IDLE_SECONDS)
        return times
