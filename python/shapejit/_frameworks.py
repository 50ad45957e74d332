"""Adapters for array libraries. None is imported here: a caller that holds its arrays has already imported it."""

import contextlib
import functools
import sys
from collections.abc import Callable
from typing import Any

import numpy as np

_HOST = -1  # Instead of a GPU's ordinal.
_DLPACK_GPUS = (2, 13)  # CUDA's own memory, and its managed memory.
_DEFAULT_STREAM = 1
_NO_STREAM = -1

Ints = tuple[int, ...]


class Framework:
    """Any DLPack producer. Its GPU arrays are used on the default stream, and a call waits for its work."""

    needs_row_major = False
    needs_signed_sums = False  # Sums of narrow unsigned integers are int64, where NumPy's are uint64.
    adopts_numpy = False  # `adopt` gets a result on the host as a NumPy array.

    # Given a shape, strides in elements, a dtype and a device, returns an uninitialised array and its address.
    # Without it, shapejit allocates and `adopt` takes ownership.
    empty: Callable[[Ints, Ints, np.dtype[Any], int], tuple[Any, int]] | None = None

    def __init__(self, library: Any) -> None:
        self.library = library

    def export(self, array: Any, will_write: bool) -> object:
        """Returns a DLPack capsule, whose elements are ready on `stream`."""
        if self.library is None and hasattr(array, "__array_namespace__"):
            self.library = array.__array_namespace__()
        stream = _DEFAULT_STREAM if array.__dlpack_device__()[0] in _DLPACK_GPUS else None
        options = {"copy": False} if will_write else {}  # By default, the producer may export a copy.
        try:
            return array.__dlpack__(stream=stream, max_version=(1, 0), **options)  # This version has a read-only flag.
        except TypeError:
            return array.__dlpack__(stream=stream)

    def stream(self, device: int) -> int | None:
        """The stream on which the library queues its own work now, if it exposes that."""
        return None

    def allocate_workspace(self, byte_count: int, device: int) -> tuple[Any, int] | None:
        """Returns the owner and the address of GPU memory that is reused only in the order of `stream`.

        With None, shapejit allocates it.
        """
        return None

    def adopt(self, result: Any, inputs: list[Any], may_narrow: bool) -> Any:
        """Returns the library's array for `result`, a DLPack producer.

        `inputs` are the call's arguments from this library. `may_narrow` is true if shapejit chose the result's width,
        and neither the data nor the caller did.
        """
        return result if self.library is None else self.library.from_dlpack(result)


class _Jax(Framework):
    needs_row_major = True
    adopts_numpy = True

    def __init__(self, library: Any) -> None:
        from shapejit._jax_internals import create_array

        super().__init__(library)
        self._create_array = create_array

    def export(self, array: Any, will_write: bool) -> object:
        if will_write:
            raise TypeError("a JAX array cannot change, so it cannot be out=")
        if isinstance(array, self.library.core.Tracer):
            raise TypeError("shapejit needs an array's values, but got a JAX tracer; call it outside jax.jit and grad")
        if isinstance(array, self.library.Ref):
            raise TypeError("shapejit cannot read or update a JAX Ref; pass its value, ref[...], and assign the result")
        if not hasattr(array, "__dlpack_device__"):
            raise TypeError(f"a JAX array of {array.dtype} has no plain elements; for a key, pass jax.random.key_data")
        return super().export(array, will_write)

    def adopt(self, result: Any, inputs: list[Any], may_narrow: bool) -> Any:
        jax = self.library
        # As with jax.jit, the result is committed to a device only if an input is.
        committed_input = next((array for array in inputs if array.committed), None)
        if isinstance(result, np.ndarray):
            (device,) = (inputs[0] if committed_input is None else committed_input).sharding.device_set
        else:
            with jax.enable_x64(True):
                result = jax.dlpack.from_dlpack(result)
            device = result.device
        if may_narrow and result.dtype.itemsize == 8 and not jax.config.jax_enable_x64:
            result = result.astype(jax.dtypes.canonicalize_dtype(result.dtype))
        return self._create_array(result, device, committed=committed_input is not None)


