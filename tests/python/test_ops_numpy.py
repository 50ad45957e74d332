import ast
import itertools
import multiprocessing
import pickle
import sys
import threading
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from numpy.lib.stride_tricks import sliding_window_view
from random_views import DTYPES, assert_close, is_float, pick, random_shape, random_view, widen_floats
from test_compile import BIG, assert_same

from shapejit import ops

CASES = 25


def random_array(rng, name, min_rank=1):
    x = random_view(rng, random_shape(rng, min_rank), pick(rng, DTYPES))
    # A long product would overflow at a point that depends on its order.
    return np.sign(x + (x == 0)).astype(x.dtype) if "prod" in name and is_float(x.dtype) else x


def random_axis(rng, x):
    return int(rng.integers(-x.ndim, x.ndim))


def random_axes(rng, x):
    some = tuple(int(axis) - pick(rng, [0, x.ndim]) for axis in rng.permutation(x.ndim)[: rng.integers(x.ndim + 1)])
    return pick(rng, [None, some, some, some[0] if some else None])


def reduce_by_windows(x, name, size, strides, padding, dilation):
    """Reduces a view of every window, with the padding masked out."""
    reach = [(k - 1) * d + 1 for k, d in zip(size, dilation, strict=True)]
    index = tuple(slice(None, None, step) for step in (*strides, *dilation))
    values, real = (sliding_window_view(np.pad(each, padding), reach)[index] for each in (x, np.ones(x.shape, bool)))
    start = {"max": {"initial": x.min()}, "min": {"initial": x.max()}}.get(name, {})
    return getattr(np, name)(values, tuple(range(x.ndim, 2 * x.ndim)), where=real, **start)


@pytest.mark.parametrize("name", ["sum", "prod", "max", "min", "mean", "any", "all", "argmax", "argmin"])
def test_reductions(rng, name):
    for _ in range(CASES):
        x = random_array(rng, name, min_rank=1 if "arg" in name else 0)
        axis = pick(rng, [None, random_axis(rng, x)]) if "arg" in name else random_axes(rng, x)
        keepdims = pick(rng, [False, True])
        expected = getattr(np, name)(widen_floats(x), axis, keepdims=keepdims)
        assert_close(getattr(ops, name)(x, axis, keepdims=keepdims), expected, x)
        assert_close(ops.reduce(x, name, axis, keepdims=keepdims), expected, x)


@pytest.mark.parametrize(
    ("name", "ufunc"),
    [
        *[("cumsum", np.add), ("cumprod", np.multiply), ("cummax", np.maximum), ("cummin", np.minimum)],
        ("logcumsumexp", np.logaddexp),
    ],
)
def test_cumulative(rng, name, ufunc):
    for _ in range(CASES):
        x = random_array(rng, name)
        axis, reverse = pick(rng, [None, *[random_axis(rng, x)] * 3]), pick(rng, [False, True])
        values = x.astype(np.float64) if ufunc is np.logaddexp else widen_floats(x)
        values, along = (values.ravel(), 0) if axis is None else (values, axis)
        flipped = along if reverse else ()
        expected = np.flip(ufunc.accumulate(np.flip(values, flipped), along), flipped)
        assert_close(getattr(ops, name)(x, axis, reverse=reverse), expected, x)


