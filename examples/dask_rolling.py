"""A 30-day rolling mean over a chunked Dask array, in worker processes."""

import dask.array as da
import numpy as np

from shapejit import ops

DAYS = 30

if __name__ == "__main__":
    readings = np.random.default_rng(0).standard_normal((3650, 200), dtype=np.float32)
    chunked = da.from_array(readings, chunks=(365, 100))
    # Each chunk overlaps the days before it. Chunks of one shape share one kernel.
    smoothed = da.map_overlap(
        ops.rolling_mean, chunked, depth={0: (DAYS - 1, 0)}, boundary="none", window=DAYS, axis=0, mode="trailing"
    ).compute(scheduler="processes", num_workers=2)

    expected = np.lib.stride_tricks.sliding_window_view(readings, DAYS, axis=0).mean(-1)
    np.testing.assert_allclose(smoothed[DAYS - 1 :], expected, atol=1e-5)
    print(f"{chunked.npartitions} chunks match NumPy's result on the entire array.")
