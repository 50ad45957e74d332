"""Run by test_dlpack.py, in a process that has the simulator for its CUDA driver."""

import sys

import jax.numpy as jnp
import ml_dtypes
import numpy as np
import pytest
import simulated_gpu
from simulated_gpu import Managed, UnknownLibraryArray, empty, ndarray
from test_compile import BIG, SUBTRACT, TWO_RESULTS, X, Y, assert_same

import shapejit

sys.modules["cupy"] = simulated_gpu


@pytest.fixture(scope="module")
def subtract():
    return shapejit.compile(SUBTRACT, "cuda")


def test_work_is_queued_on_the_callers_stream_and_not_waited_for(subtract):
    result = subtract(ndarray.of(X), ndarray.of(Y))
    assert isinstance(result, ndarray)
    assert not np.array_equal(result.peek(), X - Y)
    assert_same(result.get(), X - Y)


def test_a_library_that_hides_its_stream_gets_finished_results(subtract):
    result = subtract(UnknownLibraryArray.of(X), UnknownLibraryArray.of(Y))
    assert isinstance(result, UnknownLibraryArray)
    assert_same(result.peek(), X - Y)


def test_libraries_mix(subtract):
    for first, second in [
        (ndarray.of, UnknownLibraryArray.of),
        (UnknownLibraryArray.of, ndarray.of),
        (np.asfortranarray, ndarray.of),
    ]:
        assert_same(subtract(first(X), second(Y)).peek(), X - Y)


def test_views_stay_on_the_gpu(subtract):
    index = np.s_[7:3:-1, 1:19:3]
    assert_same(subtract(ndarray.of(BIG)[index], ndarray.of(Y)).get(), BIG[index] - Y)


@pytest.mark.parametrize("dtype", [np.uint8, np.int16, np.float64])
def test_negative_strides_that_are_exported_as_unsigned(dtype):
    assert shapejit.ops.cummin(ndarray.of(np.arange(3, dtype=dtype))[::-1]).get().tolist() == [2, 1, 0]


def test_scalar_empty_bool_and_bfloat16_arrays():
    assert shapejit.ops.sum(ndarray.of(np.array(3.0))).get() == 3
    assert shapejit.ops.cumsum(empty((0, 3), np.float32), 1).host_view.shape == (0, 3)
    assert shapejit.ops.sum(empty((0, 3), np.float32)).get() == 0
    assert shapejit.ops.cumsum(UnknownLibraryArray.allocate((0, 3), np.float32), 1).host_view.shape == (0, 3)
    assert shapejit.ops.any(ndarray.of(np.eye(2, 3, 2, bool)), 1).get().tolist() == [True, False]
    assert shapejit.ops.cumsum(ndarray.of(np.ones(3, ml_dtypes.bfloat16))).get().tolist() == [1, 2, 3]


def test_results_have_the_declared_layouts():
    negated, integers = shapejit.compile(TWO_RESULTS, "cuda")(ndarray.of(X))
    assert negated.host_view.flags.f_contiguous
    assert_same(negated.get(), -X)
    assert_same(integers.get(), X.astype(np.int32))


def test_host_arrays_make_the_round_trip(subtract):
    assert_same(subtract(BIG[:6, :4].T, Y), BIG[:6, :4].T - Y)
    out = np.empty((6, 4), np.float32).T
    assert subtract(ndarray.of(X), Y, out=out) is out
    assert_same(out, X - Y)


def test_out(subtract):
    x, y, out = ndarray.of(X), ndarray.of(Y), ndarray.of(0 * X)
    assert subtract(x, y, out=out) is out
    assert_same(out.get(), X - Y)
    with pytest.raises(ValueError, match="overlaps parameter 1"):
        subtract(x, y, out=y)
    with pytest.raises(ValueError, match=r"needs the result's own, \(6, 1\)"):
        subtract(x, y, out=ndarray.of(BIG)[:4, :6])


def test_cpu_code_rejects_gpu_arrays():
    on_cpu = shapejit.compile(SUBTRACT)
    with pytest.raises(ValueError, match="parameter 1 is on GPU 0, but the code runs on the CPU"):
        on_cpu(X, ndarray.of(Y))
    with pytest.raises(ValueError, match="result 0 is on GPU 0"):
        on_cpu(X, Y, out=ndarray.of(Y))


def test_managed_memory_is_used_on_the_gpu_that_it_was_allocated_for():
    assert shapejit.ops.cumsum(Managed.allocate_on(1, 4, np.float32)).__dlpack_device__() == (simulated_gpu.CUDA, 1)
    assert shapejit.ops.cumsum(Managed.allocate_on(0, 4, np.float32)).__dlpack_device__() == (simulated_gpu.CUDA, 0)


def test_one_call_ops_run_where_their_arrays_are():
    x = ndarray.of(BIG).transpose([1, 0])[::-1]
    assert_same(shapejit.ops.cumsum(x, 0).get(), np.cumsum(BIG.T[::-1], 0))
    assert_same(shapejit.ops.max_pool1d(UnknownLibraryArray.of(BIG), 2).peek(), BIG[:, 1::2])
    with pytest.raises(ValueError, match="one input is on GPU 0, and another on the host"):
        shapejit.ops.batch_norm_training(x, np.ones(12, np.float32))


def test_jit_runs_where_its_arrays_are():
    assert_same(shapejit.jit(lambda x, by: (x * by).T)(ndarray.of(X), 2.0).get(), 2 * X.T)


def test_jit_embeds_captured_arrays_and_does_not_wait():
    weights = np.arange(1000, dtype=np.float32)
    scaled = shapejit.jit(lambda x: x * weights)
    scaled(ndarray.of(weights)).get()
    result = scaled(ndarray.of(weights))
    assert not np.array_equal(result.peek(), weights**2)
    assert_same(result.get(), weights**2)


def test_jax_arrays_on_the_host_make_the_round_trip(subtract):
    result = subtract(jnp.asarray(X), Y)
    assert not result.committed
    assert_same(np.asarray(result), X - Y)
