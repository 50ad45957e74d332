"""Workspace, captures, the GIL, contexts and resets. Run by test_dlpack.py, with the simulator for the CUDA driver."""

import ctypes
import faulthandler
import gc
import sys
from concurrent.futures import ThreadPoolExecutor
from ctypes import byref, c_size_t, c_uint64, c_void_p

import numpy as np
import pytest
import simulated_gpu
from simulated_gpu import STREAM, UnknownLibraryArray, call, ndarray, new_handle, use_stream, workspace_sizes

import shapejit
from shapejit import ops

sys.modules["cupy"] = simulated_gpu

ROW_COUNT = 4096  # Enough to split the reduction, which then needs a workspace.
COLUMN_SUMS = f"""HloModule m
add {{ a = f32[] parameter(0) b = f32[] parameter(1) ROOT r = f32[] add(a, b) }}
ENTRY e {{
  x = f32[{ROW_COUNT},16] parameter(0)
  zero = f32[] constant(0)
  ROOT y = f32[16] reduce(x, zero), dimensions={{0}}, to_apply=add
}}"""
ONES = np.ones((ROW_COUNT, 16), np.float32)
EXPECTED = [ROW_COUNT] * 16
DEADLOCK_TIMEOUT_SECONDS = 300
HostFunction = ctypes.CFUNCTYPE(None, c_void_p)


@pytest.fixture(autouse=True)
def exit_on_deadlock():
    faulthandler.dump_traceback_later(DEADLOCK_TIMEOUT_SECONDS, exit=True, file=sys.__stderr__)
    yield
    faulthandler.cancel_dump_traceback_later()


@pytest.fixture
def queue_host_function():
    """Queues a Python function, which needs the GIL, on `stream`. Returns a list that is non-empty once it has run."""
    callbacks = []

    def queue(stream):
        calls = []
        callbacks.append(HostFunction(calls.append))
        call("cuLaunchHostFunc", stream, callbacks[-1], None)
        return calls

    yield queue
    call("cuCtxSynchronize")


def capture(function):
    """Returns the function's result, and an instantiation of a clone of its graph. An allocation node fails that."""
    call("cuStreamBeginCapture_v2", STREAM, 0)
    result, graph = function(), c_void_p()
    call("cuStreamEndCapture", STREAM, byref(graph))
    return result, new_handle("cuGraphInstantiateWithFlags", new_handle("cuGraphClone", graph), c_uint64(0))


def complete_deferred_frees():
    """A failed allocation does that. The input is a broadcast, so only the result is too large."""
    gc.collect()
    with pytest.raises(MemoryError):
        ops.broadcast_to(UnknownLibraryArray.of(np.ones(1, np.float32)), 2**32)


def test_the_workspace_comes_from_the_librarys_allocator():
    x = ndarray.of(ONES)
    workspace_sizes.clear()
    assert ops.sum(x, 0).get().tolist() == EXPECTED
    assert len(workspace_sizes) == 1
    ops.flip(x[:2])
    assert len(workspace_sizes) == 1


def test_a_graph_outlives_an_executable_that_was_compiled_in_its_capture():
    x = ndarray.of(ONES)
    workspace_sizes.clear()
    result, graph = capture(lambda: shapejit.compile(COLUMN_SUMS, "cuda")(x))
    assert not workspace_sizes  # CuPy's allocator would reuse it.
    complete_deferred_frees()
    assert np.isnan(result.get()).all()
    call("cuGraphLaunch", graph, STREAM)
    assert result.get().tolist() == EXPECTED


def test_calls_on_another_thread_do_not_invalidate_a_capture():
    x, other_stream = ndarray.of(ONES), new_handle("cuStreamCreate", 1)
    sums, context = shapejit.compile(COLUMN_SUMS, "cuda"), new_handle("cuCtxGetCurrent")
    call("cuStreamSynchronize", STREAM)

    def call_on_other_stream():
        call("cuCtxPushCurrent_v2", context)
        with use_stream(other_stream):
            return sums(x), sums(ONES)

    with ThreadPoolExecutor(1) as pool:
        (on_gpu, on_host), _ = capture(lambda: pool.submit(call_on_other_stream).result())
    call("cuStreamSynchronize", other_stream)
    assert on_gpu.peek().tolist() == on_host.tolist() == EXPECTED


def test_destroying_an_executable_or_a_result_waits_for_no_stream(queue_host_function):
    sums = shapejit.compile(COLUMN_SUMS, "cuda")
    result = sums(simulated_gpu.Managed.of(ONES))  # Its memory is shapejit's.
    calls = queue_host_function(new_handle("cuStreamCreate", 1))
    del result, sums
    gc.collect()
    assert not calls


def test_every_wait_releases_the_gil(queue_host_function):
    sums, x = shapejit.compile(COLUMN_SUMS, "cuda"), ndarray.of(ONES)
    for stream, wait in [
        (None, lambda: sums(ONES)),
        (None, lambda: sums(UnknownLibraryArray.allocate(ONES.shape, np.float32))),
        (STREAM, lambda: sums(x, out=np.empty(16, np.float32))),
    ]:
        calls = queue_host_function(stream)
        wait()
        assert calls


def test_the_null_stream_is_that_of_the_current_green_context():
    ones, x = ndarray.of(ONES), ndarray.of(0 * ONES)
    call("cuStreamSynchronize", STREAM)
    call("cuCtxPushCurrent_v2", new_handle("cuCtxFromGreenCtx", new_handle("cuGreenCtxCreate", None, 0, 1)))
    call("cuMemcpyDtoDAsync_v2", c_void_p(x.memory), c_void_p(ones.memory), c_size_t(ONES.nbytes), None)
    with use_stream(c_void_p()):
        actual = ops.sum(x, 0).peek()
    new_handle("cuCtxPopCurrent_v2")
    assert actual.tolist() == EXPECTED


def test_executables_work_after_a_device_reset():
    """This uses the second GPU, because the other tests' stream is on the first."""
    old_sums = shapejit.compile(COLUMN_SUMS, "cuda", device=1)
    assert old_sums(ONES).tolist() == EXPECTED
    call("cuDevicePrimaryCtxReset_v2", 1)
    assert shapejit.compile(COLUMN_SUMS, "cuda", device=1)(ONES).tolist() == EXPECTED
    complete_deferred_frees()
    assert old_sums(ONES).tolist() == EXPECTED
