"""What shapejit needs from JAX that has no public interface. Importing this module imports JAX."""

from typing import Any

import jax
from jax._src.config import trace_context as get_trace_context
from jax._src.interpreters import mlir, pxla

__all__ = ["create_array", "get_trace_context", "lower_for_cpu"]


def create_array(values: Any, device: Any, *, committed: bool, weak_type: bool = False) -> Any:
    """Returns a JAX array that shares the memory of `values`: an aligned NumPy array, or a JAX array on `device`.

    jax.device_put can neither make a weakly typed array, keep 64 bits, nor leave an array on a given device
    uncommitted.
    """
    aval = jax.core.ShapedArray(values.shape, values.dtype, weak_type=weak_type)
    sharding = jax.sharding.make_single_device_sharding(device)
    return pxla.batched_device_put(aval, sharding, [values], [device], committed, enable_x64=True)


def lower_for_cpu(traced: Any, *, embed_constants: bool) -> tuple[Any, list[Any]]:
    """Returns the lowered function, and the captured arrays that JAX made its first parameters."""
    options = {"_private_parameters": mlir.LoweringParameters(hoist_constants_as_args=False)} if embed_constants else {}
    lowered = traced.lower(lowering_platforms=("cpu",), **options)
    return lowered, lowered._lowering.const_args
