"""Each kind of problem as HLO, and as NumPy and PyTorch would do it."""

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any

from hlo import Array, Computation, Dims, Value, Window, format_list, join_values, remove_axes

EPSILON = 1e-3
EXTREMES = {"maximum": "amax", "minimum": "amin"}  # In NumPy and PyTorch alike.

# Takes the baseline's module, then the inputs. Returns the first result.
Baseline = Callable[..., Any]


@dataclass
class Problem:
    description: str
    hlo: str
    baselines: dict[str, Baseline] = field(default_factory=dict)


@dataclass(frozen=True)
class Pooling:
    """A square window over the spatial axes of (batch, channels, ...) or (batch, ..., channels)."""

    x: Array
    channels_last: bool
    size: int
    stride: int
    pad: int
    dilation: int = 1

    @property
    def spatial_rank(self) -> int:
        return len(self.x.dims) - 2

    @property
    def window(self) -> Window:
        axes = [axis + (1 if self.channels_last else 2) for axis in range(self.spatial_rank)]
        return Window.along(len(self.x.dims), axes, self.size, self.stride, (self.pad, self.pad), self.dilation)

    def to_torch(self, x: Any) -> Any:
        return x.movedim(-1, 1) if self.channels_last else x

    def from_torch(self, y: Any) -> Any:
        return y.movedim(1, -1) if self.channels_last else y

    def __str__(self) -> str:
        spatial = "DHW"[-self.spatial_rank :]
        layout = f"N{spatial}C" if self.channels_last else f"NC{spatial}"
        dilation = f" dilation {self.dilation}" if self.dilation > 1 else ""
        return f"{self.x} {layout} size {self.size} stride {self.stride} pad {self.pad}{dilation}"


def make_pool(kind: str, p: Pooling) -> Problem:
    c = Computation()
    y = c.reduce_window("maximum" if kind == "max" else "add", c.parameter(p.x), p.window)
    if kind == "avg":
        c.map("divide", y, c.broadcast(c.constant(y.type, p.size**p.spatial_rank), y.dims))
    arguments = (p.size, p.stride, p.pad, p.dilation) if kind == "max" else (p.size, p.stride, p.pad)
    name = f"{kind}_pool{p.spatial_rank}d"

    def torch(t: Any, x: Any) -> Any:
        return p.from_torch(getattr(t.nn.functional, name)(p.to_torch(x), *arguments))

    is_unsupported = p.x.type == "u8" and (p.channels_last or p.x.dims[1] == 1)  # PyTorch's indices would be 8-bit too.
    return Problem(f"{kind} pool {p}", c.module(), {} if is_unsupported else {"torch": torch})


def make_max_pool_grad(p: Pooling) -> Problem:
    c, select, type = Computation(), Computation(), p.x.type
    select.compare("GE", select.parameter(Array(type)), select.parameter(Array(type)))
    operands = c.parameter(p.x), c.parameter(Array(type, p.window.result(p.x.dims))), c.constant(type, 0)
    window = f"{{{p.window}}}"
    c.op("select-and-scatter", p.x, *operands, window=window, select=c.callee(select), scatter=c.reducer("add", type))

    def torch(t: Any, x: Any, dy: Any) -> Any:  # Like the HLO, it starts from x and not from saved indices.
        x = p.to_torch(x).detach().requires_grad_()
        y = getattr(t.nn.functional, f"max_pool{p.spatial_rank}d")(x, p.size, p.stride, p.pad)
        return p.from_torch(t.autograd.grad(y, x, p.to_torch(dy))[0])

    return Problem(f"max pool gradient {p}", c.module(), {"torch": torch})


