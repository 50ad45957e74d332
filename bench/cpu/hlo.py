"""Writes HLO text, one instruction at a time."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass

Dims = tuple[int, ...]


def join_values(values: Iterable[object], separator: str = ",") -> str:
    return separator.join(map(str, values))


def format_list(values: Iterable[int]) -> str:
    return "{" + join_values(values) + "}"


def remove_axes(dims: Dims, axes: Sequence[int]) -> Dims:
    return tuple(size for axis, size in enumerate(dims) if axis not in axes)


@dataclass(frozen=True)
class Array:
    type: str
    dims: Dims = ()

    def __str__(self) -> str:
        return f"{self.type}[{join_values(self.dims)}]"


@dataclass(frozen=True)
class Value(Array):
    name: str = ""


@dataclass(frozen=True)
class Window:
    """Each field has an entry for every axis."""

    size: Dims
    stride: Dims
    padding: tuple[tuple[int, int], ...]
    dilation: Dims

    @staticmethod
    def along(rank: int, axes: Sequence[int], size: int, stride: int, pad: tuple[int, int], dilation: int) -> "Window":
        entries = [(size, stride, pad, dilation) if axis in axes else (1, 1, (0, 0), 1) for axis in range(rank)]
        return Window(*zip(*entries, strict=True))

    def result(self, dims: Dims) -> Dims:
        axes = zip(dims, self.size, self.stride, self.padding, self.dilation, strict=True)
        return tuple(
            (n + sum(pad) - (size - 1) * dilation - 1) // stride + 1 for n, size, stride, pad, dilation in axes
        )

    def __str__(self) -> str:
        parts = [f"size={join_values(self.size, 'x')}"]
        if max(self.stride) > 1:
            parts.append(f"stride={join_values(self.stride, 'x')}")
        if max(self.padding) > (0, 0):
            parts.append("pad=" + "x".join(join_values(pad, "_") for pad in self.padding))
        if max(self.dilation) > 1:
            parts.append(f"rhs_dilate={join_values(self.dilation, 'x')}")
        return " ".join(parts)


class Computation:
    """The last instruction is the root."""

    def __init__(self) -> None:
        self._lines: list[str] = []
        self._callees: list[str] = []
        self._parameters = 0

    def op(self, opcode: str, result: Array | Sequence[Array], *operands: Value | str, **attributes: object) -> Value:
        name = f"v{len(self._lines)}"
        shape = result if isinstance(result, Array) else f"({join_values(result, ', ')})"
        arguments = ", ".join(operand if isinstance(operand, str) else operand.name for operand in operands)
        rest = "".join(f", {key}={value}" for key, value in attributes.items())
        self._lines.append(f"{name} = {shape} {opcode}({arguments}){rest}")
        return Value(result.type, result.dims, name) if isinstance(result, Array) else Value("tuple", (), name)

    def parameter(self, array: Array) -> Value:
        self._parameters += 1
        return self.op("parameter", array, str(self._parameters - 1))

    def constant(self, type: str, value: object) -> Value:
        return self.op("constant", Array(type), str(value))

    def map(self, opcode: str, x: Value, *others: Value) -> Value:
        return self.op(opcode, x, x, *others)

    def compare(self, direction: str, a: Value, b: Value) -> Value:
        return self.op("compare", Array("pred", a.dims), a, b, direction=direction)

    def convert(self, x: Value, type: str) -> Value:
        return x if x.type == type else self.op("convert", Array(type, x.dims), x)

    def broadcast(self, x: Value, dims: Dims, axes: Iterable[int] = ()) -> Value:
        return self.op("broadcast", Array(x.type, dims), x, dimensions=format_list(axes))

    def identity(self, combiner: str, type: str) -> Value:
        lowest, highest = {"u8": (0, 255), "s32": (-(2**31), 2**31 - 1)}.get(type, ("-inf", "inf"))
        return self.constant(type, {"add": 0, "maximum": lowest, "minimum": highest}[combiner])

    def reducer(self, combiner: str, type: str) -> str:
        body = Computation()
        body.map(combiner, body.parameter(Array(type)), body.parameter(Array(type)))
        return self.callee(body)

    def reduce(self, combiner: str, x: Value, axes: Sequence[int]) -> Value:
        result, init = Array(x.type, remove_axes(x.dims, axes)), self.identity(combiner, x.type)
        return self.op("reduce", result, x, init, dimensions=format_list(axes), to_apply=self.reducer(combiner, x.type))

    def reduce_window(self, combiner: str, x: Value, window: Window) -> Value:
        result, init = Array(x.type, window.result(x.dims)), self.identity(combiner, x.type)
        return self.op(
            "reduce-window", result, x, init, window=f"{{{window}}}", to_apply=self.reducer(combiner, x.type)
        )

    def callee(self, body: "Computation") -> str:
        name = f"f{len(self._callees)}"
        self._callees.append(body._text(name))
        return name

    def module(self) -> str:
        return "\n".join(["HloModule problem\n", *self._callees, self._text("ENTRY main")])

    def _text(self, head: str) -> str:
        *lines, root = self._lines
        return head + " {\n" + "".join(f"  {line}\n" for line in [*lines, f"ROOT {root}"]) + "}\n"
