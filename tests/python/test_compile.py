import multiprocessing
import pickle
import sys
import threading
from concurrent.futures import ThreadPoolExecutor

import ml_dtypes
import numpy as np
import pytest

import shapejit

SUBTRACT = """HloModule m
ENTRY e {
  x = f32[4,6] parameter(0)
  y = f32[4,6] parameter(1)
  ROOT difference = f32[4,6] subtract(x, y)
}"""
TWO_RESULTS = """HloModule m
ENTRY e {
  x = f32[4,6] parameter(0)
  negated = f32[4,6]{0,1} negate(x)
  integers = s32[4,6] convert(x)
  ROOT both = (f32[4,6]{0,1}, s32[4,6]) tuple(negated, integers)
}"""
BIG = np.arange(240, dtype=np.float32).reshape(12, 20)
X, Y = BIG[:4, :6].copy(), BIG[4:8, :6] ** 2


@pytest.fixture(params=["reference", "cpu"])
def target(request):
    return request.param


def copy_module(shape):
    return f"HloModule m\nENTRY e {{\n x = {shape} parameter(0)\n ROOT y = {shape} copy(x)\n}}"


def assert_same(actual, expected):
    np.testing.assert_array_equal(actual, expected, strict=True)


def test_one_result_is_a_new_aligned_array(target):
    subtract = shapejit.compile(SUBTRACT, target=target, threads=1, cache=False)
    results = [subtract(X, Y) for _ in range(8)]
    assert len({result.ctypes.data for result in results}) == 8
    for result in results:
        assert_same(result, X - Y)
        assert result.ctypes.data % 64 == 0
        assert result.flags.c_contiguous and result.flags.writeable


def test_several_results_are_a_tuple_in_the_declared_layouts(target):
    negated, integers = shapejit.compile(TWO_RESULTS, target)(X)
    assert_same(negated, -X)
    assert_same(integers, X.astype(np.int32))
    assert negated.flags.f_contiguous and integers.flags.c_contiguous


@pytest.mark.parametrize(
    ("name", "dtype"),
    [
        *(
            (f"{letter}{bits}", f"{kind}{bits}")
            for letter, kind in [("s", "int"), ("u", "uint")]
            for bits in (8, 16, 32, 64)
        ),
        *((f"f{bits}", f"float{bits}") for bits in (16, 32, 64)),
        ("bf16", ml_dtypes.bfloat16),
        ("pred", bool),
    ],
)
def test_every_type(target, name, dtype):
    x = np.arange(12).astype(dtype)[::2]
    assert_same(shapejit.compile(copy_module(f"{name}[6]"), target)(x), x)


def test_empty_and_large_arrays(target):
    assert_same(shapejit.compile(copy_module("f32[0,3]"), target)(np.ones((0, 3), "f4")), np.ones((0, 3), "f4"))
    large = np.arange(600_000, dtype=np.int64)
    assert_same(shapejit.compile(copy_module("s64[600000]"), target)(large), large)


def test_many_parameters(target):
    parameters = "".join(f"p{i} = s32[1] parameter({i})\n" for i in range(20))
    names = ", ".join(f"p{i}" for i in range(20))
    text = f"HloModule m\nENTRY e {{\n{parameters}ROOT all = s32[20] concatenate({names}), dimensions={{0}}\n}}"
    values = np.arange(20, dtype=np.int32)
    assert_same(shapejit.compile(text, target)(*values[:, None]), values)


def test_any_view_is_an_input(target):
    subtract = shapejit.compile(SUBTRACT, target)
    views = [
        BIG[1:5, 3:9],
        BIG[::3, 1:19:3],
        BIG[7:3:-1, :13:-1],
        BIG[:6, :4].T,
        np.broadcast_to(BIG[0, :6], (4, 6)),
        np.lib.stride_tricks.sliding_window_view(BIG[0, :9], 6),
        np.frombuffer(b"\0" + X.tobytes(), np.float32, offset=1).reshape(4, 6),
        X.astype(">f4"),
    ]
    for view in views * 2:
        assert_same(subtract(view, Y), view - Y)
        assert_same(subtract(Y, view), Y - view)


def test_scalars(target):
    identity = shapejit.compile(copy_module("f32[]"), target)
    for value in (2, 2.0, np.float32(2), np.array(2, np.float32)):
        assert_same(identity(value), np.array(2, np.float32))
    with pytest.raises(TypeError, match="float64"):
        shapejit.compile(copy_module("s32[]"), target)(2.5)


def test_out_is_filled_and_returned(target):
    subtract = shapejit.compile(SUBTRACT, target)
    for out in (np.empty((4, 6), np.float32), np.empty((6, 8), np.float32)[:, ::2].T):
        assert subtract(X, Y, out=out) is out
        assert_same(out, X - Y)
    outs = (np.empty((4, 6), np.float32, order="F"), np.empty((4, 6), np.int32))
    results = shapejit.compile(TWO_RESULTS, target)(X, out=outs)
    assert results[0] is outs[0] and results[1] is outs[1]
    assert_same(outs[0], -X)


