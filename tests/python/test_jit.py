import inspect
import operator
import pickle
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from test_compile import BIG, X, Y, assert_same

import shapejit


class Moments(NamedTuple):
    mean: jax.Array
    var: jax.Array


@shapejit.jit(static_argnames="axis")
def moments(x, axis=0):
    """Two statistics."""
    return Moments(x.mean(axis), x.var(axis))


def assert_like_jax(function, *args, **kwargs):
    actual, expected = shapejit.jit(function)(*args, **kwargs), jax.jit(function)(*args, **kwargs)
    assert jax.tree.structure(actual) == jax.tree.structure(expected)
    for actual_leaf, expected_leaf in zip(jax.tree.leaves(actual), jax.tree.leaves(expected), strict=True):
        np.testing.assert_allclose(
            np.asarray(actual_leaf), np.asarray(expected_leaf), rtol=1e-5, atol=1e-6, strict=True
        )


def test_pytrees():
    def function(tree, *, shift):
        return {"sum": tree["a"] + tree["b"][0], "more": [None, (jax.nn.softmax(tree["a"]) + shift,)]}

    assert_like_jax(function, {"a": jnp.asarray(X), "b": (Y, None)}, shift=Y)
    assert_like_jax(lambda x: (x,), X)
    assert_like_jax(lambda x: (x, x, 3), X)
    assert_like_jax(lambda: jnp.arange(5))
    assert shapejit.jit(lambda x: None)(X) is None


def test_a_gradient():
    assert_like_jax(jax.grad(lambda x: (jax.nn.standardize(x) * Y / Y.max()).sum()), X)


def test_results_are_the_callers_kind_and_row_major():
    transposed = shapejit.jit(lambda x: x.T)  # JAX's text gives this result the layout {0,1}.
    for convert, kind in [(np.asarray, np.ndarray), (jnp.asarray, jax.Array)]:
        result = transposed(convert(X))
        assert isinstance(result, kind) and np.asarray(result).flags.c_contiguous
        assert_same(np.asarray(result), X.T)
    assert_same(transposed(BIG[3::-1, :12:2]), BIG[3::-1, :12:2].T)


def test_takes_tensors(torch):
    tensor = torch.from_numpy(X).bfloat16()
    torch.testing.assert_close(shapejit.jit(lambda x: x.T * 2)(tensor), tensor.T * 2)
    wide = torch.from_numpy(X).double() + 1e12
    torch.testing.assert_close(moments(wide).var, wide.var(0, correction=0))
    indices = torch.tensor([3, 0, 2])
    torch.testing.assert_close(shapejit.jit(lambda x, at: x[at] * 2.0)(tensor, indices), tensor[indices] * 2)


def test_static_arguments():
    for actual, axis in [
        (moments(X), 0),
        (moments(X, 1), 1),
        (moments(X, axis=(0, 1)), None),
        (moments(x=X, axis=1), 1),
    ]:
        assert isinstance(actual, Moments)
        np.testing.assert_allclose(actual.var, X.var(axis), rtol=1e-6)
    last = shapejit.jit(lambda *args: jnp.full(2, args[-1]), static_argnums=-1)
    assert [last(X, value).dtype for value in (1, 1.0, True)] == [np.int32, np.float32, bool]
    with pytest.raises(TypeError, match="unhashable"):
        moments(X, [0])
    with pytest.raises(ValueError, match="'axes'"):
        shapejit.jit(lambda x, axis: x, static_argnames="axes")


def test_traces_once_for_each_signature():
    traces = []
    scaled = shapejit.jit(lambda x, by: traces.append(x.shape) or x * by)
    for x, by in [(X, 2.0), (Y, 3.0), (BIG[:4, :6], 4.0), (BIG, 5.0)]:
        assert_same(scaled(x, by), x * by)
    assert traces == [X.shape, BIG.shape]


def test_unused_arguments():
    assert_like_jax(lambda unused, x, also_unused: -x, BIG, X, {"n": 3})


def test_types_are_jaxs():
    assert_like_jax(lambda x, n, flag: jnp.where(flag, x * n, 0), X.astype(np.float16), 3, True)
    assert_like_jax(lambda x, weak: x * weak, jnp.asarray(X, jnp.float16), jnp.asarray(0.5))