@pytest.mark.parametrize("name", ["sum", "mean", "min", "max"])
def test_rolling(rng, name):
    for _ in range(CASES):
        x = random_array(rng, name)
        axis, mode = random_axis(rng, x), pick(rng, ["valid", "trailing", "same"])
        window = int(rng.integers(1, x.shape[axis] + (1 if mode == "valid" else 4)))
        ones, size, padding = [1] * x.ndim, [1] * x.ndim, [(0, 0)] * x.ndim
        size[axis] = window
        padding[axis] = {"valid": (0, 0), "trailing": (window - 1, 0), "same": (window // 2, (window - 1) // 2)}[mode]
        expected = reduce_by_windows(widen_floats(x), name, size, ones, padding, ones)
        assert_close(getattr(ops, f"rolling_{name}")(x, window, axis, mode=mode), expected, x)


@pytest.mark.parametrize("name", ["sum", "prod", "max", "min", "mean", "any", "all"])
def test_reduce_window(rng, name):
    for _ in range(CASES):
        x = random_array(rng, name)
        dilation = [pick(rng, [1, 1, 2]) if extent > 4 else 1 for extent in x.shape]
        size = [int(rng.integers(1, min(extent, 3) + 1)) for extent in x.shape]
        strides = [pick(rng, [1, 1, 2, 3]) for _ in size]
        padding = [tuple(rng.integers(0, k, 2)) for k in size]
        expected = reduce_by_windows(widen_floats(x), name, size, strides, padding, dilation)
        assert_close(ops.reduce_window(x, name, size, strides, padding, dilation=dilation), expected, x)


def test_same_padding_and_base_dilation_are_xlas():
    for options, expected_leaf in [
        ({"padding": "same"}, ["SAME"]),
        ({"padding": 1, "base_dilation": 2}, [[(1, 1)] * 2, (2, 2)]),
    ]:
        sums, counts = (
            jax.lax.reduce_window(x, 0.0, jax.lax.add, (2, 3), (1, 2), *expected_leaf) for x in (BIG, 1 + 0 * BIG)
        )
        assert_same(ops.reduce_window(BIG, "sum", (2, 3), (1, 2), **options), np.asarray(sums))
        np.testing.assert_allclose(ops.reduce_window(BIG, "mean", (2, 3), (1, 2), **options), sums / counts, rtol=1e-6)


def test_data_movement(rng):
    for _ in range(CASES):
        x = random_array(rng, "move", min_rank=0)
        axes = random_axes(rng, x)
        assert_same(ops.flip(x, axes), np.flip(x, axes))
        order = pick(rng, [None, rng.permutation(x.ndim)])
        shape = (2, *(3 if extent == 1 else extent for extent in x.shape))
        for actual, expected in [
            (ops.transpose(x, order), x.transpose(order)),
            (ops.broadcast_to(x, shape), np.broadcast_to(x, shape)),
        ]:
            assert_same(actual, expected)
            assert actual.flags.c_contiguous and not np.shares_memory(actual, x)


def test_results_keep_the_order_in_memory():
    x = np.ones((3, 4, 5, 6), np.float32).transpose(2, 0, 3, 1)
    assert ops.sum(x, 2).strides == np.sum(x, 2).strides
    for same_shape in (ops.cumsum(x, 1), ops.flip(x), ops.rolling_max(x, 2, mode="same")):
        assert same_shape.strides == x.strides


def test_special_values():
    x = np.array([-np.inf, -np.inf, 2, np.nan, 5, np.nan, 1], np.float32)
    assert (ops.argmax(x), ops.argmin(x), ops.argmax(x[:2])) == (3, 3, 0)
    assert np.isnan(ops.max(x)) and isinstance(ops.max(x), np.float32)
    assert ops.all(x) and ops.any(np.array([0, 0.25]))
    assert_same(
        ops.rolling_sum(np.array([1, np.nan, 1, 1, 1e30, 1, 1]), 2), np.array([np.nan, np.nan, 2, 1e30, 1e30, 2])
    )
    assert ops.sum(np.broadcast_to(np.float32(1), 2**25)) == 2**25
    assert ops.mean(np.full(1000, 1000, np.float16)) == 1000
    assert ops.max(np.array([np.iinfo(np.int64).min])) == np.iinfo(np.int64).min
    assert ops.min(np.array([np.iinfo(np.uint64).max])) == np.iinfo(np.uint64).max
    assert_same(ops.argmax(np.arange(24).reshape(2, 3, 4) % 7, (0, 2)), np.array([5, 2, 4]))


def test_empty_arrays():
    empty = np.ones((3, 0), np.float32)
    assert_same(ops.sum(empty, 1), np.zeros(3, np.float32))
    assert_same(ops.max(empty, 0), np.max(empty, 0))
    assert np.isnan(ops.mean(empty))
    assert_same(ops.cumsum(empty, 1), empty)
    assert_same(ops.rolling_mean(empty, 4, mode="trailing"), empty)


def test_dtype_out_and_lists():
    x = np.full(300, 3, np.uint8)
    assert_same(ops.sum(x, dtype=np.uint8), np.sum(x, dtype=np.uint8))
    assert_same(ops.rolling_mean(x, 3, dtype="float32"), np.full(298, 3, np.float32))
    assert_same(ops.cumsum([1, 2, 3]), np.array([1, 3, 6]))
    out = np.empty((20, 12), np.float32)
    assert ops.cumsum(BIG.T, 0, out=out) is out
    assert_same(out, np.cumsum(BIG.T, 0))


def test_a_scalar_has_axis_zero():
    scalar = np.float32(3)
    for name, axis in itertools.product(["sum", "max", "argmax", "cumsum"], [0, -1]):
        assert_same(getattr(ops, name)(scalar, axis), getattr(np, name)(scalar, axis))
    for call in (lambda: ops.sum(scalar, 1), lambda: ops.cumsum(scalar, -2), lambda: ops.flip(BIG, 2)):
        with pytest.raises(np.exceptions.AxisError, match="out of range"):
            call()


def test_flags_accept_integers_and_numpy_bools():
    for flag in (1, 0, np.True_, np.False_, np.int64(1)):
        assert_same(ops.sum(BIG, 1, keepdims=flag), BIG.sum(1, keepdims=bool(flag)))
        assert_same(ops.cumsum(BIG, 1, reverse=flag), ops.cumsum(BIG, 1, reverse=bool(flag)))
    with pytest.raises(TypeError):
        ops.sum(BIG, keepdims="no")


def test_the_series_of_a_dataframe_are_its_columns():
    frame = pytest.importorskip("pandas").DataFrame(BIG.astype(np.float64))
    assert_same(ops.rolling_mean(frame, 4), frame.rolling(4).mean().to_numpy()[3:])
    assert_same(ops.cumsum(frame), frame.cumsum().to_numpy())
    assert_same(ops.rolling_max(frame, 2, axis=-1), frame.to_numpy()[:, 1:])
    assert_same(ops.rolling_max(frame[0], 2), frame[0].to_numpy()[1:])


def test_pooling_rejects_exactly_the_windows_of_only_padding():
    for extent, size, stride, dilation in itertools.product([1, 2, 3], [2, 3], [1, 2], [2, 3, 4]):
        span = (size - 1) * dilation + 1
        padding, x = span // 2, np.arange(extent, dtype=np.float32)
        padded = np.pad(x, padding, constant_values=-1)
        expected = sliding_window_view(padded, span)[::stride, ::dilation].max(1)
        if (expected < 0).any():
            with pytest.raises(ValueError, match=f"window {expected.argmin()} along dimension 1 contains only padding"):
                ops.max_pool1d(x[None], size, stride, padding, dilation)
        else:
            assert_same(ops.max_pool1d(x[None], size, stride, padding, dilation)[0], expected)


def test_jax_arrays():
    result = ops.transpose(ops.cumsum(jnp.asarray(BIG, jnp.bfloat16)[:1, :8], 1))
    assert isinstance(result, jax.Array) and result.dtype == jnp.bfloat16
    assert result.ravel().tolist() == np.cumsum(range(8)).tolist()
    assert ops.argmax(jnp.asarray(BIG)) == BIG.size - 1


@pytest.mark.parametrize(
    ("call", "error", "message"),
    [
        (lambda: ops.sum(BIG, 2), ValueError, "axis 2 is out of range for an array of rank 2"),
        (lambda: ops.sum(BIG, (1, -1)), ValueError, "axis -1 is given twice"),
        (lambda: ops.sum(BIG, 1.0), TypeError, "axis takes integers, but got 1.0"),
        (lambda: ops.sum(BIG, 2**70), OverflowError, "fit"),
        (lambda: ops.sum(BIG, range(40)), MemoryError, "at most 32"),
        (lambda: ops.sum(BIG * 1j), TypeError, "x has the type complex64"),
        (lambda: ops.sum(BIG, dtype=complex), TypeError, "dtype is complex128"),
        (lambda: ops.mean(BIG, dtype=int), ValueError, "needs a float type"),
        (lambda: ops.argmin(BIG[:0]), ValueError, "no argmin of an empty axis"),
        (lambda: ops.reduce(BIG, "median"), ValueError, "unknown reduction 'median'"),
        (lambda: ops.cumsum(BIG, 1, out=BIG), ValueError, "overlaps x"),
        (lambda: ops.rolling_sum(BIG, 0), ValueError, "at least 1"),
        (lambda: ops.rolling_sum(BIG, 21), ValueError, "only 20 elements"),
        (lambda: ops.rolling_sum(BIG, 2**62, mode="same"), MemoryError, "rolling"),
        (lambda: ops.rolling_sum(BIG, 2, mode="full"), ValueError, "unknown mode 'full'"),
        (lambda: ops.reduce_window(BIG, "max", (2, 2, 2)), ValueError, "the window has 3 entries; expected 2"),
        (lambda: ops.reduce_window(BIG, "max", 2, 0), ValueError, "stride"),
        (lambda: ops.reduce_window(BIG, "max", 2, 1, "full"), ValueError, "unknown padding"),
        (lambda: ops.reduce_window(BIG, "argmax", 2), ValueError, "complete axes only"),
        (lambda: ops.broadcast_to(BIG, (3, 20)), ValueError, r"\[12,20\] does not broadcast to \[3,20\]"),
        (lambda: ops.broadcast_to(BIG, (2**36, 12, 20)), MemoryError, "out of memory"),
        (lambda: ops.transpose(BIG, [0]), ValueError, "axes has 1 of x's 2 axes"),
        (lambda: ops.configure(threads=0), ValueError, "threads"),
    ],
)
def test_invalid_calls(call, error, message):
    with pytest.raises(error, match=message):
        call()


def test_configure_reaches_later_calls():
    try:
        ops.configure(target="reference", threads=1)
        # The interpreter adds in a wider type, so it alone keeps the 1.
        assert ops.sum(np.array([1e10, 1, 1, -1e10], np.float32)) == 2
    finally:
        ops.configure()
    assert ops.sum(np.array([1e10, 1, 1, -1e10], np.float32)) != 2


def test_threads_compile_and_call_at_once():
    windows = list(range(1, 13)) * 8
    with ThreadPoolExecutor(8) as pool:
        for window, actual in zip(windows, pool.map(lambda w: ops.rolling_max(BIG, w, 0), windows), strict=True):
            assert_same(actual, BIG[window - 1 :])


def test_a_large_op_releases_the_gil():
    ones, finished = np.broadcast_to(np.arange(64.0), (2**21, 64)), []
    ops.max(ones)
    worker = threading.Thread(target=lambda: finished.extend(ops.max(ones) for _ in range(20)))
    interval = sys.getswitchinterval()
    sys.setswitchinterval(100)  # So this thread resumes only when the worker releases the GIL, or ends.
    try:
        worker.start()
        resumed_meanwhile = len(finished) < 20
    finally:
        sys.setswitchinterval(interval)
    worker.join()
    assert resumed_meanwhile


@pytest.mark.filterwarnings("ignore:os.fork")
def test_ops_pickle_and_work_in_forked_workers():
    assert pickle.loads(pickle.dumps(ops.rolling_mean)) is ops.rolling_mean
    large = [np.ones((rows, 1024), np.float32) for rows in (1024, 1025)]
    ops.sum(large[0])  # The parent's threads exist now, and the second shape is still to compile.
    with multiprocessing.get_context("fork").Pool(2) as pool:
        assert pool.map_async(ops.sum, large).get(60) == [each.size for each in large]


def test_the_stub_and_the_module_agree():
    stub = ast.parse(Path(ops.__file__).with_suffix(".pyi").read_text()).body
    declared = {node.name for node in stub if isinstance(node, ast.FunctionDef)}
    declared |= {node.target.id for node in stub if isinstance(node, ast.AnnAssign) and node.value is None}
    defined = {name: value for name, value in vars(ops).items() if callable(value)}
    assert declared == defined.keys()
    assert all("\n\n" in function.__doc__ for function in defined.values())  # A signature, and then words.


def test_cumsum_keeps_the_sign_of_leading_negative_zeros():
    x = np.float32([-0.0, -0.0, 0.0, -0.0, 2])
    assert np.signbit(ops.cumsum(x)).tolist() == np.signbit(np.cumsum(x)).tolist()
