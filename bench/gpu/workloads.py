"""The workloads of the GPU benchmark, each as a JAX function and a PyTorch one.

Except in the family `small`, a workload's arrays are several times the size of the L2 cache.
"""

import math
import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import jax
import jax.numpy as jnp
from jax import lax

Dims = tuple[int, ...]
Function = Callable[..., Any]
EPSILON = 1e-3


@dataclass(frozen=True)
class Workload:
    shapes: Sequence[Dims]
    jax_function: Function
    torch_function: Function  # Its first argument is the module torch.
    dtype: str = "float32"
    explicit_hlo: str | None = None  # For an op that JAX never emits.
    has_cancellation: bool = False  # Whether it subtracts. The inputs are never negative, so sums do not cancel.

    def generate_hlo(self) -> str:
        arguments = [jax.ShapeDtypeStruct(shape, self.dtype) for shape in self.shapes]
        # Without JAX's layouts, under which a transpose would be a plain copy. Its results are still row-major.
        return self.explicit_hlo or re.sub(
            r"(?<=\])\{[0-9,]*\}", "", jax.jit(self.jax_function).lower(*arguments).as_text("hlo")
        )


def reduce_window(x: Any, op: str, size: Dims, stride: Dims, pad: Dims) -> Any:
    lowest = -math.inf if jnp.issubdtype(x.dtype, jnp.floating) else 0
    init_value, combine = (lowest, lax.max) if op == "max" else (0, lax.add)
    return lax.reduce_window(x, x.dtype.type(init_value), combine, size, stride, [(p, p) for p in pad])


def make_window(
    op: str, shape: Dims, size: Dims, stride: Dims = (), pad: Dims = (), dtype: str = "float32"
) -> Workload:
    stride, pad = stride or (1,) * len(shape), pad or (0,) * len(shape)

    def torch_function(torch: Any, x: Any) -> Any:
        for axis in (axis for axis, taps in enumerate(size) if taps > 1):
            padding = [0, 0] * (len(shape) - 1 - axis) + [pad[axis]] * 2
            padding_value = -math.inf if op == "max" and x.is_floating_point() else 0
            x = (torch.nn.functional.pad(x, padding, value=padding_value) if pad[axis] else x).unfold(
                axis, size[axis], stride[axis]
            )
            x = x.amax(-1) if op == "max" else x.sum(-1)
        return x

    return Workload([shape], lambda x: reduce_window(x, op, size, stride, pad), torch_function, dtype)


def view_channels_first(x: Any, layout: str) -> Any:
    """A view, which PyTorch recognises as its channels-last format."""
    return x.movedim(-1, 1) if layout == "nhwc" else x


def make_pool(op: str, layout: str, shape: Dims, size: int, stride: int, pad: int, dtype: str = "float32") -> Workload:
    rank = len(shape) - 2

    def expand_spatial(value: int, other_axes: int) -> Dims:
        inner = (value,) * rank
        return (other_axes, *inner, other_axes) if layout == "nhwc" else (other_axes, other_axes, *inner)

    def jax_function(x: Any) -> Any:
        reduced = reduce_window(x, op, expand_spatial(size, 1), expand_spatial(stride, 1), expand_spatial(pad, 0))
        return reduced if op == "max" else reduced / size**rank

    def torch_function(torch: Any, x: Any) -> Any:
        return getattr(torch.nn.functional, f"{op}_pool{rank}d")(view_channels_first(x, layout), size, stride, pad)

    return Workload([shape], jax_function, torch_function, dtype)


def make_max_pool_gradient(layout: str, shape: Dims, size: int, stride: int, pad: int) -> Workload:
    forward = make_pool("max", layout, shape, size, stride, pad).jax_function

    def torch_function(torch: Any, x: Any, dy: Any) -> Any:  # From x, as select-and-scatter is: no saved indices.
        x, geometry = view_channels_first(x, layout), [[size] * 2, [stride] * 2, [pad] * 2, [1, 1], False]
        _, indices = torch.ops.aten.max_pool2d_with_indices(x, *geometry)
        return torch.ops.aten.max_pool2d_with_indices_backward(view_channels_first(dy, layout), x, *geometry, indices)

    pooled = jax.eval_shape(forward, jax.ShapeDtypeStruct(shape, "float32")).shape
    return Workload([shape, pooled], lambda x, dy: jax.vjp(forward, x)[1](dy)[0], torch_function)


def make_reduction(op: str, shape: Dims, axes: int | Dims, dtype: str = "float32") -> Workload:
    torch_op = "amax" if op == "max" else op
    return Workload(
        [shape], lambda x: getattr(jnp, op)(x, axes), lambda torch, x: getattr(torch, torch_op)(x, axes), dtype
    )


