"""Runs max_pool.hlo on a NumPy array, and compares the result and the time with NumPy's own."""

import timeit
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

import shapejit


def numpy_pool(images: NDArray[np.float32]) -> NDArray[np.float32]:
    padded = np.pad(images, [(0, 0), (0, 0), (1, 1), (1, 1)], constant_values=-np.inf)
    rows = np.maximum(np.maximum(padded[:, :, :-2:2], padded[:, :, 1:-1:2]), padded[:, :, 2::2])
    pooled: NDArray[np.float32] = np.maximum(np.maximum(rows[..., :-2:2], rows[..., 1:-1:2]), rows[..., 2::2])
    return pooled


pool = shapejit.compile(Path(__file__).with_suffix(".hlo").read_text())
images = np.random.default_rng(0).standard_normal((8, 64, 112, 112), dtype=np.float32)
np.testing.assert_array_equal(pool(images), numpy_pool(images))

print(f"shapejit {min(timeit.repeat(lambda: pool(images), number=1)) * 1e3:.2f} ms")
print(f"NumPy    {min(timeit.repeat(lambda: numpy_pool(images), number=1)) * 1e3:.2f} ms")
