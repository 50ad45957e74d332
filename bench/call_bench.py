"""Times calls from Python: their overhead on tiny arrays, or the one-call ops against NumPy and PyTorch."""

import argparse
import re
import timeit
from collections.abc import Callable, Iterator
from functools import partial
from typing import Any

import jax
import numpy as np
import torch
from numpy.lib.stride_tricks import sliding_window_view

import shapejit
from shapejit import ops

F, aten = torch.nn.functional, torch.ops.aten
Call = Callable[[], Any]
Case = tuple[str, Call, Call | None, Call | None]  # A name, then shapejit, NumPy and PyTorch.


def measure_microseconds(call: Call) -> float:
    """The best of five rounds, each of at least 5 ms."""
    call()
    number = max(1, int(5e-3 / timeit.timeit(call, number=1)))
    return min(timeit.repeat(call, number=number, repeat=5)) / number * 1e6


def print_overheads() -> None:
    x = np.ones((8, 8), np.float32)
    row_sums = shapejit.jit(lambda x: x.sum(1))
    prepared = shapejit.compile(jax.jit(lambda x: x.sum(1)).lower(x).as_text("hlo"))
    print(f"{'us for the row sums of f32[8,8]':<32}{'prepared':>10}{'ops.sum':>10}{'jit':>10}{'its own':>10}")
    for name, array in [
        ("NumPy", x),
        ("NumPy, strided", x[::-1]),
        ("PyTorch", torch.from_numpy(x)),
        ("JAX", jax.numpy.asarray(x)),
    ]:
        calls = [partial(prepared, array), partial(ops.sum, array, 1), partial(row_sums, array), partial(array.sum, 1)]
        print(f"{name:<32}" + "".join(f"{measure_microseconds(call):10.2f}" for call in calls))


def make_matrix_cases(x: Any, window: int) -> Iterator[Case]:
    t = torch.from_numpy(x)
    for axis in (0, 1):
        for name, torch_name in [
            ("sum", "sum"),
            ("mean", "mean"),
            ("max", "amax"),
            ("argmax", "argmax"),
            ("cumsum", "cumsum"),
        ]:
            calls = (getattr(ops, name), x), (getattr(np, name), x), (getattr(torch, torch_name), t)
            shapejit_call, numpy_call, torch_call = (partial(function, array, axis) for function, array in calls)
            yield f"{name} axis {axis}", shapejit_call, numpy_call, torch_call
        numpy_call = partial(np.maximum.accumulate, x, axis)
        yield f"cummax axis {axis}", partial(ops.cummax, x, axis), numpy_call, partial(t.cummax, axis)
        for name, torch_name in [("mean", "mean"), ("max", "amax")]:
            yield (
                f"rolling_{name} axis {axis}",
                partial(getattr(ops, f"rolling_{name}"), x, window, axis),
                partial(getattr(sliding_window_view(x, window, axis), name), -1),
                partial(getattr(t.unfold(axis, window, 1), torch_name), -1),
            )
    yield "sum", partial(ops.sum, x), x.sum, t.sum
    yield "argmax", partial(ops.argmax, x), x.argmax, t.argmax
    yield "cumsum", partial(ops.cumsum, x), x.cumsum, partial(t.flatten().cumsum, 0)
    yield "any", partial(ops.any, x > 9), (x > 9).any, (t > 9).any
    yield "logcumsumexp axis 1", partial(ops.logcumsumexp, x, 1), None, partial(t.logcumsumexp, 1)
    yield "flip", partial(ops.flip, x), np.flip(x).copy, partial(t.flip, 0, 1)
    yield "transpose", partial(ops.transpose, x), x.T.copy, t.T.contiguous
    rows = np.broadcast_to(x[0], x.shape)
    yield "broadcast_to", partial(ops.broadcast_to, x[0], x.shape), rows.copy, t[0].expand(x.shape).contiguous


def make_image_cases(x: Any) -> Iterator[Case]:
    for name, arguments in [("max_pool2d", (3, 2, 1)), ("max_pool2d", (3, 1, 1, 2)), ("avg_pool2d", (3, 2, 1))]:
        shapejit_call, torch_call = partial(getattr(ops, name), x, *arguments), partial(getattr(F, name), x, *arguments)
        yield f"{name} {arguments}", shapejit_call, None, torch_call
        # PyTorch's gradient starts from the indices that its forward pass saved, and shapejit's from x.
        leaf = x.clone().requires_grad_()
        y = getattr(F, name)(leaf, *arguments)
        grad = y.detach().clone()
        torch_call = partial(torch.autograd.grad, y, leaf, grad, retain_graph=True)
        yield f"{name}_grad {arguments}", partial(getattr(ops, f"{name}_grad"), x, grad, *arguments), None, torch_call
    shapejit_call, torch_call = (
        partial(pool, x, 3, 2, 1, return_indices=True) for pool in (ops.max_pool2d, F.max_pool2d)
    )
    yield "max_pool2d with indices", shapejit_call, None, torch_call
    w, dy = torch.ones(x.shape[1]), x.clone()
    torch_call = partial(F.batch_norm, x, None, None, w, w, training=True)
    yield "batch_norm_training", partial(ops.batch_norm_training, x, w, w), None, torch_call
    yield (
        "batch_norm_inference",
        partial(ops.batch_norm_inference, x, w, w, w, w),
        None,
        partial(F.batch_norm, x, w, w, w, w),
    )
    torch_call = partial(aten.native_batch_norm_backward, dy, x, w, None, None, w, w, True, 1e-5, [True] * 3)
    yield "batch_norm_grad", partial(ops.batch_norm_grad, x, dy, w, w, w), None, torch_call


def print_comparison(large: bool, pattern: str) -> None:
    rng = np.random.default_rng(0)
    matrix = rng.standard_normal((2000, 2000) if large else (8, 8), np.float32)
    image = torch.from_numpy(rng.standard_normal((16, 64, 56, 56) if large else (1, 4, 8, 8), np.float32))
    print(f"{'us':<44}{'shapejit':>10}{'NumPy':>10}{'PyTorch':>10}{'speed-up':>10}")
    for suffix, cases in [
        ("", make_matrix_cases(matrix, 30 if large else 3)),
        (" NCHW", make_image_cases(image)),
        (" NHWC", make_image_cases(image.contiguous(memory_format=torch.channels_last))),
    ]:
        for name, *calls in cases:
            if re.search(pattern, name + suffix):
                times = [measure_microseconds(call) if call else np.nan for call in calls]
                columns = "".join(f"{time:10.2f}" for time in [*times, np.nanmin(times[1:]) / times[0]])
                print(f"{name + suffix:<44}{columns.replace('nan', '  -')}")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("table", choices=["overhead", "small", "large"])
    parser.add_argument("--match", default="", help="only the ops whose names match this regular expression")
    options = parser.parse_args()
    if options.table == "overhead":
        print_overheads()
    else:
        print_comparison(options.table == "large", options.match)