class _Torch(Framework):
    needs_signed_sums = True  # PyTorch has few kernels for uint64.

    def __init__(self, library: Any) -> None:
        super().__init__(library)
        self._to_dlpack = library.utils.dlpack.to_dlpack  # Several times faster than __dlpack__.
        self._dtype = functools.cache(lambda dtype: getattr(library, dtype.name))
        self._device = functools.cache(lambda device: library.device("cpu" if device == _HOST else f"cuda:{device}"))
        self._forward_ad = library.autograd.forward_ad
        self._get_dispatch_mode_count = library._C._len_torch_dispatch_stack
        self._is_jit_tracing = library._C._is_tracing
        self._has_function_mode = library._C._is_torch_function_mode_enabled
        self.empty = self._empty

    def export(self, array: Any, will_write: bool) -> object:
        # A trace would record the allocation of the result, but not the kernel that fills it.
        if (
            self._get_dispatch_mode_count()
            or self._is_jit_tracing()
            or (self._has_function_mode() and self._is_predispatch_tracing())
        ):
            raise NotImplementedError(
                "PyTorch cannot record a shapejit call, so it cannot run under make_fx, torch.export, torch.jit.trace "
                "or a TorchDispatchMode; wrap it in a torch.library.custom_op"
            )
        # The level is negative outside forward_ad.dual_level(), and is faster to read than the tangent.
        if self._forward_ad._current_level >= 0 and self._forward_ad.unpack_dual(array).tangent is not None:
            raise ValueError(
                "shapejit propagates no forward-mode tangents: detach the tensor, or use an autograd.Function with jvp"
            )
        if array.requires_grad and self.library.is_grad_enabled():
            raise ValueError(
                "shapejit records no gradients: detach the tensor, or use torch.no_grad() or an autograd.Function"
            )
        if array.is_neg():
            raise ValueError("the tensor's negation is pending, which DLPack cannot express; use resolve_neg()")
        if will_write and not array.is_inference():
            self.library.autograd.graph.increment_version(array)  # So that a backward pass that saved it raises.
        return self._to_dlpack(array)

    def stream(self, device: int) -> int:
        return int(self.library.cuda.current_stream(device).cuda_stream)

    def allocate_workspace(self, byte_count: int, device: int) -> tuple[Any, int]:
        # During a capture this comes from the graph's private pool, which lives as long as the graph.
        tensor = self.library.empty(byte_count, dtype=self.library.uint8, device=self._device(device))
        return tensor, tensor.data_ptr()

    def _is_predispatch_tracing(self) -> bool:
        internals = self.library._C
        return bool(internals._dispatch_tls_is_dispatch_key_included(internals.DispatchKey.PreDispatch))

    def _empty(self, shape: Ints, strides: Ints, dtype: np.dtype[Any], device: int) -> tuple[Any, int]:
        tensor = self.library.empty_strided(shape, strides, dtype=self._dtype(dtype), device=self._device(device))
        return tensor, tensor.data_ptr()


class _CuPy(Framework):
    def __init__(self, library: Any) -> None:
        super().__init__(library)
        self.empty = self._empty

    def export(self, array: Any, will_write: bool) -> object:
        return array.__dlpack__(stream=_NO_STREAM)

    def stream(self, device: int) -> int:
        with self._select_device(device):
            return int(self.library.cuda.get_current_stream().ptr)

    def allocate_workspace(self, byte_count: int, device: int) -> tuple[Any, int] | None:
        cuda = self.library.cuda
        with self._select_device(device):
            if cuda.get_current_stream().is_capturing():  # CuPy's pool would reuse the memory while the graph exists.
                return None
            memory = cuda.alloc(byte_count)
        return memory, memory.ptr

    def _select_device(self, device: int) -> Any:
        """Selecting a device makes its primary context current, which would replace the caller's green context."""
        cuda = self.library.cuda
        return contextlib.nullcontext() if cuda.get_device_id() == device else cuda.Device(device)

    def _empty(self, shape: Ints, strides: Ints, dtype: np.dtype[Any], device: int) -> tuple[Any, int]:
        order = sorted(range(len(shape)), key=lambda axis: -strides[axis])
        with self._select_device(device):
            dense = self.library.empty([shape[axis] for axis in order], dtype)
        return dense.transpose([order.index(axis) for axis in range(len(shape))]), dense.data.ptr


@functools.cache
def _get_adapter(adapter: type[Framework], library: Any) -> Framework:
    return adapter(library)


@functools.lru_cache(maxsize=256)
def find_framework(array_type: type) -> Framework | None:
    """Returns None for a type that NumPy converts."""
    if (masked := sys.modules.get("numpy.ma")) and issubclass(array_type, masked.MaskedArray):
        raise TypeError("shapejit would ignore the mask of a masked array; use its filled()")
    if issubclass(array_type, np.ndarray | np.generic):
        return None
    if (torch := sys.modules.get("torch")) and issubclass(array_type, torch.Tensor):
        return _get_adapter(_Torch, torch)
    if (jax := sys.modules.get("jax")) and issubclass(array_type, (jax.Array, jax.core.Tracer, jax.Ref)):
        return _get_adapter(_Jax, jax)
    if (cupy := sys.modules.get("cupy")) and issubclass(array_type, cupy.ndarray):
        return _get_adapter(_CuPy, cupy)
    return Framework(None) if hasattr(array_type, "__dlpack__") else None