def make_window(combiner: str, x: Array, w: Window) -> Problem:
    c = Computation()
    c.reduce_window(combiner, c.parameter(x), w)
    padding_value = {"add": 0, "maximum": -float("inf"), "minimum": float("inf")}[combiner]
    is_padded, counts = max(w.padding) > (0, 0), w.result(x.dims)

    def reduce_separably(m: Any, y: Any) -> Any:  # One axis at a time, from shifted slices.
        for axis, (size, stride, dilation) in enumerate(zip(w.size, w.stride, w.dilation, strict=True)):
            starts, span = range(0, size * dilation, dilation), (counts[axis] - 1) * stride + 1
            y, *taps = (y[(slice(None),) * axis + (slice(start, start + span, stride),)] for start in starts)
            for tap in taps:
                y = getattr(m, combiner)(y, tap)
        return y

    def numpy(np: Any, y: Any) -> Any:
        return reduce_separably(np, np.pad(y, w.padding, constant_values=padding_value) if is_padded else y)

    def torch(t: Any, y: Any) -> Any:
        return reduce_separably(
            t, t.nn.functional.pad(y, sum(w.padding[::-1], ()), value=padding_value) if is_padded else y
        )

    has_baselines = x.type in ("f32", "f64") or (x.type in ("u8", "s32") and not is_padded)
    return Problem(f"{combiner} window {x} {w}", c.module(), {"numpy": numpy, "torch": torch} if has_baselines else {})


def make_scan(combiner: str, x: Array, axis: int, reverse: bool) -> Problem:
    c, n = Computation(), x.dims[axis]
    c.reduce_window(
        combiner, c.parameter(x), Window.along(len(x.dims), [axis], n, 1, (0, n - 1) if reverse else (n - 1, 0), 1)
    )
    baselines: dict[str, Baseline] = {
        "numpy": lambda np, y: getattr(np, combiner).accumulate(y, axis, y.dtype),
        "torch": lambda t, y: y.cumsum(axis, dtype=y.dtype) if combiner == "add" else y.cummax(axis)[0],
    }
    return Problem(f"{'reverse ' * reverse}{combiner} scan {x} axis {axis}", c.module(), {} if reverse else baselines)


def make_reduce(combiner: str, x: Array, axes: Dims) -> Problem:
    c = Computation()
    c.reduce(combiner, c.parameter(x), axes)

    def baseline(m: Any, y: Any) -> Any:
        return m.sum(y, axes, dtype=y.dtype) if combiner == "add" else getattr(m, EXTREMES[combiner])(y, axes)

    return Problem(
        f"{combiner} reduce {x} axes {join_values(axes)}", c.module(), {"numpy": baseline, "torch": baseline}
    )


def make_argmax(x: Array, axis: int) -> Problem:
    c, body = Computation(), Computation()
    a, i, b, j = (body.parameter(Array(type)) for type in (x.type, "s32") * 2)
    wins = body.map("or", body.compare("GT", a, b), body.compare("NE", a, a))
    is_first = body.map("or", wins, body.map("and", body.compare("EQ", a, b), body.compare("LT", i, j)))
    body.op("tuple", [a, i], body.op("select", a, wins, a, b), body.op("select", i, is_first, i, j))

    results = [Array(type, remove_axes(x.dims, [axis])) for type in (x.type, "s32")]
    inputs = c.parameter(x), c.op("iota", Array("s32", x.dims), iota_dimension=axis)
    inits = c.identity("maximum", x.type), c.constant("s32", 0)
    pair = c.op("reduce", results, *inputs, *inits, dimensions=format_list([axis]), to_apply=c.callee(body))
    c.op("get-tuple-element", results[1], pair, index=1)
    return Problem(
        f"argmax {x} axis {axis}", c.module(), dict.fromkeys(("numpy", "torch"), lambda _, y: y.argmax(axis))
    )


def make_transpose(x: Array, order: Dims) -> Problem:
    c = Computation()
    c.op(
        "transpose", Array(x.type, tuple(x.dims[axis] for axis in order)), c.parameter(x), dimensions=format_list(order)
    )
    baselines: dict[str, Baseline] = {
        "numpy": lambda np, y: y.transpose(order).copy(),
        "torch": lambda t, y: y.permute(order).clone(memory_format=t.contiguous_format),
    }
    return Problem(f"transpose {x} order {join_values(order)}", c.module(), baselines)


def make_reverse(x: Array, axes: Dims) -> Problem:
    c = Computation()
    c.op("reverse", x, c.parameter(x), dimensions=format_list(axes))
    baselines: dict[str, Baseline] = {
        "numpy": lambda np, y: np.flip(y, axes).copy(),
        "torch": lambda t, y: y.flip(axes),
    }
    return Problem(f"reverse {x} axes {join_values(axes)}", c.module(), baselines)