@pytest.mark.parametrize(
    "wide", [np.array([2**53 + 1, -5]), np.uint64([2**63 - 1, 5]), np.array([1 + 2.0**-40, 1e300])]
)
def test_64_bit_inputs_are_not_narrowed(wide):
    doubled = shapejit.jit(lambda x, unused: x + x)
    assert_same(doubled(wide, None), wide + wide)
    assert_same(doubled(wide[0], None), np.asarray(wide[0] + wide[0]))
    beside_jax_array = doubled(wide, jnp.ones(2))
    assert isinstance(beside_jax_array, jax.Array)
    assert_same(np.asarray(beside_jax_array), wide + wide)
    assert_same(np.asarray(shapejit.jit(lambda x: x // 2)(beside_jax_array)), (wide + wide) // 2)
    assert not jax.config.jax_enable_x64


def test_weak_result_types_are_jaxs():
    for argument in (jnp.asarray(1.5), jnp.float32(1.5), jnp.full(3, 2)):
        actual, expected = (jit(lambda x: (x * 2, 3.0))(argument) for jit in (shapejit.jit, jax.jit))
        assert [each.aval for each in actual] == [each.aval for each in expected]
        assert_same(np.asarray(actual[0]), np.asarray(expected[0]))


def test_float0_results_and_arguments():
    counts = np.arange(3, dtype=np.int32)
    gradient = jax.grad(lambda x, counts: (x * counts).sum(), argnums=(0, 1), allow_int=True)
    gradients = shapejit.jit(gradient)(jnp.ones(3), counts)
    assert (gradients[1].dtype, gradients[1].shape) == (jax.dtypes.float0, (3,))
    assert shapejit.jit(lambda pair: pair[0] * 2)(gradients).tolist() == [0, 2, 4]


def test_clear_caches_forces_a_new_trace():
    factors = [2.0]
    scaled = shapejit.jit(lambda x: x * factors[-1])
    assert_same(scaled(X), 2 * X)
    factors.append(3.0)
    assert_same(scaled(X), 2 * X)
    jax.clear_caches()
    assert_same(scaled(X), 3 * X)


def test_each_trace_context_is_traced_once():
    traces = []
    shifted = shapejit.jit(lambda x: traces.append(None) or x + jnp.ones(6))
    for _ in range(2):
        assert shifted(X).dtype == np.float32
        with jax.enable_x64():
            assert shifted(X).dtype == np.float64
    assert len(traces) == 2
    with jax.numpy_rank_promotion("raise"), pytest.raises(ValueError, match="rank_promotion"):
        shifted(X)


def test_refs_are_rejected_unless_local():
    def accumulate(total, x):
        total[...] += x
        return total[...]

    total = jax.new_ref(jnp.asarray(Y))
    with pytest.raises(TypeError, match="JAX Ref"):
        shapejit.jit(accumulate)(total, X)
    with pytest.raises(NotImplementedError, match="JAX Ref"):
        shapejit.jit(lambda x: accumulate(total, x))(X)
    with pytest.raises(NotImplementedError, match="JAX Ref"):
        shapejit.jit(jax.jit(lambda x: accumulate(total, x)))(X)
    assert_same(np.asarray(total[...]), Y)
    assert_same(shapejit.jit(lambda x: accumulate(jax.new_ref(x), x))(X), 2 * X)


@pytest.mark.parametrize("size", [256, 257])  # JAX 0.12 makes a captured array of over 1 KiB a parameter.
def test_captured_arrays_are_read_at_trace_time(size):
    x = np.arange(size, dtype=np.float32)
    weights, offsets, unused = x[::-1].astype(np.float64), jnp.asarray(x + 1), x + 2
    affine = shapejit.jit(lambda x, scale: (x * unused, x * weights * scale + offsets)[1])
    expected = x * x[::-1] * 2 + (x + 1)
    assert_same(affine(x, 2.0), expected)
    weights[:] = 0
    assert_same(affine(x, 2.0), expected)


def test_large_captured_constants_are_exact():
    table = np.random.default_rng(0).standard_normal(50_000, np.float32)
    table[:3] = np.nan, -np.inf, 1e-40
    on_device = jnp.asarray(table)
    inner = jax.jit(lambda at: on_device[at])
    at = np.arange(table.size, dtype=np.int32)[::-1]
    for actual in shapejit.jit(lambda at: (jnp.asarray(table)[at], inner(at)))(at):
        assert_same(actual, table[::-1])


def test_an_unsupported_op_names_its_line():
    def function(x):
        y = x + 1
        return jnp.sort(y)

    line = inspect.getsourcelines(function)[1] + 2
    with pytest.raises(NotImplementedError, match=rf"'sort' is not supported.*test_jit\.py:{line}"):
        shapejit.jit(function)(X)


def test_inside_a_trace_it_is_the_plain_function():
    assert_like_jax(jax.grad(lambda x: moments(x, 1).var.sum()), X)
    key = jax.random.key(0)
    assert_like_jax(jax.grad(lambda x: shapejit.jit(lambda key, x: x.sum())(key, x)), X)


def test_a_captured_tracer_makes_it_the_plain_function():
    def loss(weight):
        return shapejit.jit(lambda x: (x * weight).sum())(X)

    np.testing.assert_allclose(jax.grad(loss)(2.0), X.sum(), rtol=1e-5)
    np.testing.assert_allclose(jax.jit(loss)(2.0), 2 * X.sum(), rtol=1e-5)


def test_rejects_a_typed_key():
    with pytest.raises(TypeError, match="key_data"):
        shapejit.jit(lambda key, x: x)(jax.random.key(0), X)


def test_wraps_and_pickles():
    assert moments.__doc__ == "Two statistics."
    assert pickle.loads(pickle.dumps(moments)) is moments
    assert_same(pickle.loads(pickle.dumps(shapejit.jit(operator.neg)))(X), -X)


def test_decorates_a_method():
    class Scaler:
        @shapejit.jit(static_argnums=0)
        def apply(self, x):
            return 2 * x

    assert_same(Scaler().apply(X), 2 * X)
