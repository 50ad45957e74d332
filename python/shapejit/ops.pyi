from collections.abc import Sequence
from typing import Any, Literal, Protocol, SupportsIndex, TypeAlias, TypeVar, overload, type_check_only

_Array = TypeVar("_Array")  # NumPy's, PyTorch's, JAX's, CuPy's, or any DLPack producer.
_Ints: TypeAlias = SupportsIndex | Sequence[SupportsIndex]
_Fold: TypeAlias = Literal["sum", "prod", "max", "min", "mean", "any", "all", "logsumexp"]

# Any, because reducing all of a NumPy array gives a scalar.
@type_check_only
class _Reduce(Protocol):
    def __call__(
        self, x: Any, axis: _Ints | None = None, *, dtype: Any = None, keepdims: bool = False, out: Any = None
    ) -> Any: ...

@type_check_only
class _Cumulative(Protocol):
    def __call__(
        self, x: _Array, axis: int | None = None, *, reverse: bool = False, dtype: Any = None, out: Any = None
    ) -> _Array: ...

@type_check_only
class _Rolling(Protocol):
    def __call__(
        self,
        x: _Array,
        window: int,
        axis: int | None = None,
        *,
        mode: Literal["valid", "trailing", "same"] = "valid",
        dtype: Any = None,
        out: Any = None,
    ) -> _Array: ...

@type_check_only
class _MaxPool(Protocol):
    @overload
    def __call__(
        self,
        x: _Array,
        kernel_size: _Ints,
        stride: _Ints | None = None,
        padding: _Ints = 0,
        dilation: _Ints = 1,
        ceil_mode: bool = False,
        return_indices: Literal[False] = False,
        *,
        channels_last: bool = False,
        out: Any = None,
    ) -> _Array: ...
    @overload
    def __call__(
        self,
        x: _Array,
        kernel_size: _Ints,
        stride: _Ints | None = None,
        padding: _Ints = 0,
        dilation: _Ints = 1,
        ceil_mode: bool = False,
        *,
        return_indices: Literal[True],
        channels_last: bool = False,
        out: Any = None,
    ) -> tuple[_Array, _Array]: ...

@type_check_only
class _MaxPoolGrad(Protocol):
    def __call__(
        self,
        x: _Array,
        grad: _Array,
        kernel_size: _Ints,
        stride: _Ints | None = None,
        padding: _Ints = 0,
        dilation: _Ints = 1,
        ceil_mode: bool = False,
        *,
        channels_last: bool = False,
        out: Any = None,
    ) -> _Array: ...

@type_check_only
class _AvgPool(Protocol):
    def __call__(
        self,
        x: _Array,
        kernel_size: _Ints,
        stride: _Ints | None = None,
        padding: _Ints = 0,
        ceil_mode: bool = False,
        count_include_pad: bool = True,
        divisor_override: int | None = None,
        *,
        channels_last: bool = False,
        out: Any = None,
    ) -> _Array: ...

@type_check_only
class _AvgPoolGrad(Protocol):
    def __call__(
        self,
        x: _Array,
        grad: _Array,
        kernel_size: _Ints,
        stride: _Ints | None = None,
        padding: _Ints = 0,
        ceil_mode: bool = False,
        count_include_pad: bool = True,
        divisor_override: int | None = None,
        *,
        channels_last: bool = False,
        out: Any = None,
    ) -> _Array: ...

sum: _Reduce
prod: _Reduce
max: _Reduce
min: _Reduce
mean: _Reduce
any: _Reduce
all: _Reduce
argmax: _Reduce
argmin: _Reduce
cumsum: _Cumulative
cumprod: _Cumulative
cummax: _Cumulative
cummin: _Cumulative
logcumsumexp: _Cumulative
rolling_sum: _Rolling
rolling_mean: _Rolling
rolling_min: _Rolling
rolling_max: _Rolling
max_pool1d: _MaxPool
max_pool2d: _MaxPool
max_pool3d: _MaxPool
max_pool1d_grad: _MaxPoolGrad
max_pool2d_grad: _MaxPoolGrad
max_pool3d_grad: _MaxPoolGrad
avg_pool1d: _AvgPool
avg_pool2d: _AvgPool
avg_pool3d: _AvgPool
avg_pool1d_grad: _AvgPoolGrad
avg_pool2d_grad: _AvgPoolGrad
avg_pool3d_grad: _AvgPoolGrad

def reduce(
    x: Any,
    op: _Fold | Literal["argmax", "argmin"],
    axis: _Ints | None = None,
    *,
    dtype: Any = None,
    keepdims: bool = False,
    out: Any = None,
) -> Any: ...
def reduce_window(
    x: _Array,
    op: _Fold,
    window: _Ints,
    strides: _Ints = 1,
    padding: Literal["valid", "same"] | int | Sequence[_Ints] = "valid",
    *,
    dilation: _Ints = 1,
    base_dilation: _Ints = 1,
    dtype: Any = None,
    out: Any = None,
) -> _Array: ...
def batch_norm_training(
    x: _Array, weight: Any = None, bias: Any = None, *, eps: float = 1e-5, axis: int = 1, out: Any = None
) -> tuple[_Array, _Array, _Array]: ...
def batch_norm_inference(
    x: _Array,
    mean: Any,
    var: Any,
    weight: Any = None,
    bias: Any = None,
    *,
    eps: float = 1e-5,
    axis: int = 1,
    out: Any = None,
) -> _Array: ...
def batch_norm_grad(
    x: _Array,
    grad: _Array,
    mean: Any,
    var: Any,
    weight: Any = None,
    *,
    eps: float = 1e-5,
    axis: int = 1,
    out: Any = None,
) -> tuple[_Array, _Array, _Array]: ...
def broadcast_to(x: _Array, shape: _Ints, *, out: Any = None) -> _Array: ...
def flip(x: _Array, axis: _Ints | None = None, *, out: Any = None) -> _Array: ...
def transpose(x: _Array, axes: _Ints | None = None, *, out: Any = None) -> _Array: ...
def configure(*, target: str = "cpu", threads: int | None = None) -> None: ...
