"""Tests shapejit with the GPU arrays, streams and graphs of PyTorch, CuPy and JAX. Without a GPU they are skipped.

check.py runs them with pytest. A case that could deadlock or destroy the context runs in a process of its own.
"""

import ctypes
import gc
import os
import subprocess
import sys
import threading
import time
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from typing import Any

import ml_dtypes
import numpy as np
import pytest

import shapejit
from shapejit import ops

os.environ.setdefault("XLA_PYTHON_CLIENT_PREALLOCATE", "false")  # JAX would otherwise take most of the GPU's memory.
torch = pytest.importorskip("torch")
pytestmark = pytest.mark.skipif(not torch.cuda.is_available(), reason="PyTorch sees no GPU")

LONG_COUNT = 1 << 21  # A sum of this many elements is split, and so needs a workspace.
DELAY_CYCLES = 50_000_000  # Tens of milliseconds, in which work on the wrong stream would overtake its producer.
PROCESS_TIMEOUT_SECONDS = 120
RELEASE_SECONDS = 1  # Ten times the delay after which a destroyed executable's code is unloaded.
ADD_OFFSETS = """HloModule m
ENTRY e {
  x = f32[3] parameter(0)
  offsets = f32[3] constant({10, 20, 40})
  ROOT y = f32[3] add(x, offsets)
}"""


def run_in_new_process(case: Callable[[], None]) -> None:
    result = subprocess.run(
        [sys.executable, __file__, case.__name__], capture_output=True, text=True, timeout=PROCESS_TIMEOUT_SECONDS
    )
    assert result.returncode == 0, result.stderr[-2000:]


def import_jax_for_gpu() -> Any:
    jax = pytest.importorskip("jax")
    if jax.default_backend() != "gpu":
        pytest.skip("JAX sees no GPU")
    return jax


def check_stream_order() -> None:
    x = torch.zeros(LONG_COUNT, device="cuda")
    for value in (1, 2, 3):
        torch.cuda._sleep(DELAY_CYCLES)
        assert ops.sum(x.fill_(value)).item() == value * LONG_COUNT


@pytest.mark.parametrize("dtype_name", ["bool", "uint8", "int64", "float16", "bfloat16", "float32", "float64"])
def test_torch_dtypes_and_strides(dtype_name: str) -> None:
    x = torch.randint(0, 50, (9, 14, 37), device="cuda").to(getattr(torch, dtype_name))
    for view in (x, x.permute(2, 0, 1), x[2:, ::3, 1:], x[:, :1].expand(-1, 5, -1)):
        assert ops.max(view, 1).equal(view.amax(1))
        assert ops.flip(view, 2).equal(view.flip(2))


def test_torch_work_is_ordered_on_the_current_stream() -> None:
    with torch.cuda.stream(torch.cuda.Stream()):
        check_stream_order()


def test_torch_allocates_the_workspace_and_gets_it_back() -> None:
    x, total = torch.ones(LONG_COUNT, device="cuda"), torch.empty((), device="cuda")
    gc.collect()
    torch.cuda.reset_peak_memory_stats()
    allocated_bytes = torch.cuda.memory_allocated()
    assert ops.sum(x, out=total).item() == LONG_COUNT
    assert torch.cuda.max_memory_allocated() > allocated_bytes == torch.cuda.memory_allocated()


def check_graph_owns_its_code() -> None:
    x, graph = torch.zeros(3, device="cuda"), torch.cuda.CUDAGraph()
    with torch.cuda.graph(graph):
        y = shapejit.compile(ADD_OFFSETS, "cuda")(x)
    gc.collect()
    time.sleep(RELEASE_SECONDS)
    x.fill_(1)
    graph.replay()
    assert y.tolist() == [11, 21, 41]


def check_graph_can_be_cloned() -> None:
    x, graph = torch.zeros(LONG_COUNT, device="cuda"), torch.cuda.CUDAGraph(keep_graph=True)
    with torch.cuda.graph(graph):
        total = ops.sum(x)
    clone = ctypes.c_void_p()
    assert ctypes.CDLL("libcuda.so.1").cuGraphClone(ctypes.byref(clone), ctypes.c_void_p(graph.raw_cuda_graph())) == 0
    x.fill_(3)
    graph.replay()
    assert total.item() == 3 * LONG_COUNT


def check_another_thread_during_a_capture() -> None:
    x, counter, stream = torch.ones(LONG_COUNT, device="cuda"), torch.zeros((), device="cuda"), torch.cuda.Stream()
    torch.cuda.synchronize()

    def compute_sum() -> Any:
        with torch.cuda.stream(stream):
            return ops.sum(x)

    graph = torch.cuda.CUDAGraph()
    with ThreadPoolExecutor(1) as pool:
        first_total = pool.submit(compute_sum).result()  # While it lives, PyTorch needs no new block for the stream.
        with torch.cuda.graph(graph):
            counter += 1
            second_total = pool.submit(compute_sum).result()
    graph.replay()
    torch.cuda.synchronize()
    assert (first_total.item(), second_total.item(), counter.item()) == (LONG_COUNT, LONG_COUNT, 1)