def test_out_may_interleave_with_an_input_but_not_overlap_it(target):
    subtract = shapejit.compile(SUBTRACT, target)
    both = BIG[:8, :6].copy()
    assert_same(subtract(both[::2], Y, out=both[1::2]), BIG[:8:2, :6] - Y)
    before = both.copy()
    with pytest.raises(ValueError, match="overlaps parameter 1"):
        subtract(X, both[:4], out=both[3:7])
    with pytest.raises(ValueError, match="overlaps result 0"):
        shapejit.compile(TWO_RESULTS, target)(X, out=[both[:4], both[:4].view(np.int32)])
    assert_same(both, before)


@pytest.mark.parametrize(
    ("inputs", "keywords", "error", "message"),
    [
        ((X,), {}, TypeError, "takes 2 inputs, but got 1"),
        ((X, Y.T), {}, ValueError, r"parameter 1 is float32\[4,6\], but got float32\[6,4\]"),
        ((X.astype(np.float64), Y), {}, TypeError, r"parameter 0 is float32\[4,6\], but got float64\[4,6\]"),
        ((X, None), {}, TypeError, "parameter 1"),
        ((X, Y), {"output": X}, TypeError, "'output'"),
        ((X, Y), {"out": "here"}, TypeError, "must be an array"),
        ((X, Y), {"out": (X, Y)}, TypeError, "out= has 2"),
        ((X, Y), {"out": np.empty((4, 5), np.float32)}, ValueError, "result 0"),
        ((X, Y), {"out": np.empty((4, 6), np.int32)}, TypeError, "result 0"),
        ((X, Y), {"out": np.broadcast_to(np.float32(0), (4, 6))}, ValueError, "read-only"),
    ],
)
def test_invalid_calls(inputs, keywords, error, message):
    with pytest.raises(error, match=message):
        shapejit.compile(SUBTRACT, "reference")(*inputs, **keywords)


@pytest.mark.parametrize(
    ("text", "options", "error", "message"),
    [
        (SUBTRACT.replace("(x, y)", "(x, z)"), {}, ValueError, r":5:\d+: "),
        (SUBTRACT.replace("subtract", "dot"), {}, NotImplementedError, "dot"),
        (SUBTRACT, {"target": "arm"}, ValueError, "unknown target 'arm'"),
        (SUBTRACT, {"threads": 0}, ValueError, "threads"),
        (None, {}, TypeError, "NoneType"),
    ],
)
def test_invalid_compiles(text, options, error, message):
    with pytest.raises(error, match=message):
        shapejit.compile(text, **options)


def test_an_uncompiled_executable_rejects_calls():
    with pytest.raises(TypeError, match=r"shapejit\.compile"):
        shapejit.Executable.__new__(shapejit.Executable)()


def test_properties_and_repr():
    both = shapejit.compile(TWO_RESULTS, "reference")
    assert both.target == "reference"
    assert both.parameters == [((4, 6), np.float32)]
    assert both.results == [((4, 6), np.float32), ((4, 6), np.int32)]
    assert both.stats.keys() == {"kernels", "compiled", "loaded", "compile_us"}
    assert "f32[4,6]" in repr(both)


def test_calls_leak_no_references():
    subtract = shapejit.compile(SUBTRACT, "reference")
    out, swapped = np.empty_like(X), X.astype(">f4")
    watched = (X, out, swapped, X.dtype)
    before = [sys.getrefcount(each) for each in watched]
    for _ in range(100):
        subtract(X, swapped)
        subtract(X, X, out=out)
    assert [sys.getrefcount(each) for each in watched] == before


def test_pickles(target):
    assert_same(pickle.loads(pickle.dumps(shapejit.compile(SUBTRACT, target)))(X, Y), X - Y)


def test_runs_in_a_forked_child(target):
    subtract = shapejit.compile(SUBTRACT, target)
    subtract(X, Y)
    child = multiprocessing.get_context("fork").Process(target=lambda: assert_same(subtract(X, Y), X - Y))
    child.start()
    child.join(60)
    assert child.exitcode == 0


def test_threads_share_an_executable(target):
    subtract = shapejit.compile(SUBTRACT, target)
    views = [BIG[:4, ::step][:, :6] for step in (1, 2, 3, -1, -2, -3)] * 20
    with ThreadPoolExecutor(8) as pool:
        for view, result in zip(views, pool.map(lambda view: subtract(view, Y), views), strict=True):
            assert_same(result, view - Y)


def test_a_long_run_releases_the_gil():
    text = "HloModule m\nENTRY e {\n x = f64[500000] iota(), iota_dimension=0\n ROOT y = f64[500000] sine(x)\n}"
    slow, finished = shapejit.compile(text, "reference"), []
    worker = threading.Thread(target=lambda: finished.append(slow()))
    interval = sys.getswitchinterval()
    sys.setswitchinterval(100)  # So this thread resumes only when the worker releases the GIL, or ends.
    try:
        worker.start()
        resumed_during_the_run = not finished
    finally:
        sys.setswitchinterval(interval)
    worker.join()
    assert resumed_during_the_run
