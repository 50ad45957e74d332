import os
import subprocess
import sys
from pathlib import Path

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from test_compile import BIG, SUBTRACT, TWO_RESULTS, X, Y, assert_same, copy_module

import shapejit


class DlpackOnlyArray:
    """An array of a library that shapejit knows only through DLPack."""

    def __init__(self, array):
        self.array = array

    def __dlpack__(self, **options):
        return self.array.__dlpack__(**options)

    def __dlpack_device__(self):
        return self.array.__dlpack_device__()


def assert_equal(actual, expected):
    assert (type(actual), actual.dtype, actual.shape) == (type(expected), expected.dtype, expected.shape)
    assert actual.equal(expected)


@pytest.fixture(scope="module")
def subtract():
    return shapejit.compile(SUBTRACT)


@pytest.mark.parametrize(
    ("name", "dtype"),
    [("pred", "bool"), ("s8", "int8"), ("u8", "uint8"), ("s32", "int32"), ("f16", "float16"), ("bf16", "bfloat16")],
)
def test_results_are_the_callers_kind(torch, name, dtype):
    copy = shapejit.compile(copy_module(f"{name}[6]"))
    tensor = torch.arange(12).to(getattr(torch, dtype))[::2]
    assert_equal(copy(tensor), tensor)
    array = jnp.arange(6).astype(dtype)
    assert isinstance(copy(array), jax.Array)
    assert_same(np.asarray(copy(array)), np.asarray(array))


def test_any_torch_view_is_an_input(torch, subtract):
    big, y = torch.from_numpy(BIG), torch.from_numpy(Y)
    for view in [big[1:5, 3:9], big[::3, 1:19:3], big[:6, :4].T, big[0, :6].expand(4, 6), big[0, :9].unfold(0, 6, 1)]:
        assert_equal(subtract(view, y), view - y)
        assert_equal(subtract(Y, view), y - view)


def test_empty_and_scalar_arrays(torch):
    for shape, dims in [("f32[0,3]", (0, 3)), ("f32[]", ())]:
        copy = shapejit.compile(copy_module(shape))
        assert_equal(copy(torch.ones(dims)), torch.ones(dims))
        assert_same(np.asarray(copy(jnp.ones(dims))), np.ones(dims, "f4"))


def test_torch_gets_the_declared_layout_and_jax_row_major(torch):
    both = shapejit.compile(TWO_RESULTS)
    negated, _ = both(torch.from_numpy(X))
    assert negated.stride() == (1, 4)
    assert_same(negated.numpy(), -X)
    negated, _ = both(jnp.asarray(X))
    assert np.asarray(negated).flags.c_contiguous
    assert_same(np.asarray(negated + 0), -X)


def test_any_producer_is_an_input(subtract):
    read_only = BIG[7:3:-1, :13:-1]
    read_only.flags.writeable = False
    assert_same(np.from_dlpack(subtract(DlpackOnlyArray(read_only), Y)), read_only - Y)
    with pytest.raises(ValueError, match="read-only"):
        subtract(X, Y, out=DlpackOnlyArray(read_only))


def test_out_is_not_written_to_an_exported_copy(subtract):
    class CopiesByDefault(DlpackOnlyArray):
        def __dlpack__(self, *, copy=None, **options):
            return super().__dlpack__(copy=copy is None, **options)

    class AlwaysCopies(DlpackOnlyArray):
        def __dlpack__(self, *, copy=None, **options):
            return super().__dlpack__(copy=True, **options)

    out = np.zeros_like(X)
    with pytest.raises(ValueError, match="exported as a copy"):
        subtract(X, Y, out=AlwaysCopies(out))
    subtract(AlwaysCopies(X), Y, out=CopiesByDefault(out))
    assert_same(out, X - Y)


def test_jax_results_are_narrowed_only_where_jax_would_choose_the_width():
    counts, wide = jnp.arange(3), np.array([1 + 2.0**-40, 2, 3])
    assert shapejit.ops.sum(counts).dtype == counts.sum().dtype == np.int32
    assert shapejit.ops.sum(counts + 2**30, dtype=np.int64).item() == 3 * 2**30 + 3
    assert shapejit.ops.batch_norm_training(wide[None], jnp.ones(3))[1].tolist() == wide.tolist()
    square = "HloModule m\nENTRY e {\n x = s32[3] parameter(0)\n y = s64[3] convert(x)\n"
    square += "ROOT z = s64[3] multiply(y, y)\n}"
    assert shapejit.compile(square)(counts << 20).tolist() == [0, 2**40, 2**42]


def test_jax_results_have_the_placement_of_jax_jit():
    script = """
import jax, jax.numpy as jnp, shapejit
uncommitted = jnp.ones(4)
committed = jax.device_put(uncommitted, jax.devices()[1])
for arguments in [(uncommitted, uncommitted), (uncommitted, committed), (committed, 2.0)]:
    actual, expected = (jit(lambda x, y: (x + y, 1.0))(*arguments) for jit in (shapejit.jit, jax.jit))
    assert [(each.device, each.committed) for each in actual] == [(each.device, each.committed) for each in expected]
for x in (uncommitted, committed):
    result = shapejit.ops.cumsum(x)
    assert result.committed == x.committed and (result + committed).tolist() == [2, 3, 4, 5]
"""
    environment = os.environ | {"XLA_FLAGS": "--xla_force_host_platform_device_count=2", "JAX_PLATFORMS": "cpu"}
    subprocess.run([sys.executable, "-c", script], env=environment, check=True)