def make_transpose(shape: Dims, order: Dims) -> Workload:
    return Workload([shape], lambda x: x.transpose(order), lambda _, x: x.permute(order).contiguous())


def make_reverse(shape: Dims, axis: int, dtype: str = "float32") -> Workload:
    return Workload([shape], lambda x: jnp.flip(x, axis), lambda _, x: x.flip(axis), dtype)


def make_batch_norm(mode: str, layout: str, shape: Dims, dtype: str = "float32") -> Workload:
    feature = 3 if layout == "nhwc" else 1
    reduced_axes = tuple(axis for axis in range(4) if axis != feature)

    def broadcast_as_f32(*vectors: Any) -> list[Any]:
        return [jnp.expand_dims(v, reduced_axes).astype("float32") for v in vectors]

    def inference(x: Any, *vectors: Any) -> Any:
        scale, offset, mean, variance = broadcast_as_f32(*vectors)
        return ((x - mean) * (scale * lax.rsqrt(variance + EPSILON)) + offset).astype(dtype)

    def training(x: Any, scale: Any, offset: Any) -> Any:
        mean, variance = jnp.mean(x, reduced_axes, "float32"), jnp.var(x.astype("float32"), reduced_axes)
        return inference(x, scale, offset, mean, variance), mean.astype(dtype), variance.astype(dtype)

    def grad(x: Any, scale: Any, mean: Any, variance: Any, dy: Any) -> Any:
        scale, mean, variance = broadcast_as_f32(scale, mean, variance)
        inverse_stddev = lax.rsqrt(variance + EPSILON)
        normalized = (x - mean) * inverse_stddev
        centred = (
            dy - dy.mean(reduced_axes, keepdims=True) - normalized * (dy * normalized).mean(reduced_axes, keepdims=True)
        )
        return scale * inverse_stddev * centred, (dy * normalized).sum(reduced_axes), dy.sum(reduced_axes)

    def torch_inference(torch: Any, x: Any, scale: Any, offset: Any, mean: Any, variance: Any) -> Any:
        return torch.nn.functional.batch_norm(
            view_channels_first(x, layout), mean, variance, scale, offset, eps=EPSILON
        )

    def torch_training(torch: Any, x: Any, scale: Any, offset: Any) -> Any:
        return torch.nn.functional.batch_norm(
            view_channels_first(x, layout), None, None, scale, offset, True, eps=EPSILON
        )

    def torch_grad(torch: Any, x: Any, scale: Any, mean: Any, variance: Any, dy: Any) -> Any:
        x, dy, inverse_stddev = (
            view_channels_first(x, layout),
            view_channels_first(dy, layout),
            (variance + EPSILON).rsqrt(),
        )
        return torch.ops.aten.native_batch_norm_backward(
            dy, x, scale, None, None, mean, inverse_stddev, True, EPSILON, [True] * 3
        )

    vector = (shape[feature],)
    functions: dict[str, tuple[list[Dims], Function, Function]] = {
        "inference": ([shape] + [vector] * 4, inference, torch_inference),
        "training": ([shape, vector, vector], training, torch_training),
        "grad": ([shape] + [vector] * 3 + [shape], grad, torch_grad),
    }
    shapes, jax_function, torch_function = functions[mode]
    types = [f"{'bf16' if dtype == 'bfloat16' else 'f32'}{list(dims)}" for dims in shapes]
    result = types[0] if mode == "inference" else f"({types[0]}, {types[1]}, {types[1]})"
    names = [f"a{i}" for i in range(len(types))]
    lines = [f"{name} = {types[i]} parameter({i})" for i, name in enumerate(names)]
    lines.append(f"ROOT y = {result} batch-norm-{mode}({', '.join(names)}), epsilon={EPSILON}, feature_index={feature}")
    hlo = "\n".join(["HloModule batch_norm", "ENTRY main {", *lines, "}"])
    return Workload(shapes, jax_function, torch_function, dtype, hlo, has_cancellation=True)


def layer_norm(x: Any, scale: Any, offset: Any) -> Any:
    return (x - x.mean(-1, keepdims=True)) * lax.rsqrt(x.var(-1, keepdims=True) + 1e-5) * scale + offset


def make_softmax(shape: Dims, dtype: str = "float32") -> Workload:
    return Workload([shape], jax.nn.softmax, lambda _, x: x.softmax(-1), dtype)