def make_broadcast(result: Array, new_axes: Dims) -> Problem:
    c, dims = Computation(), result.dims
    kept = remove_axes(tuple(range(len(dims))), new_axes)
    c.broadcast(c.parameter(Array(result.type, remove_axes(dims, new_axes))), dims, kept)
    expanded_dims = [size if axis in kept else 1 for axis, size in enumerate(dims)]
    baselines: dict[str, Baseline] = {
        "numpy": lambda np, y: np.broadcast_to(y.reshape(expanded_dims), dims).copy(),
        "torch": lambda t, y: y.view(expanded_dims).expand(dims).clone(memory_format=t.contiguous_format),
    }
    return Problem(f"broadcast to {result} along axes {join_values(new_axes)}", c.module(), baselines)


def make_batch_norm(mode: str, x: Array, axis: int) -> Problem:
    c, vector = Computation(), Array(x.type, (x.dims[axis],))
    inputs = {"training": [x, *[vector] * 2], "inference": [x, *[vector] * 4], "grad": [x, *[vector] * 3, x]}[mode]
    result = x if mode == "inference" else [x, vector, vector]
    c.op(f"batch-norm-{mode}", result, *map(c.parameter, inputs), epsilon=EPSILON, feature_index=axis)

    def torch(t: Any, y: Any, scale: Any, *rest: Any) -> Any:
        y = y.movedim(axis, 1)
        if mode == "grad":
            mean, variance, dy = rest
            saved = mean, t.rsqrt(variance + EPSILON)
            results = t.ops.aten.native_batch_norm_backward(
                dy.movedim(axis, 1), y, scale, None, None, *saved, True, EPSILON, [True] * 3
            )
        else:
            offset, *statistics = rest
            results = t.native_batch_norm(y, scale, offset, *(statistics or (None, None)), not statistics, 0.0, EPSILON)
        return results[0].movedim(1, axis)

    return Problem(f"batch norm {mode} {x} channels {axis}", c.module(), {"torch": torch})


def make_norm(kind: str, x: Array, axis: int) -> Problem:
    """A softmax, a layer norm or an RMS norm. 16-bit floats compute in f32, as they do in networks."""
    c, dims, compute_type = Computation(), x.dims, "f64" if x.type == "f64" else "f32"
    others = remove_axes(tuple(range(len(dims))), [axis])
    y = c.convert(c.parameter(x), compute_type)

    def mean(z: Value) -> Value:
        total = c.reduce("add", z, [axis])
        return c.map("divide", total, c.broadcast(c.constant(compute_type, dims[axis]), total.dims))

    def weights() -> Value:
        return c.broadcast(c.convert(c.parameter(Array(x.type, (dims[axis],))), compute_type), dims, [axis])

    if kind == "softmax":
        y = c.map("exponential", c.map("subtract", y, c.broadcast(c.reduce("maximum", y, [axis]), dims, others)))
        y = c.map("divide", y, c.broadcast(c.reduce("add", y, [axis]), dims, others))
    else:
        if kind == "layer norm":
            y = c.map("subtract", y, c.broadcast(mean(y), dims, others))
        power = mean(c.map("multiply", y, y))
        gain = c.map("rsqrt", c.map("add", power, c.broadcast(c.constant(compute_type, EPSILON), power.dims)))
        y = c.map("multiply", c.map("multiply", y, c.broadcast(gain, dims, others)), weights())
        if kind == "layer norm":
            y = c.map("add", y, weights())
    c.convert(y, x.type)

    def torch(t: Any, z: Any, *weights: Any) -> Any:
        if kind == "softmax":
            return z.softmax(axis)
        norm = t.nn.functional.layer_norm if kind == "layer norm" else t.nn.functional.rms_norm
        return norm(z.movedim(axis, -1), (dims[axis],), *weights, eps=EPSILON).movedim(-1, axis)

    return Problem(f"{kind} {x} axis {axis}", c.module(), {"torch": torch})