def check_a_pending_python_host_function() -> None:
    add_offsets, stream = shapejit.compile(ADD_OFFSETS, "cuda"), torch.cuda.Stream()
    add_offsets(np.zeros(3, np.float32))
    may_finish, has_finished = threading.Event(), threading.Event()

    def block_stream(_: object) -> None:
        may_finish.wait()
        has_finished.set()

    callback = ctypes.CFUNCTYPE(None, ctypes.c_void_p)(block_stream)
    assert ctypes.CDLL("libcuda.so.1").cuLaunchHostFunc(ctypes.c_void_p(stream.cuda_stream), callback, None) == 0
    del add_offsets  # This hangs if it waits for the stream.
    may_finish.set()
    assert shapejit.compile(ADD_OFFSETS, "cuda")(np.ones(3, np.float32)).tolist() == [11, 21, 41]
    stream.synchronize()
    assert has_finished.is_set()


def check_a_green_context() -> None:
    from torch.cuda.green_contexts import GreenContext

    check_stream_order()
    green_context = GreenContext.create(num_sms=16, device_id=0)
    with torch.cuda.stream(green_context.Stream()):
        check_stream_order()
    green_context.set_context()
    check_stream_order()
    green_context.pop_context()


def check_a_device_reset() -> None:
    zeros, old_executable = np.zeros(3, np.float32), shapejit.compile(ADD_OFFSETS, "cuda")
    old_executable(zeros)
    assert ctypes.CDLL("libcuda.so.1").cuDevicePrimaryCtxReset_v2(0) == 0
    for executable in (shapejit.compile(ADD_OFFSETS, "cuda"), old_executable):
        assert executable(zeros).tolist() == [10, 20, 40]


@pytest.mark.parametrize(
    "case",
    [
        check_graph_owns_its_code,
        check_graph_can_be_cloned,
        check_another_thread_during_a_capture,
        check_a_pending_python_host_function,
        check_a_green_context,
        check_a_device_reset,
    ],
)
def test_in_a_new_process(case: Callable[[], None]) -> None:
    run_in_new_process(case)


@pytest.mark.parametrize("dtype", [bool, np.uint8, np.int16, ml_dtypes.bfloat16, np.float32, np.float64])
def test_cupy_dtypes_and_strides(dtype: Any) -> None:
    cupy = pytest.importorskip("cupy")
    host = np.random.default_rng(0).integers(0, 50, (11, 23)).astype(dtype)
    for index in (np.s_[:], np.s_[::-1, 20:2:-3], np.s_[:0], np.s_[3, 4, ...]):
        actual = ops.flip(cupy.asarray(host)[index])
        assert isinstance(actual, cupy.ndarray)
        np.testing.assert_array_equal(actual.get(), np.flip(host[index]))


def test_cupy_streams_and_managed_memory() -> None:
    cupy = pytest.importorskip("cupy")
    for setting in (
        cupy.cuda.Stream(non_blocking=True),
        cupy.cuda.Stream.ptds,
        cupy.cuda.using_allocator(cupy.cuda.malloc_managed),
    ):
        with setting:
            assert ops.sum(cupy.full(LONG_COUNT, 2, np.float32)).item() == 2 * LONG_COUNT


def test_a_cupy_graph_has_its_own_workspace() -> None:
    cupy = pytest.importorskip("cupy")
    with cupy.cuda.Stream(non_blocking=True) as stream:
        x, total = cupy.ones(LONG_COUNT, np.float32), cupy.empty((), np.float32)
        stream.begin_capture()
        ops.sum(x, out=total)
        graph = stream.end_capture()
        later_arrays = [cupy.zeros(1 << bits, np.uint8) for bits in range(9, 21)]
        graph.launch(stream)
        assert total.item() == LONG_COUNT
        assert not any(array.any() for array in later_arrays)


def test_jax_results_are_ordinary_arrays() -> None:
    jax = import_jax_for_gpu()
    x = jax.numpy.arange(12.0).reshape(3, 4)
    result = shapejit.jit(lambda values: values.cumsum(1))(x)
    assert result.devices() == x.devices()
    np.testing.assert_array_equal(jax.jit(lambda y: -y, donate_argnums=0)(result), -np.cumsum(np.asarray(x), 1))
    assert ops.flip(x[:0]).shape == (0, 4)
    assert ops.all(x > 0, 1).tolist() == [False, True, True]
    assert ops.argmin(-x).item() == 11
    assert ops.max(jax.device_put(x, x.sharding.with_memory_kind("pinned_host"))).item() == 11


def test_a_jax_result_outlives_the_work_that_reads_it() -> None:
    jax = import_jax_for_gpu()
    identity = jax.numpy.eye(2048)
    read_late = jax.jit(lambda y: jax.lax.fori_loop(0, 200, lambda _, m: m @ identity, identity)[0, 0] * y.sum())
    totals = [read_late(ops.flip(jax.numpy.full(1024, float(value)))) for value in range(8)]
    assert [total.item() for total in totals] == [1024 * value for value in range(8)]


def test_torch_and_cupy_arrays_mix() -> None:
    cupy = pytest.importorskip("cupy")
    with torch.cuda.stream(torch.cuda.Stream()), cupy.cuda.Stream(non_blocking=True):
        out = cupy.zeros(3, np.float32)
        torch.cuda._sleep(DELAY_CYCLES)
        assert ops.cumsum(torch.ones(3, device="cuda"), out=out).tolist() == [1, 2, 3]


if __name__ == "__main__":
    globals()[sys.argv[1]]()