def make_rms_norm(shape: Dims, dtype: str = "float32") -> Workload:
    def jax_function(x: Any, scale: Any) -> Any:
        x = x.astype("float32")
        return (x * lax.rsqrt((x * x).mean(-1, keepdims=True) + 1e-5) * scale).astype(dtype)

    def torch_function(torch: Any, x: Any, scale: Any) -> Any:
        return torch.nn.functional.rms_norm(x, shape[-1:], scale, 1e-5)

    return Workload([shape, shape[-1:]], jax_function, torch_function, dtype)


def make_rms_norm_gradient(shape: Dims) -> Workload:
    """The gradients with respect to x and scale, from x, scale and dy: no statistics are saved."""
    forward = make_rms_norm(shape)

    def jax_function(x: Any, scale: Any, dy: Any) -> Any:
        return jax.vjp(forward.jax_function, x, scale)[1](dy)

    def torch_function(torch: Any, x: Any, scale: Any, dy: Any) -> Any:
        return torch.func.vjp(lambda *inputs: forward.torch_function(torch, *inputs), x, scale)[1](dy)

    return Workload([*forward.shapes, shape], jax_function, torch_function, has_cancellation=True)


def make_workloads(size_divisor: int = 1) -> dict[str, Workload]:
    """Keyed by FAMILY/NAME. `size_divisor` shrinks the outermost free dimension of each, for the simulator."""

    def scaled(size: int, minimum: int = 1) -> int:
        return max(size // size_divisor, minimum)

    broadcast_shape = (scaled(4096), 256, 7, 7)
    return {
        "window/resnet-maxpool-nhwc": make_pool("max", "nhwc", (scaled(64), 112, 112, 64), 3, 2, 1),
        "window/resnet-maxpool-nhwc-large": make_pool("max", "nhwc", (scaled(256), 112, 112, 64), 3, 2, 1),
        "window/resnet-maxpool-nchw": make_pool("max", "nchw", (scaled(64), 64, 112, 112), 3, 2, 1),
        "window/resnet-maxpool-bf16": make_pool("max", "nhwc", (scaled(128), 112, 112, 64), 3, 2, 1, "bfloat16"),
        "window/inception-avgpool-nhwc": make_pool("avg", "nhwc", (scaled(256), 35, 35, 192), 3, 1, 1),
        "window/densenet-avgpool-nchw": make_pool("avg", "nchw", (scaled(128), 128, 56, 56), 2, 2, 0),
        "window/yolo-spp-13-nchw": make_pool("max", "nchw", (scaled(256), 512, 20, 20), 13, 1, 6),
        "window/video-maxpool-3d": make_pool("max", "nchw", (scaled(16), scaled(32), 32, 56, 56), 3, 2, 1),
        "window/rgb-maxpool-nhwc": make_pool("max", "nhwc", (scaled(16), scaled(720, 8), 1280, 3), 3, 1, 1),
        "window/lrn-channel-sum": make_window("sum", (scaled(512), 27, 27, 96), (1, 1, 1, 5), pad=(0, 0, 0, 2)),
        "window/all-four-axes": make_window("sum", (scaled(4096, 2), 6, 17, 140), (2, 3, 4, 5)),
        "window/major-and-minor-axes": make_window(
            "max", (scaled(896), 28, 16, 128), (3, 3, 1, 5), (1, 1, 1, 5), (1, 1, 0, 0)
        ),
        "window/dilate-15-u8": make_window("max", (scaled(69120), 1920), (15, 15), pad=(7, 7), dtype="uint8"),
        "window/box-sum-21": make_window("sum", (scaled(34560), 1280), (21, 21), pad=(10, 10)),
        "window/rolling-max-250": make_window("max", (scaled(2048), 20000), (1, 250)),
        "window/rolling-sum-500": make_window("sum", (scaled(48_000_000, 500),), (500,)),
        "scan/cumsum-minor": make_reduction("cumsum", (scaled(12288), 4096), 1),
        "scan/cumsum-major": make_reduction("cumsum", (scaled(196608), 256), 0),
        "scan/cumsum-long": make_reduction("cumsum", (scaled(48_000_000),), 0),
        "scan/cumsum-vocabulary": make_reduction("cumsum", (scaled(512), 128256), 1),
        "pool-grad/maxpool-nhwc": make_max_pool_gradient("nhwc", (scaled(64), 112, 112, 64), 3, 2, 1),
        "pool-grad/maxpool-nchw": make_max_pool_gradient("nchw", (scaled(256), 64, 56, 56), 2, 2, 0),
        "reduce/rows": make_reduction("sum", (scaled(65536), 1024), 1),
        "reduce/columns": make_reduction("sum", (scaled(65536), 1024), 0),
        "reduce/everything": make_reduction("sum", (scaled(256_000_000),), 0),
        "reduce/nchw-to-channels": make_reduction("sum", (scaled(1024), 256, 14, 14), (0, 2, 3)),
        "reduce/global-pool-7x7": make_reduction("sum", (scaled(512), 2048, 7, 7), (2, 3)),
        "reduce/short-rows": make_reduction("max", (scaled(16_000_000), 3), 1),
        "reduce/middle-axis": make_reduction("max", (scaled(2048), 48, 32, 20), 1),
        "reduce/rows-bf16": make_reduction("sum", (scaled(65536), 2048), 1, "bfloat16"),
        "reduce/argmax-vocabulary": make_reduction("argmax", (scaled(1024), 50257), 1),
        "move/transpose-2d": make_transpose((scaled(8192), 8192), (1, 0)),
        "move/transpose-2d-large": make_transpose((scaled(16384), 16384), (1, 0)),
        "move/nchw-to-nhwc": make_transpose((scaled(256), 64, 56, 56), (0, 2, 3, 1)),
        "move/permute-6d": make_transpose((scaled(320), 12, 8, 14, 10, 12), (4, 0, 2, 3, 5, 1)),
        "move/image-to-tensor": Workload(
            [(scaled(512), 224, 224, 3)],
            lambda x: jnp.moveaxis(x, 3, 1).astype("float32") * (1 / 255),
            lambda torch, x: x.movedim(3, 1).to(torch.float32, memory_format=torch.contiguous_format).mul_(1 / 255),
            "uint8",
        ),
        "move/reverse-minor": make_reverse((scaled(49152), 1024), 1),
        "move/mirror-rgb-u8": make_reverse((scaled(34560), 1920, 3), 1, "uint8"),
        "move/broadcast-channels": Workload(
            [(256,)],
            lambda x: jnp.broadcast_to(x[:, None, None], broadcast_shape),
            lambda _, x: x[:, None, None].expand(broadcast_shape).contiguous(),
        ),
        "batch-norm/training-nchw": make_batch_norm("training", "nchw", (scaled(256), 64, 56, 56)),
        "batch-norm/training-nchw-wide": make_batch_norm("training", "nchw", (scaled(64), scaled(256, 4), 56, 56)),
        "batch-norm/training-nhwc": make_batch_norm("training", "nhwc", (scaled(256), 56, 56, 64)),
        "batch-norm/training-7x7-nchw": make_batch_norm("training", "nchw", (scaled(512), 2048, 7, 7)),
        "batch-norm/training-bf16": make_batch_norm("training", "nhwc", (scaled(1024), 28, 28, 128), "bfloat16"),
        "batch-norm/inference-nchw": make_batch_norm("inference", "nchw", (scaled(1024), 256, 14, 14)),
        "batch-norm/inference-nhwc": make_batch_norm("inference", "nhwc", (scaled(256), 56, 56, 64)),
        "batch-norm/grad-nchw": make_batch_norm("grad", "nchw", (scaled(512), 128, 28, 28)),
        "batch-norm/grad-nhwc": make_batch_norm("grad", "nhwc", (scaled(512), 28, 28, 128)),
        "fused/softmax": make_softmax((scaled(98304), 512)),
        "fused/softmax-32768-bf16": make_softmax((scaled(4096), 32768), "bfloat16"),
        "fused/softmax-50257": make_softmax((scaled(1024), 50257)),
        "fused/softmax-131072": make_softmax((scaled(512), 131072)),
        "fused/rms-norm": make_rms_norm((scaled(16384), 4096)),
        "fused/rms-norm-bf16": make_rms_norm((scaled(32768), 4096), "bfloat16"),
        "fused/rms-norm-grad": make_rms_norm_gradient((scaled(16384, 2), 4096)),
        "fused/layer-norm": Workload(
            [(scaled(65536), 768), (768,), (768,)],
            layer_norm,
            lambda torch, x, scale, offset: torch.nn.functional.layer_norm(x, (768,), scale, offset),
            has_cancellation=True,
        ),
        "fused/bias-gelu": Workload(
            [(scaled(16384), 3072), (3072,)],
            lambda x, bias: jax.nn.gelu(x + bias),
            lambda torch, x, bias: torch.nn.functional.gelu(x + bias, approximate="tanh"),
        ),
        "small/maxpool": make_pool("max", "nchw", (1, 8, 16, 16), 2, 2, 0),
        "small/decode-softmax": make_softmax((scaled(8), 128256)),
        "small/sum": make_reduction("sum", (16, 64), 1),
        "small/batch-norm": make_batch_norm("training", "nhwc", (4, 8, 8, 16)),
    }
