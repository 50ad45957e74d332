"""Compares a result with XLA's, element by element.

Each element may differ by a fraction of its own expected value. A bound taken from the largest output would hide an
error in a cumulative sum, whose last outputs are millions of times its first.
"""

from typing import Any

import torch

# float32: far above the rounding error of a blocked sum, and below 4e-5, the share of one 2,048-element tile in the
# longest cumulative sum. bfloat16: rounding costs up to 2^-8, and a compiler may round each intermediate value or none.
RELATIVE_TOLERANCE = {torch.float32: 2e-5, torch.bfloat16: 2e-2}
# Where terms cancel, the error follows the size of the terms, not of the result. This fraction of the root mean square
# of the expected values is then allowed in addition.
CANCELLATION_TOLERANCE = {torch.float32: 1e-4, torch.bfloat16: 1e-2}


def find_mismatch(actual: Any, expected: Any, has_cancellation: bool = False) -> str | None:
    """Describes the first difference between the tensors `actual` and `expected`, or returns None if they match."""
    if (actual.shape, actual.dtype) != (expected.shape, expected.dtype):
        return f"it is {actual.dtype}{list(actual.shape)}, expected {expected.dtype}{list(expected.shape)}"
    if not actual.is_contiguous():
        return f"its strides {actual.stride()} are not row-major"
    if actual.is_floating_point():
        reference = expected.float()
        root_mean_square = float(reference.square().mean().sqrt()) if has_cancellation else 0
        absolute_tolerance = CANCELLATION_TOLERANCE[actual.dtype] * root_mean_square
        differs = ~torch.isclose(actual.float(), reference, RELATIVE_TOLERANCE[actual.dtype], absolute_tolerance)
    else:
        differs = actual != expected
    if not differs.any():
        return None
    index = int(differs.flatten().byte().argmax())
    values = f"{actual.flatten()[index].item()}, expected {expected.flatten()[index].item()}"
    return f"{int(differs.sum())} of {differs.numel()} elements differ; element {index} is {values}"
