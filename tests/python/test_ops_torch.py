import numpy as np
import pytest
from random_views import pick, random_view

from shapejit import ops

torch = pytest.importorskip("torch", reason="./dev torch installs PyTorch")
F, assert_close = torch.nn.functional, torch.testing.assert_close

CASES = 20


def random_tensor(rng, shape, dtype):
    view = random_view(rng, shape, str(dtype).removeprefix("torch."), for_torch=True)
    return torch.from_numpy(view.view(f"i{view.itemsize}")).view(dtype)  # from_numpy has no bfloat16.


def random_pooling(rng, count):
    def each(low, high):
        return [int(value) for value in rng.integers(low, high, count)]

    kernel = each(1, 4)
    options = {
        "kernel_size": kernel,
        "stride": pick(rng, [None, each(1, 4), 2]),
        "padding": [int(rng.integers(k // 2 + 1)) for k in kernel],
        "ceil_mode": pick(rng, [False, True]),
    }
    shape = [*pick(rng, [[], [2]]), pick(rng, [1, 3, 17]), *each(5, 36 // count)]
    return random_tensor(rng, shape, pick(rng, [torch.float32, torch.float32, torch.float64, torch.bfloat16])), options


def check_pooling(rng, name, x, options):
    """PyTorch works in float64 here, since it rounds sums of bfloat16 more than once."""
    leaf = x.double().clone(memory_format=torch.contiguous_format).requires_grad_()
    expected = getattr(F, name)(leaf, **options)
    assert_close(getattr(ops, name)(x, **options), expected.detach().to(x.dtype))
    grad = random_tensor(rng, expected.shape, x.dtype)
    expected.backward(grad.double().contiguous())
    assert_close(getattr(ops, f"{name}_grad")(x, grad, **options), leaf.grad.to(x.dtype))


@pytest.mark.parametrize("count", [1, 2, 3])
def test_max_pool(rng, count):
    name = f"max_pool{count}d"
    for _ in range(CASES):
        x, options = random_pooling(rng, count)
        options["dilation"] = pick(rng, [1, [pick(rng, [1, 2]) for _ in range(count)]])
        check_pooling(rng, name, x, options)
        expected = getattr(F, name)(x.contiguous(), **options, return_indices=True)
        assert_close(getattr(ops, name)(x, **options, return_indices=True), expected)


@pytest.mark.parametrize("count", [1, 2, 3])
def test_avg_pool(rng, count):
    for _ in range(CASES):
        x, options = random_pooling(rng, count)
        options["count_include_pad"] = pick(rng, [False, True])
        if count > 1:
            options["divisor_override"] = pick(rng, [None, None, 5])
        check_pooling(rng, f"avg_pool{count}d", x, options)


def test_channels_last_by_strides_or_by_argument():
    x = torch.randn(2, 5, 9, 8, generator=torch.manual_seed(0)).contiguous(memory_format=torch.channels_last)
    expected = F.max_pool2d(x, 3, 2, 1)
    assert_close(ops.max_pool2d(x, 3, 2, 1), expected, check_stride=True)
    assert_close(
        ops.max_pool2d(x.movedim(1, -1), 3, 2, 1, channels_last=True), expected.movedim(1, -1), check_stride=True
    )
    for like_x in (ops.avg_pool2d_grad(x, expected.contiguous(), 3, 2, 1), ops.batch_norm_training(x)[0]):
        assert like_x.stride() == x.stride()


@pytest.mark.parametrize("dilation", [1, 2])
def test_max_pool_of_nan_and_minus_infinity(dilation):
    leaf = torch.tensor([[-np.inf] * 5 + [1, np.nan, 3, 2, 0, 4]], requires_grad=True)
    expected = F.max_pool1d(leaf, 3, 1, 1, dilation, return_indices=True)
    expected[0].sum().backward()
    x = leaf.detach()
    assert_close(ops.max_pool1d(x, 3, 1, 1, dilation, return_indices=True), expected, equal_nan=True)
    assert_close(ops.max_pool1d_grad(x, torch.ones_like(expected[0]), 3, 1, 1, dilation), leaf.grad)


@pytest.mark.parametrize("dtype", [torch.float32, torch.float64, torch.bfloat16, torch.float16])
def test_batch_norm(rng, dtype):
    wide = torch.float64 if dtype == torch.float64 else torch.float32
    near = {"rtol": 2e-2, "atol": 2e-2} if dtype.itemsize == 2 else {"rtol": 1e-4, "atol": 1e-4}
    for _ in range(CASES // 2):
        shape = [int(extent) for extent in rng.integers(2, 19, rng.integers(2, 5))]
        axis = int(rng.integers(-len(shape), len(shape)))
        x, grad = random_tensor(rng, shape, dtype), random_tensor(rng, shape, dtype)
        weight, bias = (pick(rng, [None, random_tensor(rng, [shape[axis]], pick(rng, [wide, dtype]))]) for _ in "wb")
        operands = [x.movedim(axis, 1), torch.ones(shape[axis]) if weight is None else weight]
        operands.append(torch.zeros(shape[axis]) if bias is None else bias)
        leaves = [each.double().clone(memory_format=torch.contiguous_format).requires_grad_() for each in operands]
        expected = F.batch_norm(leaves[0], None, None, *leaves[1:], training=True, eps=0.25).movedim(1, axis)
        expected.backward(grad.double())
        want_var, want_mean = torch.var_mean(leaves[0].transpose(0, 1).flatten(1), 1, correction=0)

        y, mean, var = ops.batch_norm_training(x, weight, bias, eps=0.25, axis=axis)
        assert_close((y, mean, var), (expected.to(dtype), want_mean.to(wide), want_var.to(wide)), **near)
        assert_close(
            ops.batch_norm_inference(x, mean, var, weight, bias, eps=0.25, axis=axis), expected.to(dtype), **near
        )
        grads = leaves[0].grad.movedim(1, axis).to(dtype), leaves[1].grad.to(wide), leaves[2].grad.to(wide)
        assert_close(ops.batch_norm_grad(x, grad, mean, var, weight, eps=0.25, axis=axis), grads, **near)


def test_reductions_and_scans(rng):
    for dtype in (torch.float32, torch.int32):
        x = random_tensor(rng, [5, 33, 4], dtype)
        assert_close(ops.sum(x, (0, 2)), x.sum((0, 2)))
        assert_close(ops.sum(x, dtype=torch.bfloat16), x.sum().bfloat16())
        assert_close(ops.argmax(x, 1, keepdims=True), x.argmax(1, keepdim=True))
        assert_close(ops.cummax(x, 1), x.cummax(1).values)
        assert_close(ops.flip(x, [0, 1]), x.flip(0, 1))


def test_sums_of_unsigned_tensors_are_int64():
    x = torch.tensor([200, 100, 250], dtype=torch.uint8)
    assert_close(ops.sum(x), x.sum())
    assert_close(ops.prod(x), x.prod())
    assert_close(ops.cumsum(x, 0, out=torch.empty(3, dtype=torch.int64)), x.cumsum(0))
    assert_close(ops.rolling_sum(x, 2), torch.tensor([300, 350]))
    assert_close(ops.reduce_window(x, "sum", 2), torch.tensor([300, 350]))
    assert_close(ops.max(x), x.max())
    assert ops.sum(x, out=np.empty((), np.uint64)) == 550


IMAGE = torch.ones(1, 2, 5, 5)


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: ops.max_pool2d(IMAGE[0, 0], 2), "expected 2 dimensions to pool"),
        (lambda: ops.max_pool2d(IMAGE, (2, 2, 2)), "kernel_size has 3 entries"),
        (lambda: ops.max_pool2d(IMAGE, 2, 0), "stride has 0"),
        (lambda: ops.max_pool2d(IMAGE, 3, 1, 2), "at most half of the window"),
        (lambda: ops.max_pool2d(IMAGE, 6), "too few for a window that spans 6"),
        (lambda: ops.avg_pool2d(IMAGE.int(), 2), "expected floats"),
        (lambda: ops.avg_pool2d(IMAGE, 2, divisor_override=0), "divisor_override is 0"),
        (lambda: ops.max_pool2d_grad(IMAGE, IMAGE, 2), r"the pooled result is f32\[1,2,2,2\]"),
        (lambda: ops.batch_norm_training(IMAGE, torch.ones(3)), r"weight is f32\[3\]; expected f32\[2\]"),
        (lambda: ops.batch_norm_training(IMAGE.long()), "expected floats"),
    ],
)
def test_invalid_calls(call, message):
    with pytest.raises(ValueError, match=message):
        call()
