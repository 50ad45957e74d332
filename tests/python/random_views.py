"""Seeded arrays with irregular strides, and their comparison."""

import ml_dtypes
import numpy as np

FLOATS = [np.float32, np.float64, np.float16, ml_dtypes.bfloat16]
DTYPES = [*FLOATS, bool, np.int8, np.uint8, np.int16, np.int32, np.uint32, np.int64, np.uint64]


def pick(rng, choices):
    return choices[rng.integers(len(choices))]


def random_shape(rng, min_rank=1):
    shape = [int(extent) for extent in rng.integers(1, 6, rng.integers(min_rank, 5))]
    if shape:
        shape[rng.integers(len(shape))] = int(pick(rng, [3, 16, 37, 70]))
    return shape


def random_view(rng, shape, dtype, for_torch=False):
    """Small integers, so that ties are common. PyTorch has no negative strides and no read-only tensors."""
    steps = [pick(rng, [1, 1, 1, 2, 3, 0] + ([] if for_torch else [-1, -2])) for _ in shape]
    order = rng.permutation(len(shape))
    padded = [shape[d] * abs(steps[d]) + 1 if steps[d] != 1 else shape[d] for d in order]
    low = 0 if np.dtype(dtype).kind in "ub" else -3
    # Starting one element in leaves it no more aligned than an element.
    memory = rng.integers(low, 4, np.prod(padded, dtype=int) + 1).astype(dtype)[1:]
    view = memory.reshape(padded).transpose(np.argsort(order))
    view = view[(*(slice(None, None, step or 1) for step in steps), ...)]
    view = view[(*(slice(extent) for extent in shape), ...)]
    if 0 in steps:
        strides = [stride if step else 0 for stride, step in zip(view.strides, steps, strict=True)]
        view = np.lib.stride_tricks.as_strided(view.view(f"u{view.itemsize}"), shape, strides).view(dtype)
    view.flags.writeable = for_torch
    return view


def is_float(dtype):
    return any(dtype == each for each in FLOATS)


def widen_floats(x):
    """NumPy rounds a sum of halves at every step, so its results are taken in float64."""
    return x.astype(np.float64) if is_float(x.dtype) else x


def assert_close(actual, expected, like):
    """`expected` was computed from widen_floats(like)."""
    expected = np.asarray(expected)
    dtype = like.dtype if is_float(like.dtype) and expected.dtype == np.float64 else expected.dtype
    assert (actual.dtype, actual.shape) == (dtype, expected.shape)
    if is_float(dtype):
        tolerance = 8 * float(ml_dtypes.finfo(dtype).eps) if np.dtype(dtype).itemsize > 2 else 2**-7
        with np.errstate(over="ignore"):
            expected = expected.astype(dtype).astype(np.float64)
        np.testing.assert_allclose(actual.astype(np.float64), expected, rtol=tolerance, atol=tolerance)
    else:
        np.testing.assert_array_equal(actual, expected)