def test_out_takes_tensors(torch, subtract):
    for out in (torch.empty(4, 6), torch.empty(6, 8)[:, ::2].T):
        assert subtract(X, Y, out=out) is out
        assert_same(out.numpy(), X - Y)
    with pytest.raises(ValueError, match="overlaps parameter 0"):
        subtract(X, Y, out=torch.from_numpy(X))
    for aliased in (torch.empty(6).expand(4, 6), torch.empty(9).unfold(0, 6, 1)):
        with pytest.raises(ValueError, match="overlaps itself"):
            subtract(X, Y, out=aliased)
    with pytest.raises(TypeError, match="cannot be out="):
        subtract(X, Y, out=jnp.zeros((4, 6)))


def test_gradients_are_never_lost_silently(torch, subtract):
    leaf, saved = torch.ones(4, 6, requires_grad=True), torch.ones(4, 6)
    with pytest.raises(ValueError, match="records no gradients"):
        subtract(leaf, Y)
    with torch.no_grad():
        assert_same(subtract(leaf, Y).numpy(), 1 - Y)
    loss = (leaf * saved).sum()
    subtract(X, Y, out=saved)
    with pytest.raises(RuntimeError, match="modified by an inplace operation"):
        loss.backward()


def test_forward_mode_tangents_are_never_lost_silently(torch):
    class CumulativeSum(torch.autograd.Function):
        forward = jvp = staticmethod(lambda context, x: shapejit.ops.cumsum(x))

    forward_ad = torch.autograd.forward_ad
    with forward_ad.dual_level():
        dual = forward_ad.make_dual(torch.zeros(3), torch.ones(3))
        for call in (shapejit.ops.cumsum, shapejit.jit(jnp.cumsum), lambda x: shapejit.ops.cumsum(X[0, :3], out=x)):
            with pytest.raises(ValueError, match="forward-mode tangents"):
                call(dual)
        assert shapejit.ops.sum(dual.detach()) == 0
        assert forward_ad.unpack_dual(CumulativeSum.apply(dual)).tangent.tolist() == [1, 2, 3]


@pytest.mark.filterwarnings("ignore:.*torch.jit.trace")
def test_a_pytorch_trace_raises_or_records_a_custom_op(torch):
    from torch.fx.experimental.proxy_tensor import make_fx

    class Model(torch.nn.Module):
        def forward(self, x):
            return shapejit.ops.cumsum(x)

    x = torch.ones(3)
    for trace in (
        make_fx(Model()),
        make_fx(Model(), pre_dispatch=True),
        make_fx(Model(), tracing_mode="fake"),
        lambda x: torch.jit._trace.trace(Model(), x),  # PyTorch 2.16 no longer exports it.
        lambda x: torch.export.export(Model(), (x,), strict=False),
    ):
        with pytest.raises(NotImplementedError, match="cannot record"):
            trace(x)
    with torch.device("cpu"):  # A function mode that records nothing.
        assert Model()(x).tolist() == [1, 2, 3]
    assert torch.compile(Model(), backend="eager")(2 * x).tolist() == [2, 4, 6]
    cumsum = torch.library.custom_op(
        "shapejit_test::cumsum", Model().forward, mutates_args=(), schema="(Tensor x) -> Tensor"
    )
    assert make_fx(lambda x: cumsum(x))(x)(2 * x).tolist() == [2, 4, 6]


def test_unreadable_arrays_are_rejected(torch, subtract):
    with pytest.raises(TypeError, match="complex64"):
        subtract(torch.ones(4, 6, dtype=torch.complex64), Y)
    with pytest.raises(ValueError, match="resolve_neg"):
        subtract(torch.ones(4, 6, dtype=torch.complex64).conj().imag, Y)
    with pytest.raises(TypeError, match="mask"):
        subtract(np.ma.masked_less(X, 3), Y)
    with pytest.raises(TypeError, match="tracer"):
        jax.jit(subtract)(X, Y)


def test_inputs_are_released(torch, subtract):
    x = X.copy()
    before = sys.getrefcount(x)
    for _ in range(10):
        subtract(DlpackOnlyArray(x), Y)
        subtract(torch.from_numpy(x), Y)
    assert sys.getrefcount(x) == before


@pytest.mark.parametrize("file_name", ["simulated_gpu_cases.py", "simulated_runtime_cases.py"])
def test_gpu_arrays_on_the_simulator(file_name):
    simulator = os.environ.get("SHAPEJIT_CUDA_SIM")
    if not simulator:
        pytest.skip("SHAPEJIT_CUDA_SIM does not name the simulator's directory")
    # The loader reads its path only when a process starts.
    cases = Path(__file__).with_name(file_name)
    command = [sys.executable, "-m", "pytest", "-q", "-p", "no:cacheprovider", str(cases)]
    subprocess.run(command, env=os.environ | {"LD_LIBRARY_PATH": simulator}, check=True)
